"""The case's highest tiles, a page at a time, to confirm or dismiss."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QDialog, QGridLayout, QToolButton, QWidget

from napari_ultra.case.exports.figures import tile_picture
from napari_ultra.case.queue import QueuedTile, highest_tiles
from napari_ultra.case.review import SlideTile, VerdictKind
from napari_ultra.case.teaching import follows
from napari_ultra.case.wording import percent
from napari_ultra.core.errors import UltraError
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import (
    WARNING_STYLE,
    button,
    label,
    lay_out,
    refresh_controls,
    row,
    set_tooltip,
    show_text,
)
from napari_ultra.gui.widgets.pictures import Fetcher, ignore_double_clicks, pixmap_of

_ROWS, _COLUMNS, _PICTURE_PX = 2, 5, 232
_CARD_STYLE = (
    "QToolButton { border: 4px solid transparent; padding: 0; background: transparent }"
    "QToolButton:checked { border-color: #3d9bd6; font-weight: bold }"
)
_HINT = (
    "Click each tile that holds no carcinoma. The others are confirmed. "
    "Right-click a tile to see it on the slide, and press G to come back."
)


class Gallery(QDialog):
    """Only a tile whose picture is on show gets a verdict."""

    def __init__(
        self, workspace: Workspace, lead_to: Callable[[SlideTile], object], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Highest tiles")
        self._workspace, self._document, self._lead_to = workspace, workspace.document, lead_to
        self.fetcher, self._case = Fetcher(self), workspace.document.case
        self.shown: dict[QToolButton, QueuedTile] = {}
        self._is_visiting = False
        self.cards = [self._card() for _ in range(_ROWS * _COLUMNS)]
        layout = QGridLayout(grid := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for number, card in enumerate(self.cards):
            layout.addWidget(card, *divmod(number, _COLUMNS))
        self.hint, self.problem = label(), label(style=WARNING_STYLE)
        self.apply = button(
            "", "Give these verdicts, and see the next tiles", self._apply, self._bar
        )
        closer = button("Close", "Leave these tiles as they are", self.reject)
        for control in (self.apply, closer):
            control.setAutoDefault(False)
        ignore_double_clicks(self.apply)
        lay_out(self, self.hint, grid, self.problem, row(self.apply, closer), margin=6)

    def open_page(self) -> None:
        """After a visit to the slide, the page is as it was left."""
        if not (self._is_visiting and self.shown):
            self._turn_page()
        self._is_visiting = False
        self.show()
        self.raise_()

    def _turn_page(self) -> None:
        self.fetcher.drop_all()
        self._case, self.shown = self._document.case, {}
        tiles = highest_tiles(self._case, len(self.cards))
        self.hint.setText(_HINT if tiles else "No tile of 1% or more is left without a verdict.")
        for card in self.cards:
            card.setChecked(False)
            card.hide()
        size_px = round(_PICTURE_PX * self.devicePixelRatioF())
        for card, queued in zip(self.cards, tiles, strict=False):
            read = partial(tile_picture, queued.section, queued.tile, size_px)
            self.fetcher.fetch(read, partial(self._show, card, queued))
        show_text(self.problem, "")
        self.refresh()

    def refresh(self) -> None:
        """Tiles that were judged elsewhere, or are gone, leave the page."""
        for card, queued in list(self.shown.items()):
            now, before = self._document.case.find(queued.section.key), queued.section.score_map
            is_there = now and now.score_map and before and now.score_map.grid == before.grid
            if not (now and is_there) or queued.tile in now.current_verdicts:
                del self.shown[card]
                card.hide()
        for card, queued in self.shown.items():
            name = self._case.labels[queued.section]
            text = "Benign" if card.isChecked() else percent(queued.urgency)
            elided = Qt.TextElideMode.ElideRight, _PICTURE_PX - 20
            card.setText(
                card.fontMetrics().elidedText(f"{text} · {name}", *elided).replace("&", "&&")
            )
        dismissed = sum(card.isChecked() for card in self.shown)
        self.apply.setText(f"Confirm {len(self.shown) - dismissed}, dismiss {dismissed}")
        refresh_controls(self)

    def _card(self) -> QToolButton:
        card = QToolButton()
        card.setCheckable(True)
        card.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        card.setIconSize(QSize(_PICTURE_PX, _PICTURE_PX))
        card.setFixedSize(_PICTURE_PX + 14, _PICTURE_PX + 2 * card.fontMetrics().height() + 8)
        card.setStyleSheet(_CARD_STYLE)
        policy = card.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        card.setSizePolicy(policy)
        set_tooltip(card, _HINT)
        ignore_double_clicks(card)
        card.clicked.connect(lambda: self.refresh())
        card.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        card.customContextMenuRequested.connect(lambda: self._visit(card))
        return card

    def _show(self, card: QToolButton, queued: QueuedTile, pixels: np.ndarray | None) -> None:
        if pixels is not None:
            card.setIcon(QIcon(pixmap_of(pixels)))
            card.show()
            self.shown[card] = queued
        self.refresh()

    def _visit(self, card: QToolButton) -> None:
        self._is_visiting = True
        self.hide()  # It would cover the slide.
        self._lead_to(self.shown[card].slide_tile)

    def _bar(self) -> str | None:
        if self._workspace.scorer.busy:
            return "Wait until scoring ends"
        return "Wait for the tiles" if self.fetcher.busy else None if self.shown else "No tiles"

    def _apply(self) -> None:
        document, kinds = self._document, dict[SlideTile, VerdictKind | None]()
        for card, queued in self.shown.items():
            section = document[queued.section.key]
            if document.takes_answers and follows(section, document.model):
                kinds[queued.slide_tile] = "benign" if card.isChecked() else "carcinoma"
            else:
                kinds[queued.slide_tile] = "corrected" if card.isChecked() else "accepted"
        try:
            document.judge_many(kinds, 0.0)
        except UltraError as error:
            show_text(self.problem, str(error))
        else:
            self._turn_page()
