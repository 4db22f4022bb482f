"""The posterior on a device, and the choice between devices."""

import time
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.request import Job
from soilbayes.fitting.target import Points
from soilbayes.runtime.devices import CPU, Device, has_gpu, named_device


def posterior_on(device: Device, job: Job, splits: Mapping[str, pd.Timestamp]) -> Posterior:
    """The posterior of the records up to their `splits`. Use it while the device is active."""
    substeps, compiled = job.options.substeps or 1, not device.batched
    likelihoods = {
        label: Likelihood(site.until(splits[label]), job.soil, job.errors, substeps, compiled)
        for label, site in job.sites.items()
    }
    return Posterior(job.priors, likelihoods, device)


def choose_device(
    job: Job, splits: Mapping[str, pd.Timestamp], points: Points, work: Workspace
) -> Device:
    """The one asked for. For ``auto``, the one that is faster at this job's gradients."""
    if job.options.device != "auto":
        return named_device(job.options.device)

    def race() -> str:
        if not has_gpu():
            return CPU.name
        work.progress.stage("Timing the CPU and the GPU")
        each = np.resize(points, (job.options.n_chains, points.shape[1]))
        seconds = time_gradients([CPU, Device("gpu")], job, splits, each, work.cores)
        return min(seconds, key=seconds.__getitem__).name

    return named_device(str(work.journal.once("device", race, like="")))


def time_gradients(
    devices: Iterable[Device],
    job: Job,
    splits: Mapping[str, pd.Timestamp],
    points: Points,
    cores: int,
) -> dict[Device, float]:
    """The seconds that each device takes for the gradient at all `points`, once compiled."""
    seconds = {}
    for device in devices:
        with device.active():
            target = posterior_on(device, job, splits).target
            target.value_and_gradient(points[0])
            began = time.perf_counter()
            target.values_and_gradients(points, cores)
            seconds[device] = time.perf_counter() - began
    return seconds
