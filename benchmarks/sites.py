"""A fit of the whole record of one collar at each COSORE site with a usable clock."""

import sys

from common import records, stack

import soilbayes as sb

COLLARS = {
    "d20190617_SCOTT_SRM": 3,
    "d20190430_DESAI": 2,
    "d20200108_HE": 1,
    "d20190617_SCOTT_WKG": 5,
    "d20190504_SAVAGE_hf006-05": 4,
}

if __name__ == "__main__":
    print(stack())
    for name in sys.argv[1:] or COLLARS:
        fit = sb.fit(sb.read(records() / "chambers" / name, port=COLLARS[name]), starts=16)
        print(
            f"\n{fit}\n{fit.settings.seconds:.0f} s, {fit.settings.substeps} substeps", flush=True
        )
