"""The supervised instance classifiers inside simpleMIL and the mi- family."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from sklearn.svm import SVC

from napari_ultra.mil.classifiers.hinge import HingeSolver
from napari_ultra.mil.classifiers.kernels import (
    Kernel,
    blocks,
    similarities,
    squared_distances,
)
from napari_ultra.mil.classifiers.mapping import Mapping
from napari_ultra.mil.classifiers.rules import Neighbours, Plane, RbfPlane, Rule
from napari_ultra.mil.classifiers.stack import Stack

LearnerName = Literal["svm", "nm", "1nn"]
MAX_KERNEL_INSTANCES = 6000


class Learner(ABC):
    """Made for one set of training instances, and taught their labels again and again."""

    _outputs: np.ndarray  # Their scores, (instances,), since it last learnt.

    @abstractmethod
    def learn(self, labels: np.ndarray) -> None:
        """`labels` is bool (instances,)."""

    @abstractmethod
    def rule(self) -> Rule:
        """What it last learnt."""

    def training_calls(self) -> np.ndarray:
        """Which training instances it now calls positive."""
        return self._outputs > 0

    def training_scores(self, rows: np.ndarray) -> np.ndarray:
        """(rows,) for those training instances; above 0 is positive."""
        return self._outputs[rows]


class Svm(Learner):
    """A linear SVM, or an RBF one by Nyström's approximation."""

    def __init__(self, stack: Stack, kernel: Kernel, cost: float, seed: int) -> None:
        self._mapping = Mapping(stack.instances, kernel, seed)
        self._solver = HingeSolver(self._mapping.coordinates, cost)

    def learn(self, labels: np.ndarray) -> None:
        self._solver.solve(labels)
        self._outputs = self._solver.outputs

    def rule(self) -> Rule:
        return self._mapping.plane(self._solver.weights, self._solver.bias)


class ExactRbfSvm(Learner):
    """libsvm on the whole kernel matrix, for up to MAX_KERNEL_INSTANCES instances."""

    def __init__(self, stack: Stack, cost: float) -> None:
        self._cost = cost
        self._gram = similarities(stack.instances, stack.instances, "rbf").astype(np.float64)

    def learn(self, labels: np.ndarray) -> None:
        svm = SVC(kernel="precomputed", C=self._cost).fit(self._gram, labels)
        self._rule = rule = RbfPlane(svm.dual_coef_[0], svm.intercept_[0], rows=svm.support_)
        self._outputs = rule.weights @ self._gram[rule.rows] + rule.bias

    def rule(self) -> Rule:
        return self._rule


class NearestMean(Learner):
    """The score is half the difference between the squared distances to the two class means."""

    def __init__(self, stack: Stack) -> None:
        self._instances = stack.instances

    def learn(self, labels: np.ndarray) -> None:
        positive, negative = (
            (members / members.sum()).astype(np.float32) @ self._instances
            for members in (labels, ~labels)
        )
        weights = positive - negative
        self._rule = Plane(weights, -weights @ (positive + negative) / 2)
        self._outputs = self._instances @ weights + self._rule.bias

    def rule(self) -> Rule:
        return self._rule


class NearestNeighbour(Learner):
    """Goes by the nearest instance.

    A training instance is judged by other bags alone. Otherwise it would find itself, or the
    tile next to it, and no label would ever change.
    """

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._neighbours: np.ndarray | None = None

    def learn(self, labels: np.ndarray) -> None:
        self._labels = labels

    def training_calls(self) -> np.ndarray:
        if self._neighbours is None:
            rows = np.arange(len(self._labels))
            self._neighbours = np.concatenate(
                [self._to_other_bags(rows[b]).argmin(axis=1) for b in blocks(len(rows), len(rows))]
            )
        return self._labels[self._neighbours]

    def training_scores(self, rows: np.ndarray) -> np.ndarray:
        parts = blocks(len(rows), len(self._labels))
        margins = self.rule().margins
        return np.concatenate([margins(self._to_other_bags(rows[b])) for b in parts])

    def rule(self) -> Neighbours:
        return Neighbours(self._labels, rows=np.arange(len(self._labels)))

    def _to_other_bags(self, rows: np.ndarray) -> np.ndarray:
        instances, bag_of = self._stack.instances, self._stack.bag_of
        distances = squared_distances(instances[rows], instances)
        distances[bag_of[rows, None] == bag_of] = np.inf
        return distances
