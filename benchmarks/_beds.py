"""Beds of any size, as pyramidal TIFFs pieced together from a real slide's outlined tissue."""

import math
from pathlib import Path

import numpy as np
import tifffile
from imagecodecs import jpeg8_encode
from PIL import Image
from scipy import ndimage

from napari_ultra.slides import Slide, read_outlines

TILE_PX, PIECE_PX = 256, 1024
PIECES_OF_A_KIND = 24
# The smoothing that makes foci a few millimetres wide.
FOCUS_MM = 1.0


def write_bed(path: Path, slide: Slide, outlines: Path, area_mm2: float, tumour: float) -> Path:
    """A square of stroma, of which the share `tumour` is foci of carcinoma."""
    assert slide.um_per_px
    rng, piece_mm = np.random.default_rng(0), PIECE_PX * slide.um_per_px / 1000
    boxes = {outline.name: outline.geometry.bounds for outline in read_outlines(outlines, slide)}
    pieces = [
        _piece(slide, boxes[name], rng)
        for name in ("stroma", "carcinoma")
        for _ in range(PIECES_OF_A_KIND)
    ]
    side_px = round(math.sqrt(area_mm2) * 1000 / slide.um_per_px)
    across = math.ceil(side_px / PIECE_PX)
    relief = ndimage.gaussian_filter(rng.normal(size=(across, across)), FOCUS_MM / piece_mm)
    is_tumour = relief <= np.quantile(relief, tumour)
    layout = PIECES_OF_A_KIND * is_tumour + rng.integers(PIECES_OF_A_KIND, size=relief.shape)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4):
            _write_level(tiff, pieces, layout, side_px, downsample, slide.um_per_px)
        small = np.stack([np.asarray(piece.reduce(16)) for piece in pieces])[layout]
        overview = np.hstack(list(np.hstack(list(small))))[: side_px // 16, : side_px // 16]
        tiff.write(
            overview, tile=(TILE_PX, TILE_PX), compression="jpeg", subfiletype=1, metadata=None
        )
    return path


def _piece(slide: Slide, box: tuple[float, ...], rng: np.random.Generator) -> Image.Image:
    corner = rng.integers(box[:2], np.subtract(box[2:], PIECE_PX)).tolist()
    pixels = slide.read_region(*corner, PIECE_PX, PIECE_PX, (PIECE_PX, PIECE_PX))
    return Image.fromarray(np.rot90(pixels, rng.integers(4)))


def _write_level(
    tiff: tifffile.TiffWriter,
    pieces: list[Image.Image],
    layout: np.ndarray,
    side_px: int,
    downsample: int,
    um_per_px: float,
) -> None:
    """Each piece's tiles are compressed once, so that the bed is never in memory."""
    within, side = PIECE_PX // downsample // TILE_PX, side_px // downsample
    encoded = {}
    for number, piece in enumerate(pieces):
        tiles = np.asarray(piece.reduce(downsample)).reshape(within, TILE_PX, within, TILE_PX, 3)
        for y, x in np.ndindex(within, within):
            encoded[number, y, x] = jpeg8_encode(tiles[y, :, x].copy(), 88, subsampling=(2, 2))
    places = np.ndindex((math.ceil(side / TILE_PX),) * 2)
    tiff.write(
        (encoded[layout[y // within, x // within], y % within, x % within] for y, x in places),
        shape=(side, side, 3),
        dtype=np.uint8,
        tile=(TILE_PX, TILE_PX),
        compression="jpeg",
        photometric="ycbcr",
        subsampling=(2, 2),
        resolution=(1e4 / um_per_px / downsample,) * 2,
        resolutionunit="centimeter",
        subfiletype=int(downsample > 1),
        metadata=None,
    )
