"""The gradient of the model in notebooks/own_model.ipynb, beside a built-in model of its size."""

from pathlib import Path

import jax
import nbformat
from common import santa_rita, side_by_side, stack

import soilbayes as sb

if __name__ == "__main__":
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks/own_model.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "model" in cell.metadata.get("tags", [])]
    exec(cell.source, declared := {})
    site, own = santa_rita(), declared["mine"]
    built_in = sb.model("feedback", pools=len(own.pools), temperature="q10", start="given")

    def gradient(model):
        compiled = jax.jit(jax.grad(lambda values: model.simulate(site, values).efflux.sum()))
        return lambda: compiled(model.defaults)

    seconds = side_by_side({"own": gradient(own), "built in": gradient(built_in)}, 200)
    print(stack(), {name: f"{1e3 * taken:.2f} ms" for name, taken in seconds.items()})
    print(f"Ratio {seconds['own'] / seconds['built in']:.2f}; {own.simulate(site).path}")
