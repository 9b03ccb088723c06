"""The colours of every map, on screen and in files. They suit colour-blind readers."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba

from napari_ultra.scoring import ScoreMap, TileState
from napari_ultra.slides import Outline

OUTLINE_COLOUR = "#111111"
EXCLUSION_COLOUR = "#d55e00"
OVERLAY_OPACITY = 0.6


@dataclass(frozen=True)
class ColourScale:
    """Colours for values. The `ticks` lie evenly along the bar, so close ticks stretch a range."""

    title: str
    colormap: str  # matplotlib's name for it
    ticks: tuple[float, ...]
    tick_format: str = "{:.0%}"

    @property
    def labels(self) -> list[str]:
        return [self.tick_format.format(tick) for tick in self.ticks]

    def rgba(self, values: np.ndarray) -> np.ndarray:
        """(...) -> uint8 (..., 4). NaN is transparent, so that it never looks like a value."""
        positions = np.interp(values, self.ticks, np.linspace(0, 1, len(self.ticks)))
        colours = colormaps[self.colormap](positions, bytes=True)
        colours[np.isnan(values)] = 0
        return colours

    def bar(self, steps: int = 256) -> np.ndarray:
        """The colours from the first tick to the last, uint8 (steps, 4)."""
        return colormaps[self.colormap](np.linspace(0, 1, steps), bytes=True)


# Half of the bar is spent below 20%, where most treated tumours lie. Neither scale is pink.
CELLULARITY = ColourScale("Tumour cellularity", "YlGnBu", (0, 0.05, 0.1, 0.2, 0.4, 0.7, 1))
UNCERTAINTY = ColourScale("Width of the 90% interval", "YlOrBr", (0, 0.1, 0.2, 0.4, 0.6, 1))

_STATE_KEYS = {
    TileState.EXCLUDED: ("#4d4d4d", "Excluded"),
    TileState.UNREADABLE: ("#e7298a", "Unreadable"),
}


def map_colours(
    score_map: ScoreMap, scale: ColourScale
) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Each tile's RGBA on `CELLULARITY` or `UNCERTAINTY`, and a (colour, meaning) for other states.

    Pending tiles are clear. So is glass, except inside an outline, where it counts as 0.
    """
    values = score_map.tc if scale == CELLULARITY else score_map.tc_high - score_map.tc_low
    shown = score_map.state == TileState.SCORED
    if not all(outline.excluded for outline in score_map.outlines):
        outlined = score_map.asked_mm2(score_map.outlines) > 0
        shown |= outlined & (score_map.state == TileState.EMPTY)
    colours, keys = scale.rgba(np.where(shown, values, np.nan)), []
    for state, (colour, meaning) in _STATE_KEYS.items():
        if (tiles := score_map.state == state).any():
            colours[tiles] = np.round(np.array(to_rgba(colour)) * 255)
            keys.append((colour, meaning))
    return colours, keys


def outline_colour(outline: Outline) -> str:
    return EXCLUSION_COLOUR if outline.excluded else OUTLINE_COLOUR
