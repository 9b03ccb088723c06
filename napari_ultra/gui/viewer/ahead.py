"""Keeps the background's scoring on the slide and the view that the user is at."""

from collections.abc import Callable

from psygnal import Signal

from napari_ultra.case.ahead import Plan, score_ahead
from napari_ultra.case.preferences import preferences
from napari_ultra.core.errors import UltraError
from napari_ultra.gui.viewer.scorer import Scorer
from napari_ultra.gui.viewer.stage import Stage
from napari_ultra.gui.widgets.controls import single_shot
from napari_ultra.gui.widgets.messages import explain
from napari_ultra.gui.widgets.tasks import Task

SETTLE_MS = 700


class ScoreAhead:
    """It works only while a dock with its switch is open, and never beside a run of the user's."""

    changed = Signal()  # Its `status`.

    def __init__(self, stage: Stage, scorer: Scorer) -> None:
        self._stage, self._scorer = stage, scorer
        self.status = ""
        self._docks = 0
        self._plan = Plan(())
        self._task: Task[int] | None = None
        self._begun: object = None  # The slides, model and device that the task is for.
        self._timer = single_shot(self._follow, SETTLE_MS)
        stage.changed.connect(self.follow_soon)
        stage.viewer.scene.camera.events.connect(self.follow_soon)
        scorer.started.connect(self._stop)

    @property
    def busy(self) -> bool:
        return self._task is not None and self._task.is_alive()

    def allow(self) -> Callable[[], None]:
        """For a dock that opens. It calls what is returned when it closes."""

        def withdraw() -> None:
            self._docks -= 1
            if not self._docks:
                self._stop()

        self._docks += 1
        self.follow_soon()
        return withdraw

    def follow_soon(self) -> None:
        if self._docks and not self._timer.isActive():
            self._timer.start(SETTLE_MS)

    def _follow(self) -> None:
        stage, chosen = self._stage, preferences()
        sections = [s for s in stage.document.case.sections if s.slide and s.slide.path]
        sections = [s for s in sections if s.identity.spacing_um]
        is_wanted = self._docks and chosen.score_ahead and stage.has_window and sections
        try:
            model = stage.document.model if is_wanted and not self._scorer.busy else None
        except UltraError:
            model = None
        if model is None:
            self._stop()
            self._report("")
            return
        sections.sort(key=lambda section: section.key != stage.key)
        view = stage.view() if sections[0].key == stage.key and stage.layer else None
        if (plan := Plan(tuple(sections), view)) != self._plan:
            self._plan = plan
        wanted = {(s.key, s.identity.spacing_um) for s in sections}, model, chosen.device
        if wanted != self._begun:
            self._stop()
            if not self.busy:
                work = score_ahead(lambda: self._plan, model, self._scorer.note_runtime)
                self._task, self._begun = Task(work), wanted
                self._task.start()
        if self.busy:
            self.follow_soon()
        self._report(self._describe())

    def _describe(self) -> str:
        task = self._task
        if task is None or task.cancelled.is_set():
            return ""
        if task.error is not None:
            return f"Scoring ahead has stopped. {explain(task.error)}"
        if task.stop is not None:
            left = task.stop.value
            return f"Scored ahead{f', but for {left} of the slides' if left else ''}."
        if (progress := task.progress) is None or not progress.total:
            return "Scoring ahead…"
        return f"Scoring ahead: {100 * progress.done // progress.total}% of {progress.stage}"

    def _report(self, status: str) -> None:
        if status != self.status:
            self.status = status
            self.changed.emit()

    def _stop(self) -> None:
        if self._task is not None and self.busy:
            self._task.cancelled.set()
        self._begun = None
