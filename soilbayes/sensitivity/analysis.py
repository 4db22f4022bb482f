"""Which parameters move a model's output: at one point, and across their priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from numbers import Real

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes import models
from soilbayes.arguments import checked
from soilbayes.bayes.default_priors import resolve_priors
from soilbayes.bayes.priors import Priors
from soilbayes.data.site import Site
from soilbayes.errors import error_model
from soilbayes.exceptions import InputError, check_whole_number, unknown
from soilbayes.models.parameter import Prior
from soilbayes.models.without_moisture import model_for
from soilbayes.runtime.devices import CPU, LANES
from soilbayes.runtime.threads import available_cores, in_parallel
from soilbayes.sensitivity import sobol
from soilbayes.sensitivity.marginals import Marginals
from soilbayes.sensitivity.outputs import Output

FEATURES = ("level", "pattern")
_FEWEST_DRAWS, _MOST_DRAWS = 32, 2**14
#: The step of the central differences, in prior sds.
_STEP = 1e-4
#: A variance below this share of the output's mean square is due to rounding alone.
_ROUNDING = 1e-24
#: The most values of the output that one thread holds at a time.
_MOST_VALUES = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class SensitivityAnalysis:
    """How an output y of a model depends on each parameter. `sensitivity_analysis` makes one.

    The output is split in two. Its **level** is log(mean y), the mean being over the record. Its
    **pattern** is the series y / mean y: how it rises and falls, whatever its size. With
    ``log=False`` they are mean y and y - mean y.

    Attributes:
        title: The output, the model and the site.
        local: By parameter, the ``value`` at which derivatives were taken and its ``unit``; the
            ``elasticity``, d log(mean y) / d log(parameter); and the change for one prior sd of
            the ``level`` and, as a root mean square over time, of the ``pattern``. The sd is that
            of the parameter's logarithm, or of its logit if it has two bounds.
        through_time: By time and parameter, the change of y for one prior sd, over mean y. With
            ``log=False`` it is in the unit of y.
        sobol: By ``feature`` (level or pattern) and parameter, the share of the variance over the
            priors that is due to that parameter alone (``first``), and with all its interactions
            (``total``). Each has a 95 % bootstrap interval, as ``first_lower`` and so on.
        draws: The size of the sample behind `sobol`.
        unsolved: The share of that sample which was left out, since the model failed in it.
        log: Whether changes are relative to mean y.
    """

    title: str
    local: pd.DataFrame
    through_time: pd.DataFrame
    sobol: pd.DataFrame
    draws: int
    unsolved: float
    log: bool

    def __repr__(self) -> str:
        table = self._summary().to_string(na_rep="-")
        return "\n".join([f"Sensitivity of {self.title}", table, self._note()])

    def _repr_html_(self) -> str:
        table = self._summary().to_html(na_rep="-")
        return f"<h4>Sensitivity of {escape(self.title)}</h4>{table}<p>{self._note()}</p>"

    def _summary(self) -> pd.DataFrame:
        columns = {("local", "elasticity"): self.local["elasticity"].map("{:z.2f}".format)}
        for feature in FEATURES:
            rows = self.sobol.xs(feature)
            for order in ("first", "total"):
                parts = rows[[order, f"{order}_lower", f"{order}_upper"]].dropna().iterrows()
                text = {name: "{:z.2f} [{:z.2f}, {:z.2f}]".format(*row) for name, row in parts}
                columns[f"Sobol, {feature}", order] = pd.Series(text)
        return pd.DataFrame(columns, self.local.index)

    def _note(self) -> str:
        note = f"Shares of the variance over {self.draws:,} prior draws, with 95 % intervals."
        if self.unsolved:
            note += (
                f" The model cannot be solved in {self.unsolved:.1%} of them, and the shares "
                "describe only the rest."
            )
        return note


@checked
def sensitivity_analysis(
    site: Site,
    model: str | models.Model = models.DEFAULT_MODEL,
    output: str = "efflux",
    *,
    priors: str | Mapping[str, Prior] | None = None,
    at: Mapping[str, float] | None = None,
    log: bool = True,
    draws: int = 1024,
    substeps: int = 1,
    seed: int = 0,
) -> SensitivityAnalysis:
    """Find which parameters matter to a model under a site's drivers, before any fit.

    It gives local sensitivities, by central differences, and Sobol' indices over the priors that
    `soilbayes.fit` would use, by Saltelli's design and Jansen's estimators.

    Args:
        site: Supplies the drivers. It needs no efflux.
        model: A soil model or its name.
        output: ``"efflux"``, the name of a pool or of a loss, or the ``"total"`` of the pools.
        priors: As for `soilbayes.fit`. A parameter that is given a number is held there.
        at: The point of the local sensitivities, by name. By default, the priors' medians.
        log: False takes the output as it is, and not relative to its mean; see the result.
        draws: A power of two, up to 16,384. Each takes two solves, and one more for each parameter.
        substeps: Solver steps to each step of the grid.
        seed: The random seed.
    """
    check_whole_number("draws", draws, _FEWEST_DRAWS, _MOST_DRAWS)
    if draws & (draws - 1):
        raise InputError(f"draws is {draws}; give a power of two, such as 1024 or 4096.")
    check_whole_number("substeps", substeps, 1)
    check_whole_number("seed", seed, 0)
    site.kind.require_chamber("This analysis")
    soil, rng = model_for(models.model(model), [site]), np.random.default_rng(seed)
    assumed = _soil_priors(site, soil, priors)
    with CPU.active():
        solve = Output(output, soil, site, assumed.names, assumed.fixed, substeps)
        marginals = Marginals.of(assumed, rng)
        centre = _centre(assumed, marginals, {} if at is None else at)
        local, through_time = _local(solve, assumed, centre, marginals.sd, log)
        points = marginals.quantiles(sobol.design(len(centre), draws, rng))
        terms = _sobol_terms(solve, assumed.constrained(points), log)
    tables = {name: sobol.indices(each, rng).set_axis(local.index) for name, each in terms.items()}
    subject = "the efflux" if output == "efflux" else output
    return SensitivityAnalysis(
        f"{subject} of {soil.name} on {site.name}" + " (simulated data)" * site.simulated,
        local,
        through_time,
        pd.concat(tables, names=["feature"]),
        draws,
        1 - len(terms["level"].variance) / draws,
        log,
    )


def _soil_priors(
    site: Site, model: models.Model, chosen: str | Mapping[str, Prior] | None
) -> Priors:
    """The priors that a fit would take, less those of the errors and of untrained networks."""
    if isinstance(chosen, Mapping):
        model.check_names(chosen)
    priors, _ = resolve_priors([site], model, error_model("SLS"), chosen)
    mixing = {p.name for network in model.networks for p in network.parameters}
    varied = {v.name: v for v in priors.variables if v.name in model.defaults.keys() - mixing}
    if not varied:
        raise InputError(f"Every parameter of {model.name} is fixed; give at least one a prior.")
    fixed = {
        k: priors.fixed.get(k, usual) for k, usual in model.defaults.items() if k not in varied
    }
    return Priors(tuple(varied.values()), fixed)


def _centre(
    priors: Priors, marginals: Marginals, at: Mapping[str, float]
) -> Float[np.ndarray, " parameter"]:
    """The unconstrained point of the local sensitivities."""
    if not hasattr(at, "keys"):
        raise InputError("at takes values by name; give a dictionary, such as {'q10': 2}.")
    medians = priors.constrained(marginals.quantiles(np.full(len(priors.names), 0.5)))
    values = dict(zip(priors.names, medians, strict=True))
    for name, value in dict(at).items():
        if name in priors.fixed:
            if value != priors.fixed[name]:
                raise InputError(f"{name} is fixed; set it with priors=, and leave it out of at.")
            continue
        if name not in values:
            raise unknown("parameter called", name, values)
        low, high = priors.free[priors.names.index(name)].bounds
        if not (isinstance(value, Real) and low < value < high):
            raise InputError(f"{name} is {value!r}; give it between {low:g} and {high:g}.")
        values[name] = value
    return priors.unconstrained(np.array([*values.values()], float))


def _local(
    solve: Output,
    priors: Priors,
    centre: Float[np.ndarray, " parameter"],
    sd: Float[np.ndarray, " parameter"],
    log: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Build `SensitivityAnalysis.local` and `SensitivityAnalysis.through_time`."""
    steps = np.diag(_STEP * sd)
    values = priors.constrained(np.vstack([centre, centre + steps, centre - steps]))
    series = solve(values)
    for failed in values[~np.isfinite(series).all(axis=1)][:1]:
        raise solve.failure(failed, "at the priors' medians, or the values in at=")

    def per_sd(quantity: np.ndarray) -> np.ndarray:
        above, below = np.split(quantity[1:], 2)
        return (above - below) / (2 * _STEP)

    features, slopes, mean = _features(solve, series, log), per_sd(series), series[0].mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        elasticity = slopes.mean(axis=1) / np.diag(per_sd(values)) * values[0] / mean
    names = pd.Index(priors.names, name="parameter")
    columns = {
        "value": values[0],
        "unit": [parameter.unit for parameter in priors.free],
        "elasticity": elasticity,
        "level": per_sd(features["level"])[:, 0],
        "pattern": np.sqrt(np.mean(per_sd(features["pattern"]) ** 2, axis=1)),
    }
    through_time = pd.DataFrame(slopes.T / (mean if log else 1), solve.times, names)
    return pd.DataFrame(columns, names), through_time


