"""A change of variables that straightens a posterior's curved ridges.

A long record pins sums and products of parameters to a fraction of a percent, while each of
them roams over a factor of ten. No mass matrix follows such a ridge. This triangular map does
(Parno and Marzouk 2018): coordinates are ordered from loose to tight, and each is a regression
on those before it plus a residual, which is all that the sampler sees. The Jacobian is known,
so a poor map costs time and never correctness.
"""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.linalg import qr
from scipy.optimize import minimize
from scipy.special import gammaln

from soilbayes.optimise.bfgs import Point, Points

#: Only the loosest coordinates bend the others, or a large posterior would take minutes to map.
_PAIRED = 20
_FEATURES = 4
#: Far beyond the draws an exponential of an exponential would overflow.
_STEEPEST = 12.0
_DEGREES_OF_FREEDOM = 12


class Basis(NamedTuple):
    """The functions of each coordinate that the regressions use, all standardised.

    They include the parameter behind the coordinate and its logarithm, so that both sums and
    products of parameters are linear in them. The first is the one that a plain regression would
    use, and the second the logarithm. For a bounded parameter all level off at the bounds.
    """

    centre: Point
    spread: Point
    bounded: Bool[np.ndarray, " dim"]
    offset: Point
    mean: Float[np.ndarray, "dim feature"]
    sd: Float[np.ndarray, "dim feature"]

    def __call__(self, standard: Any, xp: ModuleType = np) -> Any:
        """Return the features of each standardised coordinate, on a new last axis."""
        share = _logistic(self.centre + self.spread * standard, xp)
        moved = share - _logistic(self.centre, xp)
        within = [moved, xp.log(self.offset + share), moved**2, moved**3]
        growth = xp.exp(xp.minimum(standard * xp.minimum(self.spread, 2), _STEEPEST))
        free = [standard * self.spread, standard * self.spread, growth, 0 * standard]
        raw = xp.where(self.bounded[..., None], xp.stack(within, axis=-1), xp.stack(free, axis=-1))
        return (raw - self.mean) / self.sd


class Transport(NamedTuple):
    """A triangular map from nearly standard normal coordinates to those of the target.

    It fills the target's coordinates in this `order`, in which each has one of the `places`.
    """

    order: Int[np.ndarray, " dim"]
    places: Int[np.ndarray, " dim"]
    basis: Basis
    linear: Float[np.ndarray, "dim dim feature"]
    quadratic: Float[np.ndarray, "dim paired paired"]
    shift: Point
    scale: Point
    skew: Point

    def forward(self, normal: Float[Array, " dim"]) -> tuple[Float[Array, " dim"], Array]:
        """Map normal coordinates to the target's, with the log Jacobian up to a constant."""

        def fill(features: Array, row: Any) -> tuple[Array, Array]:
            own, basis, linear, quadratic, residual = row
            value = residual + _trend(features, linear, quadratic)
            return jnp.where(own[:, None], basis(value, jnp), features), value

        own, residuals = np.eye(len(normal), dtype=bool), self._residuals(normal, jnp)
        rows = own, self.basis, self.linear, self.quadratic, residuals
        _, standard = jax.lax.scan(fill, jnp.zeros_like(self.basis.sd), rows)
        ordered = self.basis.centre + self.basis.spread * standard
        return ordered[self.places], self.log_jacobian(normal, jnp)

    def points(self, normals: Float[np.ndarray, "*draw dim"]) -> Float[np.ndarray, "*draw dim"]:
        """Map many normal coordinates to the target's, with nothing to compile."""
        standard = self._residuals(normals, np)
        features = np.zeros((*normals.shape, _FEATURES))
        with np.errstate(all="ignore"):  # Far beyond the draws, which is never worth a visit.
            for k, row in enumerate(zip(self.linear, self.quadratic, strict=True)):
                standard[..., k] += _trend(features, *row)
                features[..., k, :] = Basis(*(part[k] for part in self.basis))(standard[..., k])
        return (self.basis.centre + self.basis.spread * standard)[..., self.places]

    def pull_back(
        self, normal: Array, point: Array, potential: Array, gradient: Float[Array, " dim"]
    ) -> tuple[Array, Float[Array, " dim"]]:
        """Carry the potential and its gradient at a `point` to the `normal` that maps to it.

        With the point known, all the regressions' slopes come at once, where the derivative of
        `forward` would take them one by one.
        """
        standard = (point[self.order] - self.basis.centre) / self.basis.spread
        functions = jax.jvp(lambda s: self.basis(s, jnp), [standard], [jnp.ones_like(standard)])
        features, slopes = jax.lax.optimization_barrier(functions)
        ridges = _ridge(features, slopes, self.linear, self.quadratic, jnp)

        def shear(gradient: Array, row: Any) -> tuple[Array, None]:
            return gradient + gradient[row[0]] * row[1], None

        ordered = gradient[self.order] * self.basis.spread
        sheared, _ = jax.lax.scan(shear, ordered, (np.arange(len(normal)), ridges), reverse=True)

        def linearised(normal: Array) -> tuple[Array, Array]:
            log_jacobian = self.log_jacobian(normal, jnp)
            return (sheared * self._residuals(normal, jnp)).sum() - log_jacobian, log_jacobian

        slope, log_jacobian = jax.grad(linearised, has_aux=True)(normal)
        return potential - log_jacobian, slope

    def log_jacobian(self, normal: Any, xp: ModuleType = np) -> Any:
        """Return the log Jacobian determinant of `forward` at `normal`, up to a constant."""
        bent = _bend(normal, self.skew, xp)
        return 0.5 * (xp.log1p(bent**2) - xp.log1p(normal**2)).sum(axis=-1)

    def inverse(self, points: Float[np.ndarray, "*draw dim"]) -> Float[np.ndarray, "*draw dim"]:
        """Map points in the target's coordinates to normal coordinates."""
        standard = (points[..., self.order] - self.basis.centre) / self.basis.spread
        features = self.basis(standard)
        trends = [_trend(features, *row) for row in zip(self.linear, self.quadratic, strict=True)]
        return _bend((standard - np.stack(trends, axis=-1) - self.shift) / self.scale, -self.skew)

    def propose(self, count: int, rng: np.random.Generator) -> Points:
        """Map draws of a Student's t, whose tails keep importance weights from growing far out."""
        dim = len(self.order)
        widening = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1)))
        return self.points(widening * rng.standard_normal((count, dim)))

    def log_density(self, points: Float[np.ndarray, "*draw dim"]) -> Float[np.ndarray, " *draw"]:
        """The density of what `propose` draws, normalised. It is NaN absurdly far from them."""
        with np.errstate(all="ignore"):
            normal = self.inverse(points)
            half, dim = _DEGREES_OF_FREEDOM / 2, normal.shape[-1]
            height = gammaln(half + dim / 2) - gammaln(half) - dim / 2 * np.log(2 * half * np.pi)
            fall = (half + dim / 2) * np.log1p((normal**2).sum(axis=-1) / (2 * half))
            stretch = self.log_jacobian(normal) + np.log(self.scale * self.basis.spread).sum()
        return height - fall - stretch

    def _residuals(self, normal: Any, xp: ModuleType) -> Any:
        return self.shift + self.scale * _bend(normal, self.skew, xp)


