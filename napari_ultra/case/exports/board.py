"""One slide of a case as a picture for the tumour board: the result, the H&E and the map."""

import re
import textwrap
from typing import Any

import numpy as np
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from napari_ultra import __version__
from napari_ultra.case import wording
from napari_ultra.case.assessment import assess
from napari_ultra.case.case import Case
from napari_ultra.case.exports.figures import close_up
from napari_ultra.case.exports.marks import (
    DIAMETER_COLOUR,
    VERDICT_MARKS,
    diameter_lines,
    verdict_lines,
)
from napari_ultra.case.section import Section, is_dcis, is_scar, kept_area
from napari_ultra.drawing import picture
from napari_ultra.drawing.colours import (
    CELLULARITY,
    EXCLUSION_COLOUR,
    OUTLINE_COLOUR,
    OVERLAY_OPACITY,
    ColourScale,
    map_colours,
    rgba_of,
)
from napari_ultra.scoring import ScoreMap, TileState
from napari_ultra.scoring.regions import has_region, outlined_area
from napari_ultra.slides import Outline

_INCHES = (12.8, 7.2)  # A projector's 16:9.
_MARGIN = 0.02
_PENDING = ("#b0b0b0", "Not scored")
_NOTE_LINE, _NOTE_LETTERS = 0.025, 185
# Spelt out: a dock may be drawing in napari's theme while a task draws this.
_INK: dict[str, Any] = {"color": OUTLINE_COLOUR, "parse_math": False}
_OUTLINES: dict[str, tuple[str, Any]] = {
    "Tumour bed": (OUTLINE_COLOUR, "-"),
    "Excluded area": (EXCLUSION_COLOUR, "-"),
    "DCIS": (OUTLINE_COLOUR, ":"),
    "Scar": (OUTLINE_COLOUR, "-."),
    "Other outline": (OUTLINE_COLOUR, "--"),
}


def board_figure(case: Case, section: Section, scale: ColourScale = CELLULARITY) -> Figure:
    """The numbers are the whole case's. The slide's name can identify a patient, so it has none."""
    reviewed = section.reviewed
    assert reviewed is not None
    figure = Figure(_INCHES, facecolor="white")
    bottom = _write_notes(figure, case, section) + 0.115
    _write_result(figure, case)
    width, height = 0.5 - 1.5 * _MARGIN, 0.79 - bottom
    plain, mapped = (
        figure.add_axes((left, bottom, width, height)) for left in (_MARGIN, 0.5 + _MARGIN / 2)
    )
    window_px = _window(section, reviewed)
    if section.slide is not None:
        picture.draw_slide(plain, section.slide, window_px)
        (image,) = plain.images
        mapped.imshow(np.asarray(image.get_array()), extent=image.get_extent())
    else:
        plain.text(
            0.5, 0.5, "The slide was not found", ha="center", transform=plain.transAxes, **_INK
        )
    opacity = OVERLAY_OPACITY if section.slide else 1
    keys = _draw_map(mapped, section, reviewed, scale, opacity) + _draw_marks(mapped, section)
    (left, top, right, low), spacing_um = window_px, reviewed.grid.spacing_um
    number = f"Slide {case.sections.index(section) + 1} of {len(case.sections)}"
    for axes, title in ((plain, f"{number}, H&E"), (mapped, _mean_text(section, reviewed))):
        axes.set(xlim=(left, right), ylim=(low, top), aspect=spacing_um[1] / spacing_um[0])
        axes.set_title(title, fontsize=12, **_INK)
        axes.set_axis_off()
        picture.draw_scale_bar(axes, right - left, spacing_um[0])
    bar = figure.add_axes((_MARGIN + 0.01, bottom - 0.068, 0.28, 0.02), facecolor="white")
    picture.draw_colour_bar(bar, scale, opacity)
    style = {"frameon": False, "fontsize": 9.5, "labelcolor": OUTLINE_COLOUR, "ncols": 4}
    place = (0.34, bottom - 0.005)
    figure.legend(handles=keys, loc="upper left", bbox_to_anchor=place, columnspacing=1, **style)
    return figure


def _write_result(figure: Figure, case: Case) -> None:
    assessment = assess(case)
    name = " ".join(case.entries.name.split()) or "Unnamed case"
    name = name if len(name) <= 70 else f"{name[:34]}…{name[-35:]}"
    figure.text(_MARGIN, 0.935, name, fontsize=min(20, 540 / len(name)), weight="bold", **_INK)
    headline = wording.headline(assessment)
    figure.text(1 - _MARGIN, 0.935, headline, fontsize=17, weight="bold", ha="right", **_INK)
    facts = {
        "Cellularity": wording.cellularity_text(assessment),
        "Bed": wording.bed_text(assessment),
    }
    known = ". ".join(f"{title} {text}" for title, text in facts.items() if text)
    stage = wording.stage_text(assessment)
    burden = wording.range_text(assessment) + f" {stage}." * bool(stage)
    for y, line in zip((0.89, 0.855), filter(None, (known and f"{known}.", burden)), strict=False):
        size = min(12, 12 * 135 / len(line))
        figure.text(_MARGIN, y, line, fontsize=size, **_INK)


