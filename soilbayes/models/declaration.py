"""The building blocks of a model, pools and fluxes, and checks on a user's functions."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from soilbayes.exceptions import InputError, unknown
from soilbayes.models.forcing import unknown_driver

INPUT = "input"
CO2 = "CO2"

#: (pools, drivers, parameters), each read by attribute -> a rate
RateLaw: TypeAlias = Callable[[Any, Any, Any], ArrayLike]


@dataclass(frozen=True)
class Pool:
    """A stock of carbon, in the model's unit.

    Attributes:
        name: What rate laws call it.
        meaning: What it is, in a few words.
        initial: Its size at the start: a number, a parameter's name, or a function of the first
            drivers and the parameters. By default, the parameter ``initial_<name>``.
    """

    name: str
    meaning: str = ""
    initial: Callable[[Any, Any], ArrayLike] | str | float | None = None

    def __post_init__(self) -> None:
        if callable(self.initial):
            check_function(self.initial, f"the initial size of {self.name}", "d, p")

    def start(self, drivers: Any, parameters: Any) -> ArrayLike:
        """Return the pool's initial size, given the first drivers and the parameters."""
        initial = f"initial_{self.name}" if self.initial is None else self.initial
        if isinstance(initial, str):
            return parameters[initial]
        return initial(drivers, parameters) if callable(initial) else initial


@dataclass(frozen=True)
class Flux:
    """Carbon that moves from a pool, or from `INPUT`, to a pool, to `CO2` or to one of the losses.

    `rate` is per unit of the source and of time. For an input it is in the model's unit of carbon
    per unit of time. That is the hour, unless the model states another `time_unit`.
    """

    source: str
    destination: str
    rate: RateLaw
    process: str = ""

    def times(self, factor: Callable[[Any, Any], ArrayLike], name: str) -> "Flux":
        """The flux with its rate multiplied by ``factor(drivers, parameters)``."""

        def rate(c: Any, d: Any, p: Any) -> Any:
            return self.rate(c, d, p) * factor(d, p)

        return replace(self, rate=rate, process=f"{self.process} x {name}".strip())

    def __str__(self) -> str:
        return f"the rate from {self.source} to {self.destination}"


class Named:
    """Pools, drivers or parameters, which a rate law reads as ``p.cue`` or ``p["cue"]``."""

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        vars(self).update(values, _kind=kind, _names=list(values))

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __or__(self, changes: Mapping[str, Any]) -> "Named":
        return Named(self._kind, {name: self[name] for name in self._names} | dict(changes))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refusal = unknown_driver if self._kind == "driver" else unknown
        raise refusal(self._kind, name, self._names)


def check_function(function: Any, what: object, arguments: str) -> None:
    """Refuse a part of a model that cannot be called with `arguments`, such as ``"c, d, p"``."""
    if not callable(function):
        raise InputError(f"Write {what} as a function: lambda {arguments}: {function}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions do not tell.
        return
    names = arguments.split(", ")
    try:
        signature.bind(*names)
    except TypeError:
        raise InputError(
            f"The function for {what} takes ({', '.join(signature.parameters)}), but is called "
            f"with {len(names)} arguments; write it as lambda {arguments}: ..."
        ) from None


def as_array(result: Any) -> Array:
    """Convert what a user's function returned to floats, or refuse it."""
    if result is None or isinstance(result, str) or callable(result):
        raise InputError(f"It gives {result!r}; end the function by returning a number.")
    return jnp.asarray(result, float)


def as_scalar(result: Any) -> Array:
    """Convert what a user's function returned to one float, or refuse it."""
    number = as_array(result)
    if number.ndim:
        raise InputError(f"It has the shape {number.shape}; return one number.")
    return number


def not_finite(time: object, what: object, value: Any) -> InputError:
    """Build the error for a part of a model that is NaN or infinite at some time."""
    return InputError(
        f"On {time}, {what} is {float(value)}; look there for a division by zero, an overflow, "
        "or a logarithm, root or power of a negative number."
    )


@contextmanager
def explaining(what: object) -> Iterator[None]:
    """Name the part of a model whose code fails, and say how to write it for JAX."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"In {what}: {error}") from None
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise InputError(
            f"JAX cannot follow {what}; write jnp.where for if, jnp.maximum for max, and jnp "
            "for np or math, after import jax.numpy as jnp."
        ) from error
