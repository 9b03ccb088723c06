"""The model card's figures: on the test fold, and at a laboratory that is never trained on.

Run: python -m training.measure DATA [--model DIR]
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageFilter
from skimage.color import hed2rgb, rgb2hed
from sklearn.metrics import roc_auc_score

from napari_ultra.model.features import Features
from napari_ultra.model.folder import load_model
from napari_ultra.model.outputs import Prediction
from napari_ultra.scoring import Runtime, load_runtime
from napari_ultra.scoring.screening import MAX_OTHER_STAIN
from napari_ultra.ultra import metrics
from napari_ultra.ultra.augment import recompress
from napari_ultra.ultra.evaluation import Comparison, evaluate
from training.folds import split
from training.other_laboratory import other_laboratory
from training.settings import Settings
from training.shipped import calibrated, middle_tile
from training.sources import UM_PER_PX, Field, load_fields, load_other_laboratory, load_other_stains

Figures = dict[str, str]
_TILES = Settings()


def shift_stain(haematoxylin: float, eosin: float) -> Callable[[np.ndarray], np.ndarray]:
    """More or less of each stain. It shares no code with the augmentation that it tests."""

    def shifted(pixels: np.ndarray) -> np.ndarray:
        stains = rgb2hed(pixels)
        # Only the change is applied: the round trip alone loses colour.
        change = hed2rgb(stains * [haematoxylin, eosin, 1]) / hed2rgb(stains).clip(1e-3)
        return (pixels * change).clip(0, 255).astype(np.uint8)

    return shifted


def blur(pixels: np.ndarray) -> np.ndarray:
    radius = 1.2 / _TILES.um_per_px
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(radius)))


DISTURBANCES = {
    "haematoxylin +30%, eosin −30%": shift_stain(1.3, 0.7),
    "haematoxylin −30%, eosin +30%": shift_stain(0.7, 1.3),
    "both stains halved": shift_stain(0.5, 0.5),
    "JPEG quality 70": lambda pixels: recompress(pixels, 70),
    "a blur of 1.2 µm": blur,
}


def tiles_of(fields: Sequence[Field]) -> np.ndarray:
    return np.stack([middle_tile(field, _TILES) for field in fields])


def dotted(fields: Sequence[Field], runtime: Runtime, data: Path) -> Figures:
    """Against the cellularity derived from a left-out hospital's dots."""
    tiles = tiles_of(fields)
    seen, labels = runtime.predict(tiles), np.array([field.tc for field in fields])
    patients = np.array([field.patient for field in fields])
    report = evaluate(Comparison(labels, seen.tc, patients.tolist()))
    figures = {
        name: str(np.round(report[name], 3)) for name in ("icc", "icc_ci", "bias", "bias_ci")
    }
    figures["ICC of the epithelium alone"] = f"{metrics.icc(labels, seen.findings.epithelium):.3f}"
    inside = []
    for patient in np.unique(patients):
        # The other patients set the width, so that coverage is not self-fitted.
        own = patients == patient
        others = [field for field in fields if field.patient != patient]
        again = calibrated(runtime.model, seen.features[~own], others).predict(seen.features[own])
        inside.extend((again.tc_low <= labels[own]) & (labels[own] <= again.tc_high))
    figures["Labels inside the interval"] = _per_cent(inside)
    figures["Median width, points"] = f"{100 * np.median(seen.tc_high - seen.tc_low):.0f}"
    figures["Tumour nuclei against others by the mask, AUC"] = _nuclei_auc(fields, seen, data)
    for name, disturb in DISTURBANCES.items():
        changed = runtime.predict(np.stack([disturb(tile) for tile in tiles])).tc
        figures[f"Mean change under {name}, points"] = (
            f"{100 * np.abs(changed - seen.tc).mean():.1f}"
        )
    return figures


def by_source(fields: Sequence[Field], seen: Prediction) -> Figures:
    """One row for each site and kind, then for each kind."""
    site, kind = (np.array([getattr(f, name) for f in fields]) for name in ("site", "kind"))
    groups = {
        f"{s}, {k}": (site == s) & (kind == k) for k, s in sorted({*zip(kind, site, strict=True)})
    }
    groups |= {f"All {one}": kind == one for one in np.unique(kind)}
    figures = {
        f"{name} ({rows.sum()})": f"mean {100 * seen.tc[rows].mean():.2f}%; "
        f"interval reaches 2%: {_per_cent(seen.tc_low[rows] <= 0.02)}; "
        f"wholly under 10%: {_per_cent(seen.tc_high[rows] < 0.1)}; "
        f"unassessable: {_per_cent(seen.findings.reason[rows] > 0)}; "
        f"not H&E: {_per_cent(seen.findings.other_stain[rows] > MAX_OTHER_STAIN)}"
        for name, rows in groups.items()
    }
    told = np.isin(kind, ("benign", "carcinoma"))
    if told.any():
        figures["AUC of TC"] = f"{roc_auc_score(kind[told] == 'carcinoma', seen.tc[told]):.3f}"
    return figures


def stopped(tiles: np.ndarray, seen: Prediction, runtime: Runtime) -> Figures:
    """What the whole model says of the tiles that the gate stopped."""
    own = Features.of(seen.features).stopped
    if not own.any():
        return {"Stopped by the gate": f"0 of {len(own)}"}
    whole = replace(runtime, gate=None).predict(tiles[own])
    lost = (whole.tc >= 0.02).sum()
    return {
        "Stopped by the gate": f"{own.sum()} of {len(own)}",
        "Of those at 2% or more": f"{lost} of {lost + (seen.tc >= 0.02).sum()}",
        "Highest score that was stopped": _per_cent([whole.tc.max()]),
    }


def _nuclei_auc(fields: Sequence[Field], seen: Prediction, data: Path) -> str:
    chances, is_tumour = [], []
    for field, mask, counted in zip(fields, seen.masks, seen.findings.counted, strict=True):
        dots = np.loadtxt(data / "training" / "brca_m2c" / f"{field.name}.txt", ndmin=2)
        size_um = np.array(field.pixels.shape[:2]) * UM_PER_PX
        tile_um = _TILES.tile_px * _TILES.um_per_px
        at_um = dots[:, :2] * UM_PER_PX - (size_um - tile_um).clip(0) / 2
        on_tile = ((at_um >= 0) & (at_um < tile_um)).all(axis=1)
        chances.extend(counted * mask[*(at_um[on_tile] / tile_um * len(mask)).astype(int).T])
        is_tumour.extend(dots[on_tile, 2] == 2)
    return f"{roc_auc_score(is_tumour, chances):.3f} ({len(chances)} nuclei)"


def _per_cent(held: Sequence[bool] | np.ndarray) -> str:
    return f"{100 * np.mean(held):.1f}%"


def _print(title: str, figures: Figures) -> None:
    print(f"\n{title}", *(f"| {name} | {figure} |" for name, figure in figures.items()), sep="\n")


def main(data: Path, model: Path | None = None) -> None:
    runtime = load_runtime(load_model(model))
    _, fields = split(load_fields(data), "test")
    tumours = [f for f in fields if f.source == "brca_m2c" and f.kind == "carcinoma"]
    _print("Hospital A7", dotted(tumours, runtime, data))
    seen = runtime.predict(tiles := tiles_of(fields))
    _print("The test fold", by_source(fields, seen) | stopped(tiles, seen, runtime))
    _, stains = split(load_other_stains(data), "test")
    _print("Other stains", by_source(stains, runtime.predict(tiles_of(stains))))
    _print("BreaKHis", other_laboratory(load_other_laboratory(data), runtime))


if __name__ == "__main__":
    typer.run(main)
