"""This checkout side by side with commit 84fadcd: `release.py [PART ...]`, by default all.

command: the fit command, from process start to report.
help: `soilbayes --help`.
laplace: the approximation in a warm process, against NUTS.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from common import records, side_by_side, stack, timed, timed_fit
from scipy.stats import gmean

import soilbayes as sb

RELEASE, CHECKOUT = "84fadcd", Path(__file__).absolute().parents[1]
#: Each record's folder, its options of `sb.read`, and the other collar that warms the cache.
RECORDS = {
    "santa-rita": (
        "d20190617_SCOTT_SRM",
        {"port": 3, "start": "2017-05-12", "end": "2018-04-07"},
        2,
    ),
    "kendall": ("d20190617_SCOTT_WKG", {"port": 2}, 1),
    "haibei": ("d20200108_HE", {"port": 3}, 2),
}
MODELS = {"model": "pulse", "errors": "WSEP-EFF"}
HELD_OUT = MODELS | {"holdout": 0.333}
#: Each case's options, and whether another collar has been fitted before it.
CASES = {
    "release": (HELD_OUT, False),
    "cold": (HELD_OUT, False),
    "warm": (HELD_OUT, True),
    "default": (MODELS, True),
}
SECOND_FIT = """
import time, soilbayes as sb
site = sb.read({source!r}, **{reading})
sb.fit(site, **{options}, max_draws=10, progress=False)
began = time.perf_counter()
sb.fit(site, **{options}, seed={seed}, progress=False)
print(time.perf_counter() - began)
"""


def unpack(folder):
    """The release's package, with its bytecode as an installation has it."""
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE, "soilbayes"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return Path(folder)


def running(code):
    """The options of a subprocess that imports the package from the folder `code`."""
    return {"env": os.environ | {"PYTHONPATH": str(code)}, "cwd": records()}


def source(record):
    return records().absolute() / "chambers" / RECORDS[record][0]


def fit_by_command(code, record, cache, **options):
    flags = [f"--{k.replace('_', '-')}={v}" for k, v in (RECORDS[record][1] | options).items()]
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "soilbayes", "fit", source(record), *flags, "--quiet"]
        return timed_fit([*words, f"--out={out}"], out, cache=cache, **running(code))


def runs(release, record, seeds, cases):
    """A row for each seed and case. No run sees a kernel that another of this collar made."""
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            (options, warmed), cache = CASES[case], Path(folder, case)
            cache.mkdir(mode=0o700)
            if warmed:
                other = RECORDS[record][2]
                fit_by_command(CHECKOUT, record, cache, **options, port=other)
        for seed in seeds:
            for case in cases:
                code = release if case == "release" else CHECKOUT
                cache = shutil.copytree(Path(folder, case), Path(folder, f"{case} {seed}"))
                run = fit_by_command(code, record, cache, **CASES[case][0], seed=seed)
                print(
                    f"{record}, seed {seed}, {case}: {run['wall']:.1f} s, {run['gigabytes']:.2f} "
                    f"GB, converged {run['converged']}, ESS {run['min_ess_bulk']:.0f}",
                    flush=True,
                )
                yield run | {"record": record, "case": case}


def command(release, chosen):
    rows = [row for r in chosen.records for row in runs(release, r, chosen.seeds, chosen.cases)]
    table = partial(pd.DataFrame(rows).pivot_table, index="record", columns="case", sort=False)
    seconds = table(values="wall", aggfunc=gmean)
    seconds.loc["all"] = gmean(seconds)
    for slow, fast in (("release", "cold"), ("release", "warm"), ("default", "warm")):
        if slow in seconds and fast in seconds:
            seconds[f"{slow} / {fast}"] = seconds[slow] / seconds[fast]
    print(f"Geometric means of the seconds\n{seconds.round(2).to_string()}")
    print(f"Peak gigabytes\n{table(values='gigabytes', aggfunc='max').round(2).to_string()}")


def help_page(release, _):
    words = ["-m", "soilbayes", "--help"]
    calls = {
        code: partial(timed, [sys.executable, *words], **running(code))
        for code in (release, CHECKOUT)
    }
    old, new = side_by_side(calls, 3).values()
    traced = [sys.executable, "-X", "importtime", *words]
    log = subprocess.run(traced, capture_output=True, text=True, **running(CHECKOUT)).stderr
    print(
        f"{RELEASE}: {old:.2f} s; now {new:.3f} s, {old / new:.0f} x as fast; "
        f"imports JAX: {'jax' in log.split()}",
        flush=True,
    )


def release_warm_seconds(release, record, seed):
    given = {"source": str(source(record)), "reading": RECORDS[record][1], "options": HELD_OUT}
    script = SECOND_FIT.format(**given, seed=seed)
    return float(subprocess.check_output([sys.executable, "-c", script], **running(release)))


def laplace(release, chosen):
    warnings.simplefilter("ignore", sb.ConvergenceWarning)
    for record in chosen.records:
        fit = partial(sb.fit, sb.read(source(record), **RECORDS[record][1]), **HELD_OUT)
        nuts = fit(progress=False)
        exact = nuts.summary()
        print(f"{record}, NUTS: {nuts.verdict.headline}", flush=True)
        fit(sampler="laplace", seed=max(chosen.seeds) + 1, progress=False)  # Compiles.
        for seed in chosen.seeds:
            began = time.perf_counter()
            quick = fit(sampler="laplace", seed=seed, progress=False)
            seconds = time.perf_counter() - began
            apart = (quick.summary()["mean"] - exact["mean"]).abs() / exact["sd"]
            print(
                f"{record}, seed {seed}: {seconds:.1f} s; means within {apart.max():.2f} sd of "
                f"NUTS's ({apart.idxmax()}). {quick.verdict.headline}",
                flush=True,
            )
            if record == "santa-rita" and "release" in chosen.cases:
                old = release_warm_seconds(release, record, seed)
                print(f"  {RELEASE}'s NUTS: {old:.1f} s, {old / seconds:.1f} x that", flush=True)


if __name__ == "__main__":
    # Fits in this process come last, since a child's peak memory counts its parent's.
    parts = {"command": command, "help": help_page, "laplace": laplace}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--records", nargs="+", choices=RECORDS, default=RECORDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"The parts are {', '.join(parts)}.")
    print(stack())
    with tempfile.TemporaryDirectory() as temporary:
        unpacked = unpack(temporary)
        for name, part in parts.items():
            if name in (arguments.parts or parts):
                print(f"\n== {name}", flush=True)
                part(unpacked, arguments)
