"""A density, estimated from draws, that holds far into its tails and on very thin ridges.

Nearest neighbours cannot do that: no prior draw falls inside a posterior that is hundreds of
times narrower. So each margin is first bent towards a normal, and a normal mixture fits the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

Draws: TypeAlias = Float[np.ndarray, "draw axis"]
Values: TypeAlias = Float[np.ndarray, " draw"]

_MOST_COMPONENTS, _MOST_ROUNDS = 32, 60
_LOG_2PI = np.log(2 * np.pi)


class Bend(NamedTuple):
    """A monotone map of one axis: an optional logarithm, and then a `kind` set by two numbers."""

    kind: str = "none"
    logarithm: bool = False
    a: float = 0.0
    b: float = 1.0

    def __call__(self, values: Values) -> tuple[Values, Values]:
        """The mapped values, and the logarithm of the map's slope."""
        x = np.log(values) if self.logarithm else values
        slope = -x * self.logarithm - np.log(abs(self.b))
        x = (x - self.a) / self.b
        if self.kind == "box":
            z = ndtri(x)
            return z, slope + (z**2 + _LOG_2PI) / 2
        if self.kind == "exponential":
            z = -ndtri_exp(-x)
            return z, slope - x + (z**2 + _LOG_2PI) / 2
        if self.kind == "half-normal":
            z = -ndtri_exp(np.log(2) + log_ndtr(-x))
            return z, slope + np.log(2) + (z**2 - x**2) / 2
        if self.kind == "root":
            return 3 * np.cbrt(x), slope - 2 / 3 * np.log(x)
        if self.kind == "tails":
            return np.arcsinh(x), slope - np.log1p(x**2) / 2
        return x, slope


def best_bend(values: Values, reach: Values) -> Bend:
    """The bend that makes the values most nearly normal. It is defined over all of `reach`."""
    bends = []
    for logarithm in [False, True] if reach.min() > 0 else [False]:
        x, ends = (np.log(part) if logarithm else part for part in (values, reach))
        margin = np.ptp(x) / len(x)
        low, high = ends.min() - margin, ends.max() + margin
        lower, middle, upper = np.quantile(x, [0.25, 0.5, 0.75])
        bends += [
            Bend("none", logarithm),
            Bend("box", logarithm, low, high - low),
            Bend("tails", logarithm, middle, (upper - lower) / 2 or 1.0),
        ]
        for edge in (low, high):
            side = np.sign(middle - edge)
            bends += [
                Bend("root", logarithm, edge, side),
                Bend("exponential", logarithm, edge, (x - edge).mean()),
                Bend("half-normal", logarithm, edge, side * np.sqrt(((x - edge) ** 2).mean())),
            ]

    def merit(bend: Bend) -> float:
        z, slope = bend(values)
        # A needless bend would spoil the tails, so each must earn more than chance could give it.
        toll = 2 * bend.logarithm + np.log(len(z)) * (bend.kind != "none")
        return np.nan_to_num(slope.sum() - len(z) * np.log(z.std()) - toll, nan=-np.inf)

    with np.errstate(all="ignore"):
        return max(bends, key=merit)


class Mixture(NamedTuple):
    """A mixture of normals."""

    weights: Float[np.ndarray, " part"]
    means: Float[np.ndarray, "part axis"]
    covariances: Float[np.ndarray, "part axis axis"]

    @classmethod
    def of(cls, draws: Draws, shares: Float[np.ndarray, "part draw"]) -> "Mixture":
        """The likeliest one in which each draw belongs to the parts by these shares."""
        counts = shares.sum(axis=1)
        kept = counts > min(draws.shape[1] + 2, counts.max() / 2)
        shares, counts = shares[kept], counts[kept]
        means = shares @ draws / counts[:, None]
        centred = draws - means[:, None]
        scatter = np.swapaxes(centred * shares[..., None], 1, 2) @ centred
        # A little of the common scatter keeps a part from collapsing onto a repeated draw.
        scatter += scatter.sum(axis=0) / len(draws)
        return cls(counts / counts.sum(), means, scatter / counts[:, None, None])

    def terms(self, draws: Draws) -> Float[np.ndarray, "part draw"]:
        """The logarithm of each part's weighted density."""
        roots = np.linalg.inv(np.linalg.cholesky(self.covariances))
        scores = (draws - self.means[:, None]) @ np.swapaxes(roots, 1, 2)
        levels = np.log(self.weights) + np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
        squares = np.einsum("pda,pda->pd", scores, scores)
        return levels[:, None] - (squares + draws.shape[1] * _LOG_2PI) / 2

    def fitted(self, draws: Draws, rounds: int = _MOST_ROUNDS) -> "Mixture":
        """Improved by expectation and maximisation."""
        mixture, before = self, -np.inf
        for done in range(rounds if len(self.weights) > 1 else 1):
            terms = mixture.terms(draws)
            top = terms.max(axis=0)
            shares = np.exp(terms - top)
            total = shares.sum(axis=0)
            level = (top + np.log(total)).mean()
            if level - before < 2e-4 * draws.shape[1] and done > 8:
                break
            mixture, before = Mixture.of(draws, shares / total), level
        return mixture

    def split(self, draws: Draws) -> "Mixture":
        """Each part cut in two, along the axis on which it is least normal."""
        owners = self.terms(draws).argmax(axis=0)
        parts = []
        for part in np.unique(owners):
            own = owners == part
            offsets = draws - self.means[part]
            axes = np.column_stack([offsets, offsets @ np.linalg.eigh(self.covariances[part])[1]])
            scores = axes[own] / np.sqrt((axes[own] ** 2).mean(axis=0) + 1e-300)
            squares = scores * scores
            # A curve or a funnel shows in how the other axes follow this one's square.
            curved = (((squares - 1).T @ scores / len(scores)) ** 2).max(axis=1)
            odd = curved + (3 - (squares * squares).mean(axis=0)).clip(0) ** 2 / 4
            right = axes[:, odd.argmax()] > 0
            parts += [own & right, own & ~right]
        return Mixture.of(draws, np.array(parts, float))


