"""A density, estimated from draws, that holds far into its tails and on very thin ridges.

Nearest neighbours cannot do that: no prior draw falls inside a posterior that is hundreds of
times narrower. So each margin is first made nearly normal, and a normal mixture fits the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, ndtri, ndtri_exp

from soilbayes.diagnostics.scores import log_sum_exp

Draws: TypeAlias = Float[np.ndarray, "draw axis"]
Values: TypeAlias = Float[np.ndarray, " draw"]

_MOST_COMPONENTS, _MOST_ROUNDS = 32, 60
_LOG_2PI = np.log(2 * np.pi)


class Transform(NamedTuple):
    """A monotone map of one axis towards a normal distribution.

    It takes an optional logarithm, then ``(x - location) / scale``, then the map named by `kind`.
    """

    kind: str = "none"
    logarithm: bool = False
    location: float = 0.0
    scale: float = 1.0

    def __call__(self, values: Values) -> tuple[Values, Values]:
        """Return the mapped values, and the logarithm of the map's slope at each."""
        x = np.log(values) if self.logarithm else values
        log_slope = -x * self.logarithm - np.log(abs(self.scale))
        x = (x - self.location) / self.scale
        if self.kind == "uniform":
            z = ndtri(x)
            return z, log_slope + (z**2 + _LOG_2PI) / 2
        if self.kind == "exponential":
            z = -ndtri_exp(-x)
            return z, log_slope - x + (z**2 + _LOG_2PI) / 2
        if self.kind == "half-normal":
            z = -ndtri_exp(np.log(2) + log_ndtr(-x))
            return z, log_slope + np.log(2) + (z**2 - x**2) / 2
        if self.kind == "cube root":
            return 3 * np.cbrt(x), log_slope - 2 / 3 * np.log(x)
        if self.kind == "arcsinh":
            return np.arcsinh(x), log_slope - np.log1p(x**2) / 2
        return x, log_slope


def best_transform(values: Values, support: Values) -> Transform:
    """Return the transform, valid over `support`, that makes the values most nearly normal."""
    transforms = []
    for logarithm in [False, True] if support.min() > 0 else [False]:
        x, ends = (np.log(part) if logarithm else part for part in (values, support))
        margin = np.ptp(x) / len(x)
        low, high = ends.min() - margin, ends.max() + margin
        lower, middle, upper = np.quantile(x, [0.25, 0.5, 0.75])
        transforms += [
            Transform("none", logarithm),
            Transform("uniform", logarithm, low, high - low),
            Transform("arcsinh", logarithm, middle, (upper - lower) / 2 or 1.0),
        ]
        for edge in (low, high):
            side = np.sign(middle - edge)
            transforms += [
                Transform("cube root", logarithm, edge, side),
                Transform("exponential", logarithm, edge, (x - edge).mean()),
                Transform("half-normal", logarithm, edge, side * np.sqrt(((x - edge) ** 2).mean())),
            ]

    def log_likelihood(transform: Transform) -> float:
        z, log_slope = transform(values)
        # A needless transform would spoil the tails, so each must gain more than chance could.
        penalty = 2 * transform.logarithm + np.log(len(z)) * (transform.kind != "none")
        return np.nan_to_num(log_slope.sum() - len(z) * np.log(z.std()) - penalty, nan=-np.inf)

    with np.errstate(all="ignore"):
        return max(transforms, key=log_likelihood)


