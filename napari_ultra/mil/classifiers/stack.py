"""Bags as one array, and the scores that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

Bags = Sequence[np.ndarray]


class Scores(NamedTuple):
    """A score for each bag, and for each instance in the bags' order. Above 0 means positive."""

    bags: np.ndarray
    instances: np.ndarray


@dataclass(frozen=True, eq=False)
class Stack:
    """The instances of several bags in one float32 array, (instances, features)."""

    instances: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, bags: Bags) -> Self:
        """A copy, which may be scaled in place."""
        return cls(np.concatenate(bags, dtype=np.float32), np.array([len(bag) for bag in bags]))

    @cached_property
    def starts(self) -> np.ndarray:
        """The row of each bag's first instance, (bags,)."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def bag_of(self) -> np.ndarray:
        """Each instance's bag, (instances,)."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def highest(self, values: np.ndarray) -> np.ndarray:
        """Each bag's maximum: (instances, ...) -> (bags, ...)."""
        return np.maximum.reduceat(values, self.starts)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each bag's sum: (instances, ...) -> (bags, ...)."""
        return np.add.reduceat(values, self.starts)

    def top_mean(self, values: np.ndarray, share: float) -> np.ndarray:
        """The mean of each bag's highest `share`, one at least: (instances, ...) -> (bags, ...)."""
        parts = (np.sort(part, axis=0) for part in self.split(values))
        return np.array([part[-max(1, round(share * len(part))) :].mean(axis=0) for part in parts])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """(instances, ...) -> one view for each bag."""
        return np.split(values, self.starts[1:])
