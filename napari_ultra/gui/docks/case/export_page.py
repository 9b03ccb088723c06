"""A button for each export."""

from functools import partial
from pathlib import Path

from psygnal import Signal
from qtpy.QtWidgets import QApplication, QLabel, QWidget

from napari_ultra.case.assessment import assess
from napari_ultra.case.exports import formats
from napari_ultra.case.exports.formats import Format
from napari_ultra.case.wording import report_text
from napari_ultra.gui.docks.dock import Panel
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import ask_save_path, button, heading, lay_out, row
from napari_ultra.gui.widgets.fields import NumberField
from napari_ultra.gui.widgets.tasks import TaskPanel, one_step


class ExportPage(Panel):
    reported = Signal(str)  # A report was written, of the case with this digest.

    def __init__(self, workspace: Workspace, tasks: TaskPanel) -> None:
        super().__init__(workspace, tasks)
        self.threshold = NumberField(
            "threshold", "%", 100, "The file for QuPath outlines every tile above this cellularity"
        )
        self.threshold.show_value(formats.DEFAULT_THRESHOLD)
        self.threshold.on_edit(lambda _: workspace.changed.emit())
        files = workspace.files
        copy = button("Copy result", "Copy it as text for your report", self._copy, self._needed)
        save_as = button(
            "Save as…",
            "Save the case under another name",
            partial(files.save, True),
            lambda: files.typing_problem,
        )
        widgets: list[QWidget] = [row(copy, save_as)]
        for title, one_slide in (("The whole case", False), ("The slide on show", True)):
            group = [
                button(k.title, k.contents, partial(self.export, k), partial(self._obstacle, k))
                for k in formats.FORMATS
                if k.holds_one_slide == one_slide
            ]
            width = (len(group) + 1) // 2
            widgets += [
                heading(title),
                *(row(*group[i : i + width]) for i in range(0, len(group), width)),
            ]
        threshold = row(QLabel("For QuPath, outline above"), self.threshold, QLabel("%"))
        lay_out(self, *widgets, threshold, margin=4)

    def _needed(self) -> str:
        return self.workspace.files.typing_problem or assess(self.document.case).needed

    def _copy(self) -> None:
        clipboard = QApplication.clipboard()
        assert clipboard is not None
        clipboard.setText(report_text(self.document.case))
        self.tasks.say("Copied.")

    def _obstacle(self, kind: Format) -> str | None:
        if kind in formats.RESULTS:
            reason = self.workspace.files.typing_problem
        elif self.workspace.current in self.document.case.aside and kind.holds_one_slide:
            reason = "Add this slide to the case first"
        elif kind.holds_one_slide:
            reason = self.no_map()
        else:
            reason = None if self.document.case.scored else "Score a slide first"
        if kind is formats.PICTURE:  # It holds the RCB.
            reason = reason or self.workspace.files.typing_problem
        scores = self.workspace.current and self.workspace.current.score_map
        if kind is formats.MASK and scores and not scores.mask_side:
            reason = reason or "The model that scored this slide makes no mask"
        if kind is formats.GEOJSON and self.threshold.value is None:
            reason = reason or "Type a threshold from 0 to 100%"
        return reason or self.busy()

    def export(self, kind: Format) -> None:
        section = self.workspace.current if kind.holds_one_slide else None
        name = f"{section.stem} cellularity" if section else self.workspace.files.stem
        if path := ask_save_path(self, kind.title, name, kind.endings[0]):
            export = partial(formats.export_case, self.document.case, path, section, kind=kind)
            # The dialog has asked before naming a file that exists.
            export = partial(export, threshold=self.threshold.value or 0, overwrite=True)
            done = partial(self._on_written, kind, path, self.document.case.digest)
            self.tasks.start(one_step("Exporting", export), done)

    def _on_written(self, kind: Format, path: Path, digest: str, _: None) -> None:
        self.tasks.say(f"Wrote {path.name}.")
        if kind in (formats.REPORT, formats.PDF, formats.TEXT):
            self.reported.emit(digest)