def learn_transport(
    points: Points, gradients: Points, bounds: Float[np.ndarray, "2 dim"]
) -> Transport:
    """Fit a transport map to draws and to the potential's gradients at them.

    Given the earlier coordinates, the gradient along the last has mean zero, and says how far a
    draw lies off the ridge. As one more regressor it takes most of the noise out of the fit.
    Shearing that coordinate away makes the one before it the last, and so on.
    """
    n_draws, dim = points.shape
    order = qr(points - points.mean(axis=0), mode="r", pivoting=True)[1].astype(int)
    basis = _basis(points[:, order], bounds[:, order])
    standard = (points[:, order] - basis.centre) / basis.spread
    gradients = gradients[:, order] * basis.spread
    features = basis(standard)
    slopes = (basis(standard + 1e-4) - basis(standard - 1e-4)) / 2e-4
    paired = min(dim, _PAIRED)
    logs = features[:, :paired, 1]
    # As in a Taylor series, a product of two logarithms matters as much as both of them vary.
    reach = np.minimum(basis.sd[:, 1], 1) / 2

    linear, quadratic = np.zeros((dim, *basis.sd.shape)), np.zeros((dim, paired, paired))
    shapes = np.zeros((dim, 3))
    for k in reversed(range(dim)):
        i, j = np.tril_indices(bent := min(k, _PAIRED))
        plain = np.column_stack([features[:, :k, 0], np.ones(n_draws), gradients[:, k]])
        bends = np.hstack(
            [features[:, :bent, 1:].reshape(n_draws, 3 * bent), logs[:, i] * logs[:, j]]
        )
        sizes = np.concatenate([np.ones(3 * bent), reach[i] * reach[j]])
        slope, bend = _regress(standard[:, k], plain, bends * sizes)
        bend *= sizes
        linear[k, :k, 0], linear[k, :bent, 1:] = slope[:k], bend[: 3 * bent].reshape(bent, 3)
        quadratic[k, i, j] = bend[3 * bent :]

        shapes[k] = _residual_shape(standard[:, k] - _trend(features, linear[k], quadratic[k]))
        gradients += gradients[:, k, None] * _ridge(features, slopes, linear[k], quadratic[k])
    return Transport(order, np.argsort(order), basis, linear, quadratic, *shapes.T)


def linear_transport(centre: Point, root: Float[np.ndarray, "dim dim"]) -> Transport:
    """Build the map that whitens a normal distribution, given a square root of its covariance."""
    upper, order = qr(root.T, mode="r", pivoting=True)
    spread, blank = np.linalg.norm(upper, axis=0), blank_transport(len(root))
    lower = (upper * np.sign(np.diag(upper))[:, None] / spread).T  # Cholesky's, of the correlation.
    scale, linear = np.diag(lower), blank.linear
    linear[..., 0] = np.tril(-scale[:, None] * np.linalg.inv(lower), -1) / spread
    basis = blank.basis._replace(centre=centre[order], spread=spread, sd=blank.basis.sd + 1)
    order = order.astype(int)
    return blank._replace(order=order, places=np.argsort(order), basis=basis, scale=scale)


