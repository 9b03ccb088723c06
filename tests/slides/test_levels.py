import gc
import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from PIL import Image

from napari_ultra.slides import Slide, open_slide, slide_from_arrays
from napari_ultra.slides.level import CACHE_BYTES, Level
from napari_ultra.slides.source import Source

NOISE = np.random.default_rng(0).integers(70, 186, (600, 700, 3), np.uint8)


def centre_of_dark(pixels):
    """(x, y) as shares of the picture's width and height."""
    rows, columns = np.nonzero(pixels[..., 1] < 128)
    return (columns.mean() + 0.5) / pixels.shape[1], (rows.mean() + 0.5) / pixels.shape[0]


@given(
    x=st.floats(0, 300),
    y=st.floats(0, 300),
    width=st.floats(20, 400),
    height=st.floats(20, 300),
    size=st.tuples(st.integers(112, 150), st.integers(84, 150)),
)
def test_a_region_is_pillows_lanczos_of_the_whole_image(x, y, width, height, size):
    box = (x, y, x + width, y + height)
    expected = np.asarray(Image.fromarray(NOISE).resize(size, Image.Resampling.LANCZOS, box))
    region = slide_from_arrays([NOISE], "noise").read_region(x, y, width, height, size)
    # Each library rounds between its two passes, and they take the axes in opposite order.
    differences = np.abs(region.astype(int) - expected)
    assert differences.max() <= 3 and differences.mean() < 0.4


def test_a_sliver_at_the_edge_of_a_rounded_down_level_is_read(picture):
    odd = picture[:599, :799]
    slide = slide_from_arrays([odd, odd[:596:4, :796:4]], "odd")
    assert (
        np.abs(slide.read_region(795, 0, 4, 8, (1, 2), draft=True) - odd[4, 795].astype(int)).max()
        < 12
    )
    assert slide.read_region(798.9, 598.9, 0.1, 0.1, (1, 1)).shape == (1, 1, 3)


@pytest.mark.parametrize("box", [(-1, 0, 9, 9), (795, 0, 9, 9), (0, 0, 0, 9)])
def test_a_box_outside_the_image_is_never_padded(picture, box):
    with pytest.raises(ValueError, match="not a box inside"):
        slide_from_arrays([picture], "a").read_region(*box, (4, 4))


@pytest.mark.parametrize(
    ("reduction", "draft", "level"),
    [(0.5, False, 0), (4, False, 0), (7.9, False, 1), (3.5, True, 0), (3.96, True, 1)],
)
def test_the_coarsest_level_that_is_fine_enough_is_read(reduction, draft, level):
    levels = [np.full((side, side, 3), 100 + at, np.uint8) for at, side in enumerate((512, 128))]
    box = (0, 0, 32 * reduction, 32 * reduction)
    region = slide_from_arrays(levels, "a").read_region(*box, (32, 32), draft=draft)
    assert (region == 100 + level).all()


def test_the_models_input_does_not_depend_on_how_the_pyramid_was_made():
    box = (3.3, 7.7, 506.3, 506.3, (256, 256))
    with_pyramid = slide_from_arrays([NOISE, NOISE[::2, ::2]], "a").read_region(*box)
    np.testing.assert_array_equal(with_pyramid, slide_from_arrays([NOISE], "a").read_region(*box))


def test_jpeg_tiles_decoded_at_half_size_match_pillow(write_tiff, picture):
    odd = picture[:599, :797]
    region = open_slide(write_tiff(odd, compression="jpeg")).read_region(5, 3, 792, 596, (198, 149))
    expected = Image.fromarray(odd).resize((198, 149), Image.Resampling.LANCZOS, (5, 3, 797, 599))
    assert np.abs(region - np.asarray(expected, int)).mean() < 1


