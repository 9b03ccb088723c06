"""Instances in coordinates in which a kernel's classifier is a plane."""

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular

from napari_ultra.mil.classifiers.kernels import Kernel, at_most, blocks, similarities
from napari_ultra.mil.classifiers.rules import Plane, RbfPlane

LANDMARKS = 1000


class Mapping:
    """`coordinates` are the instances' own, or for RBF Nyström's, from LANDMARKS of them.

    If `narrow`, features that outnumber those instances are projected on their span.
    """

    def __init__(
        self, instances: np.ndarray, kernel: Kernel, seed: int, narrow: bool = False
    ) -> None:
        self._kernel, self.coordinates = kernel, instances
        self._rows, self._basis = at_most(LANDMARKS, len(instances), seed), None
        if kernel == "linear" and narrow and instances.shape[1] > len(self._rows):
            self._basis = qr(instances[self._rows].T, mode="economic")[0]
            self.coordinates = instances @ self._basis
        elif kernel == "rbf":
            landmarks = instances[self._rows]
            exact = landmarks.astype(np.float64)
            gram = similarities(exact, exact, kernel) + 1e-4 * np.eye(len(exact))
            self._factor = cholesky(gram, lower=True).astype(np.float32)
            self.coordinates = np.empty((len(instances), len(landmarks)), np.float32)
            for block in blocks(*self.coordinates.shape):
                near = similarities(instances[block], landmarks, kernel)
                self.coordinates[block] = solve_triangular(self._factor, near.T, lower=True).T

    def plane(self, weights: np.ndarray, bias: float) -> Plane:
        """The rule that gives new instances `coordinates @ weights + bias`."""
        if self._kernel == "linear":
            weights = weights if self._basis is None else self._basis @ weights
            return Plane(weights.astype(np.float32), bias)
        weights = solve_triangular(self._factor, weights.astype(np.float64), "T", lower=True)
        return RbfPlane(weights, bias, rows=self._rows)
