"""One score for each patch or photograph: the mean over all of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from napari_ultra.core.columns import log
from napari_ultra.core.errors import UltraError
from napari_ultra.core.files import require_writable
from napari_ultra.core.tables import write_sheet
from napari_ultra.core.threads import map_ahead
from napari_ultra.model.filling import NARROWEST_SHARE
from napari_ultra.model.runtime import Runtime
from napari_ultra.progress import Progress, Work
from napari_ultra.scoring.grid import Tile, TileState
from napari_ultra.scoring.pipeline import Batch, in_even_order, score_batch, slide_ranks
from napari_ultra.scoring.score_map import ScoreMap, new_score_map
from napari_ultra.scoring.screening import SAMPLE_TILES, RefusedError, Sampled, screen, settle
from napari_ultra.slides import Slide, open_scenes
from napari_ultra.ultra.labels import Label
from napari_ultra.ultra.patches import find_images, has_learnt, patch_opener

# "0.5" is a fair name for 0.46 µm.
SAME_SIZE_WITHIN = 0.1
_COLUMNS = ("file", "tc", "tc_low", "tc_high", "coverage", "overruled")


@dataclass(frozen=True)
class ImageScore:
    """The scores are NaN if none of the image's tissue is assessable."""

    path: Path
    file: str  # Its name, with the scene if the file has several.
    tc: float
    tc_low: float
    tc_high: float
    coverage: float
    overruled: str  # Why it was refused, if it was scored anyway.


@dataclass(eq=False)
class _Image:
    number: int
    path: Path
    slide: Slide
    score_map: ScoreMap
    overruled: list[str | None]
    sample: list[Sampled] = field(default_factory=list)
    is_over: bool = False  # Once it has failed, no more of it is read.


def _raise(error: UltraError) -> None:
    raise error


def _unless_refused(error: UltraError) -> None:
    if not isinstance(error, RefusedError):
        raise error


def predict_images(
    paths: Sequence[Path],
    um_per_px: float | None,
    runtime: Runtime,
    on_error: Callable[[UltraError], object] = _raise,
    *,
    overrule: bool = False,
) -> Work[list[ImageScore]]:
    """Score images, in order. One that cannot be scored raises, unless `on_error` takes it.

    `um_per_px` is for images that state no pixel size. One that states quite another is refused,
    unless `overrule` is set.
    """
    return _predict(paths, open_scenes, um_per_px, runtime, on_error, overrule)


def predict_labelled(
    labels: Sequence[Label], folder: Path, um_per_px: float | None, runtime: Runtime
) -> Work[list[Label]]:
    """What `predict` gives each label's image, in the labels' order; NaN if it is refused."""
    paths, opened = find_images(labels, folder), patch_opener(labels, um_per_px)
    learnt = set()

    def scenes(path: Path) -> list[Slide]:
        if has_learnt(runtime.model, (slide := opened(path)).fingerprint):
            learnt.add(path)
        return [slide]

    scores = yield from _predict(paths, scenes, None, runtime, _unless_refused)
    if learnt:
        log.warning(
            f"{runtime.model.name} learnt from {len(learnt)} of these {len(paths)} images, so the "
            "figures flatter it. Evaluate it on other patients."
        )
    by_path = {score.path: (score.tc, score.tc_low, score.tc_high) for score in scores}
    rows = [(path.name, *by_path.get(path, (math.nan,) * 3)) for path in paths]
    return [Label(name, tc, (tc,), interval=(low, high)) for name, tc, low, high in rows]


def require_replaceable(path: Path) -> None:
    """A slip such as `--out labels.csv` must not cost the labels."""
    if path.is_dir():
        raise UltraError(f"{path}: this is a folder. Name a file, such as scores.csv.")
    if path.is_file():
        with path.open("rb") as file:
            header = file.readline(100).strip()
        if header not in (",".join(_COLUMNS[:count]).encode() for count in (0, 4, 5, 6)):
            raise UltraError(f"{path}: it exists, and is no earlier prediction. Name another file.")
    require_writable(path.parent)


