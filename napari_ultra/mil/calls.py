"""What refits said of some bags. A study and its new bags are drawn and tabulated alike."""

from abc import ABC, abstractmethod

import numpy as np

from napari_ultra.mil.bags import Bag


class BagCalls(ABC):
    """Bags are given by their index in `bags`, and classifiers by name."""

    bags: tuple[Bag, ...]

    @property
    @abstractmethod
    def classifiers(self) -> tuple[str, ...]:
        """Their names."""

    @property
    @abstractmethod
    def refits(self) -> int:
        """How many judge each bag."""

    @abstractmethod
    def calls(self, classifier: str, bag: int) -> np.ndarray | None:
        """bool (refits, instances); None if no refit judged the bag."""

    @abstractmethod
    def bag_scores(self, classifier: str, bag: int) -> np.ndarray:
        """(refits,), above 0 for positive; NaN if no refit judged the bag."""

    def is_judged(self, bag: int) -> bool:
        """False for a bag of a study that no split held out."""
        return self.calls(self.classifiers[0], bag) is not None

    def positiveness(self, classifier: str, bag: int) -> np.ndarray:
        """How many refits call each instance positive, (instances,); NaN if none judged it."""
        calls = self.calls(classifier, bag)
        return np.full(self.bags[bag].size, np.nan) if calls is None else calls.sum(0, dtype=float)

    def votes(self, classifier: str, bag: int) -> float:
        """How many refits call the bag positive; NaN if none judged it."""
        scores = self.bag_scores(classifier, bag)
        return int((scores > 0).sum()) if self.is_judged(bag) else np.nan

    def bag_call(self, classifier: str, bag: int) -> bool | None:
        """Whether at least half of the refits call the bag positive."""
        return 2 * self.votes(classifier, bag) >= self.refits if self.is_judged(bag) else None
