"""How often the validation's 95% intervals hold the truth, for simulated patients and a reader.

The reader's error grows with the score, and its scale differs by a quarter between patients.
"""

import numpy as np

from napari_ultra.ultra import metrics
from napari_ultra.validation.agreement import Pair, agreement
from napari_ultra.validation.sampling import DEFAULT_TILES, draw

STUDIES, ALL_PATIENTS = 1000, 5000
random = np.random.default_rng(5)


def laboratory(patients: int) -> tuple[np.ndarray, ...]:
    """For each tile: its patient, score and reading, and whether its interval holds that."""
    patient = np.repeat(range(patients), random.integers(100, 2000, patients))
    tc = (0.6 * random.beta(0.3, random.uniform(1, 6, patients)[patient])).round(4)
    scale = np.exp(random.normal(0.1, 0.25, patients))[patient]
    read = random.normal(tc * scale, 0.005 + 0.25 * tc).clip(0, 1).round(2)
    return patient, tc, read, np.abs(read - tc) < 0.01 + 0.5 * tc


def main() -> None:
    patient, tc, read, is_covered = laboratory(ALL_PATIENTS)
    weights = 1 / np.bincount(patient)[patient]
    truth = {n: getattr(metrics, n)(read, tc, weights) for n in ("icc", "kappa", "pk", "bias")}
    truth["sd"] = metrics.error_sd(read, tc, weights)
    truth["coverage"] = np.average(is_covered, weights=weights)
    for patients in (5, 12, 30):
        held = dict.fromkeys(truth, 0)
        for seed in range(STUDIES):
            tiles = laboratory(patients)
            drawn, weights = draw(*tiles[:2], DEFAULT_TILES, seed)
            patient, tc, read, is_covered = (each[drawn] for each in tiles)
            found = agreement(Pair("model", "reader", tc, read, weights, patient, is_covered))
            for name, value in truth.items():
                low, high = found[name].interval or (np.nan, np.nan)
                held[name] += low <= value <= high
        print(f"{patients} patients:", *(f"{n} {k / STUDIES:.0%}" for n, k in held.items()))


if __name__ == "__main__":
    main()