def save_image_scores(scores: Sequence[ImageScore], path: Path) -> None:
    """Write `predict`'s table. It has the column `overruled` only if an image was."""
    import pandas as pd

    columns = _COLUMNS if any(score.overruled for score in scores) else _COLUMNS[:-1]
    write_sheet(pd.DataFrame(map(vars, scores), columns=list(columns)).round(6), path)


def _predict(
    paths: Sequence[Path],
    scenes: Callable[[Path], list[Slide]],
    um_per_px: float | None,
    runtime: Runtime,
    on_error: Callable[[UltraError], object],
    overrule: bool = False,
) -> Work[list[ImageScore]]:
    """One queue for all images, so that threads stay busy on patches of a tile or two."""

    @contextmanager
    def reported() -> Iterator[None]:
        try:
            yield
        except UltraError as error:
            on_error(error)

    def images() -> Iterator[_Image]:
        for number, path in enumerate(paths):
            slides = []
            with reported():
                slides = scenes(path)
            for slide in slides:
                with reported():
                    yield _image(number, path, slide, um_per_px, runtime, overrule)

    def jobs() -> Iterator[tuple[_Image, list[Tile]]]:
        size = runtime.engine.batch_tiles
        for image in images():
            ranks = slide_ranks(image.score_map)
            tiles = in_even_order(ranks >= 0, ranks)
            for start in range(0, len(tiles), size):
                if not image.is_over:
                    yield image, tiles[start : start + size]

    def run(job: tuple[_Image, list[Tile]]) -> tuple[_Image, Batch]:
        image, tiles = job
        grid, screening = image.score_map.grid, not image.score_map.screened
        return image, score_batch(image.slide, runtime, grid, tiles, screening)

    scores = []
    with closing(map_ahead(run, jobs(), runtime.threads)) as results:
        for image, batches in groupby(results, key=lambda result: result[0]):
            with reported():
                for _, batch in batches:
                    _enter(batch, image, overrule)
                    yield Progress("Scoring images", image.number, len(paths))
                scores.append(_score(image))
            image.is_over = True
    return scores


def _enter(batch: Batch, image: _Image, overrule: bool) -> None:
    if batch.unreadable:
        raise UltraError(f"{image.path}: part of it cannot be read. Copy it again.")
    score_map = image.score_map
    batch.enter_in(score_map)
    if not score_map.screened:
        image.sample += batch.sample(score_map.grid)
        if len(image.sample) >= SAMPLE_TILES or TileState.PENDING not in score_map.state:
            image.overruled.append(screen(image.slide, image.sample, overrule))
            score_map.screened = True


def _score(image: _Image) -> ImageScore:
    whole = image.score_map.region(image.score_map.grid.image_box)
    tc, low, high = np.array([whole.mean_tc, whole.tc_low, whole.tc_high], float).tolist()
    overruled = "; ".join(filter(None, image.overruled))
    return ImageScore(image.path, image.slide.name, tc, low, high, whole.coverage, overruled)


def _other_size(slide: Slide, typed: float | None) -> RefusedError | None:
    stated = slide.um_per_px
    if typed is None or stated is None or math.isclose(typed, stated, rel_tol=SAME_SIZE_WITHIN):
        return None
    cause = f"the file states a pixel size of {stated:.4g} µm, not {typed:g} µm"
    return RefusedError(slide.name, cause, "Leave out --um-per-px to use the file's")


def _image(
    number: int, path: Path, slide: Slide, um_per_px: float | None, runtime: Runtime, overrule: bool
) -> _Image:
    overruled = settle(_other_size(slide, um_per_px), overrule)
    if um_per_px is not None and (overruled or slide.um_per_px is None):
        slide = slide.with_pixel_size(um_per_px)
    score_map = new_score_map(slide, runtime.model)
    x_um, y_um = score_map.grid.spacing_um
    side_um = min(slide.width_px * x_um, slide.height_px * y_um)
    least_um = score_map.grid.tile_um * NARROWEST_SHARE
    if side_um < least_um:
        raise UltraError(
            f"{path}: only {side_um:.0f} µm across, and the model needs {least_um:.0f} µm. "
            "Check the pixel size, or use a larger image."
        )
    return _Image(number, path, slide, score_map, [overruled])
