"""Where a bag's tiles lie."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from napari_ultra.core.errors import UltraError
from napari_ultra.scoring import SlideRecord, TileGrid
from napari_ultra.slides import Slide, reopen_slide


@dataclass(frozen=True, eq=False)
class Placement:
    """The cells of a slide's grid of `tile_um` that are one bag's instances."""

    record: SlideRecord
    tile_um: float
    tiles: np.ndarray  # The row and column of each instance, (instances, 2).
    area: shapely.Geometry | None = None  # None is the whole slide.
    path: Path | None = None
    unsaved_slide: Slide | None = None  # An image that exists only in the viewer.

    @cached_property
    def grid(self) -> TileGrid:
        """Of the whole slide."""
        record = self.record
        return TileGrid(record.width_px, record.height_px, record.spacing_um, self.tile_um)

    @cached_property
    def boxes(self) -> np.ndarray:
        """x, y, width and height of each instance in level-0 pixels, (instances, 4)."""
        return np.array([self.grid.box(row, col) for row, col in self.tiles.tolist()])

    def open_slide(self) -> Slide:
        """The slide as it was tiled. Another picture under the same name is refused."""
        record, slide = self.record, self.unsaved_slide
        if self.path is not None and self.path.exists():
            slide = reopen_slide(self.path, record.fingerprint)
        if slide is None:
            raise UltraError(
                f"{self.path or record.name}: the slide is not there. Put it back, or beside the "
                "study's file, to see its tiles."
            )
        if slide.fingerprint != record.fingerprint:
            raise UltraError(
                f"{self.path}: not the picture that was studied. Restore it, or run a new study."
            )
        return slide.with_pixel_size(record.spacing_um[0]) if record.pixel_size_typed else slide
