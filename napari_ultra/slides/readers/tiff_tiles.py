"""Decode the tiles or strips of an 8-bit RGB TIFF page, with nothing between file and codec."""

import math
from functools import lru_cache, partial

import numpy as np
import simplejpeg
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from napari_ultra.slides.colour import to_rgb
from napari_ultra.slides.errors import UnreadableError
from napari_ultra.slides.level import CACHE_BYTES, Level, Rgb

_BAND_ROWS = 16
_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
# An Adobe APP14 segment with transform 0: the components are RGB. A JFIF segment overrules it.
_RGB_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_JPEG_2000_CODESTREAM = b"\xff\x4f\xff\x51"
_CHROMA_X_STEP_OFFSET = 46


def is_plain_rgb(page: TiffPage) -> bool:
    return (
        page.dtype == np.uint8
        and page.samplesperpixel in (3, 4)
        and page.planarconfig == PLANARCONFIG.CONTIG
        and page.imagedepth == 1
    )


def page_level(page: TiffPage) -> Level:
    width, height = page.imagewidth, page.imagelength
    if page.is_final and not page.is_tiled and page.photometric == PHOTOMETRIC.RGB:
        return Level(width, height, width, _BAND_ROWS, lambda row, _: _raw_band(page, row))
    tile_height, tile_width = page.chunks[:2]
    columns = math.ceil(width / tile_width)

    is_jpeg = page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3

    def decode(row: int, column: int, factor: int = 1) -> Rgb | None:
        index = row * columns + column
        if page.databytecounts[index] == 0:
            return None
        data = _read(page, page.dataoffsets[index], page.databytecounts[index])
        return _decode_jpeg(page, data, factor) if is_jpeg else _decode_other(page, data, index)

    if 3 * tile_width * tile_height > CACHE_BYTES / 4:
        # A few such pieces would empty the shared cache, and be decoded over and over.
        return Level(width, height, tile_width, tile_height, lru_cache(4)(decode), cached=False)
    halved = partial(decode, factor=2) if is_jpeg and page.is_tiled else None
    return Level(width, height, tile_width, tile_height, decode, decode_halved=halved)


def _read(page: TiffPage, offset: int, count: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        file.seek(offset)
        data = file.read(min(count, file.size))
    if len(data) < count:
        raise UnreadableError("the file ends too soon")
    return data


def _raw_band(page: TiffPage, band: int) -> Rgb:
    row_bytes = page.imagewidth * page.samplesperpixel
    rows = min(_BAND_ROWS, page.imagelength - band * _BAND_ROWS)
    data = _read(page, page.dataoffsets[0] + band * _BAND_ROWS * row_bytes, rows * row_bytes)
    samples = np.frombuffer(data, np.uint8).reshape(rows, page.imagewidth, -1)
    return to_rgb(samples, alpha=page.samplesperpixel == 4)


def _decode_jpeg(page: TiffPage, data: bytes, factor: int) -> Rgb:
    """Strictly: tifffile's codec makes up pixels for damaged data, and those would be scored."""
    if not data.startswith(_START_OF_IMAGE):
        raise UnreadableError("a tile is not JPEG data")
    tables = (page.jpegtables or b"").removeprefix(_START_OF_IMAGE).removesuffix(_END_OF_IMAGE)
    colours = _RGB_SEGMENT if page.photometric == PHOTOMETRIC.RGB else b""
    jpeg = _START_OF_IMAGE + colours + tables + data[2:]
    if factor == 1:
        return simplejpeg.decode_jpeg(jpeg, strict=True)
    height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
    size = {"min_height": math.ceil(height / factor), "min_width": math.ceil(width / factor)}
    return simplejpeg.decode_jpeg(jpeg, strict=True, **size)


def _decode_other(page: TiffPage, data: bytes, index: int) -> Rgb:
    samples = page.decode(data, index, jpegtables=page.jpegtables)[0]
    assert samples is not None
    pixels = to_rgb(samples[0], alpha=page.samplesperpixel == 4)
    if not _is_still_ycbcr(page, data):
        return pixels
    size = pixels.shape[1], pixels.shape[0]
    return np.asarray(Image.frombytes("YCbCr", size, pixels.tobytes()).convert("RGB"))


def _is_still_ycbcr(page: TiffPage, data: bytes) -> bool:
    if page.compression != COMPRESSION.APERIO_JP2000_YCBC and page.photometric != PHOTOMETRIC.YCBCR:
        return False
    # The JPEG 2000 codec converts to RGB by itself if, and only if, the chroma is subsampled.
    start = data.find(_JPEG_2000_CODESTREAM, 0, 256)
    return start < 0 or data[start + _CHROMA_X_STEP_OFFSET] == 1
