"""What a pathologist said of one tile, as targets for the mask and the score."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_ultra.model.description import Box
from napari_ultra.model.layers import ramp
from napari_ultra.model.outputs import Prediction

# With less epithelium than this, a tile says nothing of its kind.
LEAST_EPITHELIUM = 0.01
# A label between these shares of the tile's epithelium goes from "benign" to "carcinoma".
CARCINOMA_SHARES = (0.0, 0.3)
# Outlines speak for a tile's epithelium if they hold this much of it.
_LEAST_OUTLINED = 0.25


class Marks(NamedTuple):
    """The share of each of the mask's cells (y, x) that is so marked. They add up to 1 at most."""

    traced: np.ndarray  # All of it is carcinoma.
    carcinoma: np.ndarray  # Whatever epithelium it holds is carcinoma.
    benign: np.ndarray  # Whatever epithelium it holds is benign.
    clear: np.ndarray  # It holds no epithelium.


@dataclass(frozen=True, eq=False)
class Lesson:
    """A tile with its `marks`, or else with a cellularity `tc` for the whole of it."""

    patient: str
    slide_name: str
    slide_fingerprint: str
    box_px: Box
    pixels: np.ndarray  # (y, x, RGB), as the model takes them
    marks: Marks
    tc: float | None
    before: Prediction  # Of this tile alone, by the model that is to be taught.

    @cached_property
    def mask(self) -> np.ndarray:
        """The chance of epithelium (y, x) before teaching."""
        assert self.before.masks is not None
        return self.before.masks[0].astype(np.float32) / 255

    @property
    def epithelium(self) -> float:
        assert self.before.findings is not None
        return float(self.before.findings.epithelium[0])

    @cached_property
    def known(self) -> np.ndarray:
        """The share of each cell that the lesson speaks of."""
        return np.sum(self.marks, axis=0) if self.tc is None else np.ones_like(self.mask)

    @cached_property
    def carcinoma(self) -> float:
        """The share of the tile that is known to be carcinoma."""
        if self.tc is not None:
            return self.tc
        found = self.epithelium * _part(self.mask, self.marks.carcinoma)
        return float(self.marks.traced.mean() + found)

    @cached_property
    def answer(self) -> float | None:
        """How much of its epithelium is carcinoma, from 0 to 1, if the lesson tells."""
        if self.tc is not None:
            if (most := max(self.epithelium, self.tc)) < LEAST_EPITHELIUM:
                return None
            return float(ramp(np.array(self.tc / most), *CARCINOMA_SHARES))
        outlined = self.carcinoma + self.epithelium * _part(self.mask, self.marks.benign)
        rest = self.epithelium * _part(self.mask, 1 - self.known)
        is_telling = outlined >= max(LEAST_EPITHELIUM, _LEAST_OUTLINED * (outlined + rest))
        return self.carcinoma / outlined if is_telling else None

    @property
    def area(self) -> float | None:
        """What the mask's mean should be, where a cellularity tells: all of it is carcinoma."""
        if self.tc is None or self.answer != 1:
            return None
        return float(np.clip(self.tc + self.mask.mean() - self.epithelium, 0, 1))

    @property
    def teaches_mask(self) -> bool:
        return bool(self.marks.traced.any() or self.marks.clear.any()) or self.area is not None

    def error(self, prediction: Prediction) -> float:
        """Of the carcinoma in the known part, as a share of the tile. The mask shares it out."""
        assert prediction.masks is not None
        part = _part(prediction.masks[0], self.known) if self.tc is None else 1
        return abs(float(prediction.tc[0]) * part - self.carcinoma)

    def misplaced(self, prediction: Prediction) -> float:
        """The share of the tile where the mask contradicts what was traced or is clear."""
        assert prediction.masks is not None
        is_found = prediction.masks[0] > 127
        return float(np.where(is_found, self.marks.clear, self.marks.traced).mean())


def _part(mask: np.ndarray, cover: np.ndarray) -> float:
    """How much of a mask's weight lies under `cover`."""
    return float((mask * cover).sum() / total if (total := mask.sum()) else cover.mean())
