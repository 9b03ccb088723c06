"""The order in which tiles deserve a pathologist's eye."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_ultra.case.case import Case
from napari_ultra.case.review import Tile
from napari_ultra.case.section import Section
from napari_ultra.scoring import TileState

# A focus is a cluster of tiles at or above this, in a bed where at most that share of the area is.
FOCUS_TC = 0.05
MOSTLY_EMPTY_SHARE = 0.2
QUEUE_LENGTH = 50

SUSPECTED_FOCUS = "suspected focus"
UNCERTAIN = "uncertain"


@dataclass(frozen=True)
class QueuedTile:
    section: Section
    tile: Tile
    reason: str
    urgency: float


def review_queue(case: Case, length: int = QUEUE_LENGTH) -> list[QueuedTile]:
    """Suspected foci, strongest first; then the tiles that widen the case's range the most.

    Only the beds are searched, or everything scored if the case has no bed. Tiles with a verdict,
    and slides that are out of reach, are left out.
    """
    has_beds = any(section.beds for section in case.sections)
    queue = [
        queued
        for section in case.scored
        if section.slide is not None and (section.beds or not has_beds)
        for queued in _candidates(section, length)
    ]
    return sorted(queue, key=lambda q: (q.reason != SUSPECTED_FOCUS, -q.urgency))[:length]


def _candidates(section: Section, length: int) -> list[QueuedTile]:
    reviewed = section.reviewed
    assert reviewed is not None
    area_mm2 = section.studied_mm2
    scored = (reviewed.state == TileState.SCORED) & (area_mm2 > 0)
    waiting = scored.copy()
    for tile in section.standing_verdicts:
        waiting[tile] = False
    queued = []
    suspect = scored & (reviewed.tc >= FOCUS_TC)
    if area_mm2[suspect].sum() <= MOSTLY_EMPTY_SHARE * area_mm2[np.isfinite(reviewed.tc)].sum():
        clusters, count = ndimage.label(suspect, np.ones((3, 3)))
        # One verdict of cancer settles a cluster. If its peak is overruled, the next comes up.
        unsettled = np.setdiff1d(np.arange(1, count + 1), clusters[~waiting])
        for row, col in ndimage.maximum_position(np.nan_to_num(reviewed.tc), clusters, unsettled):
            tile = int(row), int(col)
            queued.append(QueuedTile(section, tile, SUSPECTED_FOCUS, reviewed.tc[tile]))
            waiting[tile] = False
    doubt_mm2 = ((reviewed.tc_high - reviewed.tc_low) * area_mm2)[waiting]
    tiles = np.argwhere(waiting).tolist()
    for index in np.argsort(-doubt_mm2, kind="stable")[:length]:
        queued.append(QueuedTile(section, tuple(tiles[index]), UNCERTAIN, doubt_mm2[index]))
    return queued
