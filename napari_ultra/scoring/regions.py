"""A region's mean, with its coverage, from the tiles that are scored so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_ultra.scoring.grid import TileState
from napari_ultra.scoring.sampling import bounds_of_rest, quadtree_order
from napari_ultra.slides import Outline


@dataclass(frozen=True)
class RegionScore:
    """The mean is None until some of the region's tissue is scored.

    `tc_low` and `tc_high` are the model's own doubt: the means of the tiles' bounds, which is what
    holds if the tiles all err alike. `sampling_interval` is another thing: while tiles are pending,
    a 95% interval for the value that `mean_tc` will end at. It is None once none is pending.
    """

    mean_tc: float | None
    tc_low: float | None
    tc_high: float | None
    sampling_interval: tuple[float, float] | None
    state_mm2: dict[TileState, float]

    @property
    def area_mm2(self) -> float:
        """The area on the image."""
        return sum(self.state_mm2.values())

    @property
    def coverage(self) -> float:
        """The share of the area that is scored or is bare glass."""
        known_mm2 = self.state_mm2[TileState.SCORED] + self.state_mm2[TileState.EMPTY]
        return known_mm2 / self.area_mm2 if self.area_mm2 else 0.0


class Tiles(Protocol):
    """The arrays of a `ScoreMap`."""

    state: np.ndarray
    tc: np.ndarray
    tc_low: np.ndarray
    tc_high: np.ndarray
    tissue: np.ndarray
    sampled_share: np.ndarray


def weighted_score(
    tiles: Tiles, area_mm2: np.ndarray, unreviewed: Tiles | None = None
) -> RegionScore:
    """The mean of the tiles, each weighted by its entry in `area_mm2`.

    Pending tiles are estimated only from tiles that had the same chance of being scored. So
    neither glass, which is known first, nor a part scored for an earlier outline tilts the mean.
    They will get the model's scores, so after a review the sample is taken from `unreviewed`.
    """
    at = np.nonzero(area_mm2)
    # The share is read before the state, and the state before the scores: see `ScoreMap`.
    share, state, area, tissue = (
        values[at] for values in (tiles.sampled_share, tiles.state, area_mm2, tiles.tissue)
    )
    scores = _scores(tiles, at)
    state_mm2 = {kind: float(area[state == kind].sum()) for kind in TileState}
    known = is_known(state)
    pending = state == TileState.PENDING
    read = known & (tissue | (state == TileState.SCORED))
    if not known.any() or (not read.any() and (tissue & ~known).any()):
        return RegionScore(None, None, None, None, state_mm2)

    model_scores, is_drawn = scores, known
    if unreviewed is not None:
        model_scores, is_drawn = _scores(unreviewed, at), is_known(unreviewed.state[at])
    totals = (scores[:, known] * area[known]).sum(axis=1)
    bounds = np.full(2, totals[0])
    for chance in np.unique(share[pending & tissue]):
        alike = tissue & (share == chance)
        rest = area[alike & pending]
        sample = np.flatnonzero(alike & is_drawn & (share > 0))
        sample = sample[quadtree_order(at[0][sample], at[1][sample])]
        values, guide = (model_scores, sample) if len(sample) else (scores, np.flatnonzero(read))
        totals += rest.sum() * np.average(values[:, guide], axis=1, weights=area[guide])
        bounds += rest.sum() * np.array(bounds_of_rest(values[0, sample], area[sample], rest))
    counted_mm2 = area[known | pending].sum()
    mean_tc, tc_low, tc_high = (totals / counted_mm2).clip(0, 1).tolist()
    low, high = (bounds / counted_mm2).clip(0, 1).tolist()
    return RegionScore(mean_tc, tc_low, tc_high, (low, high) if pending.any() else None, state_mm2)


def _scores(tiles: Tiles, at: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.stack([tiles.tc[at], tiles.tc_low[at], tiles.tc_high[at]]).astype(float)


def is_known(state: np.ndarray) -> np.ndarray:
    return (state == TileState.SCORED) | (state == TileState.EMPTY)


def excluded_area(outlines: Sequence[Outline]) -> BaseGeometry:
    return shapely.union_all([outline.geometry for outline in outlines if outline.excluded])


def outlined_area(outlines: Sequence[Outline]) -> BaseGeometry | None:
    """All the regions, overlaps counted once, less the exclusions; None if there is no region."""
    regions = [outline.geometry for outline in outlines if not outline.excluded]
    return shapely.union_all(regions).difference(excluded_area(outlines)) if regions else None
