"""The gradient, scaling and checkpoints: `speed.py [PART ...]`, by default all.

The part `gradient` needs conda-forge's cmdstan, activated.
"""

import sys
import tempfile

import gradient
import interruption
import scaling
from common import stack
from stan import Stan

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "parallel": scaling.parallel,
            "years": lambda: scaling.scale(scaling.years, 1, 10),
            "collars": lambda: scaling.scale(scaling.collars, 2, 20),
            "gradient": lambda: gradient.against_peers(Stan(folder)),
            "published": gradient.published,
            "growth": gradient.growth,
            "checkpoints": interruption.checkpoints,
        }
        if set(sys.argv[1:]) - set(parts):
            raise SystemExit(f"The parts are {', '.join(parts)}.")
        print(stack())
        # In this order, since a child's peak memory counts its parent's.
        for name, part in parts.items():
            if name in (sys.argv[1:] or parts):
                print(f"\n== {name}", flush=True)
                part()
