"""Keep what the answers taught. A version 1 model is adapted to the verdicts instead."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from napari_ultra.case.adapting import adapt_to_case, valued_tiles
from napari_ultra.case.teaching import keep_taught
from napari_ultra.gui.docks.dock import Panel
from napari_ultra.gui.viewer.workspace import Workspace
from napari_ultra.gui.widgets.controls import ask_folder, button, label, lay_out, show_text
from napari_ultra.gui.widgets.tasks import TaskPanel, one_step
from napari_ultra.ultra.calibration import LEAST_TILES

if TYPE_CHECKING:
    from napari_ultra.ultra.adapt import Adaptation


class TeachingPanel(Panel):
    def __init__(self, workspace: Workspace, tasks: TaskPanel) -> None:
        super().__init__(workspace, tasks)
        self._keeper = button(
            "Keep what was taught…",
            "Save the model with your answers, to choose it in later cases",
            partial(self._start, "taught"),
            self._not_taught,
        )
        self._adapter = button(
            "Adapt model…",
            "Fit a copy of the model to the tiles that you accepted or corrected, and test it on "
            "tiles that it was not fitted to. You choose the folder to keep it in.",
            partial(self._start, "adapted"),
            self._too_few,
        )
        self.outcome = label()
        self.outcome.hide()
        lay_out(self, self._keeper, self._adapter, self.outcome)

    def refresh(self) -> None:
        self._keeper.setVisible(self.document.takes_answers)
        self._adapter.setVisible(not self.document.takes_answers)

    def _not_taught(self) -> str | None:
        is_taught = any(section.teaching for section in self.document.case.sections)
        return self.busy() if is_taught else "Mark some tiles as benign or carcinoma first"

    def _too_few(self) -> str | None:
        done = len(valued_tiles(self.document.case))
        too_few = f"Accept or correct {LEAST_TILES} tiles first; you have done {done}"
        return too_few if done < LEAST_TILES else self.busy()

    def _start(self, word: str) -> None:
        if (folder := ask_folder(self, f"Choose the folder to keep the {word} model in")) is None:
            return
        out = next(path for n in count(1) if not (path := folder / f"{word}-{n}").exists())
        self.outcome.hide()
        with self.tasks.reporting():
            if self.document.takes_answers:
                models = self.document.taught_model, self.document.model
                keep = partial(keep_taught, self.document.case, *models, out)
                work = one_step("Saving", keep)
                self.tasks.start(work, lambda _: self._show_kept(out))
            else:
                adapting = adapt_to_case(self.document.case, self.document.model, out)
                self.tasks.start(adapting, self._show_adapted)

    def _show_kept(self, out: Path) -> None:
        self.tasks.say(f"Saved as {out.name}. In a later case: Slides > Settings > Choose model.")

    def _show_adapted(self, adaptation: "Adaptation") -> None:
        before, after = adaptation.error_before * 100, adaptation.error_after * 100
        text = (
            f"Mean error on your tiles: {before:.1f} points before, {after:.1f} after (held out)."
        )
        if adaptation.model is None:
            text += " That is no better, so the model stays as it is."
        else:
            self.document.use_model(adaptation.model)
            text += f" Saved as {adaptation.model.name}, now this case's model."
        show_text(self.outcome, text)
