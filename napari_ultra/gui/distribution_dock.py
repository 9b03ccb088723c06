"""What lies behind a score: one tile's distributions, or the histogram of a region's tiles."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from napari import Viewer
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel

from napari_ultra.case.review import Tile, standing
from napari_ultra.case.wording import percent
from napari_ultra.export.colours import CELLULARITY
from napari_ultra.gui.controls import column, heading, label, row, set_tooltip
from napari_ultra.gui.dock import Dock
from napari_ultra.gui.plots import Plot
from napari_ultra.gui.viewed import ViewedSlide
from napari_ultra.gui.wording import percent_range
from napari_ultra.scoring import ScoreMap, TileState, read_tile
from napari_ultra.slides import UnreadableError
from napari_ultra.ultra.readout import BIN_TC

_PICTURE_PX = 116
_FUSED, _SCORE, _REGRESSION, _BRANCH = "#3d9bd6", "#e8701a", "#009e73", "#8f8f8f"
_WITHOUT_CURVES = {
    TileState.PENDING: "Not scored yet.",
    TileState.EMPTY: "Bare glass. Inside an outline it counts as 0%.",
    TileState.UNREADABLE: "The file is damaged here. The tile is left out of every mean.",
}


class DistributionDock(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.picture, self.title, self.facts = QLabel(), heading(""), label()
        self.picture.setFixedSize(_PICTURE_PX, _PICTURE_PX)
        set_tooltip(self.picture, "The tile, as the model saw it")
        self.plot = Plot(self.viewer, height_px=170)
        self.body.addWidget(row(self.picture, column(self.title, self.facts)))
        self.body.addWidget(self.plot, stretch=1)
        self.setMinimumHeight(_PICTURE_PX + 190)
        self._shown: object = None
        for name in ("tile_changed", "scores_changed", "outlines_changed", "current_changed"):
            self.listen(getattr(self.workspace, name), self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        viewed, tile = self.workspace.current, self.workspace.tile
        self.picture.setVisible(tile is not None)
        if viewed is None or viewed.score_map is None:
            self._describe("", "Score a slide. Then click a tile, or a region in the table.")
            self.plot.show_drawing(lambda figure: None)
        elif tile is not None:
            self._show_tile(viewed, viewed.score_map, tile)
        else:
            self._show_region(viewed)

    def _describe(self, title: str, facts: str) -> None:
        self._shown = None
        self.title.setText(title)
        self.facts.setText(facts)

    def _show_tile(self, viewed: ViewedSlide, score_map: ScoreMap, tile: Tile) -> None:
        state = TileState(score_map.state[tile])
        verdict = standing(score_map, viewed.verdicts).get(tile)
        shown = (score_map, tile, state, verdict)
        if shown == self._shown:
            return
        self._show_picture(viewed, score_map, tile)
        review = ""
        if verdict is not None:
            review = f"\nYour review: {'excluded' if verdict.tc is None else percent(verdict.tc)}"
        if state != TileState.SCORED:
            self._describe("Tile", _WITHOUT_CURVES.get(state, "") + review)
            self.plot.show_drawing(lambda figure: None)
        else:
            interval = percent_range(score_map.tc_low[tile], score_map.tc_high[tile])
            mode = BIN_TC[np.argmax(score_map.curves[tile][0])]
            self._describe(
                f"Score: {percent(score_map.tc[tile])}",
                f"90% interval:\n{interval}\nPeak: {percent(mode)}\n"
                f"Regression: {percent(score_map.regression[tile])}{review}",
            )
            self.plot.show_drawing(partial(_draw_tile, score_map, tile))
        set_tooltip(
            self.plot,
            "How likely the model finds each cellularity, as a whole and in each of its branches. "
            "The score is halfway between the peak and the regression value.",
        )
        self._shown = shown

    def _show_picture(self, viewed: ViewedSlide, score_map: ScoreMap, tile: Tile) -> None:
        side = round(_PICTURE_PX * self.devicePixelRatioF())
        try:
            pixels = read_tile(viewed.slide, score_map.grid, *tile, side)
        except UnreadableError:
            self.picture.hide()
            return
        image = QImage(pixels.tobytes(), side, side, 3 * side, QImage.Format.Format_RGB888).copy()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.picture.setPixmap(QPixmap.fromImage(image))

    def _show_region(self, viewed: ViewedSlide) -> None:
        region, score_map = self.workspace.region, viewed.reviewed_map()
        assert region is not None and score_map is not None
        counted = score_map.state == TileState.SCORED
        if not all(outline.excluded for outline in region.outlines):
            counted |= score_map.state == TileState.EMPTY
        area_mm2 = score_map.asked_mm2(region.outlines) * counted * (not region.is_exclusion)
        tiles = area_mm2 > 0
        self._describe(region.name, "Click a tile on the slide to see its own distribution.")
        self.plot.show_drawing(partial(_draw_histogram, score_map.tc[tiles], area_mm2[tiles]))
        set_tooltip(self.plot, "How much of the region's scored area has each cellularity")


def _draw_tile(score_map: ScoreMap, tile: Tile, figure: Figure) -> None:
    axes = figure.add_subplot()
    fused, *branches = score_map.curves[tile].astype(float)
    axes.axvspan(
        score_map.tc_low[tile],
        score_map.tc_high[tile],
        color=_SCORE,
        alpha=0.15,
        lw=0,
        label="90% interval",
    )
    axes.fill_between(BIN_TC, fused, step="mid", color=_FUSED, lw=0, label="Combined")
    for index, (curve, dashes) in enumerate(zip(branches, cycle(("-", "--", ":")), strict=False)):
        axes.plot(BIN_TC, curve, dashes, color=_BRANCH, lw=0.7, label=f"Branch {index + 1}")
    axes.axvline(score_map.tc[tile], color=_SCORE, lw=1.8, label="Score")
    axes.axvline(score_map.regression[tile], color=_REGRESSION, lw=1.2, ls="--", label="Regression")
    axes.set(xlim=(-0.02, 1), ylim=(0, None), yticks=[], xlabel="Tumour cellularity")
    axes.set_ylabel("Probability")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    style = {"fontsize": 7, "handlelength": 1.3, "columnspacing": 0.8, "labelspacing": 0.15}
    figure.legend(loc="outside upper center", ncols=3, handletextpad=0.4, borderpad=0, **style)


def _draw_histogram(tc: np.ndarray, area_mm2: np.ndarray, figure: Figure) -> None:
    if not len(tc):
        return
    axes = figure.add_subplot()
    areas, edges = np.histogram(tc, bins=20, range=(0, 1), weights=area_mm2)
    colours = CELLULARITY.rgba((edges[:-1] + edges[1:]) / 2) / 255
    axes.bar(edges[:-1], areas, np.diff(edges), align="edge", color=colours, ec=_BRANCH, lw=0.5)
    axes.set(xlim=(0, 1), xlabel="Tumour cellularity of the tiles", ylabel="Area (mm²)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
