"""A saved study by drag and drop, and the sample bags in File > Open Sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_ultra.errors import UltraError
from napari_ultra.gui.slide_layer import LayerData, slide_layer_data
from napari_ultra.gui.window import show_dock
from napari_ultra.mil.sample import sample_sources
from napari_ultra.progress import finish
from napari_ultra.slides import open_slide


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    return _read if isinstance(path, str) else None


def sample_bags() -> list[LayerData]:
    """Start the study. napari takes a sample without a layer for an error, so show a bag."""
    dock, first = _dock(), finish(sample_sources())[0].slide
    assert isinstance(first, Path)
    dock.try_sample()
    return [slide_layer_data(open_slide(first))]


def _read(path: str) -> list[Any]:
    _dock().open_study(Path(path))
    return [(None,)]  # To napari: dealt with, and no layer to add.


def _dock() -> Any:
    if (viewer := napari.current_viewer()) is None:
        raise UltraError("A study needs napari's window. Without one, use `napari-ultra mil`.")
    return show_dock(viewer, "MIL stability")
