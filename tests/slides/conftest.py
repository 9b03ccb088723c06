import numpy as np
import pytest
import tifffile
from PIL import Image


@pytest.fixture(scope="session")
def picture():
    """600 x 800 px of smooth pink blotches, different in every place and channel."""
    knots = np.random.default_rng(0).uniform((170, 70, 140), (240, 170, 220), (15, 20, 3))
    image = Image.fromarray(knots.astype(np.uint8)).resize((800, 600), Image.Resampling.BICUBIC)
    return np.asarray(image)


@pytest.fixture
def write_tiff(tmp_path):
    """Write each array as a page: tiled RGB at 0.5 µm/px, unless the options say otherwise."""

    def write(*pages, name="slide.tif", description=None, **options):
        defaults = {
            "photometric": "rgb",
            "tile": (256, 256),
            "resolution": (20_000, 20_000),
            "resolutionunit": "centimeter",
            "metadata": None,
        }
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            for index, page in enumerate(pages):
                first = {"subfiletype": 1} if index else {"description": description}
                tiff.write(page, **(defaults | first | options))
        return tmp_path / name

    return write


@pytest.fixture
def write_zarr(tmp_path):
    """Write `[y, x, RGB]` as OME-Zarr 0.4 (zarr format 2) or 0.5 (format 3)."""

    def write(rgb, zarr_format=2, unit="micrometer", scale=(0.5, 0.5)):
        import zarr

        path = tmp_path / "slide.ome.zarr"
        group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
        planes = rgb.transpose(2, 0, 1)
        array = group.create_array("0", shape=planes.shape, dtype=rgb.dtype, chunks=(1, 256, 256))
        array[:] = planes
        space = {"type": "space"} | ({"unit": unit} if unit else {})
        transform = {"type": "scale", "scale": [1, *scale]}
        multiscale = {
            "axes": [{"name": "c"}, {"name": "y", **space}, {"name": "x", **space}],
            "datasets": [{"path": "0", "coordinateTransformations": [transform]}],
        }
        attributes = {"multiscales": [multiscale]}
        group.attrs.update(attributes if zarr_format == 2 else {"ome": attributes})
        return path

    return write


@pytest.fixture
def leica_slide(write_tiff, picture):
    """An SCN file whose scan lies at (1000, 400) on a canvas of 4000 x 2000 px."""
    description = """<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="2000000" sizeY="1000000"><barcode>QQ==</barcode><image>
    <creationDate>2020-01-01T00:00:00Z</creationDate><device model="m" version="1"/>
    <pixels sizeX="800" sizeY="600"><dimension sizeX="800" sizeY="600" r="0" ifd="0"/></pixels>
    <view sizeX="400000" sizeY="300000" offsetX="500000" offsetY="200000"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><numericalAperture>0.4</numericalAperture>
    <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
    </image></collection></scn>"""
    return write_tiff(picture, name="slide.scn", description=description, compression="zlib")
