"""The mean daily cycle of the efflux at the panel's sites, as `daily_cycle.CYCLES` lists it."""

import numpy as np
from common import panel_record

#: One record for each site. Howland's and Willow Creek's clocks cannot be trusted.
RECORDS = {
    "Santa Rita": "d20190617_SCOTT_SRM",
    "Kendall": "d20190617_SCOTT_WKG",
    "Harvard Forest": "d20190504_SAVAGE_hf006-05",
    "El Eden": "d20190626_VARGAS",
    "Lochristi": "d20190722_GORRES",
    "Yanqing": "d20191214_PANG",
    "Haibei": "d20200108_HE",
    "Palangkaraya, burnt": "d20200109_HIRANO_PDB",
    "Palangkaraya, drained": "d20200109_HIRANO_PDF",
    "Palangkaraya, undrained": "d20200109_HIRANO_PUF",
    "James Reserve": "d20200114_CARBONE_JAMES",
    "El Tallonal": "d20200207_GUTIERREZ_DEL_ARROYO",
    "Shale Hills": "d20200212_KAYE_LSW",
    "Fairbanks": "d20200328_UEYAMA_FAIRBANKS",
    "Teshio": "d20200328_UEYAMA_TESHIO",
    "Llano de los Juanes": "d20200423_SANCHEZ-CANETE",
    "San Joaquin": "d20190409_ANJILELI",
}


def harmonic(values, times, order):
    """As a complex amplitude. The records are three-hour means, which damp it by its sinc."""
    turns = (times.dt.hour + times.dt.minute / 60) / 24
    return 2 * np.mean(values * np.exp(2j * np.pi * order * turns)) / np.sinc(order / 8)


if __name__ == "__main__":
    for site, name in RECORDS.items():
        rows = panel_record(name).dropna()
        rows = rows[rows.groupby(rows["time"].dt.date)["efflux"].transform("count") == 8]
        relative = rows["efflux"] / rows["efflux"].mean()
        waves = [harmonic(relative, rows["time"], order) for order in (1, 2, 3)]
        heat = harmonic(rows["temperature"], rows["time"], 1)
        factors = ", ".join(f"{part:z.2f}" for wave in waves for part in (wave.real, wave.imag))
        print(
            f'    "{site}": ({factors}, {abs(heat):.1f}, {np.angle(heat) * 12 / np.pi % 24:.1f}),'
        )
