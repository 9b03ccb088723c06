"""Time whole slides on the CPU, beside WSInfer and beside the network alone.

    python benchmarks/scoring.py SLIDE... [--wsinfer PYTHON_OF_ITS_ENVIRONMENT]

docs/benchmarks.md says how to make that environment.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from _measuring import Run, print_table, run_score_command, run_watched, tissue_tiles

from napari_ultra.scoring import load_runtime
from napari_ultra.slides import open_slide
from napari_ultra.ultra.description import BACKBONE_BLOCKS
from napari_ultra.ultra.model import Model, load_model

# The real command, which reports the time and leaves as soon as one tile has a score.
FIRST_TILE = """
import sys, tempfile, time
from napari_ultra.cli import main
from napari_ultra.scoring import ScoreMap

def leave(*_):
    print(time.time(), flush=True)
    sys.exit()

ScoreMap.set_scored = leave
with tempfile.TemporaryDirectory() as out:
    main(["score", sys.argv[1], "--model", sys.argv[2], "--device", "cpu", "--out", out])
"""


def network_alone(slide: Path, model: Model) -> Run:
    runtime, tiles = load_runtime(model, "cpu"), tissue_tiles(open_slide(slide), model, 200)
    runtime.embed(tiles[: 2 * runtime.threads])
    started = time.perf_counter()
    runtime.embed(tiles)
    return Run(len(tiles), time.perf_counter() - started)


def wsinfer(python: Path, slide: Path, model: Model) -> Run:
    description = model.description
    settings = {
        "slide": str(slide.resolve()),
        "tile_px": description.tile_px,
        "um_per_px": description.um_per_px,
        "blocks": BACKBONE_BLOCKS[description.architecture.backbone],
        "branches": description.architecture.branches,
    }
    runner = Path(__file__).with_name("_wsinfer.py")
    output, peak_mb = run_watched(python, runner, json.dumps(settings))
    return Run(**json.loads(output.splitlines()[-1]), peak_mb=peak_mb)


def first_tile_s(slide: Path, model: Model) -> float:
    started = time.time()
    return float(run_watched(sys.executable, "-c", FIRST_TILE, slide, model.folder)[0]) - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="+", type=Path)
    parser.add_argument("--wsinfer", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    tiles_in_100_mm2 = 100e6 / model.description.tile_um**2

    rows, notes = [], []
    for slide in arguments.slides:
        ceiling = network_alone(slide, model)
        ours = run_score_command(slide, model, "--device", "cpu")
        runs = {"napari-ultra": ours, "Network alone, int8": ceiling}
        note = f"{slide.name}: {ours.rate / ceiling.rate:.0%} of the network alone"
        if arguments.wsinfer:
            runs["WSInfer"] = wsinfer(arguments.wsinfer, slide, model)
            note += f", {ours.rate / runs['WSInfer'].rate:.1f} times WSInfer"
        notes.append(f"- {note}; {first_tile_s(slide, model):.1f} s from command to first score.")
        for name, run in runs.items():
            memory = f"{run.peak_mb:.0f}" if run.peak_mb else ""
            seconds = f"{tiles_in_100_mm2 / run.rate:.0f}"
            rows.append([slide.name, name, run.tiles, f"{run.rate:.1f}", seconds, memory])
    print_table(["Slide", "Pipeline", "Tiles", "Tiles/s", "s for 100 mm²", "Peak MB"], rows)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
