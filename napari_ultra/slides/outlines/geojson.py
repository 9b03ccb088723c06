"""GeoJSON as QuPath writes and reads it."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import mapping, shape

from napari_ultra.slides.outlines.outline import Outline, enclosed_area
from napari_ultra.slides.slide import Slide

_DETECTIONS = {"detection", "cell", "tile", "PathDetectionObject", "PathCellObject"}
_FIRST_RELEASES_CONTOUR = re.compile(r"Cellularity above [\d.e-]+%")


def to_qupath(geometry: shapely.Geometry, slide: Slide | None) -> shapely.Geometry:
    """QuPath crops a slide to its scanned area (OpenSlide's bounds) and counts from there."""
    x_px, y_px = slide.source.bounds_origin_px if slide else (0, 0)
    return translate(geometry, -x_px, -y_px)


def parse_geojson(data: bytes, slide: Slide | None) -> Iterator[Outline]:
    """The annotations that have an area. Cells, tiles and our contours are results instead."""
    origin_px = slide.source.bounds_origin_px if slide else (0, 0)  # See `to_qupath`.
    for feature in _features(json.loads(data)):
        properties = feature.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if not feature.get("geometry") or kind in _DETECTIONS or _is_our_contour(properties):
            continue
        area = translate(enclosed_area(shape(feature["geometry"])), *origin_px)
        if not area.is_empty:
            name = properties.get("name")
            class_name = _class_name(properties.get("classification"))
            yield Outline("" if name is None else str(name), area, class_name)


def format_geojson(outlines: Sequence[Outline], slide: Slide | None) -> str:
    """The outlines as QuPath's annotations, unrounded, so that they read back the same."""
    features = []
    for outline in outlines:
        properties: dict[str, Any] = {"objectType": "annotation", "name": outline.name}
        if outline.class_name:
            properties["classification"] = {
                "name": outline.class_name,
                # QuPath 0.5 refuses a class without a colour. It keeps its own for one it knows.
                "color": list(zlib.crc32(outline.class_name.encode()).to_bytes(4)[:3]),
            }
        geometry = mapping(to_qupath(outline.geometry, slide))
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)


def _is_our_contour(properties: dict[str, Any]) -> bool:
    metadata = properties.get("metadata")
    if isinstance(metadata, dict) and metadata.get("napari-ultra") == "derived":
        return True
    is_unclassed = not properties.get("classification")
    return is_unclassed and bool(_FIRST_RELEASES_CONTOUR.fullmatch(str(properties.get("name"))))


def _features(document: Any) -> list[dict[str, Any]]:
    if isinstance(document, list):
        return [feature for item in document for feature in _features(item)]
    kind = document["type"].lower()
    if kind == "featurecollection":
        return _features(document["features"])
    return [document if kind == "feature" else {"geometry": document}]


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        return ": ".join(classification)
    return str(classification or "")
