"""What checkpoints cost, and what kills at random moments lose."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import fit_command, santa_rita

import soilbayes as sb
from soilbayes.fitting.checkpoint import Checkpoint

KILLS, DRAWS = 20, 1500


def rows_in(checkpoint):
    if not checkpoint.exists():
        return 0
    with np.load(checkpoint) as pages:
        return sum(len(pages[name]) for name in pages if name.endswith("column 0"))


def checkpoints():
    spent, save = [], Checkpoint.save

    def clocked(checkpoint, only_if_due=False):
        with checkpoint.lock:  # It halts every chain, so all of this time is overhead.
            began = time.perf_counter()
            save(checkpoint, only_if_due)
            spent.append(time.perf_counter() - began)

    with tempfile.TemporaryDirectory() as out:
        with patch.object(Checkpoint, "save", clocked):
            own = Path(out, "unbroken.npz")
            unbroken = sb.fit(
                santa_rita(), holdout=1 / 3, min_draws=DRAWS, checkpoint=own, progress=False
            )
        share, size = sum(spent) / unbroken.settings.seconds, own.stat().st_size / 1e6
        print(f"Saving took {share:.1%} of the fit; the file has {size:.1f} MB", flush=True)

        command, rows = fit_command(out, 3, 0, f"--min-draws={DRAWS}"), [0]
        for seconds in np.random.default_rng(0).uniform(2, 8, KILLS):
            with contextlib.suppress(subprocess.TimeoutExpired):  # Which is raised after SIGKILL.
                subprocess.run(command, timeout=seconds, stdout=subprocess.DEVNULL)
                break
            rows.append(rows_in(Path(out, "checkpoint.npz")))
        subprocess.run(command, stdout=subprocess.DEVNULL)
        print(f"Rows saved after each of {len(rows) - 1} kills: {rows[1:]} of {rows_in(own)}")
        print("The same draws:", sb.load(out).posterior.identical(unbroken.posterior))
