"""NDPI, MIRAX, Leica, Philips and Ventana, through OpenSlide."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide
from tifffile import TiffPage

from napari_ultra.slides.colour import to_rgb
from napari_ultra.slides.errors import SlideError
from napari_ultra.slides.fingerprint import file_digest
from napari_ultra.slides.gaps import close_gaps
from napari_ultra.slides.level import Level, Rgb
from napari_ultra.slides.pyramid import align_levels
from napari_ultra.slides.source import Source

_DEFAULT_TILE_PX = 512
_OPENSLIDE_CACHE_BYTES = 16 * 2**20


def detect_vendor(path: Path) -> str | None:
    """OpenSlide's name for the file's format, or None."""
    return openslide.OpenSlide.detect_format(path)


def read_vendor(path: Path, grids: Sequence[TiffPage] = ()) -> Source:
    """`grids` are the levels' pages, if their tiles lie on a plain grid and may be absent."""
    try:
        file = _File(path)
    except openslide.OpenSlideError as error:
        raise SlideError(
            f"OpenSlide cannot read it ({error}). If the scanner's own viewer can, export it "
            "from there as OME-TIFF, SVS or DICOM WSI."
        ) from error
    slide = file.slide
    properties = dict(slide.properties)
    spacing = [float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"]
    origin = [int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
    levels = [file.level(index) for index in range(slide.level_count)]
    if len(grids) == len(levels):
        levels = list(map(_with_gaps, levels, grids))
    return Source(
        f"openslide ({properties['openslide.vendor']})",
        close_gaps(align_levels(levels)),
        digest=properties.get("openslide.quickhash-1") or file_digest(path),
        spacings_um=((spacing[0], spacing[1]),) if all(spacing) else (),
        icc_profile=_icc_profile(slide),
        properties=properties,
        bounds_origin_px=(origin[0], origin[1]),
        once_misread=any(0 in page.databytecounts for page in grids),
    )


def _with_gaps(level: Level, page: TiffPage) -> Level:
    """OpenSlide shows a tile of no bytes as glass, even over tissue."""
    if (level.tile_width, level.tile_height) != (page.tilewidth, page.tilelength):
        return level
    counts, columns = page.databytecounts, math.ceil(page.imagewidth / page.tilewidth)

    def decode(row: int, column: int) -> Rgb | None:
        return level.decode(row, column) if counts[row * columns + column] else None

    return replace(level, decode=decode)


def _icc_profile(slide: openslide.OpenSlide) -> bytes | None:
    try:
        return slide.color_profile.tobytes() if slide.color_profile else None
    except OSError:  # The profile serves the display alone, so a bad one costs nothing else.
        return None


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.slide = self._open()

    def _open(self) -> openslide.OpenSlide:
        slide = openslide.OpenSlide(self._path)
        slide.set_cache(openslide.OpenSlideCache(_OPENSLIDE_CACHE_BYTES))
        return slide

    def level(self, index: int) -> Level:
        width, height = self.slide.level_dimensions[index]
        downsample = self.slide.level_downsamples[index]
        tile_width, tile_height = (self._tile_side(index, side) for side in ("width", "height"))

        def decode(row: int, column: int) -> Rgb:
            left, top = column * tile_width, row * tile_height
            corner = round(left * downsample), round(top * downsample)
            size = min(tile_width, width - left), min(tile_height, height - top)
            return to_rgb(self._read(corner, index, size), alpha=True)

        return Level(width, height, tile_width, tile_height, decode)

    def _tile_side(self, index: int, side: str) -> int:
        """The file's own, so that one bad tile spoils no other, unless its tiles are slivers."""
        stored = int(self.slide.properties.get(f"openslide.level[{index}].tile-{side}", 0))
        return stored if 64 <= stored <= 2048 else _DEFAULT_TILE_PX

    def _read(self, corner: tuple[int, int], index: int, size: tuple[int, int]) -> np.ndarray:
        try:
            return np.asarray(self.slide.read_region(corner, index, size))
        except openslide.OpenSlideError:
            # After one bad tile a handle refuses every read, so the fault may be another thread's.
            with self._lock:
                fresh = self._open()
                pixels = np.asarray(fresh.read_region(corner, index, size))
                self.slide = fresh
                return pixels
