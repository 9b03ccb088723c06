"""napari is slow to add a layer, and in software to draw. This keeps such steps apart."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QCoreApplication, QEvent, QObject, Qt, QThread
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFrame

from napari_ultra.gui.viewer.slide_layer import METADATA_KEY
from napari_ultra.gui.viewer.window import show_scale_bar
from napari_ultra.gui.widgets.controls import single_shot

_CONTROLS_AFTER_MS = 200
_LONG_STEP_S = 0.006
_MOST_WAITS = 4
# A frame makes hundreds of OpenGL calls. After each, a busy thread may keep Python for this long.
_SWITCH_INTERVAL_S = 0.0002


def pace(viewer: Viewer) -> None:
    """From now on, drawing and making an image's controls are steps of their own."""
    controls = viewer.window._qt_viewer.controls
    _Frames(viewer)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)

    def on_inserted(event: Any) -> None:
        if not (isinstance(layer := event.value, Image) and METADATA_KEY in layer.metadata):
            controls._add(event)
            return
        controls.widgets[layer] = _LateControls(controls, layer)
        controls.addWidget(controls.widgets[layer])

    viewer.layers.events.inserted.disconnect(controls._add)
    viewer.layers.events.inserted.connect(on_inserted, position="first")


@contextmanager
def keeping_selection(viewer: Viewer) -> Iterator[None]:
    """napari would select a new layer, which takes time, and the mouse from the one in use."""
    layers = viewer.layers
    before, layers._activate_on_insert = layers._activate_on_insert, False
    try:
        yield
    finally:
        layers._activate_on_insert = before


def warm_up(viewer: Viewer) -> None:
    """In an empty viewer, do what would hold up the first case: units, fonts and shaders."""
    ours = {"units": ("um", "um"), "metadata": {METADATA_KEY: False}}
    viewer.add_image(np.zeros((2, 2, 3), np.uint8), rgb=True, **ours)
    label = {"string": {"constant": "Tumour bed 0123456789, . mm²"}}
    viewer.add_shapes([[(0, 0), (0, 1), (1, 0)]], shape_type="polygon", text=label, **ours)
    show_scale_bar(viewer)
    for zoom in (0.05, 0.2, 1, 2):  # Each character of the scale bar is made on its first use.
        viewer.scene.camera.zoom = zoom
        viewer.screenshot(canvas_only=True, flash=False)
    viewer.layers.clear()


class OwnTurn(QObject):
    """A single-shot timer for a slow step. Qt runs all timers that are due in one go.

    So if it comes late, something else has just been slow, and clicks and keys go first.
    """

    def __init__(
        self, action: Callable[[], object], delay_ms: int, parent: QObject | None = None
    ) -> None:
        super().__init__(parent)
        self._action, self._delay_ms, self._due_s, self._waits = action, delay_ms, 0.0, 0
        self._timer = single_shot(self._fire, parent=self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)

    def start(self) -> None:
        """Unless it has been started already."""
        if not self._timer.isActive():
            self._wait(self._delay_ms, 0)

    def stop(self) -> None:
        self._timer.stop()

    def put_off(self) -> None:
        """If it has been started, wait the whole delay again."""
        if self._timer.isActive():
            self._wait(self._delay_ms, 0)

    def _wait(self, delay_ms: int, waits: int) -> None:
        self._due_s, self._waits = time.monotonic() + delay_ms / 1000, waits
        self._timer.start(delay_ms)

    def _fire(self) -> None:
        if time.monotonic() - self._due_s > _LONG_STEP_S and self._waits < _MOST_WAITS:
            self._wait(1, self._waits + 1)
        else:
            self._action()


class _Frames(QObject):
    """Qt draws straight after the work that called for it. Here drawing has a turn of its own."""

    def __init__(self, viewer: Viewer) -> None:
        self._window, self._canvas = viewer.window._qt_window, viewer.window._qt_viewer.canvas
        super().__init__(self._window)
        self._is_drawing = False
        self._choosing, self._drawing = OwnTurn(self._choose, 0, self), OwnTurn(self._draw, 0, self)
        self._window.installEventFilter(self)

    def eventFilter(self, window: QObject | None, event: QEvent | None) -> bool:
        if event is None or event.type() != QEvent.Type.UpdateRequest or self._is_drawing:
            return False
        thread = QThread.currentThread()
        if thread is None or not thread.loopLevel():  # A script, in which no timer would fire.
            return False
        self._choosing.start()
        return True

    def _choose(self) -> None:
        self._drawing.start()
        self._canvas.on_draw()  # napari would choose a view's pixels after drawing the old ones.

    def _draw(self) -> None:
        self._is_drawing = True
        QCoreApplication.sendEvent(self._window, QEvent(QEvent.Type.UpdateRequest))
        self._is_drawing = False


class _LateControls(QFrame):
    """Holds the place of a layer's controls until they are looked at, which most never are."""

    def __init__(self, controls: Any, layer: Image) -> None:
        super().__init__()
        self._controls, self._layer = controls, layer
        self._due = single_shot(self._build, _CONTROLS_AFTER_MS, self)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._due.start()

    def _build(self) -> None:
        if self._controls.widgets.get(self._layer) is self:
            event = SimpleNamespace(value=self._layer)
            self._controls._remove(event)
            self._controls._add(event)
            self._controls._populate()
