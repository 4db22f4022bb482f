"""A fit as grouped netCDF: arrays and JSON, never a pickle. docs/outputs.md gives the format."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import xarray as xr

from soilbayes.data.site import Site
from soilbayes.data.zones import in_zone
from soilbayes.evaluate.convergence import Diagnostics
from soilbayes.exceptions import InputError
from soilbayes.files import atomically
from soilbayes.inference.settings import Settings
from soilbayes.inference.verdict import Finding, Verdict

FORMAT = 1
_DRAWS = ("posterior", "prior", "sample_stats")


class Stored(Protocol):
    """The parts of a fit that a file holds."""

    @property
    def site(self) -> Site: ...  # noqa: D102
    @property
    def settings(self) -> Settings: ...  # noqa: D102
    @property
    def verdict(self) -> Verdict: ...  # noqa: D102
    @property
    def prediction(self) -> pd.DataFrame: ...  # noqa: D102
    @property
    def best_residuals(self) -> pd.DataFrame: ...  # noqa: D102
    @property
    def learned(self) -> Mapping[str, Any]: ...  # noqa: D102


def arviz_groups(fit: Stored) -> dict[str, xr.Dataset]:
    """The groups that ArviZ has names for."""
    groups = {name: getattr(fit, name).copy(deep=True) for name in _DRAWS}
    groups["posterior"].attrs.update(
        converged=int(fit.verdict.converged), verdict=fit.verdict.headline
    )
    calibration = fit.prediction[fit.prediction["period"] == "calibration"]
    groups["observed_data"] = xr.Dataset(
        {"efflux": ("time", calibration["observed"].to_numpy())},
        coords={"time": calibration["time"].to_numpy("datetime64[us]")},
    )
    return groups


def write(fit: Stored, path: str | os.PathLike[str]) -> None:
    """Write a fit, atomically."""
    _write(_groups(fit), path)


def write_joint(
    fits: Mapping[str, Stored], posterior: xr.Dataset, path: str | os.PathLike[str]
) -> None:
    """Write the draws of a joint fit, and below them each record's own fit."""
    root = {"soilbayes_format": FORMAT, "records": json.dumps(list(fits))}
    # A record's name may hold characters that netCDF bars, so variables go by number.
    numbered = posterior.rename({name: f"parameter {n}" for n, name in enumerate(posterior)})
    groups = {
        "/": xr.Dataset(attrs=root),
        "joint": numbered.assign_attrs(names=json.dumps(list(posterior))),
    }
    for number, fit in enumerate(fits.values()):
        groups |= {f"record {number}/{k}".rstrip("/"): v for k, v in _groups(fit).items()}
    _write(groups, path)


def _write(groups: Mapping[str, xr.Dataset], path: str | os.PathLike[str]) -> None:
    with atomically(path) as partial:
        xr.DataTree.from_dict(dict(groups)).to_netcdf(partial, engine="h5netcdf")


def _groups(fit: Stored) -> dict[str, xr.Dataset]:
    site = fit.site
    tables = {
        "record": site.record,
        "drivers": site.drivers.reset_index(),
        "readings": site.readings,
        "flagged": site.flagged,
        "prediction": fit.prediction,
        "best_residuals": fit.best_residuals,
        "measurements": site.measurements,
        "baseline": None if site.baseline is None else site.baseline.reset_index(),
    }
    verdict = {
        **asdict(fit.verdict),
        "diagnostics": fit.verdict.diagnostics._asdict(),
        "findings": [finding._asdict() for finding in fit.verdict.findings],
    }
    about = {name: getattr(site, name) for name in ("name", "notes", "simulated", "component")}
    root = xr.Dataset(
        attrs={
            "soilbayes_format": FORMAT,
            "converged": int(fit.verdict.converged),
            "settings": json.dumps(asdict(fit.settings)),
            "verdict": json.dumps(verdict),
            "site": json.dumps(about),
        }
    )
    groups = {"/": root, **arviz_groups(fit)}
    groups |= {name: _pack(rows) for name, rows in tables.items() if rows is not None}
    if site.atmosphere is not None:
        groups["atmosphere"] = site.atmosphere.to_xarray().to_dataset()
    if fit.learned:
        arrays = {k: ([f"{k} {n}" for n in range(v.ndim)], v) for k, v in fit.learned.items()}
        groups["learned"] = xr.Dataset(arrays)
    return groups


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The parts of a stored fit, by the names of `Fit`'s fields."""
    with _opened(path) as tree:
        if "records" in tree.attrs:
            raise InputError(f"{path} holds several records' fit; open it with sb.load_joint.")
        return _parts(tree)


