"""Tiles on the screen, for docks in which somebody judges what they see."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QWidget

_POLL_MS = 15
_readers = ThreadPoolExecutor(4, "napari-ultra pictures")


def pixmap_of(pixels: np.ndarray) -> QPixmap:
    """From uint8 (y, x, RGB)."""
    height, width = pixels.shape[:2]
    data = pixels.tobytes()
    return QPixmap.fromImage(
        QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    )


def ignore_double_clicks(button: QWidget) -> None:
    """For a button that brings something new: a second click would act on that, unseen."""
    button.installEventFilter(_DoubleClickFilter(button))


class _DoubleClickFilter(QObject):
    def eventFilter(self, button: QObject | None, event: QEvent | None) -> bool:
        return event is not None and event.type() == QEvent.Type.MouseButtonDblClick


class Fetcher(QObject):
    """Reads pictures off the interface's thread, since a slide can lie on a slow share."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._waiting: dict[Future[Any], Callable[[Any], object]] = {}
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def fetch(self, read: Callable[[], Any], show: Callable[[Any], object]) -> None:
        """`show` gets what `read` returns, on the interface's thread, unless it is dropped."""
        self._waiting[_readers.submit(read)] = show
        self._timer.start(_POLL_MS)

    def drop_all(self) -> None:
        while self._waiting:
            self._waiting.popitem()[0].cancel()

    def _poll(self) -> None:
        while future := next((each for each in self._waiting if each.done()), None):
            self._waiting.pop(future)(future.result())
        if not self._waiting:
            self._timer.stop()
