"""Words pinned to points of the slide, on a ground of their own so that they read over tissue."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QEvent, QObject, QPoint, Qt
from qtpy.QtWidgets import QLabel

from napari_ultra.gui.viewer.stage import Stage
from napari_ultra.gui.viewer.window import canvas_widget, world_to_canvas


class Tag(QLabel):
    def __init__(self, stage: Stage, colour: str) -> None:
        super().__init__(canvas := canvas_widget(stage.viewer))
        self._stage, self._canvas = stage, canvas
        self._point_px: Sequence[float] | None = None
        self.setStyleSheet(
            f"background: {colour}; color: white; padding: 0 3px; border-radius: 3px"
        )
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.lower()  # Under a legend.
        self.hide()
        canvas.installEventFilter(self)

    def pin(self, text: str = "", point_px: Any = None) -> None:
        """Centre it on (x, y) of the current slide, or hide it."""
        self._point_px = point_px
        self.setText(text)
        self.adjustSize()
        self.follow()

    def follow(self) -> None:
        """Connect the camera's events to this."""
        stage = self._stage
        if self._point_px is None or stage.layer is None or stage.viewer.dims.ndisplay != 2:
            self.hide()
            return
        x, y = world_to_canvas(stage.viewer, stage.to_world([self._point_px]))[0].clip(-999, 99_999)
        self.move(QPoint(round(x), round(y)) - self.rect().center())
        self.show()

    def eventFilter(self, canvas: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.Resize:
            self.follow()
        return False
