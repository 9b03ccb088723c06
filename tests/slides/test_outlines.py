import json
import math

import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st
from shapely import Polygon, box

from napari_ultra.slides import (
    Outline,
    OutlineError,
    enclosed_area,
    is_outline_file,
    open_slide,
    outlines,
    read_outlines,
    write_outlines,
)

SQUARE = [(0, 0), (100, 0), (100, 100), (0, 100)]


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties}


def region(points, kind=0, negative=0, text=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}">'
        f"<Vertices>{vertices}</Vertices></Region>"
    )


def imagescope(**layers):
    body = "".join(
        f'<Annotation Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'
        for name, regions in layers.items()
    )
    return f"<Annotations>{body}</Annotations>"


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8"):
        is_xml = isinstance(content, str) and content.startswith("<")
        path = tmp_path / ("outlines.XML" if is_xml else "outlines.GeoJSON")
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return read_outlines(path)

    return read


@pytest.mark.parametrize(
    ("geometry", "area"),
    [
        (Polygon([(0, 0), (10, 10), (10, 0), (0, 10)]), 50),
        (shapely.MultiPolygon([box(0, 0, 1, 1), box(1, 1, 2, 2)]), 2),
        (shapely.MultiPolygon([box(0, 0, 2, 2), box(1, 1, 3, 3)]), 7),
        (Polygon([(0, 0), (1, 0), (1, 1), (2, 1), (2, 2), (1, 2), (1, 1), (0, 1)]), 2),
        (Polygon([*SQUARE, (0, 0), (50, 0), (50, 50), (0, 50)]), 10_000),
        (shapely.GeometryCollection([box(0, 0, 2, 2), shapely.Point(5, 5)]), 4),
    ],
    ids=["bow-tie", "corners touch", "parts overlap", "pinched", "lasso overlaps", "mixed"],
)
def test_outlines_are_valid_in_and_out(read, tmp_path, geometry, area):
    [outline] = read(feature(geometry))
    write_outlines([outline], tmp_path / "out.geojson")
    written = shapely.from_geojson((tmp_path / "out.geojson").read_text()).geoms[0]
    assert written.is_valid
    assert outline.geometry.area == written.area == area


def test_an_outline_without_area_is_refused():
    with pytest.raises(OutlineError, match="'flat' encloses no area"):
        Outline("flat", Polygon([(0, 0), (1, 1), (2, 2)]))


@given(
    points=st.lists(st.tuples(st.floats(-1e3, 2e5), st.floats(-1e3, 2e5)), min_size=3, max_size=9),
    name=st.text(min_size=1).filter(lambda text: text == text.strip()),
    class_name=st.text(),
)
def test_outlines_survive_a_round_trip(tmp_path_factory, points, name, class_name):
    area = enclosed_area(Polygon([(round(x, 3), round(y, 3)) for x, y in points]))
    assume(not area.is_empty)
    outline, path = Outline(name, area, class_name), tmp_path_factory.getbasetemp() / "trip.json"
    write_outlines([outline], path)
    assert read_outlines(path) == [outline]


def test_qupath_counts_from_the_slides_bounds(leica_slide, tmp_path):
    slide, path = open_slide(leica_slide), tmp_path / "a.geojson"
    path.write_text(json.dumps(feature(box(0, 0, 800, 600))))
    [outline] = read_outlines(path, slide)
    assert outline.geometry.bounds == (1000, 400, 1800, 1000)
    write_outlines([outline], path, slide)
    assert shapely.from_geojson(path.read_text()).bounds == (0, 0, 800, 600)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_qupath_names_classes_and_holes(read, encoding):
    holed = Polygon(SQUARE, [box(10, 10, 20, 20).exterior])
    features = [
        feature(holed, name="Lit tumoral é", classification={"names": ["Tumor", "In situ"]}),
        feature(box(0, 0, 5, 5), classification={"name": "Ignore*"}),
        feature(box(0, 0, 1, 1)),
        feature(box(0, 0, 2, 1)),
        feature(box(0, 0, 3, 3), objectType="cell"),
        feature(shapely.LineString([(0, 0), (9, 9)]), name="ruler"),
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)
    assert [(o.name, o.class_name, o.geometry.area, o.excluded) for o in read(text, encoding)] == [
        ("Lit tumoral é", "Tumor: In situ", 9900, False),
        ("Ignore*", "Ignore*", 25, True),
        ("Outline", "", 1, False),
        ("Outline 2", "", 2, False),
    ]


