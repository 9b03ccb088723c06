"""Short runs of stage 1 on the development fold, each with one setting changed.

Run: python -m training.trials DATA RUN [--trial NAME ...]
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from napari_ultra.cli._terminal import run_with_progress
from training.dense import train_backbone
from training.folds import split
from training.measure import accuracy, shift_stain
from training.settings import Settings
from training.sources import load_fields

_SHORT = Settings(main_steps=300)
TRIALS = {
    "recipe": _SHORT,
    "coarse": replace(_SHORT, tile_px=256),
    "fine": replace(_SHORT, tile_px=512),
    "weak-colour": replace(_SHORT, stain=0.3, colour_swap=0),
    "no-mosaics": replace(_SHORT, mosaic_share=0, island_share=0),
    "no-hard-negatives": replace(_SHORT, hard_negatives=False),
    "no-averaging": replace(_SHORT, average_decay=0),
}


def main(
    data: Path,
    run: Path,
    trial: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(TRIALS)}.")] = None,
) -> None:
    known, left_out = split(load_fields(data), "development")
    dotted = np.flatnonzero([field.source == "brca_m2c" for field in left_out])
    for name in trial or TRIALS:
        settings, folder = TRIALS[name], run / name
        folder.mkdir(parents=True, exist_ok=True)
        # Trials at the recipe's resolution go on from its first phase, where that is at hand.
        first = run / "recipe" / "first.safetensors"
        if name != "recipe" and settings.tile_px == _SHORT.tile_px and first.exists():
            shutil.copy(first, folder)
        network, _ = run_with_progress(train_backbone(known, settings, folder))
        tc = np.array([network.read(field.pixels)[0].mean() for field in left_out])
        shifted = [
            network.read(shift_stain(0.7, 1.3)(left_out[at].pixels))[0].mean() for at in dotted
        ]
        change = f"{100 * np.abs(shifted - tc[dotted]).mean():.1f}"
        print(name, accuracy(left_out, tc) | {"Stain change, points": change}, flush=True)


if __name__ == "__main__":
    typer.run(main)
