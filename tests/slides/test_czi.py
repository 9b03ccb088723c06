import numpy as np
import pytest
from pylibCZIrw import czi

from napari_ultra.progress import finish
from napari_ultra.slides import SlideError, detect_tissue, is_slide, open_scenes, open_slide


@pytest.fixture
def write(tmp_path):
    """Write blocks (RGB or grey pixels, the options of `CziWriter.write`) at 0.25 µm/px."""

    def write(*blocks):
        with czi.create_czi(str(tmp_path / "a.czi"), compression_options="zstd0:") as file:
            for pixels, options in blocks:
                file.write(np.ascontiguousarray(pixels[..., ::-1]), **options)
            file.write_metadata(scale_x=0.25e-6, scale_y=0.25e-6)
        return tmp_path / "a.czi"

    return write


def test_scenes_of_a_mosaic_with_glass_where_nothing_was_scanned(write, picture):
    path = write(
        (picture, {"location": (-5000, 70), "scene": 0}),
        (picture, {"location": (-2600, 1270), "scene": 0}),
        (picture[:200], {"location": (9000, 0), "scene": 1}),
    )
    expected = np.full((1800, 3200, 3), 255, np.uint8)
    expected[:600, :800] = expected[1200:, 2400:] = picture
    mosaic, small = open_scenes(path)
    assert is_slide(path)
    assert mosaic.um_per_px == pytest.approx(0.25)
    assert mosaic.fingerprint != small.fingerprint
    np.testing.assert_array_equal(open_slide(path).display_levels[0], expected)  # In threads.
    np.testing.assert_array_equal(mosaic.levels[0], expected)
    np.testing.assert_array_equal(small.levels[0], picture[:200])
    assert np.abs(np.asarray(mosaic.levels[1], int) - expected[::16, ::16]).mean() < 3
    tissue = finish(detect_tissue(mosaic))
    assert (tissue[0, 0], tissue[0, -1], tissue[-1, 0], tissue[-1, -1]) == (1, 0, 0, 1)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_the_middle_plane_at_any_depth(write, picture, bits):
    pixels = picture if bits == 8 else (picture * ((2**bits - 1) / 255)).round().astype(np.uint16)
    planes = [(pixels // (1 + abs(z - 1)), {"plane": {"Z": z}}) for z in range(3)]
    np.testing.assert_array_equal(open_slide(write(*planes)).levels[0], picture)


def test_fluorescence_is_not_scored(write, picture):
    with pytest.raises(SlideError, match="fluorescence"):
        open_slide(write((picture[..., :1], {}))).require_scorable()


def test_a_file_that_is_cut_short_is_refused(write, picture):
    path = write((picture, {}))
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(SlideError, match=r"a\.czi.*copy it again"):
        open_slide(path)
