"""The ``soilbayes`` command."""

import sys
from collections.abc import Sequence

from soilbayes.cli.commands import BAD_INPUT, INTERRUPTED
from soilbayes.cli.parser import parser
from soilbayes.exceptions import InputError, labelled_elsewhere


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = parser().parse_args(argv)
    try:
        with labelled_elsewhere():
            return arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"soilbayes: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"soilbayes: Interrupted; {arguments.after_ctrl_c}.", file=sys.stderr)
        return INTERRUPTED
