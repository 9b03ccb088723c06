"""One button that always takes the case a step on."""

from collections.abc import Callable, Mapping

from qtpy.QtWidgets import QSizePolicy

from napari_ultra.case.steps import Kind, NextStep, next_step, passed_steps
from napari_ultra.gui.docks.dock import Panel
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import PRIMARY_STYLE, button, lay_out, row
from napari_ultra.gui.widgets.pictures import ignore_double_clicks
from napari_ultra.gui.widgets.tasks import TaskPanel


class StepBar(Panel):
    def __init__(
        self, workspace: Workspace, tasks: TaskPanel, actions: Mapping[Kind, Callable[[], object]]
    ) -> None:
        super().__init__(workspace, tasks)
        self._actions = actions
        self._skipped: set[str] = set()
        self._reported = ""  # The digest of the case when its report was written or skipped.
        self.start_afresh()
        self.next = button("", lambda: f"{self.step.hint} (Ctrl+Enter)", self._take, self._obstacle)
        self.next.setStyleSheet(PRIMARY_STYLE)
        self.skip = button("Skip", "Go on without this step", self._skip, self._unskippable)
        self.skip.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        for control in (self.next, self.skip):
            ignore_double_clicks(control)
        lay_out(self, row(self.next, self.skip))

    def start_afresh(self) -> None:
        self._skipped, self._reported = passed_steps(self.document.case), ""
        self.step = self._work_out()

    def note_report(self, digest: str) -> None:
        self._reported = digest
        self.workspace.changed.emit()

    def refresh(self) -> None:
        self.step = self._work_out()
        is_waiting = self.workspace.scorer.busy and self.step.kind != "outline"
        self.next.setText("Scoring…" if is_waiting else self.step.text.replace("&", "&&"))

    def _work_out(self) -> NextStep:
        case = self.document.case
        if problem := self.workspace.files.typing_problem:
            return NextStep("enter", "Correct the entry", problem)
        skipped = self._skipped | (
            {"report"} if self._reported and self._reported == case.digest else set()
        )
        return next_step(case, self.workspace.key, skipped, self.document.is_unsaved)

    def _obstacle(self) -> str | None:
        return None if self.step.kind == "outline" else self.busy()

    def _unskippable(self) -> str | None:
        return self._obstacle() if self.step.name else "This step cannot be left out"

    def _take(self) -> None:
        if self._work_out() == self.step:  # Or the button is a moment out of date.
            with self.tasks.reporting():
                self._actions[self.step.kind]()

    def _skip(self) -> None:
        self.workspace.outlining.stop_drawing()
        if self.step.kind == "report":
            self._reported = self.document.case.digest
        else:
            self._skipped.add(self.step.name)
        if key := self._work_out().key:
            self.workspace.show(key)
        self.workspace.changed.emit()