def blank_transport(dim: int) -> Transport:
    """Return a placeholder map of `dim` dimensions, whose arrays' shapes serve to compile for."""
    vector, table = np.zeros(dim), np.zeros((dim, _FEATURES))
    paired = min(dim, _PAIRED)
    basis = Basis(vector, vector, vector.astype(bool), vector, table, table)
    weights = np.zeros((dim, *table.shape)), np.zeros((dim, paired, paired))
    return Transport(np.arange(dim), np.arange(dim), basis, *weights, vector, vector, vector)


def _basis(points: Points, bounds: Float[np.ndarray, "2 dim"]) -> Basis:
    low, high = bounds
    bounded = np.isfinite(high - low)
    offset = np.divide(low, high - low, out=np.zeros_like(low), where=bounded & (low > 0))
    centre, spread = points.mean(axis=0), points.std(axis=0)
    raw = Basis(centre, spread, bounded, offset, np.zeros(1), np.ones(1))
    features = raw((points - centre) / spread)
    return raw._replace(mean=features.mean(axis=0), sd=np.maximum(features.std(axis=0), 1e-12))


def _logistic(value: Any, xp: ModuleType) -> Any:
    return 1 / (1 + xp.exp(-xp.clip(value, -200, 200)))


def _trend(features: Any, linear: Any, quadratic: Any) -> Any:
    logs = features[..., :_PAIRED, 1]
    return (linear * features).sum(axis=(-2, -1)) + (logs @ quadratic * logs).sum(axis=-1)


def _ridge(features: Any, slopes: Any, linear: Any, quadratic: Any, xp: ModuleType = np) -> Any:
    """The derivative of a `_trend` along each coordinate, given those of the features."""
    paired = features[..., :_PAIRED, 1] @ (quadratic + quadratic.mT) * slopes[..., :_PAIRED, 1]
    ridge = (linear * slopes).sum(axis=-1)
    return xp.concatenate([ridge[..., :_PAIRED] + paired, ridge[..., _PAIRED:]], axis=-1)


def _regress(
    response: Float[np.ndarray, " draw"],
    plain: Float[np.ndarray, "draw plain"],
    shrunk: Float[np.ndarray, "draw shrunk"],
) -> tuple[Float[np.ndarray, " plain"], Float[np.ndarray, " shrunk"]]:
    """Least squares, with a ridge penalty on `shrunk` set by generalised cross-validation."""
    pseudoinverse = np.linalg.pinv(plain)
    design = shrunk - plain @ (pseudoinverse @ shrunk)
    residual = response - plain @ (pseudoinverse @ response)
    eigenvalues, vectors = np.linalg.eigh(design.T @ design)
    eigenvalues = eigenvalues.clip(0)
    projected = vectors.T @ (design.T @ residual)
    penalties = np.logspace(-6, 8, 29)[:, None]
    explained = projected**2 * (eigenvalues + 2 * penalties) / (eigenvalues + penalties) ** 2
    squares = residual @ residual - explained.sum(1)
    # Draws are correlated, so each degree of freedom is charged twice.
    dof = len(residual) - 2 * ((eigenvalues / (eigenvalues + penalties)).sum(1) + plain.shape[1])
    gcv = np.where(dof > 0.1 * len(residual), squares / np.maximum(dof, 1) ** 2, np.inf)
    penalty = penalties[gcv.argmin() if np.isfinite(gcv).any() else -1]
    weights = vectors @ (projected / (eigenvalues + penalty))
    return pseudoinverse @ (response - shrunk @ weights), weights


def _residual_shape(residual: Float[np.ndarray, " draw"]) -> tuple[float, float, float]:
    """Fit the shift, scale and skew of a sinh-arcsinh distribution (Jones and Pewsey 2009)."""
    mean, sd = residual.mean(), residual.std()

    def cost(shape: Float[np.ndarray, " 3"]) -> float:
        shift, log_scale, skew = shape
        bent = ((residual - mean) / sd - shift) / np.exp(log_scale)
        normal = _bend(bent, -skew)
        terms = normal**2 - np.log1p(normal**2) + np.log1p(bent**2)
        return terms.mean() / 2 + log_scale + 0.02 * skew**2

    shift, log_scale, skew = minimize(cost, np.zeros(3), bounds=[(-2, 2)] * 3, tol=1e-3).x
    return mean + sd * shift, sd * np.exp(log_scale), skew


def _bend(value: Any, skew: Any, xp: ModuleType = np) -> Any:
    """Apply the sinh-arcsinh transform, ``sinh(arcsinh(value) + skew)``."""
    return value * xp.cosh(skew) + xp.sqrt(1 + value**2) * xp.sinh(skew)
