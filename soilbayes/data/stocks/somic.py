"""The long-term plots that come with the SOMic model (Woolf and Lehmann 2019).

Each plot is a file with a row for each month since its start. ``experiment_constants.csv``, beside
them, has the soil and the place of each.
"""

from pathlib import Path

import pandas as pd

from soilbayes.data.formats import open_table

_CONSTANTS = "experiment_constants.csv"
#: RothC puts this share of manure into humus, and none of a plant's input.
_HUMUS_IN_MANURE = 0.02


def files_of(path: Path) -> list[Path]:
    """The plots in a folder, or the one that a path names; none if it is of another format."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.suffix in (".socdat", ".socdata")]


def read_plots(files: list[Path]) -> pd.DataFrame:
    """Read plots as one table with plain headings."""
    table = pd.concat(map(_read_plot, files), ignore_index=True)
    if not (beside := files[0].with_name(_CONSTANTS)).exists():
        return table
    constants = open_table(beside, ["exp", "clay"], timed=False).cells
    constants = constants.filter(["exp", "clay", "depth", "lat", "long"])
    return table.merge(constants.rename(columns={"exp": "plot"}), "left", "plot")


def _read_plot(file: Path) -> pd.DataFrame:
    cells = open_table(file, ["measured.soc"]).cells
    added = cells.filter(like="added.").drop(columns="added.d13c", errors="ignore").sum(axis=1)
    manure = cells["fym"].fillna(0) if "fym" in cells else cells["added.mac"] / _HUMUS_IN_MANURE
    carbon = {"soc": cells["measured.soc"], "input": (added - manure).clip(0), "manure": manure}
    table = cells[["temp", "precip", "pet", "cover"]].astype(float)
    table = table.assign(plot=file.stem, month=cells["time"])
    return table.assign(**{f"{name} (t C ha-1)": values for name, values in carbon.items()})
