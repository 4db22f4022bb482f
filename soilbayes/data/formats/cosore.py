"""Datasets of COSORE (Bond-Lamberty et al. 2020), as published or exported to CSV."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from soilbayes.data.formats.table import Table
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.exceptions import InputError

_PUBLISHED = "data/data.RDS"
#: At the pinned commit these hold moisture in percent, although COSORE declares m3 m-3.
_IN_PERCENT = {
    "d20190517_MAURITZ",
    "d20190526_RAICH_diel",
    "d20190526_RAICH_survey",
    "d20190722_GORRES",
    "d20200114_CARBONE_BURNS",
    "d20200114_CARBONE_JAMES",
    "d20200114_CARBONE_OWENS_GRASS",
    "d20200114_CARBONE_OWENS_SHRUB",
    "d20200328_UEYAMA_HOKUROKU",
    "d20200407_WANG",
    "d20200808_MINIAT",
    "d20200825_MINIAT",
}


def read_folder(folder: Path, read_file: Callable[[Path], Table]) -> Table:
    """Read a COSORE dataset, with its ports' labels, its time zone and its citation."""
    exported = sorted(folder.glob("data.csv*"))
    if not exported and not (folder / _PUBLISHED).exists():
        raise InputError(
            f"{folder} is a folder, but not a COSORE dataset with data.csv.gz or {_PUBLISHED}; "
            "name the files instead."
        )
    try:
        about, ports = _description(folder), _ports(folder)
        zone = about.get("CSR_TIMEZONE")
        table = read_file(exported[0]) if exported else _from_rds(folder / _PUBLISHED, zone)
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, EOFError, NotImplementedError) as error:
        raise InputError(
            f"The COSORE dataset in {folder} is damaged; download it again."
        ) from error
    table.name, table.zone = about.get("CSR_SITE_NAME", folder.name), zone
    for heading, by_port in ports.items():
        labels = pd.to_numeric(table.cells["CSR_PORT"]).map(by_port)
        # Port 0 stands for all.
        table.cells[heading] = labels.fillna(by_port.get(0, "None")).astype("category")
    paper = f", and doi:{about['CSR_PRIMARY_PUB']}" if about.get("CSR_PRIMARY_PUB") else ""
    table.notes.append(
        f"COSORE dataset {folder.resolve().name} (CC BY 4.0). Cite Bond-Lamberty et al. (2020), "
        f"doi:10.1111/gcb.15353{paper}."
    )
    if _IN_PERCENT & {folder.resolve().name, about.get("CSR_DATASET")}:
        _correct_moisture(table)
    return table


def _correct_moisture(table: Table) -> None:
    """Mark the moistures as percentages, unless this copy already holds fractions."""
    probes = [heading for heading in table.cells if heading.startswith("CSR_SM")]
    if percentages := [h for h in probes if to_numbers(table.cells[h]).quantile(0.75) > 1]:
        table.units |= dict.fromkeys(percentages, "%")
        table.notes.append(
            "This dataset is known to hold its moisture in percent, not in the m3 m-3 that COSORE "
            "declares, and was read so."
        )


def _description(folder: Path) -> dict[str, str]:
    if (path := folder / "DESCRIPTION.txt").exists():
        pairs = re.findall(r"^(CSR_\w+):[ \t]*(\S.*?)\s*$", _text(path), re.MULTILINE)
        return dict(pairs)
    if (path := folder / "description.csv").exists():
        return pd.read_csv(path, dtype=str).iloc[0].dropna().to_dict()
    return {}


def _ports(folder: Path) -> pd.DataFrame:
    """Read what each port of a dataset measures, and its treatment."""
    path = next(filter(Path.exists, (folder / "PORTS.txt", folder / "ports.csv")), None)
    if path is None:
        return pd.DataFrame()
    aligned = re.sub(r",[ \t]+", ",", _text(path))
    ports = pd.read_csv(
        io.StringIO(aligned),
        comment="#",
        dtype=str,
        usecols=lambda heading: heading in ("CSR_PORT", "CSR_MSMT_VAR", "CSR_TREATMENT"),
        index_col=False,
    )
    ports = ports.dropna(subset="CSR_PORT").drop_duplicates("CSR_PORT", keep="last")
    return ports.set_index(ports.pop("CSR_PORT").astype(int)).fillna("None")


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")


def _from_rds(path: Path, zone: str | None) -> Table:
    import rdata  # Only here: it is slow to import.

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # Times come as plain seconds.
        cells = rdata.read_rds(path).rename(columns=str).reset_index(drop=True)
    for column in ("CSR_TIMESTAMP_BEGIN", "CSR_TIMESTAMP_END"):
        instants = pd.to_datetime(cells[column] // 1, unit="s", utc=True)
        cells[column] = instants.dt.tz_convert(zone).dt.tz_localize(None)
    return Table(path.name, cells)
