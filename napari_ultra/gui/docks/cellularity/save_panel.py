"""Buttons to save the current slide's tiles, picture and outlines."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari_ultra.case.case import Case
from napari_ultra.case.exports.board import board_figure
from napari_ultra.case.exports.sheets import reviewed_tiles
from napari_ultra.case.section import Section
from napari_ultra.core.files import atomic_path
from napari_ultra.core.tables import write_sheet
from napari_ultra.drawing.colours import ColourScale
from napari_ultra.drawing.picture import save_picture
from napari_ultra.gui.docks.dock import Panel
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import ask_save_path, button, heading, lay_out, row
from napari_ultra.gui.widgets.tasks import TaskPanel, one_step
from napari_ultra.slides import write_outlines


def _write_table(section: Section, path: Path, *_: object) -> None:
    with atomic_path(path) as draft:
        write_sheet(reviewed_tiles(section), draft)


def _write_picture(section: Section, path: Path, scale: ColourScale, case: Case) -> None:
    own = case if section in case.sections else Case((section,))  # One that lies aside has no RCB.
    save_picture(board_figure(own, section, scale), path)


def _write_outlines(section: Section, path: Path, *_: object) -> None:
    write_outlines(section.outlines, path, section.slide)


_FILES = (
    ("Table", "Save every tile's score as a CSV table", "tiles", ".csv", _write_table),
    ("Picture", "Save the slide with its map as a PNG picture", "map", ".png", _write_picture),
    ("Outlines", "Save the outlines for QuPath", "outlines", ".geojson", _write_outlines),
)


class SavePanel(Panel):
    def __init__(self, workspace: Workspace, tasks: TaskPanel) -> None:
        super().__init__(workspace, tasks)
        buttons = (
            button(
                text, tooltip, partial(self._save, word, end, write), partial(self._obstacle, text)
            )
            for text, tooltip, word, end, write in _FILES
        )
        lay_out(self, row(heading("Save"), *buttons))

    def _obstacle(self, text: str) -> str | None:
        mistyped = self.workspace.files.typing_problem if text == "Picture" else None
        return (
            (self.no_outline() if text == "Outlines" else self.no_map()) or mistyped or self.busy()
        )

    def _save(self, word: str, extension: str, write: Callable[..., None]) -> None:
        section = self.workspace.current
        assert section is not None
        if path := ask_save_path(self, "Save", f"{section.stem} {word}", extension):
            if section.path is not None and path.resolve() == section.path.resolve():
                self.tasks.warn(f"{path.name} is the slide itself. Choose another name.")
                return
            shown = self.workspace.display.scale, self.document.case
            work = one_step("Saving", partial(write, section, path, *shown))
            self.tasks.start(work, lambda _: self.tasks.say(f"Saved {path.name}."))
