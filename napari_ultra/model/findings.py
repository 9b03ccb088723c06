"""TC from two answers: how much of the tile is epithelium, and whether that is carcinoma."""

from dataclasses import replace

import numpy as np

from napari_ultra.model.carcinoma import Classifier
from napari_ultra.model.description import Description
from napari_ultra.model.features import AREA_SHIFTS, Features
from napari_ultra.model.heads import read_heads
from napari_ultra.model.layers import Weights, ramp
from napari_ultra.model.outputs import Findings, Prediction
from napari_ultra.model.quality import judge_quality
from napari_ultra.model.readout import label_distribution

# The heads' bins are a point apart, so below these shares the mask's own area is the score.
_FEW_CELLS = (0.01, 0.05)
# The mask's area at these shifts bounds such a score.
_STRICT, _GENEROUS = AREA_SHIFTS.index(-3), AREA_SHIFTS.index(1.5)
# A speck smaller than one cell, as a share of the tile, is no epithelium.
_SPECK = (0.0005, 0.002)


def read_epithelium(
    description: Description, weights: Weights, features: Features, unfamiliarity: np.ndarray
) -> Prediction:
    """What ULTRA's heads give if all the epithelium is carcinoma."""
    heads = read_heads(description, weights, features.areas)
    areas, many = features.areas.mean(axis=1), ramp(features.likely, *_FEW_CELLS)
    few = features.likely * ramp(features.likely, *_SPECK)
    tc = many * heads.tc + (1 - many) * few
    reach = description.calibration.scale * heads.spread * np.sqrt(np.maximum(unfamiliarity, 1))
    low = many * (heads.tc - reach)
    high = many * (heads.tc + reach) + (1 - many) * areas[:, _GENEROUS]
    # Where the mask or a laboratory's own scale disagrees with the score, the interval holds both.
    scaled = (tc * weights["taught.gain"]).clip(0, 1)
    low, high = (
        np.min([low + (1 - many) * areas[:, _STRICT], tc, scaled, few], axis=0).clip(0),
        np.max([high, high + scaled - tc, scaled, few], axis=0).clip(max=1),
    )
    return replace(heads, tc=scaled, tc_low=low, tc_high=high)


def read_findings(
    description: Description, weights: Weights, classifier: Classifier, rows: np.ndarray
) -> Prediction:
    """Score tiles from their feature rows."""
    features = Features.of(rows)
    quality = judge_quality(weights, features.tissue).cleared(features.stopped)
    whole = read_epithelium(description, weights, features, quality.unfamiliarity)
    belief = classifier(features, quality.unfamiliarity)
    tc = whole.tc * belief.counted
    chance = belief.chance[:, None]
    benign = (1 - chance) * label_distribution(np.zeros(1), description.architecture.sigma)
    return Prediction(
        tc=tc,
        tc_low=np.minimum(whole.tc_low * belief.counted_low, tc),
        tc_high=np.maximum(whole.tc_high * belief.counted_high, tc),
        spread=whole.spread,
        regression=whole.regression * belief.counted,
        distribution=chance * whole.distribution + benign,
        branch_distributions=chance[:, None] * whole.branch_distributions + benign[:, None],
        findings=Findings(
            epithelium=whole.tc,
            epithelium_low=whole.tc_low,
            epithelium_high=whole.tc_high,
            carcinoma=belief.chance,
            counted=belief.counted,
            reason=quality.reason,
            other_stain=quality.other_stain,
            log2_scale=quality.log2_scale,
        ),
        features=rows.astype(np.float16),
    )
