"""Can the tile be judged? Flaws, stain, scale and familiarity, from ImageNet's features."""

from typing import NamedTuple

import numpy as np

from napari_ultra.model.layers import Weights, linear, logistic, product, standardised
from napari_ultra.model.outputs import Reason

# The outputs of the quality network are these, a logit of another stain, then the mean and the
# log of the deviation of log2_scale. Of several flaws the first is named.
FLAWS = (Reason.INK, Reason.FOLD, Reason.OUT_OF_FOCUS)
# The edge of a section can look like a fold, which therefore needs more.
_LEAST_CHANCES = (0.9, 0.98, 0.9)
_MOST_SCALE_DEVIATION = 0.4
# In multiples of the median on slides that training left out.
_MOST_UNFAMILIARITY = 8.0


class Quality(NamedTuple):
    """All (n,); see `Findings`. `unfamiliarity` is about 1 for a typical tile of a new slide."""

    reason: np.ndarray
    other_stain: np.ndarray
    log2_scale: np.ndarray
    unfamiliarity: np.ndarray

    def cleared(self, tiles: np.ndarray) -> "Quality":
        """With those of the mask `tiles` (n,) as typical H&E, which says nothing of its scale."""
        typical = 0, 0, np.nan, 1
        return Quality(*(np.where(tiles, *pair) for pair in zip(typical, self, strict=True)))


def judge_quality(weights: Weights, tissue: np.ndarray) -> Quality:
    """From `Features.tissue`."""
    values = standardised(weights, "quality", tissue)
    hidden = np.maximum(linear(weights, "quality.hidden", values), 0)
    *flaws, other_stain, scale, log_deviation = linear(weights, "quality.out", hidden).T
    # Mahalanobis' squared distance from the training tiles.
    whitened = product(values - weights["familiar.mean"], weights["familiar.whitening"])
    unfamiliarity = np.square(whitened).sum(axis=1)
    found = [logistic(own) >= least for own, least in zip(flaws, _LEAST_CHANCES, strict=True)]
    reason = np.select([*found, unfamiliarity > _MOST_UNFAMILIARITY], [*FLAWS, Reason.UNFAMILIAR])
    telling = (log_deviation <= np.log(_MOST_SCALE_DEVIATION)) & ~np.any(found, axis=0)
    return Quality(
        reason.astype(np.uint8),
        logistic(other_stain),
        np.where(telling, scale, np.nan),
        unfamiliarity,
    )
