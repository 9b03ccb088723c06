"""What every MIL classifier shares: bags in, standardised instances inside, two scores out."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from napari_ultra.core.errors import UltraError
from napari_ultra.mil.bags import check_classes, check_features
from napari_ultra.mil.classifiers.rules import Fit, Rule, joint_scores
from napari_ultra.mil.classifiers.stack import Bags, Scores, Stack


class MilClassifier(ClassifierMixin, BaseEstimator, ABC):
    """`bags` is a sequence of arrays, each (instances, features); labels are 0 and 1."""

    fits_: tuple[Fit, ...]  # All that it has learnt: one fit, or several that vote.

    @abstractmethod
    def fit(self, bags: Bags, labels: ArrayLike, patients: ArrayLike | None = None) -> Self:
        """Learn from bag labels. `patients` matters to classifiers that subsample the bags."""

    def scores(self, bags: Bags) -> Scores:
        """Bag and instance scores, in one pass."""
        check_is_fitted(self)
        check_features(bags)
        if (features := np.shape(bags[0])[1]) != self.n_features_in_:
            raise UltraError(
                f"These bags have {features} features, and the classifier learned from "
                f"{self.n_features_in_}. Describe both in the same way."
            )
        return joint_scores(self.fits_, bags)

    def decision_function(self, bags: Bags) -> np.ndarray:
        """float (bags,); above 0 means positive."""
        return self.scores(bags).bags

    def predict(self, bags: Bags) -> np.ndarray:
        """int (bags,), 0 or 1."""
        return (self.decision_function(bags) > 0).astype(int)

    def predict_instances(self, bags: Bags) -> list[np.ndarray]:
        """For each bag, its instances' labels: int (instances,), 0 or 1."""
        calls = (self.scores(bags).instances > 0).astype(int)
        return np.split(calls, np.cumsum([len(bag) for bag in bags])[:-1])

    def _checked_labels(self, bags: Bags, labels: ArrayLike) -> np.ndarray:
        check_features(bags)
        checked = check_classes(labels, len(bags))
        self.classes_ = np.array([0, 1])
        self.n_features_in_ = np.shape(bags[0])[1]
        return checked


class StandardisedClassifier(MilClassifier):
    """Scales each feature by the mean and spread of the instances that it was fitted on."""

    @abstractmethod
    def _fit(self, stack: Stack, labels: np.ndarray, patients: np.ndarray) -> Rule: ...

    def fit(self, bags: Bags, labels: ArrayLike, patients: ArrayLike | None = None) -> Self:
        checked = self._checked_labels(bags, labels)
        stack = Stack.of(bags)
        values = stack.instances
        mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        values -= mean
        spread = np.sqrt(np.einsum("ij,ij->j", values, values, dtype=np.float64) / len(values))
        # A constant feature taught nothing, so it counts for nothing in new bags either.
        varies = spread > np.finfo(np.float32).tiny
        gain = np.divide(1, spread, out=np.zeros_like(mean), where=varies)
        values *= gain
        groups = np.arange(len(bags)) if patients is None else np.asarray(patients)
        rule = self._fit(stack, checked, groups)
        pool = np.concatenate(bags, out=values)[rule.rows]
        self.fits_ = (Fit(mean, gain, replace(rule, rows=np.arange(len(pool))), pool),)
        return self
