"""Where things lie on the synthetic slide, in pixels."""

import numpy as np
from shapely import Polygon

UM_PER_PX = 0.5
WIDTH_PX, HEIGHT_PX = 7168, 5120


def _blob(x: float, y: float, rx: float, ry: float, seed: int, waves: int = 5) -> Polygon:
    """An ellipse with a wavy edge."""
    random = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 8 * waves, endpoint=False)
    radius = 1 + sum(
        0.13 / wave**1.2 * np.sin(wave * angle + random.uniform(0, 2 * np.pi))
        for wave in range(2, waves + 1)
    )
    corners = np.stack([x + rx * radius * np.cos(angle), y + ry * radius * np.sin(angle)], axis=1)
    return Polygon(corners.round())


SECTION = _blob(3650, 2560, 3050, 1980, seed=4, waves=90)
FAT = _blob(6000, 2300, 1450, 2300, seed=1, waves=12)
TUMOUR_BED = _blob(3150, 2350, 1450, 1250, seed=2)
STROMA_PATCH = _blob(1350, 3050, 330, 380, seed=3)
FAT_PATCH = _blob(5650, 2450, 480, 560, seed=5)

TUMOUR_FOCI = [(2800, 2050, 900, 1.0), (3750, 2850, 560, 0.7), (3900, 1750, 420, 0.5)]
"""x, y, radius and peak density."""
LYMPHOID_FOCI = [(2500, 3300, 260), (4250, 2250, 170), (3300, 1200, 150)]
"""x, y and radius."""
LOBULES = [(3500, 3950), (2550, 4050)]
