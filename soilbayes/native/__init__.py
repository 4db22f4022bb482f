"""A ``lax.scan`` over scalars, compiled to machine code with its adjoint.

XLA's CPU runtime pays for every operation inside a loop, which makes a small ODE step tens of
times slower than it need be. Here JAX still traces and differentiates the step; LLVM only
compiles the loop around it.
"""

from soilbayes.native.paths import scan

__all__ = ["scan"]