def _sobol_terms(
    solve: Output, values: Float[np.ndarray, "parameter+2 draw parameter"], log: bool
) -> dict[str, sobol.Terms]:
    """Solve a design a few draws at a time, and keep each feature's terms where none failed."""

    def of_block(block: np.ndarray, _: object) -> tuple[np.ndarray, dict[str, sobol.Terms]]:
        series = solve(block)
        with np.errstate(all="ignore"):
            features = _features(solve, series, log)
            terms = {name: sobol.terms(feature) for name, feature in features.items()}
        negligible = _ROUNDING * (1 if log else np.mean(series[:2] ** 2, axis=(0, 2)))
        for each in terms.values():
            each.variance[each.variance < negligible] = 0
        return np.isfinite(features["level"][..., 0]), terms

    width = int(np.clip(_MOST_VALUES // (len(values) * len(solve.times)), 1, LANES))
    blocks = np.split(values, range(width, values.shape[1], width), axis=1)
    finite, parts = zip(*in_parallel(of_block, blocks, available_cores()), strict=True)
    solved = np.hstack(finite)
    kept = solved.all(axis=0)
    if kept.sum() < max(solved.shape[1] / 10, _FEWEST_DRAWS / 2):
        where = f"for {1 - solved.mean():.0%} of the draws from its priors"
        raise solve.failure(values[~solved][0], where)

    def joined(feature: str) -> sobol.Terms:
        fields = zip(*(part[feature] for part in parts), strict=True)
        return sobol.Terms(*(np.hstack(field)[..., kept] for field in fields))

    return {feature: joined(feature) for feature in FEATURES}


def _features(
    solve: Output, series: Float[np.ndarray, "*draw time"], log: bool
) -> dict[str, Float[np.ndarray, "*draw #time"]]:
    """Split each series into its level and its pattern."""
    mean = series.mean(axis=-1, keepdims=True)
    if not log:
        return {"level": mean, "pattern": series - mean}
    if (mean <= 0).any():
        raise InputError(
            f"The mean of {solve.name} is {np.nanmin(mean):.3g} for some parameters, and so has no "
            "logarithm; give log=False."
        )
    return {"level": np.log(mean), "pattern": series / mean}
