import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_ultra.core.errors import UltraError

_QT_BINDINGS = ("PyQt6", "PyQt5", "PySide6")


def view(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Slides, outlines, results or a case.")
    ] = None,
) -> None:
    """Open napari with the docks."""
    for path in paths or ():
        if not path.exists():
            raise UltraError(f"{path}: no such file or command. See `napari-ultra --help`.")
    prepare_window()
    from napari_ultra.gui.app import open_viewer, run

    run(open_viewer(paths or ()))


def has_display() -> bool:
    """Whether a window with OpenGL could open. It imports no Qt."""
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):  # No OpenGL there.
        return False
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or bool(named)


def prepare_window() -> None:
    """Refuse in words where Qt would abort. Call this before importing napari."""
    if not has_display():
        raise UltraError(
            "There is no display to open a window on. Run this on a desktop, "
            "or use `napari-ultra score`, which needs none."
        )
    if not any(map(find_spec, _QT_BINDINGS)):
        raise UltraError("The viewer needs Qt. Run: pip install PyQt6")
    if sys.platform == "win32" and find_spec("PyQt5"):
        # After PyQt5's old C++ runtime has loaded, these fail with WinError 1114.
        for library in ("torch", "onnxruntime"):
            import_module(library)
