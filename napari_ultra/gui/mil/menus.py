"""A saved study by drag and drop, and the sample bags in File > Open Sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_ultra.errors import UltraError
from napari_ultra.gui.window import show_dock


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    return _read if isinstance(path, str) else None


def sample_bags() -> list[Any]:
    _dock().try_sample()
    return []


def _read(path: str) -> list[Any]:
    _dock().open_study(Path(path))
    return [(None,)]  # To napari: dealt with, and no layer to add.


def _dock() -> Any:
    if (viewer := napari.current_viewer()) is None:
        raise UltraError("A study needs napari's window. Without one, use `napari-ultra mil`.")
    return show_dock(viewer, "MIL stability")
