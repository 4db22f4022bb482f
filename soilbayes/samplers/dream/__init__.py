"""MT-DREAM(ZS) of Laloy and Vrugt (2012): pure functions, and a numpyro kernel on top."""

from soilbayes.samplers.dream.algorithm import Info, State, init, step
from soilbayes.samplers.dream.kernel import MTDREAM
from soilbayes.samplers.dream.moves import Options

__all__ = ["MTDREAM", "Info", "Options", "State", "init", "step"]
