"""Short runs of the segmenter on the development fold, each with one setting changed.

Run: python -m training.trials DATA RUN [--trial NAME ...]
Every run starts from ImageNet with a seed of its own, so no two share a step.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from napari_ultra.cli._terminal import run_with_progress
from napari_ultra.model.devices import choose_device
from napari_ultra.ultra import metrics
from training.dense import read, train_segmenter
from training.folds import split
from training.settings import Round, Settings
from training.sources import load_fields, load_other_laboratory

_CHANGES = {
    "recipe": {},
    "recipe-again": {},
    "coarse": {"tile_px": 256},
    "fine": {"tile_px": 512},
    "weak-colour": {"stain": 0.3, "colour_swap": 0},
    "no-mosaics": {"mosaic_share": 0, "island_share": 0},
}
TRIALS = {
    name: replace(Settings(), rounds=(Round(300), Round(600, 50)), seed=seed, **changes)
    for seed, (name, changes) in enumerate(_CHANGES.items(), 1)
}


def main(
    data: Path,
    run: Path,
    trial: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(TRIALS)}.")] = None,
) -> None:
    known, left_out = split(load_fields(data), "development")
    dotted = [field for field in left_out if field.source == "brca_m2c"]
    other = load_other_laboratory(data)
    for name in trial or TRIALS:
        settings = TRIALS[name]
        work = train_segmenter(known, settings, run / name, choose_device())
        network, _ = run_with_progress(work)
        areas = [expit(read(network, field, settings.um_per_px)[0]).mean() for field in dotted]
        icc = metrics.icc(np.array([field.tc for field in dotted]), np.array(areas))
        tc = [expit(read(network, field, settings.um_per_px)).prod(0).mean() for field in other]
        auc = roc_auc_score([field.kind == "carcinoma" for field in other], tc)
        print(f"| {name} | ICC {icc:.3f} | BreaKHis AUC {auc:.3f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
