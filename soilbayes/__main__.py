"""``python -m soilbayes``."""

import sys

from soilbayes.cli import main

sys.exit(main())