def _write_notes(figure: Figure, case: Case, section: Section) -> float:
    """Returns the share of the height that they take."""
    assert section.score_map is not None
    cautions = " ".join(wording.cautions(assess(case), remedies=False))
    names = {
        n: f"slide {i}"
        for i, (s, label) in enumerate(case.labels.items(), 1)
        for n in (s.name, label)
    }
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    cautions = re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda match: names[match[0]], cautions)
    source = f"Model {section.score_map.model.name}, napari-ultra {__version__}."
    lines = [*textwrap.wrap(cautions, _NOTE_LETTERS), f"{source} {wording.RESEARCH_ONLY}"]
    figure.text(_MARGIN, _MARGIN, "\n".join(lines), fontsize=9, va="bottom", **_INK)
    return _MARGIN + _NOTE_LINE * len(lines)


def _mean_text(section: Section, reviewed: ScoreMap) -> str:
    score = section.bed_score or reviewed.overall(section.outlines)
    where = "bed" if section.beds else "outlines" if has_region(section.outlines) else "tissue"
    if score.mean_tc is None:
        return f"This slide's {where}: not scored"
    coverage = kept_area(score)[1]
    part = f", {wording.share_scored(coverage)} scored" * (coverage < 1 - 1e-9)
    return f"This slide's {where}: mean {wording.percent(score.mean_tc)}{part}"


def _window(section: Section, reviewed: ScoreMap) -> picture.Window:
    if section.bed_area.is_empty:
        return close_up(reviewed) or section.image_box.bounds
    left, top, right, bottom = section.bed_area.bounds
    margin_px = max(right - left, bottom - top) / 12
    return (section.bed_area.envelope.buffer(margin_px) & section.image_box).bounds


def _draw_map(
    axes: Axes, section: Section, reviewed: ScoreMap, scale: ColourScale, opacity: float
) -> list[Artist]:
    area = section.bed_area if section.beds else outlined_area(section.outlines)
    (colours, keys), grid = map_colours(reviewed, scale), reviewed.grid
    inside = grid.overlap_mm2(area) > 0
    # A tile at 0% is clear, so one without a score must not be.
    colours[reviewed.state == TileState.PENDING] = rgba_of(_PENDING[0])
    rows, cols = grid.shape
    extent = (0, cols * grid.tile_width_px, rows * grid.tile_height_px, 0)
    colours[~inside] = 0
    image = axes.imshow(colours, extent=extent, interpolation="nearest", alpha=opacity)
    if area is not None and not area.is_empty:
        rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area)))
        paths = [Path(shapely.get_coordinates(ring), closed=True) for ring in rings]
        image.set_clip_path(Path.make_compound_path(*paths), axes.transData)
    if area is not None:
        # The tiles that an exclusion covers are cut out with it.
        keys = [key for key in keys if (colours[inside] == rgba_of(key[0])).all(axis=-1).any()]
    if (reviewed.state[inside] == TileState.PENDING).any():
        keys = [*keys, _PENDING]
    return [Patch(color=colour, alpha=opacity, label=meaning) for colour, meaning in keys]


def _draw_marks(axes: Axes, section: Section) -> list[Artist]:
    """Returns a key for each kind of mark that was drawn."""
    keys: dict[str, Artist] = {}
    for outline in section.outlines:
        colour, dashes = _OUTLINES[name := _kind(section, outline)]
        keys[name] = Line2D([], [], color=colour, linestyle=dashes, label=name)
        for ring in shapely.get_rings(shapely.get_parts(outline.geometry)):
            axes.plot(*shapely.get_coordinates(ring).T, dashes, color=colour, linewidth=1.4)
    for lines, dashes in ((diameter_lines(section), "--"), (verdict_lines(section), "-")):
        for line in lines:
            axes.plot(*line.points_px.T, dashes, color=line.colour, linewidth=1.2)
    if measured := section.diameters:
        text = f"Diameters, {wording.size_text((measured.d1_mm, measured.d2_mm))}"
        keys[text] = Line2D([], [], color=DIAMETER_COLOUR, linestyle="--", label=text)
    given = {verdict.kind for verdict in section.current_verdicts.values()}
    for kind, mark in VERDICT_MARKS.items():
        if kind in given:
            strokes = [np.multiply(each, (1, -1)) for each in mark.strokes]
            middle = (np.vstack(strokes).min(axis=0) + np.vstack(strokes).max(axis=0)) / 2
            symbol = Path.make_compound_path(*(Path(each - middle) for each in strokes))
            style: dict[str, Any] = {"markersize": 9, "fillstyle": "none", "linestyle": ""}
            name = f"{kind.capitalize()} in review"
            keys[name] = Line2D([], [], marker=symbol, color=mark.colour, label=name, **style)
    return list(keys.values())


def _kind(section: Section, outline: Outline) -> str:
    tests = outline in section.beds, outline.excluded, is_dcis(outline), is_scar(outline), True
    return list(_OUTLINES)[tests.index(True)]
