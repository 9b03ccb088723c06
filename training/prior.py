"""What public data say of benign against carcinoma, before a laboratory has answered."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from napari_ultra.model.carcinoma import crowding
from napari_ultra.model.features import TISSUE_WIDTH, Features
from training.balance import KINDS
from training.keeping import Arrays
from training.sources import Field

_LEAST_EPITHELIUM = 0.03
_INVERSE_PENALTY = 0.003


def fit_crowding(fields: Sequence[Field]) -> Arrays:
    """The weight of much epithelium, from the breast alone: a benign pancreas is full of it."""
    breast = [f for f in fields if f.source != "atlas" and f.kind in KINDS]
    crowded = crowding(np.array([[field.mask.mean()] for field in breast]))
    linear = LogisticRegression(C=10, class_weight="balanced")
    return {
        "carcinoma.crowding": linear.fit(crowded, [f.kind == "carcinoma" for f in breast]).coef_[0]
    }


def fit_prior(examples: Arrays) -> Arrays:
    """The weights named `carcinoma.*`: the sum of the segmenter's logit and a linear model's."""
    epithelium, benign, carcinoma = examples["targets"].T
    rows = (epithelium >= _LEAST_EPITHELIUM) & (benign + carcinoma > 0)
    features, is_carcinoma = Features.of(examples["features"][rows]), (carcinoma > benign)[rows]
    roots = np.sqrt(features.general)
    mean, deviation = roots.mean(axis=0), roots.std(axis=0) + 0.01
    weights = ((benign + carcinoma)[rows] / epithelium[rows]) * np.sqrt(epithelium[rows])
    weights /= weights.mean()
    # A mean of networks is too timid, and the first of them saw no benign epithelium.
    guess = LogisticRegression().fit(features.guess[:, None], is_carcinoma, weights)
    # The whole tile's features are left to teaching: here they would name the source.
    under_mask = ((roots - mean) / deviation)[:, TISSUE_WIDTH:]
    linear = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(
        under_mask, is_carcinoma, weights
    )
    weight = np.r_[np.zeros(TISSUE_WIDTH), linear.coef_[0], guess.coef_[0]]
    return {
        "carcinoma.mean": mean,
        "carcinoma.deviation": deviation,
        "carcinoma.prior.weight": weight[None],
        "carcinoma.prior.bias": linear.intercept_ + guess.intercept_,
    }
