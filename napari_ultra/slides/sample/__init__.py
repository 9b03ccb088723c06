"""Slides to try the product on: a synthetic one that is drawn here, and a real one to download."""

from pathlib import Path

import platformdirs

from napari_ultra.slides.outlines.outline import Outline
from napari_ultra.slides.sample import layout
from napari_ultra.slides.sample.drawing import draw_slide
from napari_ultra.slides.writing import write_slide

_DRAWING_VERSION = 2


def sample_slide_path() -> Path:
    """The synthetic slide, drawn on first use. It shows the product and proves nothing about it."""
    folder = platformdirs.user_cache_path("napari-ultra") / f"synthetic-{_DRAWING_VERSION}"
    path = folder / "synthetic_breast.tif"
    if not path.is_file():
        write_slide(path, draw_slide(), layout.UM_PER_PX, jpeg=True)
    return path


def sample_outlines() -> list[Outline]:
    """The synthetic slide's tumour bed, and a patch each of its stroma and its fat."""
    return [
        Outline("Tumour bed", layout.TUMOUR_BED, "Tumour bed"),
        Outline("Stroma", layout.STROMA_PATCH, "Stroma"),
        Outline("Fat", layout.FAT_PATCH, "Fat"),
    ]
