"""Count the operations of a gradient that must follow one another on a GPU. It needs no GPU.

The count is the longest chain of dependent operations in the program lowered for CUDA, with each
loop's body taken once for each trip.
"""

import re

import jax
import numpy as np
from jax.extend.mlir import ir

import soilbayes as sb
from soilbayes.demo import dryland_weather


def weather(years):
    """A half-hourly record, whose efflux is noise."""
    rng = np.random.default_rng(0)
    drivers = dryland_weather(365 * years, rng, "30min")
    return sb.read(drivers.assign(efflux=rng.lognormal(0, 0.3, len(drivers))))


def lowered(name, years, **options):
    """The program for a model's gradient in all parameters, on half-hourly weather."""
    site, model = weather(years), sb.model(name)

    def loss(values):
        return ((model.simulate(site, values, **options).efflux - 1) ** 2).mean()

    traced = jax.jit(jax.value_and_grad(loss)).trace(dict(model.defaults))
    return traced.lower(lowering_platforms=("cuda",)).compiler_ir()


def depth(module, iterations=0):
    """The longest chain, and the most trips of any loop.

    A loop with no fixed count is Newton's, of so many `iterations`. The one within it is the
    fallback, which the usual path does not enter.
    """
    functions = {function.name.value: function for function in module.body.operations}
    loops = []

    def of_block(block, open_ended):
        chains = {}
        for op in block.operations:
            before = max((chains.get(operand, 0) for operand in op.operands), default=0)
            chains.update(dict.fromkeys(op.results, before + of_operation(op, open_ended)))
        return max(chains.values(), default=0)

    def of_operation(op, open_ended):
        kind = op.operation.name
        if kind == "func.call":
            return of_block(functions[op.callee.value].body.blocks[0], open_ended)
        if kind == "stablehlo.while":
            fixed = re.search(
                r"dense<(\d+)> : tensor<i\d\d>.*compare +LT", str(op.cond.blocks[0]), re.S
            )
            trips = int(fixed[1]) if fixed else open_ended
            loops.append(trips)
            return trips and trips * of_block(op.body.blocks[0], open_ended if fixed else 0)
        if kind == "stablehlo.reduce_window":
            loops.append(int(np.prod(list(ir.DenseI64ArrayAttr(op.window_dimensions)))))
            return loops[-1] * of_block(op.body.blocks[0], open_ended)
        return int(kind != "stablehlo.constant")

    return of_block(functions["main"].body.blocks[0], iterations), max(loops)
