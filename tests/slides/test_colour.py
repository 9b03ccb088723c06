import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from napari_ultra.slides import SlideError, is_glass, open_slide, slide_from_arrays


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def test_a_profile_changes_the_display_and_not_the_models_input(write_tiff, picture):
    # With the red and blue primaries exchanged, conversion to sRGB exchanges those channels.
    swapped = srgb_profile().replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ")
    slide = open_slide(write_tiff(picture, iccprofile=swapped.replace(b"?XYZ", b"bXYZ")))
    assert np.abs(slide.display_levels[0][:].astype(int) - picture[..., ::-1]).max() <= 2
    np.testing.assert_array_equal(slide.read_region(0, 0, 800, 600, (800, 600)), picture)
    assert slide.provenance["icc_profile"]
    assert "stored values" in slide.provenance["colour_rule"]


@pytest.mark.parametrize("profile", [srgb_profile(), b"not a profile"], ids=["sRGB", "damaged"])
def test_a_profile_that_changes_nothing(write_tiff, picture, profile):
    slide = open_slide(write_tiff(picture, iccprofile=profile))
    np.testing.assert_array_equal(slide.display_levels[0], picture)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_is_white_and_empty(tmp_path, picture, name):
    rgba = np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])
    rgba[:256, :256] = 0
    rgba[300, 300] = (0, 100, 200, 51)
    Image.fromarray(rgba).save(tmp_path / name)
    pixels = np.asarray(open_slide(tmp_path / name).levels[0])
    assert (pixels[:256, :256] == 255).all()
    assert is_glass(pixels[:256, :256])
    assert pixels[300, 300].tolist() == [204, 224, 244]
    np.testing.assert_array_equal(pixels[400:], picture[400:])


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("grey", "greyscale"),
        ("grey as RGB", "greyscale"),
        ("five channels", "5-channel"),
        ("fluorescence as RGB", "fluorescence"),
    ],
)
def test_what_is_not_brightfield_colour_is_viewed_but_not_scored(tmp_path, picture, kind, reason):
    grey = picture[..., 1]
    pixels, axes = {
        "grey": (grey, "YX"),
        "grey as RGB": (np.dstack([grey] * 3), "YXS"),
        "five channels": (np.stack([grey] * 5), "CYX"),
        "fluorescence as RGB": (
            np.where(grey[..., None] > 145, picture, 12) * [[[0, 1, 1]]],
            "YXS",
        ),
    }[kind]
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels.astype(np.uint8), metadata={"axes": axes})
    slide = open_slide(tmp_path / "a.ome.tif")
    assert slide.thumbnail(80).shape == (60, 80, 3)
    # The reason comes before the question for the pixel size, which would be asked in vain.
    with pytest.raises(SlideError, match=f"{reason}.*viewed but not scored"):
        slide.require_scorable()


@pytest.mark.parametrize("kind", ["black surround", "dim", "blank"])
def test_odd_brightfield_is_still_scorable(picture, kind):
    pixels = {
        "black surround": np.pad(picture, ((600, 600), (600, 600), (0, 0))),
        "dim": picture // 2,
        "blank": np.full_like(picture, 243),
    }[kind]
    assert slide_from_arrays([pixels], kind, 0.5).require_scorable() is None