def read_joint(path: str | os.PathLike[str]) -> tuple[dict[str, dict[str, Any]], xr.Dataset]:
    """The parts of each record's fit, and the joint draws."""
    with _opened(path) as tree:
        if "records" not in tree.attrs:
            raise InputError(f"{path} holds one record's fit; open it with sb.load.")
        labels, draws = json.loads(tree.attrs["records"]), tree["joint"].to_dataset()
        names = enumerate(json.loads(draws.attrs["names"]))
        posterior = xr.Dataset({name: draws[f"parameter {number}"] for number, name in names})
        return {label: _parts(tree[f"record {n}"]) for n, label in enumerate(labels)}, posterior


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    path = Path(path).expanduser()
    path = path / "fit.nc" if path.is_dir() else path
    if not path.exists():
        raise InputError(f"There is no file {path}; give the path of a saved fit.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
        if (number := tree.attrs["soilbayes_format"]) > FORMAT:
            raise InputError(
                f"{path} has format {number}, from a newer soilbayes; upgrade to open it."
            )
        yield tree
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a fit; give a file that Fit.save wrote."
        ) from error


def _parts(tree: Any) -> dict[str, Any]:
    verdict = json.loads(tree.attrs["verdict"])
    verdict["diagnostics"] = Diagnostics(**verdict["diagnostics"])
    verdict["findings"] = tuple(Finding(**finding) for finding in verdict["findings"])
    about = json.loads(tree.attrs["site"])
    about["notes"] = tuple(about["notes"])
    for name in {"record", "readings", "flagged", "measurements"} & tree.children.keys():
        about[name] = _unpack(tree[name])
    for name in {"drivers", "baseline"} & tree.children.keys():
        about[name] = _unpack(tree[name]).set_index("time")
    if "atmosphere" in tree.children:
        about["atmosphere"] = tree["atmosphere"]["delta14c"].to_series()
    return {
        "site": Site(**about),
        "settings": Settings(**json.loads(tree.attrs["settings"])),
        "verdict": Verdict(**verdict),
        "learned": {k: v.to_numpy() for k, v in tree.children.get("learned", {}).items()},
        **{name: _unpack(tree[name]) for name in ("prediction", "best_residuals")},
        **{name: tree[name].to_dataset().drop_attrs() for name in _DRAWS},
    }


def _pack(table: pd.DataFrame) -> xr.Dataset:
    """NetCDF has no time zones and bars some characters from names, so both become attributes."""
    times = pd.DatetimeIndex(table["time"])
    attributes = {"columns": json.dumps(list(table.columns))}
    if times.tz is not None:
        attributes["time_zone"] = _zone_name(times)
        table = table.assign(time=times.tz_convert(None))
    variables = {}
    for position, (name, column) in enumerate(table.items()):
        values, labels = column.to_numpy(), {}
        if values.dtype == object:  # A few labels, many times over.
            values, uniques = pd.factorize(column)
            labels = {"labels": json.dumps(list(uniques))}
        variables[_variable(position, str(name))] = ("row", values, labels)
    return xr.Dataset(variables, attrs=attributes)


def _unpack(group: Any) -> pd.DataFrame:
    names = json.loads(group.attrs["columns"])
    table = pd.DataFrame()
    for position, name in enumerate(names):
        stored = group[_variable(position, name)]
        table[name] = stored.to_numpy()
        if "labels" in stored.attrs:
            table[name] = pd.array(json.loads(stored.attrs["labels"]), str).take(table[name])
    table["time"] = table["time"].dt.as_unit("us")
    if zone := group.attrs.get("time_zone"):
        table["time"] = in_zone(table["time"].dt.tz_localize("UTC"), zone)
    return table


def _variable(position: int, name: str) -> str:
    return name if name.isidentifier() and name != "row" else f"column {position}"


def _zone_name(times: pd.DatetimeIndex) -> str:
    """The zone's name in the IANA database or, if it has none, its offset."""
    name = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None)
    return name or f"{times[0] if len(times) else pd.Timestamp(0, tz=times.tz):%z}"
