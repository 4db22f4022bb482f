"""What the report's section "What the data taught" adds to a fit of two thirds of Santa Rita."""

import time

import numpy as np
from common import santa_rita, stack

import soilbayes as sb
from soilbayes.drawing import drawn, embedded

if __name__ == "__main__":
    fit = sb.fit(santa_rita(), holdout=1 / 3, progress=False)
    began = time.perf_counter()
    content = sb.information.taught(fit)
    embedded(drawn(sb.report.plot_taught, content), dpi=120)
    seconds, whole = time.perf_counter() - began, fit.settings.seconds
    print(
        stack(), f"{seconds:.1f} s beside a fit of {whole:.0f} s: {seconds / whole:.1%}", sep="\n"
    )
    linear = sb.information.sensitivities(fit).by_stream()["alone"].item()
    print(f"Gain: {linear:.1f} nats linearised, {np.log(content.narrowings).sum():.1f} from draws")
