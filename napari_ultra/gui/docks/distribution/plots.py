"""The Distribution dock's two plots. They keep their axes, so that an update is quick."""

from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from napari import Viewer
from qtpy.QtGui import QColor, QPainter, QPaintEvent

from napari_ultra.drawing.colours import CELLULARITY
from napari_ultra.gui.widgets.controls import set_tooltip
from napari_ultra.gui.widgets.plots import Plot
from napari_ultra.model.readout import BIN_TC
from napari_ultra.scoring import ScoreMap, Tile

_HEIGHT_PX = 190
_COMBINED, _SCORE, _REGRESSION, _BRANCH = "#3d9bd6", "#e8701a", "#009e73", "#8f8f8f"
_BIN_EDGES = np.append(BIN_TC, 1 + BIN_TC[1]) - BIN_TC[1] / 2
_HISTOGRAM_EDGES = np.linspace(0, 1, 21)


class _LivePlot(Plot):
    """`_build` makes the artists, once for each theme, and `_fill` gives them their values.

    Only the artists that `_build` returns are drawn again, over a copy of all the rest.
    """

    def __init__(self, viewer: Viewer, tooltip: str) -> None:
        super().__init__(viewer, _HEIGHT_PX)
        set_tooltip(self, tooltip)
        self.figure.set_layout_engine("none")  # It would take longer than the drawing does.
        self._moving: list[Artist] = []
        self._backdrop: object = None
        self.mpl_connect("draw_event", self._on_drawn)
        self.show_drawing(self._paint_all)

    def _paint_all(self, figure: Figure) -> None:
        self._moving = self._build(figure)
        for artist in self._moving:
            artist.set_animated(True)
        self._fill()

    def _on_drawn(self, _event: object) -> None:
        self._backdrop = self.copy_from_bbox(self.figure.bbox)
        self._draw_moving()

    def _refill(self) -> None:
        if self._moving:  # Or else it is drawn when it is first seen.
            self._fill()
            self.restore_region(self._backdrop)
            self._draw_moving()
            self.update()

    def _draw_moving(self) -> None:
        for artist in self._moving:
            self.figure.draw_artist(artist)

    def _build(self, figure: Figure) -> list[Artist]:
        raise NotImplementedError

    def _fill(self) -> None:
        raise NotImplementedError


class Histogram(_LivePlot):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer, "How much of the region's scored area has each cellularity")
        self._areas_mm2 = np.zeros(len(_HISTOGRAM_EDGES) - 1)

    def show_tiles(self, tc: np.ndarray, area_mm2: np.ndarray) -> None:
        """Both are (n,): each tile's cellularity as a fraction, and its area in the region."""
        areas_mm2, _ = np.histogram(tc, _HISTOGRAM_EDGES, weights=area_mm2)
        if not np.array_equal(areas_mm2, self._areas_mm2):
            self._areas_mm2 = areas_mm2
            self._refill()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        # Empty axes are drawn and covered: a first drawing during scoring would stall the window.
        if not self._areas_mm2.any():
            QPainter(self).fillRect(self.rect(), QColor.fromRgbF(*self.figure.get_facecolor()))

    def _build(self, figure: Figure) -> list[Artist]:
        axes = _cellularity_axes(figure, (0.21, 0.2, 0.72, 0.76), "Area (mm²)")
        axes.yaxis.set_major_locator(MaxNLocator(4))
        width = _HISTOGRAM_EDGES[1]
        middles = _HISTOGRAM_EDGES[:-1] + width / 2
        colours = CELLULARITY.rgba(middles) / 255
        self._bars = axes.bar(middles, 0, width, color=colours, edgecolor=_BRANCH, linewidth=0.5)
        return [*self._bars, axes.yaxis]

    def _fill(self) -> None:
        for bar, area_mm2 in zip(self._bars, self._areas_mm2, strict=True):
            bar.set_height(area_mm2)
        self.figure.axes[0].set_ylim(0, 1.05 * self._areas_mm2.max() or 1)


class BranchCurves(_LivePlot):
    def __init__(self, viewer: Viewer, branches: int) -> None:
        super().__init__(
            viewer,
            "The network's raw distributions: as a whole, and in each branch, which sees the tile "
            "turned another way. They are narrower than the interval, which is calibrated.",
        )
        self._curves = np.zeros((1 + branches, len(BIN_TC)))
        self._values = (0.0, 0.0)

    def show_tile(self, score_map: ScoreMap, tile: Tile) -> None:
        branches_differ = len(score_map.curves[tile]) != len(self._curves)
        self._curves = score_map.curves[tile].astype(float)
        self._values = score_map.tc[tile], score_map.regression[tile]
        if branches_differ:
            self._moving = []
            self.show_drawing(self._paint_all)
        self._refill()

    def _build(self, figure: Figure) -> list[Artist]:
        axes = _cellularity_axes(figure, (0.09, 0.2, 0.84, 0.56), "Probability")
        axes.set_yticks([])
        self._score = axes.axvline(color=_SCORE, lw=1.8, label="Score")
        self._regression = axes.axvline(color=_REGRESSION, lw=1.2, ls="--", label="Regression")
        self._combined = axes.stairs(BIN_TC, _BIN_EDGES, fill=True, fc=_COMBINED, label="Combined")
        self._branches = [
            axes.plot(BIN_TC, BIN_TC, dashes, color=_BRANCH, lw=0.8, label=f"Branch {number}")[0]
            for number, dashes in zip(range(1, len(self._curves)), cycle(("-", "--", ":")))
        ]
        spacing = {"handlelength": 1.3, "columnspacing": 0.8, "labelspacing": 0.15}
        figure.legend(loc="upper center", ncols=3, fontsize=7, borderaxespad=0, **spacing)
        return [self._combined, *self._branches, self._score, self._regression]

    def _fill(self) -> None:
        tc, regression = self._values
        self._score.set_xdata([tc, tc])
        self._regression.set_xdata([regression, regression])
        self._combined.set_data(self._curves[0])
        for line, curve in zip(self._branches, self._curves[1:], strict=True):
            line.set_ydata(curve)
        self.figure.axes[0].set_ylim(0, 1.05 * self._curves.max() or 1)


def _cellularity_axes(figure: Figure, box: tuple[float, float, float, float], y_label: str) -> Axes:
    axes = figure.add_axes(box, xlim=(-0.02, 1), xlabel="Tumour cellularity", ylabel=y_label)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    return axes
