"""The devices that a fit can run on: the CPU, a GPU, or the GPU's batched code on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax

from soilbayes.choices import DEVICES
from soilbayes.exceptions import InputError, unknown

#: Parameter sets per pass: one AVX-512 register, or two narrower ones whose latencies overlap.
LANES = 8
_GPU_WIDTH = 1024
#: Solver steps in one batch. A gradient keeps some 50 doubles of each, so this is 8 GB.
_GPU_STEPS = 20_000_000


class Device(NamedTuple):
    """A device to run on, named by one of the `DEVICES` other than ``auto``."""

    name: str = "cpu"

    @property
    def batched(self) -> bool:
        """Whether all chains go through one call of plain JAX, and not a thread each."""
        return self.name != "cpu"

    def width(self, steps: int) -> int:
        """How many parameter sets to evaluate in one call, on a record of so many `steps`."""
        if self.name != "gpu":
            return LANES
        return max(min(_GPU_WIDTH, _GPU_STEPS // steps), LANES)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this device JAX's default on the current thread, and explain a lack of memory."""
        try:
            with jax.default_device(jax.devices("gpu" if self.name == "gpu" else "cpu")[0]):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise InputError(
                f"The {self.name} has too little memory; run fewer chains, or a shorter record."
            ) from error


CPU = Device()


def check_name(name: str) -> None:
    """Refuse a name that is not among the `DEVICES`, without starting a JAX backend."""
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)


def named_device(name: str) -> Device:
    """Return the device of that name, or the CPU for ``auto``. Refuse a GPU that is absent."""
    check_name(name)
    if name == "gpu" and not has_gpu():
        raise InputError(
            'JAX finds no GPU; on Linux, install its CUDA build with pip install "soilbayes[cuda]" '
            "and check nvidia-smi, or choose the device cpu."
        )
    return CPU if name == "auto" else Device(name)


def has_gpu() -> bool:
    """Return whether JAX finds a GPU."""
    try:
        return bool(jax.devices("gpu"))
    except RuntimeError:
        return False


def current_device() -> Any:
    """Return the JAX device on which this thread's next computation will run."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if isinstance(chosen, jax.Device) else jax.devices(chosen)[0]
