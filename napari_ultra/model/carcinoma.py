"""Is the epithelium carcinoma? A prior from public data, corrected by a laboratory's answers.

The correction is a Gaussian process over ImageNet's features, fitted by Laplace's method
(Rasmussen and Williams 2006, algorithms 3.1 and 3.2).
"""

from typing import NamedTuple

import numpy as np

from napari_ultra.model.features import Features
from napari_ultra.model.layers import Weights, linear, logistic, product, ramp, standardised

MOST_ANSWERS = 5000
# Variances of the correction to the logit: over a whole laboratory, and among tiles that are alike.
_BROAD_VARIANCE, _NEAR_VARIANCE = 60.0, 8.0
# Mean squared differences of standardised features. Two tiles drawn at random differ by 2.
_BROAD_REACH, _NEAR_REACH = 4.0, 0.5
_TESTED_FROM, _TESTED_WITHIN = 0.8, 0.5
# Answers of one kind alone would move every tile of their laboratory that way.
_ANSWERS_OF_EACH_KIND = 5
_NEWTON_STEPS = 12
# The chances between which the score, and each end of its interval, goes from none of the
# epithelium to all of it.
_COUNTED, _COUNTED_LOW, _COUNTED_HIGH = (0.25, 0.6), (0.7, 0.9), (0.02, 0.06)
# Benign breast seldom fills more of a tile than this with epithelium.
_CROWDED_FROM = 0.35
# But adenosis can. So crowding adds this much at most to the logit: it only settles doubt.
_MOST_FOR_CROWDING = 1.0


def crowding(epithelium: np.ndarray) -> np.ndarray:
    """Much epithelium speaks for carcinoma. Little says nothing: treatment leaves little."""
    return (epithelium - _CROWDED_FROM).clip(0)


class Belief(NamedTuple):
    """All (n,): the chance of carcinoma, and the parts of the epithelium that are counted."""

    chance: np.ndarray
    counted: np.ndarray
    counted_low: np.ndarray
    counted_high: np.ndarray


class Classifier:
    """Fitted, on construction, to the answers that `weights` hold."""

    def __init__(self, weights: Weights, taught: Features, unfamiliarity: np.ndarray) -> None:
        self._weights = weights
        self._answers = answers = weights["taught.answers"].astype(float)
        self._points = standardised(weights, "carcinoma", taught.general)
        fewer = min(answers.sum(), (1 - answers).sum())
        self._broad = _BROAD_VARIANCE * min(1, fewer / _ANSWERS_OF_EACH_KIND)
        prior = self._prior(self._points, taught, unfamiliarity)
        kernel = self._kernel(self._distances(self._points))
        correction = self._pull = np.zeros(len(answers))
        for _ in range(_NEWTON_STEPS):
            chance = logistic(prior + correction)
            # Bounded below, which damps the step from a prior that is confidently wrong.
            curvature = np.maximum(chance * (1 - chance), 0.25 * np.abs(answers - chance))
            system = np.eye(len(answers)) + curvature[:, None] * kernel
            self._pull = np.linalg.solve(system, curvature * correction + answers - chance)
            correction = kernel @ self._pull

    def __call__(self, features: Features, unfamiliarity: np.ndarray) -> Belief:
        points = standardised(self._weights, "carcinoma", features.general)
        prior, distances = self._prior(points, features, unfamiliarity), self._distances(points)
        correction = product(self._kernel(distances), self._pull[None])[:, 0]
        # Nothing is known of the kind of whatever a stopped tile holds.
        before, chance = logistic(np.array([prior, prior + correction]) * ~features.stopped)

        def end(limits: tuple[float, float], answered: np.ndarray, inward: int) -> np.ndarray:
            """It moves outward freely, but inward only on tiles like one that was so answered."""
            old, new = ramp(before, *limits), ramp(chance, *limits)
            nearest = distances[:, answered].min(axis=1, initial=np.inf)
            tested = ramp(nearest, _TESTED_FROM, _TESTED_WITHIN)
            return np.where(inward * (new - old) > 0, old + tested * (new - old), new)

        low = end(_COUNTED_LOW, self._answers > 0.5, 1)
        high = end(_COUNTED_HIGH, self._answers < 0.5, -1)
        return Belief(chance, ramp(chance, *_COUNTED), low, high)

    def _prior(
        self, points: np.ndarray, features: Features, unfamiliarity: np.ndarray
    ) -> np.ndarray:
        """Less is assumed from the look of tissue that is less familiar."""
        look = linear(self._weights, "carcinoma.prior", np.column_stack([points, features.guess]))
        crowded = self._weights.get("carcinoma.crowding", 0) * crowding(features.likely)
        return look[:, 0] / np.maximum(unfamiliarity, 1) + crowded.clip(max=_MOST_FOR_CROWDING)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        squares = np.square(points).sum(axis=1)[:, None] + np.square(self._points).sum(axis=1)
        return (squares - 2 * product(points, self._points)).clip(0) / points.shape[1]

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        near = _NEAR_VARIANCE * np.exp(-distances / _NEAR_REACH)
        return near + self._broad * np.exp(-distances / _BROAD_REACH)
