"""Which tiles make a focus."""

import pytest

from napari_ultra.slides import slide_from_arrays
from tests.case.planted import TILE, section, speckled


@pytest.mark.parametrize(("extra_px", "foci"), [(1, []), (32, [(0, 1)])])
def test_a_hairline_at_the_edge_of_the_image_is_no_focus(extra_px, foci):
    slide = slide_from_arrays([speckled(TILE, 2 * TILE)[:, : TILE + extra_px]], "a", 1.0)
    own = section([[0, 0.4]], slide=slide)
    assert list(own.foci) == foci
    assert len(own.proposed_beds) == len(foci)
