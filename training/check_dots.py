"""Check the derivation of tumour area from dots against BCSS's drawn masks.

BCSS has no dots, so nuclei are detected, with the threshold at which the detector finds as many as
BRCA-M2C has dots, and take their class from the mask. Run: python -m training.check_dots DATA
"""

from pathlib import Path

import numpy as np
import typer
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2hed
from skimage.feature import peak_local_max

from training.dots import FIXED_RADIUS, Derivation
from training.sources import BCSS_UM_PER_PX

M2C_UM_PER_PX = 0.5
DERIVATIONS = {
    "Fixed radius of 10 µm": FIXED_RADIUS,
    "Reach 0.8, sheet 3": Derivation(sheet=3),
    "Reach 0.8, sheet 4 (used)": Derivation(),
    "Reach 1.0, sheet 4": Derivation(reach=1),
}


def nucleus_candidates(picture: Image.Image, um_per_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Haematoxylin blobs: their (y, x) in µm, and their strength."""
    haematoxylin = rgb2hed(np.asarray(picture.resize(_size_um(picture, um_per_px))))[..., 0]
    blobs = -ndimage.gaussian_laplace(haematoxylin, 2.8)
    dots = peak_local_max(blobs, min_distance=3, exclude_border=False)
    return dots, blobs[tuple(dots.T)] / blobs.std()


def matching_threshold(folder: Path) -> float:
    paths = sorted(folder.glob("*.jpg"))
    strengths = [nucleus_candidates(Image.open(path), M2C_UM_PER_PX)[1] for path in paths]
    dot_count = sum(len(np.loadtxt(path.with_suffix(".txt"), ndmin=2)) for path in paths)
    return float(np.sort(np.concatenate(strengths))[-dot_count])


def _size_um(picture: Image.Image, um_per_px: float) -> tuple[int, int]:
    return round(picture.width * um_per_px), round(picture.height * um_per_px)


def main(data: Path) -> None:
    threshold = matching_threshold(data / "training" / "brca_m2c")
    regions = []
    for path in sorted((data / "training" / "bcss").glob("*.jpg")):
        picture = Image.open(path)
        mask = Image.open(path.with_name(f"{path.stem}_tumour.png"))
        dots, strengths = nucleus_candidates(picture, BCSS_UM_PER_PX)
        drawn = np.asarray(mask.resize(_size_um(picture, BCSS_UM_PER_PX)))
        regions.append((dots[strengths >= threshold], drawn))
    print("| Derivation | Derived less drawn area in each region, points | Dice |\n|---|---|---|")
    for name, derivation in DERIVATIONS.items():
        biases, dices = [], []
        for dots, drawn in regions:
            derived = derivation.mask(dots, drawn[tuple(dots.T)], drawn.shape, 1.0)
            biases.append(f"{100 * (derived.mean() - drawn.mean()):+.1f}")
            dices.append(2 * (derived & drawn).sum() / (derived.sum() + drawn.sum()))
        print(f"| {name} | {', '.join(biases)} | {np.mean(dices):.3f} |")


if __name__ == "__main__":
    typer.run(main)
