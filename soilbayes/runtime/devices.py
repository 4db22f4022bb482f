"""The devices that a fit can run on: the CPU, a GPU, or the GPU's batched code on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax

from soilbayes.choices import DEVICES
from soilbayes.exceptions import InputError, unknown

#: Parameter sets per pass: one AVX-512 register, or two narrower ones whose latencies overlap.
LANES = 8
#: A wider batch gains nothing on a GPU.
_GPU_WIDTH = 1024
#: The working memory of a gradient for each solver step and parameter set, in bytes, from XLA's
#: plans for the catalogue's pool models. Predictions and larger models get a margin on top.
_BYTES_PER_STEP, _MARGIN = 150, 6
#: For an allocator that states no limit, such as ``XLA_PYTHON_CLIENT_ALLOCATOR=platform``.
_ASSUMED_MEMORY = 16 * 10**9

# Unlike a global variable, this is part of the key under which ``jit`` keeps a trace.
_imitating_gpu = jax.make_user_context(False)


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
        # A power of two, so that records of about one length get the same batches.
        fitting = max(self.capacity(steps) // _MARGIN, 1)
        return min(1 << (fitting.bit_length() - 1), _GPU_WIDTH)

    def capacity(self, steps: int) -> int:
        """At most how many gradients, over so many solver `steps`, fit in a GPU's memory."""
        return self.memory // (_BYTES_PER_STEP * max(steps, 1))

    @property
    def memory(self) -> int:
        """The bytes that JAX may take on a GPU: by default, three quarters of the card's."""
        return int((self._hardware.memory_stats() or {}).get("bytes_limit", _ASSUMED_MEMORY))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this device JAX's default on the current thread, and explain a lack of memory."""
        try:
            with jax.default_device(self._hardware), _imitating_gpu(self.name == "cpu-batched"):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise InputError(
                f"The {self.name} has too little memory; run fewer chains, or a shorter record."
            ) from error

    @property
    def _hardware(self) -> Any:
        return jax.devices("gpu" if self.name == "gpu" else "cpu")[0]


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


def is_parallel_in_time() -> bool:
    """Return whether loops over time are now traced as for a GPU."""
    return _imitating_gpu.value or current_device().platform != "cpu"