class Mixture(NamedTuple):
    """A mixture of multivariate normal distributions."""

    weights: Float[np.ndarray, " component"]
    means: Float[np.ndarray, "component axis"]
    covariances: Float[np.ndarray, "component axis axis"]

    @classmethod
    def from_shares(cls, draws: Draws, shares: Float[np.ndarray, "component draw"]) -> "Mixture":
        """Return the likeliest mixture, given each component's share of each draw (EM's M step)."""
        counts = shares.sum(axis=1)
        kept = counts > min(draws.shape[1] + 2, counts.max() / 2)
        shares, counts = shares[kept], counts[kept]
        means = shares @ draws / counts[:, None]
        centred = draws - means[:, None]
        scatter = np.swapaxes(centred * shares[..., None], 1, 2) @ centred
        # A little of the common scatter keeps a part from collapsing onto a repeated draw.
        scatter += scatter.sum(axis=0) / len(draws)
        return cls(counts / counts.sum(), means, scatter / counts[:, None, None])

    def log_terms(self, draws: Draws) -> Float[np.ndarray, "component draw"]:
        """Return the logarithm of each component's weighted density at each draw."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.covariances))
        scores = (draws - self.means[:, None]) @ np.swapaxes(whitening, 1, 2)
        log_factors = np.log(self.weights) + np.log(np.diagonal(whitening, 0, 1, 2)).sum(axis=1)
        squares = np.einsum("pda,pda->pd", scores, scores)
        return log_factors[:, None] - (squares + draws.shape[1] * _LOG_2PI) / 2

    def fitted(self, draws: Draws, rounds: int = _MOST_ROUNDS) -> "Mixture":
        """Return the mixture after at most `rounds` of expectation-maximisation on the draws."""
        if len(self.weights) == 1:
            return Mixture.from_shares(draws, np.ones((1, len(draws))))
        mixture, previous = self, -np.inf
        for iteration in range(rounds):
            terms = mixture.log_terms(draws)
            top = terms.max(axis=0)
            shares = np.exp(terms - top)
            total = shares.sum(axis=0)
            log_density = (top + np.log(total)).mean()
            if log_density - previous < 2e-4 * draws.shape[1] and iteration > 8:
                break
            mixture, previous = Mixture.from_shares(draws, shares / total), log_density
        return mixture

    def split(self, draws: Draws) -> "Mixture":
        """Return the mixture with each component cut in two along its least normal axis."""
        labels = self.log_terms(draws).argmax(axis=0)
        parts = []
        for part in np.unique(labels):
            members = labels == part
            offsets = draws - self.means[part]
            axes = np.column_stack([offsets, offsets @ np.linalg.eigh(self.covariances[part])[1]])
            scores = axes[members] / np.sqrt((axes[members] ** 2).mean(axis=0) + 1e-300)
            squares = scores * scores
            # A curve or a funnel shows in how the other axes follow this one's square.
            curved = (((squares - 1).T @ scores / len(scores)) ** 2).max(axis=1)
            non_normality = curved + (3 - (squares * squares).mean(axis=0)).clip(0) ** 2 / 4
            right = axes[:, non_normality.argmax()] > 0
            parts += [members & right, members & ~right]
        return Mixture.from_shares(draws, np.array(parts, float))


class Density(NamedTuple):
    """A density estimate: a mixture of normals on transformed and standardised axes."""

    transforms: Sequence[Transform]
    centre: Float[np.ndarray, " axis"]
    scale: Float[np.ndarray, " axis"]
    mixture: Mixture

    def log_prob(self, draws: Draws) -> Values:
        """Return the log density at each draw, on the original axes."""
        mapped, log_slopes = _transformed(self.transforms, draws)
        terms = self.mixture.log_terms((mapped - self.centre) / self.scale)
        return log_sum_exp(terms, axis=0) + log_slopes - np.log(self.scale).sum()

    def refitted(self, draws: Draws, rounds: int = _MOST_ROUNDS) -> "Density":
        """Return the density with the same transforms, and its mixture refitted to `draws`."""
        scores = (_transformed(self.transforms, draws)[0] - self.centre) / self.scale
        return self._replace(mixture=self.mixture.fitted(scores, rounds))


def estimate_density(draws: Draws, support: Draws) -> Density:
    """Fit a density to half of the draws, adding components while the other half gains by them.

    The density is defined wherever `support` has values.
    """
    marginal = [best_transform(*axis) for axis in zip(draws.T, support.T, strict=True)]
    # A ridge may be straight in the values or in their logarithms, and a transform would curve it.
    straight = [Transform()] * len(marginal)
    logarithms = [Transform(logarithm=bool(low > 0)) for low in support.min(axis=0)]
    choices = [marginal, straight, logarithms] if len(marginal) > 1 else [marginal]
    normals = [_normal(transforms, draws) for transforms in choices]
    best = max(normals, key=lambda density: density.log_prob(draws).mean())

    first, second = halves(draws)
    scores = (_transformed(best.transforms, first)[0] - best.centre) / best.scale
    grown = best = best.refitted(first)
    for _ in range(int(np.log2(_MOST_COMPONENTS))):
        grown = grown._replace(mixture=grown.mixture.split(scores).fitted(scores))
        gain = grown.log_prob(second) - best.log_prob(second)
        if gain.mean() > 2 * standard_error(gain):
            best = grown
        elif len(grown.mixture.weights) > 2:  # A ring gains nothing from its first cut.
            break
    return best


def halves(draws: Draws) -> tuple[Draws, Draws]:
    """Split draws in two by alternate blocks, which keeps neighbours together and mixes chains."""
    blocks = np.array_split(draws, 32)
    return np.vstack(blocks[::2]), np.vstack(blocks[1::2])


def standard_error(values: Values, batches: int = 20) -> float:
    """Return the standard error of the mean by batch means, which allows for autocorrelation."""
    means = [batch.mean() for batch in np.array_split(values, batches)]
    return float(np.std(means, ddof=1) / np.sqrt(batches))


def _normal(transforms: Sequence[Transform], draws: Draws) -> Density:
    """Fit a single multivariate normal to the transformed draws."""
    mapped = _transformed(transforms, draws)[0]
    centre, scale = mapped.mean(axis=0), mapped.std(axis=0)
    normal = Mixture.from_shares((mapped - centre) / scale, np.ones((1, len(draws))))
    return Density(transforms, centre, scale, normal)


def _transformed(transforms: Sequence[Transform], draws: Draws) -> tuple[Draws, Values]:
    """Return the transformed draws, and the log Jacobian determinant at each."""
    by_axis = [transform(x) for transform, x in zip(transforms, draws.T, strict=True)]
    values, log_slopes = zip(*by_axis, strict=True)
    return np.column_stack(values), np.sum(log_slopes, axis=0)
