"""napari, with the docks open."""

import gc
from collections.abc import Sequence
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_ultra.gui.docks.slides.dock import SlidesDock
from napari_ultra.gui.plugin.dropping import DropOpener
from napari_ultra.gui.viewer.opening import open_path
from napari_ultra.gui.viewer.pacing import warm_up
from napari_ultra.gui.viewer.window import PLUGIN, arrange_docks, canvas_widget, show_slides_dock
from napari_ultra.gui.viewer.workspace import workspace_of

_TITLE_BAR_PX = 40


def open_viewer(paths: Sequence[Path] = ()) -> napari.Viewer:
    """Raises, before a window is shown, if a path cannot be opened."""
    viewer = napari.Viewer(title="ULTRA", show=False)
    workspace = workspace_of(viewer)
    try:
        for path in paths:
            open_path(workspace, path)
    except Exception:
        viewer.close()
        raise
    DropOpener(viewer)
    arrange_docks(viewer)
    _fit_screen(viewer)
    QApplication.processEvents()
    if workspace.current is not None:  # Only now has the canvas its size.
        workspace.go_to(workspace.current.image_box, share=0.95)
    gc.freeze()  # Else each full collection walks every imported module, and the window stalls.
    if not viewer.layers:
        warm_up(viewer)
        viewer.status = ""  # Or it would speak of the layers that were just removed.
    return viewer


def _fit_screen(viewer: napari.Viewer) -> None:
    """In a window as tall as the screen, the title bar would push the status bar off it."""
    main = canvas_widget(viewer).window()
    screen = main and main.screen()
    if main and screen and main.height() + _TITLE_BAR_PX > screen.availableSize().height():
        main.showMaximized()


def start_demo(viewer: napari.Viewer) -> None:
    viewer.open_sample(PLUGIN, "synthetic")
    dock = show_slides_dock(viewer)
    assert isinstance(dock, SlidesDock)
    dock.workspace.select_region(dock.workspace.regions[1])  # The tumour bed.
    dock.score(())


def run(viewer: napari.Viewer) -> None:
    """Return when the user closes the window."""
    viewer.window.activate()
    napari.run()