def test_letter_case_of_the_type_loses_no_name(read):
    assert read(feature(box(0, 0, 1, 1), name="bed") | {"type": "feature"})[0].name == "bed"


def test_imagescope_shapes(read):
    shapes = [
        region([(0, 0), (200, 100)], kind=2, text="ellipse"),
        region([("0,5", 0), ("10,5", 20)], kind=1, text="rectangle"),
        region([(0, 0), (50, 50)], kind=4, text="ruler"),
    ]
    ellipse, rectangle = read(imagescope(Bed=shapes))
    assert (ellipse.name, ellipse.class_name) == ("ellipse", "Bed")
    assert ellipse.geometry.area == pytest.approx(math.pi * 100 * 50, rel=1e-3)
    assert rectangle.geometry.bounds == (0.5, 0, 10.5, 20)


def test_imagescope_negative_regions(read):
    hole = region(box(10, 10, 60, 60).exterior.coords, negative=1)
    island = region(box(20, 20, 30, 30).exterior.coords)
    found = read(imagescope(A=[region(SQUARE), hole, island], B=[region(SQUARE)], C=[hole]))
    assert [(one.geometry.area, one.excluded) for one in found] == [
        (7500, False),
        (100, False),
        (10_000, False),
        (2500, True),
    ]


def test_asap_follows_the_order_attribute_and_curves_splines(read):
    points = "".join(
        f'<Coordinate Order="{order}" X="{SQUARE[order][0]}" Y="{SQUARE[order][1]}"/>'
        for order in (0, 2, 1, 3)
    )
    body = "".join(
        f'<Annotation Name="{kind}" Type="{kind}" PartOfGroup="bed">'
        f"<Coordinates>{points}</Coordinates></Annotation>"
        for kind in ("Polygon", "Spline", "PointSet")
    )
    polygon, spline = read(
        f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"
    )
    assert (polygon.name, polygon.class_name, polygon.geometry.area) == ("Polygon", "bed", 10_000)
    # Halfway along a side, a Catmull-Rom curve bulges by an eighth of it.
    assert spline.geometry.bounds == pytest.approx((-12.5, -12.5, 112.5, 112.5))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not QuPath GeoJSON"),
        ('{"type": "FeatureCollection", "features": [', "not QuPath GeoJSON"),
        ({"name": "settings"}, "'type' is missing"),
        ([1, 2], "not QuPath GeoJSON"),
        ({"type": "Blob"}, "not QuPath GeoJSON"),
        ("[" * 100_000, "not QuPath GeoJSON"),
        ("<html/>", "<html>"),
        (imagescope(A=[region([("left", 0), *SQUARE])]), "'left'"),
        (imagescope(A=[region([("inf", 0), *SQUARE])]), "no place on a slide"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [9, math.nan], [9, 9], [0, 0]]]}, "no place"),
        ({"type": "FeatureCollection", "features": []}, "encloses an area"),
        (feature(shapely.Point(1, 1)), "not points or lines"),
    ],
    ids=lambda value: str(value)[:24],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_useless_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(OutlineError, match=rf"outlines\.\w+: .*{cause}"):
        read(content)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(outlines, "MAX_OUTLINE_FILE_MB", 1)
    with pytest.raises(OutlineError, match="over 1 MB"):
        read(" " * (2**20 + 1))


def test_other_json_and_xml_are_declined(tmp_path):
    (tmp_path / "summary.json").write_text('{"mean_tc": 0.1}')
    (tmp_path / "METADATA.ome.xml").write_text("<OME><StructuredAnnotations/></OME>")
    assert not any(map(is_outline_file, [*tmp_path.iterdir(), tmp_path / "missing.json"]))
