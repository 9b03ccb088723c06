"""A slide's layer shows what has been read, and is drawn again as more arrives.

The layer's data stay dask arrays that give true pixels. Only the requests that napari makes in
order to draw are answered from a `Stream`. It has no public hook for that, so this reaches in.
"""

import time
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from psygnal import Signal
from qtpy.QtCore import QObject, QTimer

from napari_ultra.gui.viewer.pacing import pace
from napari_ultra.gui.viewer.slide_layer import METADATA_KEY, Opened
from napari_ultra.gui.viewer.window import canvas_widget
from napari_ultra.slides.streaming import Stream

_POLL_MS = 15
# Each new picture is sent to the graphics card whole, so one that is still incomplete waits.
_PARTIAL_EVERY_S = 0.15
# A level may be enlarged a little. At 10x, napari would take all of a scan of 0.505 µm per pixel.
_LEAST_PIXELS_PER_SCREEN_PIXEL = 0.85

_sharpeners: "WeakValueDictionary[int, Sharpener]" = WeakValueDictionary()


def sharpener_of(viewer: Viewer) -> "Sharpener":
    """From the first call on, no slide's layer in this viewer waits for its file."""
    viewer = getattr(viewer, "__wrapped__", viewer)
    return _sharpeners.get(id(viewer)) or _sharpeners.setdefault(id(viewer), Sharpener(viewer))


@dataclass(frozen=True)
class _Cut:
    """Stands in for a level, of which napari is about to take exactly these pixels."""

    shape: tuple[int, ...]
    pixels: np.ndarray

    def __getitem__(self, key: object) -> np.ndarray:
        return self.pixels


class Sharpener(QObject):
    changed = Signal()  # `is_loading`, or a layer's picture.

    def __init__(self, viewer: Viewer) -> None:
        self._canvas = canvas_widget(viewer)
        super().__init__(self._canvas)
        self._streams: dict[Layer, Stream] = {}
        self._drawn_at = 0.0
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MS)
        self._timer.timeout.connect(self._draw_arrivals)
        pace(viewer)
        viewer.layers.events.inserted.connect(lambda event: self.follow(event.value))
        viewer.layers.events.removed.connect(lambda event: self._let_go(event.value))
        for layer in viewer.layers:
            self.follow(layer)
        canvas = viewer.window._qt_viewer.canvas
        screenshot = canvas.screenshot

        def sharp_screenshot() -> Any:
            canvas.on_draw()  # Which asks for the present view.
            self.finish()
            return screenshot()

        canvas.screenshot = sharp_screenshot

    @property
    def is_loading(self) -> bool:
        return self._timer.isActive()

    def finish(self) -> None:
        """Wait for every tile in view, and draw it."""
        for stream in self._streams.values():
            stream.wait()
        self._draw_arrivals()

    def follow(self, layer: Layer) -> None:
        """Any layer that is not a slide as this plugin opened it is left alone."""
        opened = layer.metadata.get(METADATA_KEY)
        if layer in self._streams or not (isinstance(opened, Opened) and opened.is_shown_by(layer)):
            return
        stream = self._streams[layer] = Stream(opened.slide)
        make_request = layer._slicing_state._make_slice_request_internal
        choose_level = layer._update_level_and_corners

        def choose_fitting_level(view: Any, canvas_shape: Any, axes: Any) -> None:
            density = _LEAST_PIXELS_PER_SCREEN_PIXEL * self._canvas.devicePixelRatioF()
            choose_level(view, np.multiply(canvas_shape, density), axes)

        def request_at_hand(**settings: Any) -> Any:
            request = make_request(**settings)
            return self._answered(request, stream) if opened.is_shown_by(layer) else request

        layer._level_materializer = None  # It reads the layer's icon at once.
        layer._slicing_state._make_slice_request_internal = request_at_hand
        layer._update_level_and_corners = choose_fitting_level
        layer.events.visible.connect(self._on_visible)

    def _let_go(self, layer: Image) -> None:
        if (stream := self._streams.pop(layer, None)) is not None:
            stream.stop()
            del layer._slicing_state._make_slice_request_internal, layer._update_level_and_corners
            layer.events.visible.disconnect(self._on_visible)

    def _on_visible(self, event: Any) -> None:
        if not event.source.visible:
            self._streams[event.source].stop()

    def _answered(self, request: Any, stream: Stream) -> Any:
        level, shapes = request.data_level, request.level_shapes
        (top, left), (bottom, right) = np.minimum(
            request.corner_pixels, shapes[level][:2] - 1
        ).tolist()
        picture = stream.picture(level, (left, top, right + 1, bottom + 1))
        self._drawn_at = time.monotonic()
        if (stream.is_loading or stream.has_news) and not self.is_loading:
            self._timer.start()
            self.changed.emit()
        left, top, right, bottom = picture.box
        return replace(
            request,
            data_level=picture.level,
            corner_pixels=np.array([[top, left], [bottom - 1, right - 1]]),
            data_at_data_level=_Cut(tuple(shapes[picture.level]), picture.pixels),
            data_at_thumbnail_level=stream.icon,
        )

    def _draw_arrivals(self) -> None:
        is_due = time.monotonic() - self._drawn_at > _PARTIAL_EVERY_S
        for layer, stream in self._streams.items():
            if stream.has_news and (is_due or not stream.is_loading):
                layer.refresh(extent=False, thumbnail=not stream.is_loading)
                stream.has_news &= layer.visible
        if not any(stream.is_loading or stream.has_news for stream in self._streams.values()):
            self._timer.stop()
            self.changed.emit()
