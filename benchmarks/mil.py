"""Time the MIL study on the Breast table, and on 100,000 synthetic instances of 512 features.

    python benchmarks/mil.py ../shared/data/mil/ucsb_breast_cancer.csv.gz

Each row is one split of 10 refits, in a new process. The time covers fitting and scoring.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from napari_ultra.mil import BagSet, StudySettings, finish, read_feature_table, run_study
from napari_ultra.mil.sample import planted_bags

FEATURES = 512


def large_bags() -> BagSet:
    """Like embeddings: correlated, never negative, and with classes that overlap."""
    bags, labels, _ = planted_bags(200, 500, FEATURES, witnesses=50, shift=3)
    rng = np.random.default_rng(1)
    decay = np.arange(1, FEATURES + 1)[:, None] ** -0.5
    mixing = (rng.standard_normal((FEATURES, FEATURES)) * decay).astype(np.float32)
    for bag in bags:
        bag += 0.3 * rng.standard_normal(FEATURES, np.float32)
        np.maximum(bag @ mixing, 0, out=bag)
    return BagSet.from_arrays(bags, labels)


def measure(table: Path | None, classifiers: str) -> str:
    bags = large_bags() if table is None else finish(read_feature_table(table))
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    finish(run_study(bags, StudySettings((classifiers,), splits=1)))
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_gb = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    size = f"{sum(bag.size for bag in bags.bags):,} x {bags.features[0].shape[1]}"
    name = "The paper's eight" if classifiers == "paper" else classifiers
    return f"| {name} | {size} | {wall_s:.1f} s | {cpu_s:.1f} s | {peak_gb:.1f} GB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--large", nargs="*", default=["miSVM", "MILES"], metavar="CLASSIFIER")
    arguments = parser.parse_args()
    print("| Classifiers | Instances x features | Time | CPU time | Peak memory |")
    print("|---|---|---|---|---|")
    for case in [(arguments.table, "paper"), *((None, name) for name in arguments.large)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *case).result(), flush=True)


if __name__ == "__main__":
    main()
