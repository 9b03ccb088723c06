"""What every reader makes of a file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from napari_ultra.slides.level import Level

Spacing: TypeAlias = tuple[float, float]

UM_PER_UNIT = {
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["µm", "\u03bcm", "\\u00B5m", "um", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
}
"""Lengths as OME-TIFF, OME-Zarr and ImageJ spell them."""

_WHOLE_FILE_BYTES = 16 * 2**20
_SAMPLES = 64
_SAMPLE_BYTES = 2**14


@dataclass(frozen=True, eq=False)
class Source:
    reader: str
    levels: tuple[Level, ...]
    digest: str | None = None
    """Identifies the content. Without it, a sample of the pixels does."""
    spacing_um: Spacing | None = None
    """As the file states it, believable or not."""
    icc_profile: bytes | None = None
    bounds_origin_px: tuple[int, int] = (0, 0)
    not_brightfield: str | None = None
    """What the image is, if its metadata rule out colour brightfield."""


def file_digest(path: Path, extra: bytes = b"") -> str:
    """A hash of all of a small file, or of evenly spread samples of a large one."""
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d" % size + extra)
    with path.open("rb") as file:
        if size <= _WHOLE_FILE_BYTES:
            digest.update(file.read())
        else:
            for offset in np.linspace(0, size - _SAMPLE_BYTES, _SAMPLES, dtype=np.int64):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