class Density(NamedTuple):
    """A mixture of normals on bent and standardised axes."""

    bends: Sequence[Bend]
    centre: Float[np.ndarray, " axis"]
    spread: Float[np.ndarray, " axis"]
    mixture: Mixture

    def log_prob(self, draws: Draws) -> Values:
        """The log density."""
        bent, slopes = _bent(self.bends, draws)
        terms = self.mixture.terms((bent - self.centre) / self.spread)
        return logsumexp(terms, axis=0) + slopes - np.log(self.spread).sum()

    def refitted(self, draws: Draws, rounds: int = _MOST_ROUNDS) -> "Density":
        """The same form, fitted to other draws."""
        scores = (_bent(self.bends, draws)[0] - self.centre) / self.spread
        return self._replace(mixture=self.mixture.fitted(scores, rounds))


def estimate_density(draws: Draws, reach: Draws) -> Density:
    """A density with as many parts as the draws' second half bears out, fitted to the first.

    It is defined wherever `reach` has values.
    """
    each = [best_bend(*axis) for axis in zip(draws.T, reach.T, strict=True)]
    # A ridge may be straight in the values or in their logarithms, and a bend would curve it.
    straight = [Bend()] * len(each)
    logarithms = [Bend(logarithm=bool(low > 0)) for low in reach.min(axis=0)]
    choices = [each, straight, logarithms] if len(each) > 1 else [each]
    normals = [_normal(bends, draws) for bends in choices]
    best = max(normals, key=lambda density: density.log_prob(draws).mean())

    first, second = halves(draws)
    scores = (_bent(best.bends, first)[0] - best.centre) / best.spread
    grown = best = best.refitted(first)
    for _ in range(int(np.log2(_MOST_COMPONENTS))):
        grown = grown._replace(mixture=grown.mixture.split(scores).fitted(scores))
        better = grown.log_prob(second) - best.log_prob(second)
        if better.mean() > 2 * standard_error(better):
            best = grown
        elif len(grown.mixture.weights) > 2:  # A ring gains nothing from its first cut.
            break
    return best


def halves(draws: Draws) -> tuple[Draws, Draws]:
    """Alternate blocks, which keep neighbours together and share out every chain."""
    blocks = np.array_split(draws, 32)
    return np.vstack(blocks[::2]), np.vstack(blocks[1::2])


def standard_error(values: Values, batches: int = 20) -> float:
    """Of the mean, from the means of batches, which allows for a chain's autocorrelation."""
    means = [batch.mean() for batch in np.array_split(values, batches)]
    return float(np.std(means, ddof=1) / np.sqrt(batches))


def _normal(bends: Sequence[Bend], draws: Draws) -> Density:
    bent = _bent(bends, draws)[0]
    centre, spread = bent.mean(axis=0), bent.std(axis=0)
    whole = Mixture.of((bent - centre) / spread, np.ones((1, len(draws))))
    return Density(bends, centre, spread, whole)


def _bent(bends: Sequence[Bend], draws: Draws) -> tuple[Draws, Values]:
    values, slopes = zip(*(bend(x) for bend, x in zip(bends, draws.T, strict=True)), strict=True)
    return np.column_stack(values), np.sum(slopes, axis=0)
