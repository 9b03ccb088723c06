"""Files that are dropped on the `napari-ultra` command's own window."""

from pathlib import Path

from napari import Viewer
from napari.utils.notifications import show_error
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QDragLeaveEvent, QDropEvent

from napari_ultra.core.errors import UltraError
from napari_ultra.gui.plugin.reader import get_reader
from napari_ultra.gui.viewer.opening import open_path
from napari_ultra.gui.viewer.window import drop_targets
from napari_ultra.gui.viewer.workspace import workspace_of
from napari_ultra.gui.widgets.messages import explain


class DropOpener(QObject):
    """Opens slides, outlines and results at once. napari would ask, and offer its own reader."""

    def __init__(self, viewer: Viewer) -> None:
        targets = drop_targets(viewer)
        super().__init__(targets[0])
        self._viewer = viewer
        for target in targets:
            target.installEventFilter(self)

    def eventFilter(self, target: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QDropEvent):
            return False
        # After a move, the source may delete the file. X11 agrees on this while hovering.
        event.setDropAction(Qt.DropAction.CopyAction)
        if event.type() != QEvent.Type.Drop:
            return False
        data = event.mimeData()
        urls = data.urls() if data else []
        paths = [str(Path(url.toLocalFile())) for url in urls if url.isLocalFile()]
        if not paths or not all(map(get_reader, paths)):
            return False
        event.accept()
        assert target is not None
        target.event(QDragLeaveEvent())  # The welcome screen lights up under a drag.
        # Later, so that the file manager is not held up meanwhile.
        QTimer.singleShot(0, lambda: self._open(paths))
        return True

    def _open(self, paths: list[str]) -> None:
        for path in paths:
            try:
                open_path(workspace_of(self._viewer), Path(path))
            except (UltraError, OSError) as error:
                show_error(explain(error))
