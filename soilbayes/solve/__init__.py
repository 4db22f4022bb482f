"""The positive, carbon-conserving solver and its time loops."""

from soilbayes.solve.integrate import Solution, integrate
from soilbayes.solve.network import PoolSystem
from soilbayes.solve.ode import MPRK22, OdeProblem, vector_field

__all__ = ["MPRK22", "OdeProblem", "PoolSystem", "Solution", "integrate", "vector_field"]
