"""The list of bags, in which a patient can be typed."""

from collections.abc import Sequence
from dataclasses import replace

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
)

from napari_ultra.gui.controls import set_tooltip
from napari_ultra.gui.mil.session import Session
from napari_ultra.mil.labels import label_word

_HEADERS = {
    "Bag": "A slide or a region",
    "Label": "Positive if it holds disease anywhere",
    "Patient": "Whose tissue it is",
}
_PATIENT = 2


def compact_table(headers: dict[str, str], widths_px: Sequence[int] = ()) -> QTableWidget:
    """Rows of text under `headers`, each with its tooltip. The first column takes the width that
    the others leave, which have `widths_px` or fit their text."""
    table = QTableWidget(0, len(headers))
    for column, (title, tooltip) in enumerate(headers.items()):
        header = QTableWidgetItem(title)
        header.setToolTip(tooltip)
        table.setHorizontalHeaderItem(column, header)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setWordWrap(False)
    # In a short window the table gives way, and not the buttons below it.
    table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setStyleSheet("QHeaderView::section { padding: 1px 2px }")
    rows, columns = table.verticalHeader(), table.horizontalHeader()
    assert rows is not None and columns is not None
    rows.hide()
    rows.setMinimumSectionSize(1)
    rows.setDefaultSectionSize(table.fontMetrics().height() + 4)
    columns.setMinimumSectionSize(20)
    columns.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    columns.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    for column, width_px in enumerate(widths_px, 1):
        columns.setSectionResizeMode(column, QHeaderView.ResizeMode.Fixed)
        table.setColumnWidth(column, width_px)
    return table


def fill_table(table: QTableWidget, rows: list[list[str]], editable: int | None = None) -> None:
    table.blockSignals(True)
    table.setRowCount(len(rows))
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            item = QTableWidgetItem(text)
            if column != editable:
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
            table.setItem(row, column, item)
    table.blockSignals(False)


class BagTable:
    def __init__(self, session: Session) -> None:
        self._session = session
        table = self.widget = compact_table(_HEADERS, (60, 70))
        table.setMinimumHeight(110)
        set_tooltip(
            table,
            "Double-click a bag to see it, or its patient to type one. A patient's bags stay "
            "together in training or testing. A slide without a patient counts as one.",
        )
        table.itemChanged.connect(self._on_typed)

    @property
    def selected_rows(self) -> list[int]:
        return sorted({index.row() for index in self.widget.selectedIndexes()})

    def refresh(self) -> None:
        table, bags = self._session.table, self._session.bags
        rows = [[bag.name, label_word(bag.label) or "?", bag.patient] for bag in bags]
        if len(rows) < self.widget.rowCount():
            self.widget.clearSelection()
        fill_table(self.widget, rows, _PATIENT if table is None else None)

    def _on_typed(self, item: QTableWidgetItem) -> None:
        entry = self._session.entries[item.row()]
        entry.source = replace(entry.source, patient=item.text().strip())
