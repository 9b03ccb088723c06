"""A slow call whose result is needed now, such as opening a file on a network share."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QApplication, QLabel, QProgressDialog

from napari_ultra.core.errors import UltraError

Result = TypeVar("Result")

_UNNOTICED_S = 0.01
_DIALOG_AFTER_MS = 400
_POLL_MS = 10
_NO_INPUT = QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents

_loops: list[QEventLoop] = []  # Those that are running.


class CancelledError(UltraError):
    """The user stopped waiting. The call goes on, and its result is dropped."""


def patiently(text: str, function: Callable[[], Result]) -> Result:
    """`function()`, run in a thread while the window goes on drawing. If slow, it can be cancelled.

    The user can do nothing else meanwhile, but timers run: call it only when all is in order,
    as it is in a button's handler, and not while the document announces a change.
    """
    is_interface = threading.current_thread() is threading.main_thread()
    if not (is_interface and isinstance(QApplication.instance(), QApplication)):
        return function()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="napari-ultra waiting", daemon=True)
    thread.start()
    thread.join(_UNNOTICED_S)
    loop, poll, late = QEventLoop(), QTimer(), QTimer()
    poll.timeout.connect(lambda: loop.quit() if outcome.done() else None)
    poll.start(_POLL_MS)
    late.timeout.connect(loop.quit)
    late.start(_DIALOG_AFTER_MS)
    if not outcome.done():  # Clicks and keys are kept for afterwards.
        _run(loop, _NO_INPUT)
    late.stop()
    if not outcome.done():
        dialog = _dialog(text)
        dialog.canceled.connect(loop.quit)
        _run(loop, QEventLoop.ProcessEventsFlag.AllEvents)
        dialog.hide()
        dialog.deleteLater()
    poll.stop()
    if not outcome.done():
        raise CancelledError(f"{text} was cancelled.")
    return outcome.result()


def let_window_draw() -> None:
    """A short break between two slow steps, under the same conditions as `patiently`."""
    loop = QEventLoop()
    QTimer.singleShot(_POLL_MS, loop.quit)
    _run(loop, _NO_INPUT)


def afterwards(action: Callable[[], object], delay_ms: int = 0) -> None:
    """Do something once the present handler has returned, however often it waits on the way."""
    QTimer.singleShot(delay_ms, lambda: afterwards(action, _POLL_MS) if _loops else action())


def _run(loop: QEventLoop, flags: QEventLoop.ProcessEventsFlag) -> None:
    _loops.append(loop)
    try:
        loop.exec(flags)
    finally:
        _loops.remove(loop)


def _dialog(text: str) -> QProgressDialog:
    dialog = QProgressDialog(text, "Cancel", 0, 0, QApplication.activeWindow())
    message = QLabel(f"{text}…")
    message.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setLabel(message)
    dialog.setWindowTitle("ULTRA")
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.show()
    return dialog
