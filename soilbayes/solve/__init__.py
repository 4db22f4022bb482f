"""The positive, carbon-conserving solver and its time loops."""

from soilbayes.solve.integrate import Solution, integrate
from soilbayes.solve.network import Network
from soilbayes.solve.ode import MPRK22, Forced, vector_field

__all__ = ["MPRK22", "Forced", "Network", "Solution", "integrate", "vector_field"]
