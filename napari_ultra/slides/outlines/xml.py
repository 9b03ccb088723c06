"""The XML of Aperio ImageScope and of ASAP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import Polygon
from shapely.affinity import scale

from napari_ultra.slides.outlines.outline import EXCLUDED_CLASS, Outline, enclosed_area

_RECTANGLE, _ELLIPSE, _ARROW, _RULER, _PLOT = "12345"
_SPLINE_STEPS = 16


def parse_xml(data: bytes) -> Iterator[Outline]:
    root = ElementTree.fromstring(data)
    if root.tag == "ASAP_Annotations":
        yield from _asap(root)
    elif root.tag == "Annotations":
        for layer in root.iterfind("Annotation"):
            yield from _imagescope_layer(layer)
    else:
        raise ValueError(f"the XML starts with <{root.tag}>")


def _imagescope_layer(layer: Element) -> list[Outline]:
    """A negative region is cut out of its layer's regions, or of all others if it touches none."""
    labels = [one.get("Value") or one.get("Name", "") for one in layer.iterfind("Attributes/*")]
    labels = [layer.get("Name", ""), *(label for label in labels if label != "Description")]
    class_name = next(filter(None, labels), "")
    positive: list[Outline] = []
    negative: list[Outline] = []
    for region in layer.iterfind("Regions/Region"):
        area = _imagescope_area(region)
        if not area.is_empty:
            outline = Outline(region.get("Text", ""), area, class_name)
            is_negative = region.get("NegativeROA", "0").lower() in ("1", "true")
            (negative if is_negative else positive).append(outline)
    outlines = []
    for outline in positive:
        # An island drawn inside a negative region is meant to count.
        holes = [hole.geometry for hole in negative if not hole.geometry.covers(outline.geometry)]
        rest = enclosed_area(outline.geometry.difference(shapely.union_all(holes or [Polygon()])))
        if not rest.is_empty:
            outlines.append(replace(outline, geometry=rest))
    return outlines + [
        replace(hole, class_name=EXCLUDED_CLASS)
        for hole in negative
        if not any(hole.geometry.intersects(outline.geometry) for outline in positive)
    ]


def _imagescope_area(region: Element) -> shapely.Geometry:
    points, kind = _points(region.findall("Vertices/Vertex")), region.get("Type")
    if kind in (_ARROW, _RULER, _PLOT) or len(points) < 2:
        return Polygon()
    if kind == _ELLIPSE:
        low, high = points.min(axis=0), points.max(axis=0)
        circle = shapely.Point((low + high) / 2).buffer(1, quad_segs=64)
        return enclosed_area(scale(circle, *(high - low) / 2))
    if kind == _RECTANGLE and len(points) == 2:
        return enclosed_area(shapely.box(*points.ravel()))
    return _polygon(points)


def _asap(root: Element) -> Iterator[Outline]:
    for annotation in root.iterfind("Annotations/Annotation"):
        kind = annotation.get("Type", "").lower()
        coordinates = annotation.findall("Coordinates/Coordinate")
        points = _points(sorted(coordinates, key=lambda point: int(point.get("Order", 0))))
        if kind not in ("polygon", "rectangle", "spline") or len(points) < 3:
            continue
        area = _polygon(_closed_spline(points) if kind == "spline" else points)
        if not area.is_empty:
            group = annotation.get("PartOfGroup", "None")
            yield Outline(annotation.get("Name", ""), area, "" if group == "None" else group)


def _points(elements: Sequence[Element]) -> np.ndarray:
    """Both programs write the decimal comma of the computer's language."""
    return np.array(
        [[float(point.attrib[axis].replace(",", ".")) for axis in "XY"] for point in elements]
    )


def _polygon(points: np.ndarray) -> shapely.Geometry:
    return enclosed_area(Polygon(points)) if len(points) >= 3 else Polygon()


def _closed_spline(points: np.ndarray) -> np.ndarray:
    """The Catmull-Rom curve through `points`, which is what ASAP draws."""
    before, start, end, after = (np.roll(points, 1 - step, axis=0)[:, None] for step in range(4))
    t = np.linspace(0, 1, _SPLINE_STEPS, endpoint=False)[:, None]
    curve = start + 0.5 * (
        (end - before) * t
        + (2 * before - 5 * start + 4 * end - after) * t**2
        + (3 * start - before - 3 * end + after) * t**3
    )
    return curve.reshape(-1, 2)
