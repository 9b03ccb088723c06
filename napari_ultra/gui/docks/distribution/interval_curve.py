"""A score's interval as a curve. The heads' own distribution is far surer than the model is."""

import numpy as np
from napari import Viewer
from napari.utils.theme import get_theme
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget
from scipy.optimize import brentq
from scipy.special import ndtri

from napari_ultra.gui.widgets.controls import set_tooltip

_TAIL = 0.05
_LEAST_REACH = 0.001
_HEIGHT_PX, _INSET_PX = 70, 20
_INSIDE, _SCORE = "#3d9bd6", "#e8701a"


def curve_heights(at: np.ndarray, tc: float, low: float, high: float) -> np.ndarray:
    """Two half bells that meet at 1 over `tc`, with 5% of their area past each of the ends."""
    reaches = np.maximum([tc - low, high - tc], _LEAST_REACH)

    def sigmas(share_below: float) -> np.ndarray:
        return reaches / -ndtri(_TAIL / 2 / np.array([share_below, 1 - share_below]))

    # Halves of one height share the area as they share the width.
    ends = _TAIL + 1e-12, 1 - _TAIL - 1e-12
    below, above = sigmas(brentq(lambda p: sigmas(p)[0] / sigmas(p).sum() - p, *ends))
    return np.exp(-0.5 * ((at - tc) / np.where(at < tc, below, above)) ** 2)


class IntervalCurve(QWidget):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self.values = viewer, (0.0, 0.0, 0.0)
        self.setFixedHeight(_HEIGHT_PX)
        set_tooltip(
            self,
            "The score and its 90% interval. The curve is drawn to fit them: a twentieth of it "
            "lies past each end of the blue part.",
        )

    def show_score(self, tc: float, low: float, high: float) -> None:
        """The score and the ends of its interval, as fractions."""
        self.values = tc, low, high
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        tc, low, high = self.values
        ink, text_px = (
            QColor(get_theme(self._viewer.theme).text.as_hex()),
            self.fontMetrics().height(),
        )
        floor, width = self.height() - text_px - 3, self.width() - 2 * _INSET_PX

        def x_of(value: float) -> float:
            return _INSET_PX + value * width

        painter, faint = QPainter(self), QColor(ink)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        faint.setAlpha(70)
        for start, end, colour in ((0, 1, faint), (low, high, QColor(_INSIDE))):
            at = np.union1d(np.linspace(start, end, 240), [tc])
            tops = floor - (floor - 2) * curve_heights(at, tc, low, high)
            points = (start, floor), *zip(at, tops, strict=True), (end, floor)
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(x_of(value), y) for value, y in points]))
        painter.setPen(ink)
        painter.drawLine(QLineF(x_of(0), floor, x_of(1), floor))
        for tick in (0, 0.25, 0.5, 0.75, 1):
            painter.drawLine(QLineF(x_of(tick), floor, x_of(tick), floor + 3))
            box = QRectF(x_of(tick) - 30, floor + 3, 60, text_px)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, f"{tick:.0%}")
        painter.setPen(QPen(QColor(_SCORE), 2))
        painter.drawLine(QLineF(x_of(tc), floor, x_of(tc), 1))
        painter.end()
