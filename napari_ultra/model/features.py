"""What is kept of a tile by a model that finds epithelium: one row, in the order below."""

from typing import NamedTuple

import numpy as np

# The mask's area is taken at each of these shifts of its logits, from strict to generous.
AREA_SHIFTS = (-3.0, -1.5, 0.0, 1.5, 3.0)
TISSUE_WIDTH, GENERAL_WIDTH = 512, 896
_BRANCH_WIDTH = len(AREA_SHIFTS) + 2


class Features(NamedTuple):
    # (n, GENERAL_WIDTH): ImageNet's features over the whole tile, then those under the mask.
    general: np.ndarray
    tissue: np.ndarray  # (n, TISSUE_WIDTH), the first of those
    areas: np.ndarray  # (n, branches, shifts), the mask's mean at each of AREA_SHIFTS
    likely: np.ndarray  # (n,), the share of the mask's cells that are more likely than not
    guess: np.ndarray  # (n,), the segmenter's logit of carcinoma, under the mask

    @property
    def stopped(self) -> np.ndarray:
        """(n,): the gate let no further network see the tile, which has no general features."""
        return np.logical_not(self.general.any(axis=1))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Features":
        rows = rows.astype(np.float32)
        branches = (rows.shape[1] - GENERAL_WIDTH) // _BRANCH_WIDTH
        each = rows[:, GENERAL_WIDTH:].reshape(len(rows), branches, _BRANCH_WIDTH)
        general = rows[:, :GENERAL_WIDTH]
        likely, guess = each[..., -2].mean(axis=1), each[..., -1].mean(axis=1)
        return cls(general, general[:, :TISSUE_WIDTH], each[..., :-2], likely, guess)


def row_width(branches: int) -> int:
    """The length of a tile's row of features."""
    return GENERAL_WIDTH + branches * _BRANCH_WIDTH


def feature_rows(general: np.ndarray, branches: np.ndarray) -> np.ndarray:
    """The network's outputs as float16 rows, so that stored ones give the very same score."""
    flat = branches.reshape(len(branches), -1)
    return np.concatenate([general, flat], axis=1).astype(np.float16)
