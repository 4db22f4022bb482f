"""A fit as grouped netCDF: arrays and JSON, never a pickle. docs/outputs.md gives the format."""

import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol, TypeVar

import h5py
import pandas as pd
import xarray as xr

from soilbayes.data.notation.zones import in_zone
from soilbayes.data.site import Site
from soilbayes.diagnostics.convergence import Diagnostics
from soilbayes.diagnostics.verdict import Finding, Verdict
from soilbayes.exceptions import DamagedFile, InputError
from soilbayes.files import as_path, reading, write_files
from soilbayes.results.settings import Settings
from soilbayes.results.used_data import Solvable, used_site

FORMAT = 2
_ABOUT = ("name", "notes", "simulated", "component", "dated_visits")
_DRAWS = ("posterior", "prior", "sample_stats")

_Record = TypeVar("_Record")


class _Malformed(Exception):
    """What is wrong with a file's content, as the end of a sentence."""


class Stored(Solvable, Protocol):
    """The parts of a fit that a file holds."""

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
    write_files({as_path(path): as_bytes(fit)})


def as_bytes(fit: Stored) -> bytes:
    """Return the content of a fit's file."""
    return _netcdf(_groups(fit))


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
    write_files({as_path(path): _netcdf(groups)})


def _netcdf(groups: Mapping[str, xr.Dataset]) -> bytes:
    """The file is built in memory, since HDF5 crashes the process if a write of its own fails."""
    return bytes(xr.DataTree.from_dict(dict(groups)).to_netcdf(engine="h5netcdf"))


def _groups(fit: Stored) -> dict[str, xr.Dataset]:
    site = used_site(fit)
    tables = {
        "record": site.record,
        "drivers": site.drivers.reset_index(),
        "readings": site.readings,
        "flagged": site.flagged,
        "prediction": fit.prediction,
        "best_residuals": fit.best_residuals,
        "measurements": site.measurements,
        "baseline": None if site.baseline is None else site.baseline.reset_index(),
        "logged": None if site.logged is None else site.logged.reset_index(),
        "disputed": site.disputed,
        "hours_read": site.hours_read,
    }
    verdict = {
        **asdict(fit.verdict),
        "diagnostics": fit.verdict.diagnostics._asdict(),
        "findings": [finding._asdict() for finding in fit.verdict.findings],
    }
    del verdict["skills"]  # They follow from the prediction.
    about = {name: getattr(site, name) for name in _ABOUT}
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
        draws = _member(tree.children, "joint")
        names = enumerate(_json(draws, "names"))
        posterior = xr.Dataset({name: _member(draws, f"parameter {n}") for n, name in names})
        labels = enumerate(_json(tree, "records"))
        fits = {label: _parts(_member(tree.children, f"record {n}")) for n, label in labels}
        return fits, posterior


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yield a file's groups. Only what is wrong with its content makes it damaged."""
    path = as_path(path)
    with reading(path):
        path = path / "fit.nc" if path.is_dir() else path
    try:
        yield _tree(path)
    except _Malformed as fault:
        raise DamagedFile(
            f"{path} is damaged or is not a fit, since {fault}; give a file that Fit.save wrote."
        ) from fault


def _tree(path: Path) -> xr.DataTree:
    with reading(path):
        try:
            with h5py.File(path, "r") as file:
                number = _member(file.attrs, "soilbayes_format")
            if number <= FORMAT:
                times = xr.coders.CFDatetimeCoder(use_cftime=False)
                with xr.open_datatree(path, engine="h5netcdf", decode_times=times) as opened:
                    return opened.load()
        except FileNotFoundError:
            raise InputError(f"There is no file {path}; give the path of a saved fit.") from None
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            if getattr(error, "errno", None):  # HDF5 gives one only if the system refused.
                raise
            raise _Malformed("it cannot be read as netCDF") from error
    raise InputError(f"{path} has format {number}, from a newer soilbayes; upgrade to open it.")


def _member(holder: Any, name: str) -> Any:
    """An attribute, a group or a variable that the file must have."""
    if name not in holder:
        raise _Malformed(f"it lacks {name!r}")
    return holder[name]


def _json(group: Any, name: str) -> Any:
    try:
        return json.loads(str(_member(group.attrs, name)))
    except json.JSONDecodeError as error:
        raise _Malformed(f"its {name!r} is not JSON") from error


def _record(kind: Callable[..., _Record], fields: Any) -> _Record:
    """Build a record from its stored fields, which are checked apart from running its code."""
    try:
        inspect.signature(kind).bind(**fields)
    except TypeError as error:
        raise _Malformed(f"its {kind.__name__} has other fields ({error})") from error
    return kind(**fields)


def _parts(tree: Any) -> dict[str, Any]:
    groups = tree.children
    verdict = _json(tree, "verdict")
    verdict["diagnostics"] = _record(Diagnostics, _member(verdict, "diagnostics"))
    verdict["findings"] = tuple(_record(Finding, each) for each in _member(verdict, "findings"))
    about = _json(tree, "site")
    about["notes"] = tuple(_member(about, "notes"))
    for name in {
        "record",
        "readings",
        "flagged",
        "measurements",
        "disputed",
        "hours_read",
    } & groups.keys():
        about[name] = _unpack(groups[name])
    for name in {"drivers", "baseline", "logged"} & groups.keys():
        about[name] = _unpack(groups[name]).set_index("time")
    if "atmosphere" in groups:
        about["atmosphere"] = _member(groups["atmosphere"], "delta14c").to_series()
    return {
        "site": _record(Site, about),
        "settings": _record(Settings, _json(tree, "settings")),
        "verdict": _record(Verdict, verdict),
        "learned": {k: v.to_numpy() for k, v in groups.get("learned", {}).items()},
        **{name: _unpack(_member(groups, name)) for name in ("prediction", "best_residuals")},
        **{name: _member(groups, name).to_dataset().drop_attrs() for name in _DRAWS},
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
        if values.dtype == object:  # A few labels, many times over. Missing text becomes -1.
            values, uniques = pd.factorize(column)
            labels = {"labels": json.dumps(list(uniques))}
        variables[_variable(position, str(name))] = ("row", values, labels)
    return xr.Dataset(variables, attrs=attributes)


def _unpack(group: Any) -> pd.DataFrame:
    names = _json(group, "columns")
    table = pd.DataFrame()
    for position, name in enumerate(names):
        stored = _member(group, _variable(position, name))
        table[name] = stored.to_numpy()
        if "labels" in stored.attrs:
            labels = pd.array(_json(stored, "labels"), "str")
            table[name] = labels.take(table[name], allow_fill=True)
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
