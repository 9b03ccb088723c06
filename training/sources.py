"""The public images as one list of fields: a picture and a tumour mask, both at 0.5 µm/px."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from training.dots import Derivation

UM_PER_PX = 0.5
BCSS_UM_PER_PX = 0.28
BRECAHAD_UM_PER_PX = 0.25
UCSB_UM_PER_PX = 0.45
# Its epithelium is benign, which BRCA-M2C dots as it dots tumour.
_BENIGN_PATCH = "TCGA-A7-A5ZW-01Z-00-DX1_58001_9501"


@dataclass(frozen=True)
class Field:
    name: str
    source: str
    site: str  # what a fold leaves out: a hospital, a slide or an array
    patient: str
    pixels: np.ndarray
    mask: np.ndarray  # the chance of tumour at each pixel; NaN where the source does not say

    @property
    def tc(self) -> float:
        return float(self.mask.mean())


def load_fields(data: Path) -> list[Field]:
    training = data / "training"
    return [
        *_brca_m2c(training / "brca_m2c"),
        *_bcss(training / "bcss"),
        *_brecahad(training / "brecahad"),
        *_tumour_free(training / "tumour_free"),
        *_ucsb(data / "ucsb_breast"),
    ]


def _brca_m2c(folder: Path) -> Iterator[Field]:
    for path in sorted(folder.glob("*.jpg")):
        if path.name.startswith(_BENIGN_PATCH):
            continue
        picture = _read(path, UM_PER_PX)
        dots = np.loadtxt(path.with_suffix(".txt"), ndmin=2)
        mask = Derivation().mask(dots[:, :2], dots[:, 2] == 2, picture.shape[:2], UM_PER_PX)
        _, site, patient, *_ = path.name.split("-")
        yield Field(path.stem, "brca_m2c", site, patient, picture, mask.astype(np.float32))


def _bcss(folder: Path) -> Iterator[Field]:
    for path in sorted(folder.glob("*.jpg")):
        picture = _read(path, BCSS_UM_PER_PX)
        mask = Image.open(folder / f"{path.stem}_tumour.png").resize(picture.shape[1::-1])
        yield Field(path.stem, "bcss", "bcss", path.stem, picture, np.asarray(mask, np.float32))


def _brecahad(folder: Path) -> Iterator[Field]:
    for path in sorted(folder.glob("*.jpg")):
        picture = _read(path, BRECAHAD_UM_PER_PX)
        discs = np.asarray(
            Image.open(folder / f"{path.stem}_nuclei.png").resize(picture.shape[1::-1])
        )
        away_um = ndimage.distance_transform_edt(~discs) * UM_PER_PX
        # Only some tumour nuclei have a disc, so the space between discs is not known to be clear.
        mask = np.select([away_um <= 3, away_um > 35], [1, 0], np.nan).astype(np.float32)
        yield Field(path.stem, "brecahad", "brecahad", "brecahad", picture, mask)


def _tumour_free(folder: Path) -> Iterator[Field]:
    for path in sorted(folder.glob("*/*.jpg")):
        picture, slide = _read(path, UM_PER_PX), path.parent.name
        yield Field(f"{slide}_{path.stem}", "tumour_free", slide, slide, picture, _all(picture, 0))


def _ucsb(folder: Path) -> Iterator[Field]:
    for path in sorted(folder.glob("*.jpg")):
        picture, array = _read(path, UCSB_UM_PER_PX), path.name.split("_")[0]
        source, chance = ("ucsb_benign", 0) if "benign" in path.name else ("ucsb_malignant", np.nan)
        yield Field(path.stem, source, array, array, picture, _all(picture, chance))


def _read(path: Path, um_per_px: float) -> np.ndarray:
    picture = Image.open(path).convert("RGB")
    width, height = (round(side * um_per_px / UM_PER_PX) for side in picture.size)
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS))


def _all(picture: np.ndarray, chance: float) -> np.ndarray:
    return np.full(picture.shape[:2], chance, np.float32)
