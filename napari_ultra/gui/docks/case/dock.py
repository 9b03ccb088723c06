"""The Case dock: five steps as tabs, over a result that is always in view."""

from dataclasses import replace
from pathlib import Path

from napari import Viewer
from qtpy.QtWidgets import QApplication, QTabWidget

from napari_ultra.case import wording
from napari_ultra.case.assessment import assess
from napari_ultra.case.exports.marks import diameter_lines, proposal_lines, verdict_lines
from napari_ultra.case.search import search_text
from napari_ultra.gui.docks.case.beds_page import BedsPage
from napari_ultra.gui.docks.case.export_page import ExportPage
from napari_ultra.gui.docks.case.file_bar import FileBar
from napari_ultra.gui.docks.case.rcb_page import RcbPage
from napari_ultra.gui.docks.case.review_page import ReviewPage
from napari_ultra.gui.docks.case.stage_page import StagePage
from napari_ultra.gui.docks.dock import AsideNotice, Dock
from napari_ultra.gui.viewer.overlay import Marks
from napari_ultra.gui.widgets.controls import (
    WARNING_STYLE,
    button,
    explained,
    label,
    lay_out,
    row,
    show_text,
)


class CaseDock(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        shared = self.workspace, self.tasks
        self.files, self.beds, self.review = (
            FileBar(*shared),
            BedsPage(*shared),
            ReviewPage(*shared),
        )
        self.stage, self.export, self.tabs = StagePage(*shared), ExportPage(*shared), QTabWidget()
        self.rcb = RcbPage(*shared, self.stage.ruler_button)
        self._fields = *self.rcb.fields.values(), *self.stage.fields.values()
        for field in self._fields:
            field.textChanged.connect(self._note_problem)
        for page, title, tooltip in (
            (self.beds, "Beds", "Outline and score the tumour bed on each slide"),
            (self.review, "Review", "Check the tiles that matter most"),
            (self.rcb, "RCB", "Enter the values for the Residual Cancer Burden"),
            (self.stage, "Stage", "Optional: ypT, ypN, margins and your sign-off"),
            (self.export, "Export", "Write the report, tables and maps"),
        ):
            self.tabs.setTabToolTip(self.tabs.addTab(page, title), tooltip)
        self.headline = label(style="font-size: 12pt; font-weight: bold")
        explained(self.headline, "Class I is up to 1.36, II up to 3.28, and III above")
        self.details, self.cautions, self._needed = label(), label(style=WARNING_STYLE), ""
        copy = button(
            "Copy result", "Copy it as text for your report", self._copy, lambda: self._needed
        )
        result = self.headline, self.details, self.cautions, row(copy, *self.history_buttons())
        parts = self.files, AsideNotice(*shared), self.tabs, self.tasks, *result
        lay_out(self.body, *parts, stretching=self.tabs, margin=5)

        self._marks = Marks(self.workspace, "Diameters and verdicts")
        self._marked: tuple[object, ...] = ()
        files = self.workspace.files
        self.on_close(self._marks.remove)
        self.on_close(self.review.selection.remove)
        self.on_close(self.workspace.keys.add(*self.review.key_table()))
        self.on_close(self.stage.ruler.put_away)
        self.on_close(lambda: setattr(files, "typing_problem", None))
        self.tabs.currentChanged.connect(lambda: self.refresh_soon())
        self.listen(files.warned, self.tasks.warn)
        self.listen(self.document.replaced, self._on_replaced)
        self.listen(self.document.changed, self._drop_news)
        self.listen(self.workspace.current_changed, self._forget_marks)
        self.listen(self.workspace.tile_changed, self.review.on_tile_changed)
        self._on_replaced()

    def open_file(self, path: Path) -> None:
        self.files.open(path)

    def refresh(self) -> None:
        assessment = assess(self.document.case)
        if problem := self.workspace.files.typing_problem:
            assessment = replace(assessment, inputs=None, needed=problem)
        self._needed, lines = assessment.needed, [wording.range_text(assessment)]
        if not problem and (cellularity := wording.cellularity_text(assessment)):
            lines.insert(0, f"Cellularity {cellularity}.")
        if stage := wording.stage_text(assessment):
            lines.append(f"{stage}.")
            if assessment.stage.pcr:
                lines.append(f"Search of the scar (Stage tab): {search_text(self.document.case)}.")
        self.headline.setText(wording.headline(assessment))
        self.details.setText("\n".join(lines))
        show_text(self.cautions, "\n".join(wording.cautions(assessment)))
        self._draw_marks()

    def _draw_marks(self) -> None:
        section = self.workspace.current
        is_reviewing = self.tabs.currentWidget() is self.review  # Diameters would cross the tile.
        is_outlining = self.tabs.currentWidget() is self.beds and not self.workspace.scorer.busy
        proposed = section.proposed_beds if section and is_outlining else []
        marked: tuple[object, ...] = ()
        if section:
            marked = is_reviewing or section.diameters, section.current_verdicts, proposed
        if section and marked != self._marked:
            lines = verdict_lines(section) + ([] if is_reviewing else diameter_lines(section))
            lines += proposal_lines([bed for bed in proposed if bed not in section.outlines])
            self._marks.show([line.points_px for line in lines], [line.colour for line in lines])
        self._marked = marked

    def _note_problem(self) -> None:
        problems = (field.problem for field in self._fields)
        self.workspace.files.typing_problem = next(filter(None, problems), None)
        self.workspace.changed.emit()

    def _forget_marks(self) -> None:
        self._marked = ()

    def _drop_news(self) -> None:
        self.tasks.say()

    def _on_replaced(self) -> None:
        self.rcb.show_entries()
        self.stage.show_entries()
        self.files.look_for_copies()
        self.review.teaching.outcome.hide()

    def _copy(self) -> None:
        clipboard = QApplication.clipboard()
        assert clipboard is not None
        clipboard.setText(wording.report_text(self.document.case))
        self.tasks.say("Copied.")
