"""Tell tissue from bare glass. It only saves time, so every doubt is settled for tissue.

Thresholds are absolute. One fitted to the slide's histogram moves with a pen stroke or a dark
tumour, and then loses fat and pale stroma.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_ultra.progress import Progress, Work
from napari_ultra.slides.colour import BLACK
from napari_ultra.slides.errors import UnreadableError
from napari_ultra.slides.level import Rgb
from napari_ultra.slides.slide import Slide

TissueMask: TypeAlias = NDArray[np.bool_]
"""`[rows, columns]` of equal cells, about 32 µm wide, that span the image exactly."""

_CELL_UM = 32
_CELL_PX = 4
_BLOCK_CELLS = 64

# Haematoxylin and eosin both absorb green; dust and the usual casts of a lamp do not.
_FAINT_GREEN_DEFICIT = 4
_PALE_GREEN_DEFICIT = 6
_CLEAR_GREEN_DEFICIT = 10
_ANY_OTHER_COLOUR = 30
_OPAQUE = 110
_SHARP_STEP = 14
_MIN_CLEAR_SHARE = 0.001
_MIN_PALE_SHARE = 0.1
_MIN_SHARP_SHARE = 0.01


def detect_tissue(slide: Slide) -> Work[TissueMask]:
    """Mark all that may be tissue, and all that cannot be read. `is_glass` has the last word."""
    slide.require_scorable()
    assert slide.spacing_um is not None
    columns = math.ceil(slide.width_px * slide.spacing_um[0] / _CELL_UM)
    rows = math.ceil(slide.height_px * slide.spacing_um[1] / _CELL_UM)
    cell_px = slide.width_px / columns, slide.height_px / rows
    mask = np.ones((rows, columns), bool)
    tops, lefts = range(0, rows, _BLOCK_CELLS), range(0, columns, _BLOCK_CELLS)
    for done, (top, left) in enumerate((top, left) for top in tops for left in lefts):
        yield Progress("Finding tissue", done, len(tops) * len(lefts))
        block = mask[top : top + _BLOCK_CELLS, left : left + _BLOCK_CELLS]
        height, width = block.shape
        box = left * cell_px[0], top * cell_px[1], width * cell_px[0], height * cell_px[1]
        try:
            pixels = slide.read_region(*box, (width * _CELL_PX, height * _CELL_PX))
        except UnreadableError:
            continue
        suspect = _stained(pixels, _FAINT_GREEN_DEFICIT) | _sharp(pixels)
        block[:] = suspect.reshape(height, _CELL_PX, width, _CELL_PX).any(axis=(1, 3))
    return _grown(mask)


def is_glass(tile: Rgb) -> bool:
    """Whether a tile at about 1 µm/px has neither stain nor the thin walls of fat."""
    sparse = tile[::2, ::2]
    return bool(
        _stained(sparse, _CLEAR_GREEN_DEFICIT).mean() < _MIN_CLEAR_SHARE
        and _stained(sparse, _PALE_GREEN_DEFICIT).mean() < _MIN_PALE_SHARE
        and _sharp(tile).mean() < _MIN_SHARP_SHARE
    )


def _stained(pixels: Rgb, green_deficit: int) -> NDArray[np.bool_]:
    red, green, blue = (pixels[..., channel].astype(np.int16) for channel in range(3))
    return (
        (red + blue - 2 * green >= 2 * green_deficit)
        | (np.abs(red - blue) >= _ANY_OTHER_COLOUR)
        | ((green > BLACK) & (green < _OPAQUE))
    )


def _sharp(pixels: Rgb) -> NDArray[np.bool_]:
    """Edges in focus. Dirt on the coverslip lies out of focus."""
    green = pixels[..., 1].astype(np.int16)
    sharp = np.zeros(green.shape, bool)
    sharp[1:] = np.abs(np.diff(green, axis=0)) >= _SHARP_STEP
    sharp[:, 1:] |= np.abs(np.diff(green, axis=1)) >= _SHARP_STEP
    return sharp


def _grown(mask: TissueMask) -> TissueMask:
    padded = np.pad(mask, 1)
    tall = padded[:-2] | padded[1:-1] | padded[2:]
    return tall[:, :-2] | tall[:, 1:-1] | tall[:, 2:]
