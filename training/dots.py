"""Tumour area derived from one dot for each nucleus."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

_NEIGHBOURHOOD = 12


@dataclass(frozen=True)
class Derivation:
    """A pixel is tumour if its nearest nucleus is a tumour nucleus within that cell's reach.

    The reach is `reach` x the local cell spacing, kept within `reach_um`, so large cells claim
    more. A triangle of neighbouring tumour nuclei with no side over `sheet` x the spacing is
    filled, which closes solid sheets. The spacing is the median, over the 12 closest tumour
    cells, of the distance to the next nucleus.
    """

    reach: float = 0.8
    sheet: float = 4.0
    reach_um: tuple[float, float] = (6.0, 24.0)

    def mask(
        self, dots_yx: np.ndarray, is_tumour: np.ndarray, shape: tuple[int, int], um_per_px: float
    ) -> np.ndarray:
        if not is_tumour.any():
            return np.zeros(shape, bool)
        dots_um = dots_yx * um_per_px
        pixels_um = np.indices(shape).reshape(2, -1).T * um_per_px
        spacing_um = _local_spacing(dots_um, is_tumour)

        distance_um, nearest = KDTree(dots_um).query(pixels_um)
        reach_um = (self.reach * spacing_um).clip(*self.reach_um)
        in_reach = is_tumour[nearest] & (distance_um <= reach_um[nearest])

        mesh = Delaunay(dots_um)
        corners = dots_um[mesh.simplices]
        longest_um = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
        small = longest_um <= self.sheet * spacing_um[mesh.simplices].mean(axis=1)
        solid = small & is_tumour[mesh.simplices].all(axis=1)
        triangle = mesh.find_simplex(pixels_um)
        return (in_reach | ((triangle >= 0) & solid[triangle])).reshape(shape)


FIXED_RADIUS = Derivation(sheet=0.0, reach_um=(10.0, 10.0))


def _local_spacing(dots_um: np.ndarray, is_tumour: np.ndarray) -> np.ndarray:
    tumour_um = dots_um[is_tumour]
    to_next_um = KDTree(dots_um).query(tumour_um, k=2)[0][:, 1]
    ranks = range(1, min(_NEIGHBOURHOOD, len(tumour_um)) + 1)
    _, closest = KDTree(tumour_um).query(dots_um, k=list(ranks))
    return np.median(to_next_um[closest], axis=1)
