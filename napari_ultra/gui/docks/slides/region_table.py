"""The slides, each with its beds' mean, and under the one on show its regions."""

import html
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QFont
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_ultra.case.regions import Region, area_mm2
from napari_ultra.case.section import Section, is_dcis
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import set_tooltip, shrink_to
from napari_ultra.gui.widgets.tables import size_score_columns
from napari_ultra.gui.widgets.wording import score_cells
from napari_ultra.scoring import RegionScore

_COLUMNS = {
    "Slide, region": "A slide's row is of its beds. Double-click an outline's name to change it",
    "Mean": "Tumour cellularity over the whole area, fat and gaps included. ≈ is unfinished.",
    "mm²": "The area that lies on the slide, less any exclusion",
    "Scored": "How much of that area has a score",
}
_NO_PARENT = QModelIndex()
Role = Qt.ItemDataRole
Line = tuple[Section, Region | None]


class RegionRows(QAbstractTableModel):
    """Works out a mean only when its row is drawn, so that many outlines cost no more than few."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.lines: list[Line] = []
        self._names: list[tuple[str, str, str]] = []
        self._scores: dict[str, RegionScore] = {}

    def refresh(self) -> None:
        workspace, before, self._scores = self._workspace, self._names, {}
        self.lines = [
            (section, region)
            for section in workspace.document.case.all_sections
            for region in (None, *(workspace.regions if section.key == workspace.key else ()))
        ]
        self._names = [(s.key, r.id if r else "", self._name(s, r)) for s, r in self.lines]
        if self._names != before:
            self.beginResetModel()
            self.endResetModel()
        elif before:  # Not the names, one of which may be half typed.
            self.dataChanged.emit(self.index(0, 1), self.index(len(before) - 1, len(_COLUMNS) - 1))

    def score(self, section: Section, region: Region) -> RegionScore | None:
        if section.reviewed and not region.is_exclusion and region.id not in self._scores:
            self._scores[region.id] = section.reviewed.overall(region.outlines)
        return self._scores.get(region.id)

    def _name(self, section: Section, region: Region | None) -> str:
        case = self._workspace.document.case
        if region is None:
            return "(missing) " * (section.slide is None) + case.labels.get(section, section.name)
        if region.drawn and len(case.tumours) > 1 and region.drawn in section.beds:
            return f"   {section.tumour_of(region.drawn)}: {region.name}"
        return f"   {region.name}"

    def _cells(self, section: Section, region: Region | None) -> list[str]:
        if region is None and not section.beds:
            return ["node" if section.block.is_node else "no bed", "", ""]
        if (score := self.score(section, region) if region else section.bed_score) is not None:
            return score_cells(score, bool(region and all(o.excluded for o in region.outlines)))
        area = area_mm2(section, region) if region else section.identity.area_mm2(section.bed_area)
        mean = "left out" if region and region.is_exclusion else "–"
        return [mean, "" if area is None else f"{area:.2f}", ""]

    def rowCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(self.lines)

    def columnCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Any, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tooltip = list(_COLUMNS.items())[section]
        return title if role == Role.DisplayRole else tooltip if role == Role.ToolTipRole else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        (section, region), column = self.lines[index.row()], index.column()
        name = self._names[index.row()][2]
        if role == Role.DisplayRole:
            return self._cells(section, region)[column - 1] if column else name
        if role == Role.EditRole:
            return region and region.name
        if role == Role.ToolTipRole and not column:  # The column cuts long names.
            return f"<qt>{html.escape(name)}{': not counted' * _is_idle(section, region)}</qt>"
        if role == Role.FontRole:
            font = QFont()
            font.setBold(region is None)
            font.setItalic(_is_idle(section, region))
            return font
        if role == Role.TextAlignmentRole and column:
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return None

    def flags(self, index: QModelIndex) -> Any:
        flags = super().flags(index)
        region = self.lines[index.row()][1] if index.isValid() and not index.column() else None
        return flags | Qt.ItemFlag.ItemIsEditable if region and region.drawn else flags

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        (section, region), name = self.lines[index.row()], value.strip()
        if region is None or not name:
            return False
        self._workspace.document.edit_outline(section.key, region.id, name=name)
        return True


def _is_idle(section: Section, region: Region | None) -> bool:
    """Whether it is an outline with no part in the RCB."""
    drawn = region and region.drawn
    return bool(drawn and not (drawn.excluded or is_dcis(drawn) or drawn in section.beds))


class RegionTable(QTableView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self.rows = workspace, RegionRows(workspace)
        self.setModel(self.rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a click, keys still work the slide.
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # Slides' names differ at their ends.
        shrink_to(self, 108)
        margin = self.verticalHeader()
        assert margin is not None
        margin.hide()
        margin.setDefaultSectionSize(20)
        size_score_columns(self.horizontalHeader())
        set_tooltip(self, "Click a slide to see it, or a region for its mean and its histogram")
        self.clicked.connect(self._on_chosen)
        self.activated.connect(self._on_chosen)

    def refresh(self) -> None:
        self.rows.refresh()
        if region := self._workspace.region:
            row = [each and each.id for _, each in self.rows.lines].index(region.id)
            if row != self.currentIndex().row():
                self.selectRow(row)

    def _on_chosen(self, index: QModelIndex) -> None:
        workspace, (section, region) = self._workspace, self.rows.lines[index.row()]
        if region is not None:
            workspace.select_region(region)
            if region.drawn and not workspace.view().intersects(region.drawn.geometry):
                workspace.go_to(region.drawn.geometry)
        elif section.slide is not None:
            workspace.show(section.key)
        workspace.changed.emit()
