"""Long work off the interface's thread, with a progress bar, the time left and Cancel."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Generic

from psygnal import Signal
from qtpy.QtCore import QCoreApplication, QTimer
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QWidget

from napari_ultra.gui.widgets.controls import WARNING_STYLE, button, label, lay_out, row, show_text
from napari_ultra.gui.widgets.libraries import keep_triton_from_loading
from napari_ultra.gui.widgets.messages import explain
from napari_ultra.progress import Progress, Result, Work
from napari_ultra.slides.streaming import give_way

_POLL_MS = 100
_NICENESS = 10
# A rate measured over less than this says little.
_ESTIMATE_AFTER_S = 1.5


def one_step(stage: str, function: Callable[[], Result]) -> Work[Result]:
    """A blocking call, as work that a `TaskPanel` can run."""
    yield Progress(stage, 0, 0)
    return function()


def _application() -> QCoreApplication:
    application = QCoreApplication.instance()
    assert application is not None
    return application


class Task(threading.Thread, Generic[Result]):
    """Touches no Qt object, so it may outlive its dock. Quitting waits for its current step."""

    def __init__(self, work: Work[Result]) -> None:
        super().__init__(name="napari-ultra task")
        keep_triton_from_loading()
        self._work = work
        self.cancelled = threading.Event()
        self.progress: Progress | None = None
        self.error: Exception | None = None
        self.stop: StopIteration | None = None

    def run(self) -> None:
        if sys.platform == "linux":
            # Here niceness is per thread, and inherited. Other systems favour the window anyway.
            os.nice(_NICENESS)
        try:
            with closing(self._work):
                while not self.cancelled.is_set() and threading.main_thread().is_alive():
                    self.progress = next(self._work)
                    give_way()
        except StopIteration as stop:
            self.stop = stop
        except Exception as error:
            self.error = error

    def wind_up(self) -> None:
        """Wait now: once Python is shutting down, an export can start no thread to read with."""
        self.cancelled.set()
        self.join()


class TaskPanel(QWidget):
    """Runs one piece of work at a time, and holds a dock's one line of news."""

    changed = Signal()  # `busy` has changed

    def __init__(self) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel_button = button("Cancel", "Stop now and keep what is done", self.cancel)
        self.message = label()
        self._running = row(self.bar, self.cancel_button)
        lay_out(self, self._running, self.message)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._running.hide()
        self.message.hide()
        self._task: Task[Any] | None = None
        self._stage_start: tuple[Progress, float] | None = None
        self._shown: Progress | None = None
        # Owned by the application: the end of the work is seen even if the dock is deleted.
        self._timer: QTimer | None = None
        self._abandoned = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start(
        self,
        work: Work[Result],
        on_done: Callable[[Result], object] | None = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
        on_end: Callable[[], object] | None = None,
    ) -> bool:
        """Run `work` in a thread; False if other work is running.

        The callbacks run on the interface's thread. `on_done` is skipped unless the work ran to
        its end. `on_end` always comes last, even if the dock has closed meanwhile.
        """
        if self.busy:
            work.close()
            return False
        self._on_done, self._on_progress, self._on_end = on_done, on_progress, on_end
        self._task = Task(work)
        self._stage_start = self._shown = None
        self.bar.reset()
        self._running.show()
        self._show("Starting…", "")
        _application().aboutToQuit.connect(self._task.wind_up)
        self._timer = QTimer(_application())
        self._timer.timeout.connect(lambda: self._poll())
        self._timer.start(_POLL_MS)
        self._task.start()
        self.changed.emit()
        return True

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancelled.set()

    def abandon(self) -> None:
        """Cancel, and touch no widget again: the dock is going."""
        self._abandoned = True
        self.cancel()

    def say(self, text: str = "") -> None:
        """Progress is not interrupted by it."""
        if not self.busy:
            self._show(text, "")

    def warn(self, text: str) -> None:
        self._show(text, WARNING_STYLE)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an error in the block as a plain message."""
        try:
            yield
        except Exception as error:
            self.warn(explain(error))

    def _show(self, text: str, style: str) -> None:
        if style != self.message.styleSheet():
            self.message.setStyleSheet(style)
        show_text(self.message, text)

    def _poll(self) -> None:
        task = self._task
        if task is None:
            return
        if not task.is_alive():
            self._finish(task)
        elif self._abandoned:
            return
        elif task.cancelled.is_set():
            self._show("Stopping…", "")
        elif (progress := task.progress) is not None and progress is not self._shown:
            self._shown = progress
            # Never Qt's endless animation, which has the whole window composed again and again.
            self.bar.setRange(0, max(progress.total, 1))
            self.bar.setUpdatesEnabled(False)  # Or it paints the window at once, canvas and all.
            self.bar.setValue(progress.done)
            self.bar.setUpdatesEnabled(True)
            self._show(self._describe(progress), "")
            if self._on_progress is not None:
                self._on_progress(progress)

    def _describe(self, progress: Progress) -> str:
        now = time.monotonic()
        if self._stage_start is None or self._stage_start[0].stage != progress.stage:
            self._stage_start = progress, now
        if not progress.total:
            return f"{progress.stage}…"
        first, since = self._stage_start
        text = f"{progress.stage}: {progress.done:,} of {progress.total:,}"
        if progress.done <= first.done or now - since < _ESTIMATE_AFTER_S:
            return text
        left_s = (progress.total - progress.done) * (now - since) / (progress.done - first.done)
        return f"{text}, " + (
            f"{left_s:.0f} s left" if left_s < 90 else f"{left_s / 60:.0f} min left"
        )

    def _finish(self, task: Task[Any]) -> None:
        assert self._timer is not None
        self._timer.stop()
        self._timer.deleteLater()
        _application().aboutToQuit.disconnect(task.wind_up)
        on_done, on_end = self._on_done, self._on_end
        self._task = self._timer = self._on_done = self._on_progress = self._on_end = None
        if not self._abandoned:
            self._running.hide()
            self.say()
            if task.error is not None:
                self.warn(explain(task.error))
            elif task.stop is None:
                self.say("Stopped.")
            elif on_done is not None:
                with self.reporting():
                    on_done(task.stop.value)
            self.changed.emit()
        if on_end is not None:
            on_end()
