import math

import numpy as np
import pytest
import shapely
from shapely.affinity import rotate, scale

from napari_ultra.case.diameters import measure_diameters


@pytest.mark.parametrize("degrees", [0, 30, 90, 145])
def test_an_ellipse_gives_its_axes(degrees):
    circle = shapely.Point(50_000, 50_000).buffer(1, quad_segs=5000)
    measured = measure_diameters(rotate(scale(circle, 18_000, 7000), degrees), (0.5, 0.5))
    assert (measured.d1_mm, measured.d2_mm) == pytest.approx((18, 7), abs=0.005)
    along, across = (np.subtract(*ends) for ends in (measured.d1_ends_px, measured.d2_ends_px))
    assert np.hypot(*along) == pytest.approx(36_000, abs=10)
    assert np.hypot(*across) == pytest.approx(14_000, abs=10)
    assert along @ across / (36_000 * 14_000) == pytest.approx(0, abs=1e-9)


def test_a_long_rectangle_is_not_made_wide_by_its_slanted_diagonal():
    measured = measure_diameters(shapely.box(0, 0, 30_000, 10_000), (1, 1))
    diagonal = math.hypot(30, 10)
    assert (measured.d1_mm, measured.d2_mm) == pytest.approx((diagonal, 10 * diagonal / 30))


def test_oblong_pixels():
    diamond = shapely.Polygon([(0, 1000), (1000, 0), (2000, 1000), (1000, 2000)])
    measured = measure_diameters(diamond, (1, 3))
    assert (measured.d1_mm, measured.d2_mm) == pytest.approx((6, 2))
    np.testing.assert_allclose(sorted(measured.d1_ends_px), [(1000, 0), (1000, 2000)])
