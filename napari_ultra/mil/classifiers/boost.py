"""MILBoost (Viola, Platt and Zhang 2005): decision stumps under a noisy-or bag likelihood."""

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csc_array
from scipy.special import expit

from napari_ultra.mil.classifiers.base import Scores, Stack, StandardisedClassifier
from napari_ultra.mil.workers import checkpoint

THRESHOLDS = 127
# Data that one stump separates would have an endless step.
_MAX_STEP = 2.0
_TINY = 1e-300


class MILBoost(StandardisedClassifier):
    """Each round adds the stump that best follows the likelihood's gradient, by a line search.

    An instance's score is its log odds. A bag is positive unless all its instances are negative,
    and its score is the log odds of that. After `fit`, stump i adds `steps_[i]` where feature
    `features_[i]` is above `thresholds_[i]`, and subtracts it elsewhere.
    """

    def __init__(self, rounds: int = 100) -> None:
        self.rounds = rounds

    def _fit(self, stack: Stack, labels: np.ndarray) -> None:
        stumps = _StumpFinder(stack.instances)
        # At this start a bag of average size is as likely positive as not, however large.
        self.bias_ = float(np.log(np.expm1(np.log(2) / stack.sizes.mean())))
        scores = np.full(len(stack.instances), self.bias_)
        self.features_ = np.zeros(self.rounds, int)
        self.thresholds_, self.steps_ = np.zeros((2, self.rounds), np.float32)
        for index in range(self.rounds):
            checkpoint()
            weights = _gradient(stack, labels, scores)
            feature, threshold = stumps.best(weights)
            votes = np.where(stack.instances[:, feature] > threshold, 1.0, -1.0)
            sign = np.sign(weights @ votes)
            step = sign * _line_search(stack, labels, scores, sign * votes)
            scores += step * votes
            self.features_[index], self.thresholds_[index] = feature, threshold
            self.steps_[index] = step

    def _scores(self, stack: Stack) -> Scores:
        votes = np.where(stack.instances[:, self.features_] > self.thresholds_, 1.0, -1.0)
        scores = self.bias_ + votes @ self.steps_
        evidence = _evidence(stack, scores)
        return Scores(evidence + np.log(-np.expm1(-evidence)), scores)


class _StumpFinder:
    """Tries THRESHOLDS cuts in each feature: at quantiles, denser in the tails, where rare
    positive instances lie."""

    def __init__(self, instances: np.ndarray) -> None:
        count, features = instances.shape
        quantiles = (1 - np.cos(np.linspace(0, np.pi, THRESHOLDS))) / 2
        ranks = (quantiles * (count - 1)).astype(int)
        self._cuts = np.empty((features, THRESHOLDS), np.float32)
        bins = np.empty((count, features), np.int32)
        for feature in range(features):
            values = np.ascontiguousarray(instances[:, feature])
            ordered = np.sort(values)
            # Halfway to the next value up, so that new instances meet a cut in the gap.
            above = np.searchsorted(ordered, ordered[ranks], "right").clip(max=count - 1)
            self._cuts[feature] = (ordered[ranks] + ordered[above]) / 2
            bins[:, feature] = np.searchsorted(self._cuts[feature], values)
        bins += np.arange(features, dtype=np.int32) * (THRESHOLDS + 1)
        starts = np.arange(0, bins.size + 1, features, dtype=np.int32)
        self._members = csc_array(
            (np.ones(bins.size, np.float32), bins.ravel(), starts),
            shape=(features * (THRESHOLDS + 1), count),
        )

    def best(self, weights: np.ndarray) -> tuple[int, float]:
        scaled = (weights / max(np.abs(weights).max(), _TINY)).astype(np.float32)
        scaled[np.abs(scaled) < 1e-12] = 0  # Subnormal numbers are slow to add.
        below = (self._members @ scaled).reshape(len(self._cuts), -1)[:, :-1].cumsum(axis=1)
        edges = np.abs(scaled.sum() - 2 * below)
        feature, cut = np.unravel_index(edges.argmax(), edges.shape)
        return int(feature), float(self._cuts[feature, cut])


def _evidence(stack: Stack, scores: np.ndarray) -> np.ndarray:
    """For each bag, -log of the chance that all its instances are negative."""
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
    return np.maximum(stack.total(softplus), _TINY)


def _gradient(stack: Stack, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    evidence = _evidence(stack, scores)
    odds_against = np.exp(-evidence) / -np.expm1(-evidence)
    return np.where(labels, odds_against, -1)[stack.bag_of] * expit(scores)


def _line_search(stack: Stack, labels: np.ndarray, scores: np.ndarray, votes: np.ndarray) -> float:
    def slope(step: float) -> float:
        return _gradient(stack, labels, scores + step * votes) @ votes

    if slope(0) <= 0:
        return 0.0
    return _MAX_STEP if slope(_MAX_STEP) >= 0 else brentq(slope, 0, _MAX_STEP, xtol=1e-3)
