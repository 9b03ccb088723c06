"""Time the MIL study on the Breast table, and on 100,000 synthetic instances of 512 features.

    python benchmarks/mil.py BREAST_TABLE

Each row is one split of 10 refits, in a new process. The time covers fitting and scoring.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from _measuring import print_table, run_watched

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


def time_study(table: Path, classifiers: str) -> None:
    bags = finish(read_feature_table(table)) if classifiers == "paper" else large_bags()
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    finish(run_study(bags, StudySettings((classifiers,), splits=1)))
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    print(f"{sum(bag.size for bag in bags.bags):,} x {bags.features[0].shape[1]}")
    print(f"{wall_s:.1f} s\n{cpu_s:.1f} s")


def measured_row(table: Path, classifiers: str) -> list[str]:
    output, peak_mb = run_watched(sys.executable, __file__, table, "--child", classifiers)
    name = "The paper's eight" if classifiers == "paper" else classifiers
    return [name, *output.splitlines(), f"{peak_mb / 1000:.1f} GB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--large", nargs="*", default=["miSVM", "MILES"], metavar="CLASSIFIER")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        time_study(arguments.table, arguments.child)
    else:
        print_table(
            ("Classifiers", "Instances x features", "Time", "CPU time", "Peak memory"),
            [measured_row(arguments.table, names) for names in ("paper", *arguments.large)],
        )


if __name__ == "__main__":
    main()
