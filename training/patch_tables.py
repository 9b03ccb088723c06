"""Cut the dotted patches into quarters with a derived TC each, for the small ablations.

Run: python -m training.patch_tables DATA OUT. Hospital A7 goes in test.csv, the rest in train.csv.
"""

from itertools import product
from pathlib import Path

import pandas as pd
import typer
from PIL import Image

from training.folds import split
from training.sources import load_fields

_SIDE_PX = 224


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for table, fields in zip(("train", "test"), split(load_fields(data), "test"), strict=True):
        rows = []
        for field in (field for field in fields if field.source == "brca_m2c"):
            for top, left in product(*((0, side - _SIDE_PX) for side in field.mask.shape)):
                box = slice(top, top + _SIDE_PX), slice(left, left + _SIDE_PX)
                name = f"{field.name}_{top}_{left}.png"
                Image.fromarray(field.pixels[box]).save(out / name)
                rows.append({"file": name, "tc": field.mask[box].mean(), "patient": field.patient})
        pd.DataFrame(rows).to_csv(out / f"{table}.csv", index=False)


if __name__ == "__main__":
    typer.run(main)
