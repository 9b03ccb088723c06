"""The pixel size that a TIFF states, wherever its writer put it."""

import re
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from napari_ultra.slides.source import UM_PER_UNIT, Spacing

_UM_PER_RESOLUTION_UNIT: dict[int, float] = {
    RESUNIT.INCH: 25_400.0,
    RESUNIT.CENTIMETER: 10_000.0,
    RESUNIT.MILLIMETER: 1000.0,
    RESUNIT.MICROMETER: 1.0,
}
_NUMBER = r"\d*[.,]?\d+(?:[eE][-+]?\d+)?"


def tiff_spacing(tiff: TiffFile, page: TiffPage, image_index: int) -> Spacing | None:
    """The vendor's own metadata come first: beside them the tags often hold a default."""
    description = tiff.pages.first.description
    return (
        _aperio(description)
        or _philips(description)
        or (_ome(description, image_index) if tiff.is_ome else None)
        or _tags(page, (tiff.imagej_metadata or {}).get("unit", ""))
    )


def _aperio(description: str) -> Spacing | None:
    match = re.search(rf"\|\s*MPP\s*=\s*({_NUMBER})", description)
    if match is None:
        return None
    um_per_px = float(match[1].replace(",", "."))
    return um_per_px, um_per_px


def _philips(description: str) -> Spacing | None:
    """Each level and the macro image state 'row column' in mm; level 0 has the finest."""
    texts = re.findall(r'Name="DICOM_PIXEL_SPACING"[^>]*>([^<]*)<', description)
    pairs = [[1000 * float(mm) for mm in re.findall(_NUMBER, text)] for text in texts]
    return min(((pair[1], pair[0]) for pair in pairs if len(pair) == 2), default=None)


def _ome(description: str, image_index: int) -> Spacing | None:
    try:
        pixels = ElementTree.fromstring(description).findall("{*}Image/{*}Pixels")[image_index]
        x, y = (
            float(pixels.attrib[f"PhysicalSize{axis}"])
            * UM_PER_UNIT[pixels.get(f"PhysicalSize{axis}Unit", "µm")]
            for axis in "XY"
        )
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    return x, y


def _tags(page: TiffPage, imagej_unit: str) -> Spacing | None:
    unit_um = UM_PER_UNIT.get(imagej_unit) or _UM_PER_RESOLUTION_UNIT.get(page.resolutionunit)
    x, y = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if unit_um is None or 0 in (*x, *y):
        return None
    return unit_um * x[1] / x[0], unit_um * y[1] / y[0]
