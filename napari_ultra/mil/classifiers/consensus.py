"""A classifier that votes over refits of another."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from napari_ultra.mil.classifiers.base import MilClassifier
from napari_ultra.mil.classifiers.stack import Bags
from napari_ultra.mil.sampling import draw_subsamples


class Consensus(MilClassifier):
    """Refits `base` on `members` subsamples, each a `fraction` of the patients.

    An instance is positive when at least half of the members call it so. A bag's score is the
    mean of theirs. In a study the whole consensus is repeated on each subsample, so two
    consensus refits share no member and differ in their data as much as any other two refits.
    """

    def __init__(
        self, base: MilClassifier, members: int = 10, fraction: float = 0.8, random_state: int = 0
    ) -> None:
        self.base = base
        self.members = members
        self.fraction = fraction
        self.random_state = random_state

    def fit(self, bags: Bags, labels: ArrayLike, patients: ArrayLike | None = None) -> Self:
        checked = self._checked_labels(bags, labels)
        groups = np.arange(len(bags)) if patients is None else np.asarray(patients)
        rng = np.random.default_rng(self.random_state)
        self.members_ = [
            reseeded(self.base, int(rng.integers(2**31))).fit(
                [bags[index] for index in chosen], checked[chosen], groups[chosen]
            )
            for chosen in draw_subsamples(checked, groups, self.members, self.fraction, rng)
        ]
        self.fits_ = tuple(fit for member in self.members_ for fit in member.fits_)
        return self


def reseeded(classifier: MilClassifier, seed: int) -> MilClassifier:
    """An unfitted copy with its own random numbers, as a retraining would have."""
    copy = clone(classifier)
    return copy.set_params(random_state=seed) if "random_state" in copy.get_params() else copy
