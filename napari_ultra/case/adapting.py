"""Adapt a version 1 model to the tiles that the pathologist accepted or corrected."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_ultra.case import scoring
from napari_ultra.case.case import Case
from napari_ultra.case.section import Section
from napari_ultra.case.teaching import learnt_slides
from napari_ultra.core.errors import UltraError
from napari_ultra.model.model import Model
from napari_ultra.progress import Progress, Work
from napari_ultra.scoring import Tile, read_tile
from napari_ultra.slides import UnreadableError

if TYPE_CHECKING:
    from napari_ultra.ultra.adapt import Adaptation

# Neighbouring tiles look alike. With one slide, blocks of this many tiles a side are held out.
_BLOCK_TILES = 4


def valued_tiles(case: Case) -> list[tuple[Section, Tile, float]]:
    """Each tile that has a value from the pathologist, on the slides that are within reach."""
    return [
        (section, tile, verdict.tc)
        for section in case.sections
        if section.slide is not None
        for tile, verdict in section.current_verdicts.items()
        if verdict.tc is not None
    ]


def adapt_to_case(case: Case, model: Model, out: Path) -> "Work[Adaptation]":
    """Save an adapted model at `out`, if it errs less on tiles that it was not fitted to."""
    yield Progress("Preparing the model", 0, 0)
    from napari_ultra.ultra.adapt import adapt_model  # Imports torch.

    runtime = scoring.runtime_of(model)
    taught, description = valued_tiles(case), model.description
    by_slide = len({section for section, _, _ in taught}) > 1
    features, values, groups = [], [], []
    for done, (section, (row, col), tc) in enumerate(taught):
        yield Progress("Reading reviewed tiles", done, len(taught))
        assert section.slide is not None and section.score_map is not None
        grid = section.score_map.grid
        if not np.isclose(grid.tile_um, description.tile_um):
            raise UltraError(
                f"{section.name} was reviewed in tiles of {grid.tile_um:g} µm, and the model takes "
                f"{description.tile_um:g} µm. Choose the model that scored it."
            )
        try:
            picture = read_tile(section.slide, grid, row, col, description.tile_px)
        except UnreadableError:
            continue
        features.append(runtime.embed(picture[None])[0])
        values.append(tc)
        block = f"{row // _BLOCK_TILES} {col // _BLOCK_TILES}"
        groups.append(section.key if by_slide else block)
    if len(set(groups)) == 1:
        raise UltraError(
            "The reviewed tiles lie too close together to test an adapted model on some of them. "
            "Review tiles in another part of the slide, or on another slide."
        )
    learnt = learnt_slides(each[:2] for each in taught)
    rows = np.array(features), np.array(values), groups
    return (yield from adapt_model(model, *rows, out, learnt=learnt))
