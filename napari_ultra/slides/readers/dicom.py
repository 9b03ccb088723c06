"""DICOM whole-slide series: through OpenSlide, or through wsidicom where OpenSlide refuses."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from openslide import OpenSlideError

from napari_ultra.slides.colour import describe_channels
from napari_ultra.slides.errors import SlideError
from napari_ultra.slides.level import Level, Rgb
from napari_ultra.slides.pyramid import align_levels
from napari_ultra.slides.readers.vendor import read_vendor
from napari_ultra.slides.source import Source

if TYPE_CHECKING:
    from wsidicom import WsiDicom

_WHOLE_SLIDE_SOP_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"
_FILE_META_BYTES = 1024


def is_slide_dicom(path: Path) -> bool:
    """False for CT, MRI and the rest of DICOM. The name does not matter: many files have none."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_FILE_META_BYTES)
    return head[128:132] == b"DICM" and _WHOLE_SLIDE_SOP_CLASS in head


def read_dicom(path: Path) -> Source:
    """`path` is a folder that holds one series, or any one file of a series."""
    series_uid, files = _series(path)
    try:
        source = read_vendor(files[0])
    except OpenSlideError:
        source = _read_with_wsidicom(files)
    # A series that was copied without its finest level is another slide.
    identity = f"{series_uid} {source.levels[0].width}"
    return replace(source, digest=hashlib.sha256(identity.encode()).hexdigest())


def _series(path: Path) -> tuple[str, list[Path]]:
    from pydicom import dcmread

    series: dict[str, list[Path]] = {}
    for file in filter(is_slide_dicom, sorted((path if path.is_dir() else path.parent).iterdir())):
        header = dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
        series.setdefault(str(header.SeriesInstanceUID), []).append(file)
    chosen = [(uid, files) for uid, files in series.items() if path.is_dir() or path in files]
    if len(chosen) != 1:
        raise SlideError(
            f"the folder holds {len(chosen)} slides. Open one file of the one you want."
        )
    return chosen[0]


def _read_with_wsidicom(files: list[Path]) -> Source:
    from pydicom import dcmread
    from wsidicom import WsiDicom

    slide = WsiDicom.open(files)
    levels = align_levels([_level(slide, index) for index in range(len(slide.levels))])
    base = slide.levels[0].default_instance
    # wsidicom's own metadata model rejects some files whose pixels it can read.
    header = dcmread(max(files, key=lambda file: file.stat().st_size), stop_before_pixels=True)
    optical_paths = header.get("OpticalPathSequence") or [{}]
    return Source(
        "wsidicom",
        levels,
        spacing_um=(slide.mpp.width, slide.mpp.height),
        icc_profile=optical_paths[0].get("ICCProfile"),
        not_brightfield=describe_channels(base.image_data.samples_per_pixel),
    )


def _level(slide: "WsiDicom", index: int) -> Level:
    stored = slide.levels[index]

    def decode(row: int, column: int) -> Rgb:
        return np.asarray(slide.read_tile(stored.level, (column, row)).convert("RGB"))

    size, tile = stored.size, stored.tile_size
    return Level(size.width, size.height, tile.width, tile.height, decode)
