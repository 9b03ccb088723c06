"""Train the built-in models, into RUN/ultra-breast and RUN/ultra-breast-fast.

Run: python -m training.shipped DATA RUN. After an interruption, the same command resumes.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import typer

from napari_ultra.cli._terminal import run_with_progress
from napari_ultra.model.description import (
    Architecture,
    Calibration,
    Description,
    LearntSlide,
    Training,
)
from napari_ultra.model.devices import choose_device
from napari_ultra.model.features import Features, row_width
from napari_ultra.model.filling import mirror_filled
from napari_ultra.model.folder import as_stored, save_model, write_description
from napari_ultra.model.model import Model
from napari_ultra.model.quality import judge_quality
from napari_ultra.progress import Work
from napari_ultra.scoring import load_runtime
from napari_ultra.slides import open_slide
from napari_ultra.ultra.assembly import RANGE_TILES
from napari_ultra.ultra.calibration import calibrate
from napari_ultra.ultra.embedders import EpitheliumFinder, later_layers
from napari_ultra.ultra.export import with_graphs
from napari_ultra.ultra.imagenet import load_imagenet
from napari_ultra.ultra.network import stored_weights
from napari_ultra.ultra.segmenter import Segmenter
from training.balance import draw_chances
from training.dense import train_segmenter
from training.folds import split
from training.gate import train_gate
from training.heads import draw_examples, fit_heads
from training.keeping import Arrays, kept
from training.mosaics import Mosaics, at_scale
from training.prior import fit_crowding, fit_prior
from training.quality import draw_edges, draw_spoiled, fit_quality
from training.settings import Settings
from training.sources import Field, load_fields, load_other_stains

# Sources whose masks were not model-labelled.
_MASKED = ("brca_m2c", "bcss", "tumour_free")
_SCALES = np.arange(120, 4, -1) / 20


def train_shipped(data: Path, run: Path, settings: Settings, fold: str = "test") -> Work[Model]:
    known, left_out = split(load_fields(data), fold)
    stains, _ = split(load_other_stains(data), fold)
    segmenter, mosaics = yield from train_segmenter(known, settings, run, choose_device())
    model = _network_alone(segmenter.cpu(), mosaics, _ucsb_images(data, known))
    runtime, architecture = load_runtime(model, "cpu"), model.description.architecture

    masked = [field for field in mosaics.fields if field.source in _MASKED]
    sure = Mosaics(masked, draw_chances(masked), settings)
    work = draw_examples(runtime, sure, settings.head_tiles, mosaic_share=0.15)
    examples = yield from kept(run / "areas.npz", work)
    weights = yield from fit_heads(examples, architecture, settings.seed)

    quick = load_runtime(model.with_one_branch(), "cpu")
    work = draw_examples(quick, mosaics, settings.prior_tiles, mosaic_share=0, island_share=0)
    weights |= fit_prior((yield from kept(run / "kinds.npz", work))) | fit_crowding(mosaics.fields)

    spoiled = yield from kept(run / "spoiled.npz", draw_spoiled(known, stains, settings))
    edges = yield from kept(run / "edges.npz", draw_edges(known, settings))
    weights |= yield from fit_quality([spoiled, edges], settings.seed)

    left_out = [field for field in left_out if field.source != "artefact"]
    features = runtime.embed(np.stack([middle_tile(field, settings) for field in left_out]))
    typical = np.median(judge_quality(weights, Features.of(features).tissue).unfamiliarity)
    weights["familiar.whitening"] /= np.sqrt(typical)
    graphs = model.graphs | {"gate": (yield from train_gate(segmenter, mosaics, stains, run))}
    model = replace(model, weights=model.weights | _rounded(weights), graphs=graphs)

    shipped = save_model(calibrated(model, features, left_out), run / model.name)
    fast = calibrated(shipped.with_one_branch(), features[:, : row_width(1)], left_out).description
    fast = fast.model_copy(update={"name": f"{model.name}-fast", "files_in": model.name})
    (run / fast.name).mkdir()
    write_description(fast, run / fast.name)
    return shipped


def middle_tile(field: Field, settings: Settings) -> np.ndarray:
    pixels, side = at_scale(field, settings.um_per_px), settings.tile_px
    top, left = (max(0, length - side) // 2 for length in pixels.shape[:2])
    return mirror_filled(pixels[top : top + side, left : left + side], side)


def _ucsb_images(data: Path, fields: Sequence[Field]) -> tuple[LearntSlide, ...]:
    """MIL is often tried on these, and a study must say that its features have seen them."""
    paths = [data / "ucsb_breast" / f"{f.name}.jpg" for f in fields if f.source == "ucsb"]
    return tuple(
        LearntSlide(
            name=s.name, fingerprint=s.fingerprint, boxes_px=((0, 0, s.width_px, s.height_px),)
        )
        for s in map(open_slide, paths)
    )


def _network_alone(
    segmenter: Segmenter, mosaics: Mosaics, learnt: tuple[LearntSlide, ...]
) -> Model:
    """A model that can embed tiles, and no more."""
    settings = mosaics.settings
    network = EpitheliumFinder(settings.backbone)
    imagenet = network.segmenter.backbone
    load_imagenet(imagenet, settings.backbone)
    network.segmenter, network.general = segmenter, later_layers(imagenet)
    details = json.loads(json.dumps(asdict(settings)))
    steps = sum(one.steps for one in settings.rounds)
    description = Description(
        name="ultra-breast",
        tile_px=settings.tile_px,
        um_per_px=settings.um_per_px,
        levelled=True,
        architecture=Architecture(backbone=settings.backbone),
        training=Training(
            steps=steps, images=len(mosaics.fields), details=details, learnt_from=learnt
        ),
        calibration=Calibration(scale=1, tiles=0),
        outputs=("branches", "general", "masks"),
    )
    untaught = {
        "taught.features": np.empty((0, row_width(1))),
        "taught.answers": np.empty(0),
        "taught.gain": np.ones(1),
    }
    weights = stored_weights(network, "backbone.") | _rounded(untaught)
    tiles, _ = mosaics.batch(RANGE_TILES, settings.tile_px, np.random.default_rng(settings.seed))
    return with_graphs(Model(description, weights, np.empty(0)), tiles)


def calibrated(model: Model, features: np.ndarray, fields: Sequence[Field]) -> Model:
    """Set the width on the dots of a left-out hospital's tumours: labels of 0 are too easy."""
    rows = [at for at, f in enumerate(fields) if (f.source, f.kind) == ("brca_m2c", "carcinoma")]
    labels, needed = np.array([fields[at].tc for at in rows]), np.full(len(rows), _SCALES[0])
    for scale in _SCALES:
        seen = _with(model, Calibration(scale=scale, tiles=0)).predict(features[rows])
        needed[(seen.tc_low <= labels) & (labels <= seen.tc_high)] = scale
    return _with(model, calibrate(needed, np.ones(len(rows)), [fields[at].patient for at in rows]))


def _with(model: Model, calibration: Calibration) -> Model:
    description = model.description.model_copy(update={"calibration": calibration})
    return replace(model, description=description)


def _rounded(weights: Arrays) -> Arrays:
    return {name: as_stored(values).astype(np.float32) for name, values in weights.items()}


def main(data: Path, run: Path) -> None:
    run_with_progress(train_shipped(data, run, Settings()))


if __name__ == "__main__":
    typer.run(main)
