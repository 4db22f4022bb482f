"""MT-DREAM(ZS) as a kernel for ``numpyro.infer.MCMC``."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.infer import init_to_sample
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import initialize_model

from soilbayes.exceptions import InputError
from soilbayes.samplers.density import LogDensity
from soilbayes.samplers.dream.algorithm import State, init, step
from soilbayes.samplers.dream.moves import Options


class KernelState(NamedTuple):
    """The state of `MTDREAM`. numpyro may collect its first three fields, a row per chain."""

    z: Any
    potential_energy: Float[Array, " chain"]
    accepted: Bool[Array, " chain"]
    inner: State
    num_warmup: Int[Array, ""]
    rng_key: PRNGKeyArray


class MTDREAM(MCMCKernel):
    """A numpyro kernel for MT-DREAM(ZS) (Laloy and Vrugt 2012), which needs no gradients.

    The archive starts as 10 prior draws per dimension. Constrained sites are sampled on
    unconstrained coordinates. Run it with ``chain_method="vectorized"`` and two chains or more:

        MCMC(MTDREAM(model), num_warmup=5000, num_samples=20_000, num_chains=4,
             chain_method="vectorized")

    Args:
        model: A numpyro model with continuous latent sites and proper priors.
        capacity: The most states that the archive keeps.
        options: The fields of `Options`, such as ``tries``.
    """

    sample_field = "z"
    default_fields = ("z",)
    is_ensemble_kernel = True

    def __init__(self, model: Callable[..., Any], capacity: int = 10_000, **options: Any) -> None:
        self.model, self.capacity, self.options = model, capacity, Options(**options)

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Any,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any],
    ) -> KernelState:
        """Draw the archive from the prior, and the starts too unless `init_params` gives them."""
        if jax.random.key_data(rng_key).ndim != 2:
            raise InputError("MTDREAM needs chain_method='vectorized' and num_chains of 2 or more.")

        def from_prior(keys: PRNGKeyArray) -> Any:
            return initialize_model(
                keys,
                self.model,
                init_strategy=init_to_sample,
                dynamic_args=True,
                model_args=model_args,
                model_kwargs=model_kwargs,
                validate_grad=False,
            )

        (starts, *_), self._potential, self._postprocess, _ = from_prior(rng_key)
        starts = starts if init_params is None else init_params
        example, self._unravel = ravel_pytree(jax.tree.map(lambda chains: chains[0], starts))
        archive_key, chain_key = jax.random.split(jax.random.fold_in(rng_key[0], 1))
        archive = from_prior(jax.random.split(archive_key, 10 * len(example))).param_info.z
        flatten = jax.vmap(lambda values: ravel_pytree(values)[0])
        log_density = self._log_density(model_args, model_kwargs)
        inner = init(log_density, flatten(starts), flatten(archive), self.capacity)
        unmoved = jnp.zeros(len(rng_key), bool)
        energy = -inner.log_densities
        return KernelState(starts, energy, unmoved, inner, jnp.asarray(num_warmup), chain_key)

    def sample(
        self, state: KernelState, model_args: tuple[Any, ...], model_kwargs: dict[str, Any]
    ) -> KernelState:
        """Advance every chain by one generation, and adapt during warm-up."""
        key, next_key = jax.random.split(state.rng_key)
        log_density = self._log_density(model_args, model_kwargs)
        warming_up = state.inner.generation < state.num_warmup
        inner, info = step(key, state.inner, log_density, self.options, warming_up)
        z = jax.vmap(self._unravel)(inner.positions)
        energy = -inner.log_densities
        return KernelState(z, energy, info.accepted, inner, state.num_warmup, next_key)

    def postprocess_fn(
        self, model_args: tuple[Any, ...], model_kwargs: dict[str, Any]
    ) -> Callable[[Any], Any]:
        """Return the function that maps unconstrained draws to the supports of the sites."""
        return self._postprocess(*model_args, **model_kwargs)

    def _log_density(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> LogDensity:
        potential = self._potential(*arguments, **keywords)
        return lambda point: -potential(self._unravel(point))
