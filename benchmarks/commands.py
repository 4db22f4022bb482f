"""Time the calls and commands other than fitting: `commands.py FOLDER [PART ...]`.

Each runs on a small and a large input. FOLDER keeps their two fits, which are made if they are not
there. The parts are calls, commands and learners. A time is of the first use in a process, with an
empty kernel cache; CPU seconds count all its threads and processes.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from common import records, stack

import soilbayes as sb

#: A site-year of 7,161 readings, and 41,000 over several years.
CHAMBERS = {
    "small": ("d20190617_SCOTT_SRM", {"port": 3, "start": "2017-05-12", "end": "2018-04-07"}),
    "large": ("d20200108_HE", {"port": 3}),
}
#: Two of the models on one flux, and all 26 on three.
TOWER = "towers/FLX_DE-Hai_FLUXNET2015_SUBSET_DD_2000-2012_1-4.csv.gz"
TOWER_OPTIONS = {"small": ["--models=ANN1,SVM1", "--fluxes=GPP"], "large": []}


def show(name, call):
    began, cpu = time.perf_counter(), sum(os.times()[:4])
    result = call()
    wall, cpu = time.perf_counter() - began, sum(os.times()[:4]) - cpu
    print(f"{name:16} {wall:6.2f} s {cpu:6.2f} CPU s", flush=True)
    return result


def command(*words):
    with tempfile.TemporaryDirectory() as empty:
        how = {"cwd": empty, "env": os.environ | {"SOILBAYES_CACHE": empty}, "capture_output": True}
        ended = show(
            f"soilbayes {words[0]}",
            partial(subprocess.run, [sys.executable, "-m", "soilbayes", *words], **how),
        )
    assert ended.returncode in (0, 3), ended.stderr


def calls(size, record, saved):
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SOILBAYES_CACHE"] = empty
        show("read", partial(sb.read, record[0], **CHAMBERS[size][1]))
        fit = show("load", partial(sb.load, saved))
        show("predict", partial(fit.predict, 0.9))
        show("report", partial(sb.report.write, fit, Path(empty, "report")))
        show("budget", fit.budget)
        show("gap filling", lambda: fit.gap_filled().efflux())
        show("scenario", lambda: fit.scenario(warming=2, rain=0.8).budget())
        show("apparent Q10", fit.apparent_q10)
        show("design", partial(sb.information.design, fit))


def commands(size, record, saved):
    command("--help")
    command("check", *record)
    command("budget", saved, "--out=out")
    command("design", saved, "--out=out")


def learners(size, record, saved):
    command("leaderboard", *record, "--models=", "--untuned", "--out=out")
    command("tower", records() / TOWER, *TOWER_OPTIONS[size], "--out=out")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sb.ForecastWarning)
    parts = {part.__name__: part for part in (calls, commands, learners)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        raise SystemExit(__doc__)
    print(stack())
    for size, (name, options) in CHAMBERS.items():
        source, saved = records() / "chambers" / name, Path(sys.argv[1], f"{size}.nc").absolute()
        if not saved.exists():
            sb.fit(sb.read(source, **options), holdout=1 / 3).save(saved)
        print(f"\n== {size}")
        record = [source.absolute(), *(f"--{key}={value}" for key, value in options.items())]
        for part in sys.argv[2:] or parts:
            parts[part](size, record, saved)
