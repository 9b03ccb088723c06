"""napari's window: the canvas, the camera and the place of each dock.

napari has no public way to its canvas widget or main window, so only this module reaches in.
"""

import numpy as np
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

PLUGIN = "napari-ultra"
DOCK_WIDTH = 320


def canvas_widget(viewer: Viewer) -> QWidget:
    return viewer.window._qt_viewer.canvas.native


def canvas_to_world(viewer: Viewer, x: float, y: float) -> np.ndarray:
    """A point of the canvas widget, as napari's world (y, x)."""
    canvas, camera = canvas_widget(viewer), viewer.scene.camera
    offset = np.array([y - canvas.height() / 2, x - canvas.width() / 2]) / camera.zoom
    return np.array(camera.center[-2:]) + offset


def look_at(viewer: Viewer, points: np.ndarray, share: float) -> None:
    """Centre world `points`, and zoom until they fill `share` of the canvas."""
    canvas, camera = canvas_widget(viewer), viewer.scene.camera
    low, high = points.min(axis=0), points.max(axis=0)
    camera.center = (0, *((low + high) / 2))
    camera.zoom = share * min(np.array([canvas.height(), canvas.width()]) / (high - low))


def show_scale_bar(viewer: Viewer) -> None:
    viewer.canvas.overlays.scale_bar.visible = True


def show_dock(viewer: Viewer, name: str) -> QWidget:
    """Open one of the plugin's docks, or bring it to the front, and return its widget.

    They share one column as tabs, but for Distribution, which is wanted beside any of them.
    """
    main = viewer.window._qt_window
    is_new = f"{name} ({PLUGIN})" not in viewer.window.dock_widgets
    frame, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    if is_new and name == "Distribution":
        main.tabifyDockWidget(viewer.window._qt_viewer.dockLayerControls, frame)
    elif is_new:
        main.resizeDocks([frame], [DOCK_WIDTH], Qt.Orientation.Horizontal)
    frame.setWindowTitle(name)  # The tab has no room for the plugin's name.
    frame.show()
    frame.raise_()
    return widget


def arrange_docks(viewer: Viewer) -> None:
    """Open every dock, with Cellularity and Distribution in front."""
    for name in ("Cellularity", "Case", "MIL stability", "Distribution", "Cellularity"):
        show_dock(viewer, name)