def test_a_padded_pyramid_keeps_the_picture_in_place(write_tiff):
    base = np.full((1280, 1280, 3), (240, 200, 220), np.uint8)
    base[160:320, 960:1120] = (90, 30, 120)
    pages = [base]
    for factor, side in [(2, 768), (4, 512)]:
        padding = (0, side - 1280 // factor)
        pages.append(
            np.pad(base[::factor, ::factor], (padding, padding, (0, 0)), constant_values=255)
        )
    slide = open_slide(write_tiff(*pages))
    assert [level.shape[1] for level in slide.levels] == [1280, 640, 320]
    for shown in [
        *slide.display_levels,
        slide.read_region(0, 0, 1280, 1280, (320, 320), draft=True),
    ]:
        assert centre_of_dark(shown[:]) == pytest.approx((1040 / 1280, 240 / 1280), abs=1e-3)


def test_a_level_scaled_by_no_whole_factor_lies_on_the_image(picture):
    small = np.asarray(Image.fromarray(picture).resize((207, 155), Image.Resampling.LANCZOS))
    box = (500, 380, 280, 200, (70, 50))
    through_level = slide_from_arrays([picture, small], "a").read_region(*box, draft=True)
    direct = slide_from_arrays([picture], "a").read_region(*box)
    assert np.abs(through_level.astype(int) - direct).mean() < 1


def test_a_label_is_not_taken_for_a_level(write_tiff, picture):
    slide = open_slide(write_tiff(picture, picture[::2, ::2], picture[:100, :300]))
    assert [level.shape[:2] for level in slide.levels] == [(600, 800), (300, 400)]


def test_display_levels_step_by_two_and_average(write_tiff):
    slide = open_slide(write_tiff(NOISE, NOISE[::4, ::4]))
    assert [level.shape[:2] for level in slide.display_levels] == [
        (600, 700),
        (300, 350),
        (150, 175),
    ]
    means = NOISE.reshape(300, 2, 350, 2, 3).mean(axis=(1, 3))
    assert np.abs(slide.display_levels[1][:] - means).max() <= 0.5


@given(basic_indices(NOISE.shape))
def test_a_display_level_indexes_like_an_array(index):
    level = slide_from_arrays([NOISE], "noise").display_levels[0]
    np.testing.assert_array_equal(level[index], NOISE[index], strict=True)


def test_a_level_outlives_its_slide(write_tiff, picture):
    level = open_slide(write_tiff(picture, picture[::2, ::2])).levels[1]
    gc.collect()
    np.testing.assert_array_equal(level, picture[::2, ::2])


def test_threads_read_what_one_thread_reads(write_tiff):
    slide = open_slide(write_tiff(NOISE, tile=(16, 16), compression="zlib"))
    with ThreadPoolExecutor(8) as pool:
        bands = pool.map(lambda y: slide.read_region(0, y, 700, 20, (700, 20)), range(0, 600, 20))
        np.testing.assert_array_equal(np.vstack(list(bands)), NOISE)


@pytest.mark.parametrize("has_thumbnail", [False, True])
def test_a_huge_level_with_none_near_it_is_shown_without_being_read_whole(has_thumbnail):
    decoded = []
    pink, glass = (np.full((256, 256, 3), rgb, np.uint8) for rgb in [(200, 100, 170), 240])

    def decode(row, column):
        decoded.append((row, column))
        return pink if row < 118 and column < 59 else glass

    thumbnail = glass[:235, :235].copy()
    thumbnail[:118, :59] = pink[0, 0]
    levels = (
        Level(60_000, 60_000, 256, 256, decode),
        Level(235, 235, 235, 235, lambda *_: thumbnail, (256, 256)),
    )
    slide = Slide("huge", None, Source("test", levels[: 1 + has_thumbnail]))
    first_picture = next(level for level in slide.display_levels if level.shape[0] < 2000)[:]
    assert centre_of_dark(first_picture) == pytest.approx((0.125, 0.25), abs=0.01)
    assert len(decoded) < 0.1 * math.ceil(60_000 / 256) ** 2


def test_a_huge_single_level_tiff_opens_in_little_memory(write_tiff, picture):
    tiles = (picture[:256, :256] if index == 0 else None for index in range(235**2))
    path = write_tiff(tiles, shape=(60_000, 60_000, 3), dtype=np.uint8, compression="zlib")
    tracemalloc.start()
    slide = open_slide(path)
    corner = slide.display_levels[0][:256, :256]
    slide.require_scorable()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(corner, picture[:256, :256])
    assert peak < 50e6


def test_the_cache_spares_decoding_and_is_bounded():
    decoded = []
    tile = np.zeros((1024, 1024, 3), np.uint8)
    level = Level(10**6, 1024, 1024, 1024, lambda _, column: decoded.append(column) or tile)
    more_than_fit = CACHE_BYTES // tile.nbytes + 1
    for column in [0, 0, *range(more_than_fit), 0]:
        level.tile(0, column)
    assert decoded == [*range(more_than_fit), 0]
