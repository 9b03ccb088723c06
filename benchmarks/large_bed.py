"""Time `napari-ultra score` on a large bed, from the command's start to its end.

    python benchmarks/large_bed.py SLIDE OUTLINES [--mm2 100] [--tumour 0.2] [--model fast]

The bed is pieced together from the outlines named carcinoma and stroma.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
from _beds import write_bed
from _measuring import print_table, run_score_command

from napari_ultra.model.folder import load_model
from napari_ultra.scoring import load_runtime, new_score_map, score_tiles
from napari_ultra.slides import open_slide

MARGIN = 0.03


def seconds_to_margin(path: Path, model_folder: Path | None) -> float:
    """From nothing loaded to a sampling interval within MARGIN on both sides."""
    started = time.perf_counter()
    slide, model = open_slide(path), load_model(model_folder)
    score_map = new_score_map(slide, model)
    with closing(score_tiles(slide, load_runtime(model, "cpu"), score_map)) as work:
        for _ in work:
            if (score := score_map.region()).mean_tc is not None:
                interval = np.array(score.sampling_interval or score.mean_tc)
                if np.abs(interval - score.mean_tc).max() <= MARGIN:
                    break
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("outlines", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--mm2", type=float, default=100)
    parser.add_argument("--tumour", type=float, default=0.2, help="its share of the bed")
    parser.add_argument("--waits", type=int, default=0, help="also time the sampling interval")
    arguments = parser.parse_args()
    slide, model = open_slide(arguments.slide), load_model(arguments.model)
    area_mm2, tumour = arguments.mm2, arguments.tumour
    with tempfile.TemporaryDirectory() as folder:
        bed = write_bed(Path(folder) / "bed.tif", slide, arguments.outlines, area_mm2, tumour)
        started = time.perf_counter()
        run = run_score_command(bed, model, "--device", "cpu")
        seconds = time.perf_counter() - started
        waits = [seconds_to_margin(bed, arguments.model) for _ in range(arguments.waits)]
    row = (
        model.name,
        f"{area_mm2:g}",
        f"{tumour:.0%}",
        run.tiles,
        f"{seconds:.1f}",
        f"{run.peak_mb:.0f}",
    )
    print_table(["Model", "Bed, mm²", "Tumour", "Tiles", "Seconds", "Peak MB"], [row])
    if waits:
        print(
            f"\nThe mean is within ±{MARGIN * 100:g} points after {median(waits):.1f} s "
            f"({min(waits):.1f} to {max(waits):.1f})."
        )


if __name__ == "__main__":
    main()
