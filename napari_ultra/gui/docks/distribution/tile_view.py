"""A tile as large as the dock allows, with a line round its epithelium."""

import numpy as np
from contourpy import contour_generator
from qtpy.QtCore import QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF, QResizeEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_ultra.gui.widgets.pictures import pixmap_of

PICTURE_PX = 512
_LEAST_PX = 130


class TileView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.pixmap: QPixmap | None = None
        self.lines: list[np.ndarray] = []  # Each (n, 2) of x, y in shares of the tile.
        self.colour, self._shows_lines = QColor(), True
        self.setMinimumSize(_LEAST_PX, _LEAST_PX)
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        policy.setVerticalStretch(1)
        self.setSizePolicy(policy)

    def show_pixels(self, pixels: np.ndarray | None) -> None:
        """`PICTURE_PX` a side, or fewer where the image's edge cuts the tile."""
        self.pixmap = None if pixels is None else pixmap_of(pixels)
        self.update()

    def show_mask(self, mask: np.ndarray | None, colour: str) -> None:
        """`mask` is uint8 (y, x) over the whole tile."""
        self.lines, self.colour = [], QColor(colour)
        if mask is not None:
            at = (np.arange(len(mask) + 2) - 0.5) / len(mask)
            contours = contour_generator(at, at, np.pad(mask, 1, "edge"), line_type="Separate")
            self.lines = [np.asarray(line) for line in contours.lines(127.5)]
        self.update()

    def set_lines_shown(self, shown: bool) -> None:
        self._shows_lines = shown
        self.update()

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # It takes the room that is left, before the dock scrolls.

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.setMaximumHeight(max(self.width(), _LEAST_PX))

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.pixmap is None:
            return
        side, painter = min(self.width(), self.height()), QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate((self.width() - side) / 2, 0)
        whole = QRectF(self.pixmap.rect())
        shown = QRectF(QPointF(), whole.size() * (side / PICTURE_PX))
        painter.setClipRect(shown)
        painter.drawPixmap(shown, self.pixmap, whole)
        painter.setPen(QPen(self.colour, 1.6, Qt.PenStyle.SolidLine))
        for line in self.lines if self._shows_lines else ():
            painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in (line * side).tolist()]))
        painter.end()
