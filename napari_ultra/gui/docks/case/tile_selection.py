"""Many tiles, chosen on the slide for one verdict. Drawn over the canvas: a layer is slow."""

from collections.abc import Callable

import numpy as np
import shapely
from psygnal import Signal
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_ultra.case.exports.marks import tiles_area
from napari_ultra.gui.viewer.stage import Stage
from napari_ultra.gui.viewer.window import canvas_widget, world_to_canvas
from napari_ultra.scoring import Tile, TileGrid
from napari_ultra.slides import enclosed_area

_COLOUR, _FILL_ALPHA = "#ff6a00", 40
_CLICK_SLACK_PX = 4
_PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)


class TileSelection(QWidget):
    """While `is_wanted`, a drag with Shift goes round tiles and a click adds or drops one.

    Once it `is_armed`, that needs no Shift.
    """

    changed = Signal()

    def __init__(self, stage: Stage, is_wanted: Callable[[], bool]) -> None:
        canvas = canvas_widget(stage.viewer)
        super().__init__(canvas)
        self._stage, self._canvas, self._is_wanted = stage, canvas, is_wanted
        self.tiles: set[Tile] = set()
        self.is_armed = False
        self._grid: TileGrid | None = None  # The one that `tiles` are of.
        self._rings_px: list[np.ndarray] = []
        self._stroke: list[tuple[float, float]] = []  # On the canvas.
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.lower()
        self.hide()
        canvas.installEventFilter(self)
        stage.viewer.scene.camera.events.connect(self._redraw)
        stage.current_changed.connect(self.clear)
        stage.tile_changed.connect(self._check_grid)

    def arm(self, is_armed: bool) -> None:
        self.is_armed = is_armed
        self._set(self.tiles)

    def clear(self) -> None:
        if self.tiles or self.is_armed:
            self.is_armed = False
            self._set(set())

    def remove(self) -> None:
        self._stage.viewer.scene.camera.events.disconnect(self._redraw)
        self._stage.current_changed.disconnect(self.clear)
        self._stage.tile_changed.disconnect(self._check_grid)
        if self._stage.has_window:
            self._canvas.removeEventFilter(self)
            self.deleteLater()

    def eventFilter(self, canvas: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QMouseEvent):
            if event is not None and event.type() == QEvent.Type.Resize:
                self._redraw()
            return False
        is_left, point = event.button() == Qt.MouseButton.LeftButton, event.pos()
        is_meant = self.is_armed or event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.type() in _PRESSES and is_left and is_meant and self._can_select():
            self._stroke = [(point.x(), point.y())]
        elif not self._stroke:
            return False
        elif event.type() == QEvent.Type.MouseButtonRelease and is_left:
            stroke, self._stroke = np.array([*self._stroke, (point.x(), point.y())]), []
            self._take(stroke)
        else:
            self._stroke.append((point.x(), point.y()))
        self._redraw()
        return True

    def paintEvent(self, event: QPaintEvent | None) -> None:
        path, fill = QPainterPath(), QColor(_COLOUR)
        for ring_px in self._rings_px:
            path.addPolygon(_polygon(self._on_canvas(ring_px)))
        fill.setAlpha(_FILL_ALPHA)
        painter = QPainter(self)
        painter.setPen(QPen(QColor(_COLOUR), 2))
        painter.fillPath(path, fill)
        painter.drawPath(path)
        painter.drawPolyline(_polygon(np.array(self._stroke, float)))
        painter.end()

    def _can_select(self) -> bool:
        return self._is_wanted() and self._present_grid() is not None

    def _present_grid(self) -> TileGrid | None:
        section = self._stage.current
        return section.score_map.grid if section and section.score_map else None

    def _check_grid(self) -> None:
        if self._present_grid() != self._grid and self.tiles:
            self.clear()

    def _take(self, stroke: np.ndarray) -> None:
        if (grid := self._present_grid()) is None:
            return
        origin, *ends = self._on_canvas(np.array([[0, 0], [1000, 0], [0, 1000]]))
        points_px = (stroke - origin) @ np.linalg.inv(np.array(ends) - origin) * 1000
        if np.ptp(stroke, axis=0).max() <= _CLICK_SLACK_PX:
            tile = grid.tile_at(*points_px[0])
            # As in any list, the tile that was selected alone is the first of the many.
            before = self.tiles or {self._stage.tile or tile} - {tile}
            self._set({each for each in before ^ {tile} if each})
        elif len(stroke) > 2:
            area = enclosed_area(shapely.Polygon(points_px))
            inside = grid.overlap_mm2(area) > grid.overlap_mm2() / 2
            self._set(self.tiles | {(row, col) for row, col in np.argwhere(inside).tolist()})

    def _set(self, tiles: set[Tile]) -> None:
        self.tiles, self._rings_px, self._grid = tiles, [], self._present_grid()
        if tiles and self._grid:
            rings = shapely.get_rings(shapely.get_parts(tiles_area(self._grid, tiles)))
            self._rings_px = [shapely.get_coordinates(ring) for ring in rings]
            self._stage.select_tile(None)
        if self._stage.has_window:
            self._redraw()
            self.changed.emit()

    def _on_canvas(self, points_px: np.ndarray) -> np.ndarray:
        return world_to_canvas(self._stage.viewer, self._stage.to_world(points_px))

    def _redraw(self) -> None:
        if self._stage.has_window:
            self.setGeometry(self._canvas.rect())
            self.setVisible(bool(self.tiles or self._stroke))
            self.update()


def _polygon(points: np.ndarray) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in points.tolist()])
