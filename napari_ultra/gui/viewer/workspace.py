"""All that draws one viewer's case document. Docks read it, listen to it and send commands."""

from typing import Any
from weakref import WeakValueDictionary

from napari import Viewer

from napari_ultra.case.document import CaseDocument, Step
from napari_ultra.gui.viewer.ahead import ScoreAhead
from napari_ultra.gui.viewer.case_files import CaseFiles
from napari_ultra.gui.viewer.map_display import MapDisplay
from napari_ultra.gui.viewer.navigation import Navigation
from napari_ultra.gui.viewer.outlining import Outlining
from napari_ultra.gui.viewer.ruler import Ruler
from napari_ultra.gui.viewer.scorer import Scorer
from napari_ultra.gui.viewer.stage import Stage

# A workspace lives as long as its viewer, whose mouse callbacks hold it.
_workspaces: "WeakValueDictionary[int, Workspace]" = WeakValueDictionary()


def workspace_of(viewer: Viewer) -> "Workspace":
    viewer = getattr(viewer, "__wrapped__", viewer)  # Docks are handed a proxy.
    return _workspaces.get(id(viewer)) or _workspaces.setdefault(id(viewer), Workspace(viewer))


class Workspace(Stage):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer, CaseDocument())
        self.outlining = Outlining(self)
        self.scorer = Scorer(self)
        self.ahead = ScoreAhead(self, self.scorer)
        self.display = MapDisplay(self, self.scorer)
        self.ruler = Ruler(self)
        self.navigation = Navigation(self, self.ruler)
        self.files = CaseFiles(self, self.scorer)
        viewer.layers.events.removed.connect(self._stop_scoring)
        for layer in list(viewer.layers):
            self.take(layer)
            self.outlining.take(layer)

    def undo(self) -> None:
        self._reveal(self.document.undo())

    def redo(self) -> None:
        self._reveal(self.document.redo())

    def _reveal(self, step: Step) -> None:
        """Nothing is taken back out of sight."""
        if step.key is not None and self.layer_of(step.key) is not None:
            self.show(step.key)
            if step.tile is not None:
                self.go_to_tile(step.key, step.tile)

    def _stop_scoring(self, event: Any) -> None:
        self.scorer.stop_for(self.key_of(event.value) or self.outlining.key_of(event.value))
