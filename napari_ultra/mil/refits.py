"""The refits that a study keeps, to judge new bags with."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_ultra.mil.bags import FeatureRecord
from napari_ultra.mil.classifiers.rules import Fit, joint_scores
from napari_ultra.mil.classifiers.stack import Bags, Scores


@dataclass(frozen=True, eq=False)
class Refit:
    """A classifier as it was trained on one subsample."""

    fits: tuple[Fit, ...]
    threshold: float  # For its bag scores.

    def scores(self, bags: Bags) -> Scores:
        """(bags,) less the threshold, and (instances,). Above 0 is positive in both."""
        scores = joint_scores(self.fits, bags)
        return Scores(scores.bags.astype(np.float64) - self.threshold, scores.instances)


@dataclass(frozen=True, eq=False)
class KeptRefits:
    """All that it takes to judge new bags."""

    features: FeatureRecord  # What they must be given.
    pool: np.ndarray  # (instances, features): the one `pool` of all their fits.
    by_classifier: Mapping[str, Sequence[Refit]]


class ExemplarPool:
    """Holds each exemplar once: every 1-NN refit would keep most of the study's features."""

    def __init__(self, features: int) -> None:
        self._features = features
        self._rows: dict[bytes, int] = {}
        self._adding = threading.Lock()

    def take_from(self, fit: Fit) -> Fit:
        """`fit` with rows of this pool. It can score again once its `pool` is `array()`."""
        with self._adding:
            exemplars = (row.tobytes() for row in fit.pool[fit.rule.rows])
            rows = [self._rows.setdefault(row, len(self._rows)) for row in exemplars]
        return replace(fit, rule=replace(fit.rule, rows=np.array(rows, int)), pool=np.zeros(0))

    def array(self) -> np.ndarray:
        """float32 (exemplars, features), not standardised."""
        return np.frombuffer(b"".join(self._rows), np.float32).reshape(-1, self._features)
