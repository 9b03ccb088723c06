"""The slides as the specimen was cut, with the cellularity on them. The axes are in mm."""

import math

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D

from napari_ultra.case.case import Case
from napari_ultra.case.exports.marks import DIAMETER_COLOUR
from napari_ultra.case.section import Section
from napari_ultra.drawing.colours import (
    CELLULARITY,
    OUTLINE_COLOUR,
    OVERLAY_OPACITY,
    map_colours,
    outline_colour,
    scored_border,
)
from napari_ultra.drawing.picture import border_lines

_THUMBNAIL_PX = 500
_HALO = [withStroke(linewidth=2.2, foreground="white")]


def slices_of(case: Case) -> dict[int, list[Section]]:
    """The slides on the specimen map, by the number of their slice."""
    slices: dict[int, list[Section]] = {}
    for section in case.sections:
        if place := section.block.place:
            slices.setdefault(place.slice, []).append(section)
    return dict(sorted(slices.items()))


def specimen_figure(case: Case) -> Figure | None:
    """A panel for each slice; None if no slide is on the map."""
    if not (slices := slices_of(case)):
        return None
    cols = math.ceil(math.sqrt(len(slices)))
    rows = math.ceil(len(slices) / cols)
    figure = Figure((7.2, 5.4 * rows / cols + 0.8), layout="constrained", facecolor="white")
    grid = figure.add_gridspec(rows + 1, cols, height_ratios=[*[cols**-1] * rows, 0.03])
    for index, number in enumerate(slices):
        draw_slice(figure.add_subplot(grid[divmod(index, cols)]), case, number)
    bar = figure.add_subplot(grid[-1, :], facecolor="white")
    bar.imshow(CELLULARITY.bar()[None], extent=(0, 1, 0, 1), aspect="auto", alpha=OVERLAY_OPACITY)
    bar.set_xticks(np.linspace(0, 1, len(CELLULARITY.ticks)), CELLULARITY.labels)
    bar.set_yticks([])
    _label(bar, f"{CELLULARITY.title}, within the dark grey border of the scored area")
    return figure


def draw_slice(axes: Axes, case: Case, number: int) -> dict[str, Affine2D]:
    """Returns, by key, the transform that each slide is drawn through: changing it moves it."""
    sections = slices_of(case).get(number, [])
    transforms = {s.key: _draw_slide(axes, s, case.labels[s]) for s in sections}
    for tumour in case.tumours:
        if measured := tumour.planes.get(number):
            for ends_mm in (measured.d1_ends_px, measured.d2_ends_px):
                axes.plot(*np.transpose(ends_mm), color=DIAMETER_COLOUR, path_effects=_HALO)
    images = [section.on_map(section.image_box) for section in sections]
    left, top, right, bottom = shapely.total_bounds(images or [shapely.box(-10, -10, 10, 10)])
    room = max(right - left, bottom - top) / 20
    axes.set(xlim=(left - room, right + room), ylim=(bottom + room, top - room), aspect=1)
    _label(axes, f"Slice {number}, mm")
    return transforms


def _draw_slide(axes: Axes, section: Section, label: str) -> Affine2D:
    to_mm = Affine2D(section.map_matrix)
    transform = to_mm + axes.transData
    width_px, height_px = section.identity.width_px, section.identity.height_px
    if section.slide is not None:
        pixels = np.asarray(section.slide.thumbnail(_THUMBNAIL_PX))[..., :3]
        # Glass is clear, so that a slide does not hide its neighbour's tissue.
        opacity = np.interp(pixels.min(axis=-1), (205, 230), (255, 0)).astype(np.uint8)
        extent = 0.0, width_px, height_px, 0.0
        axes.imshow(np.dstack([pixels, opacity]), extent=extent, transform=transform)
    if (reviewed := section.reviewed) is not None:
        grid, (colours, _) = reviewed.grid, map_colours(reviewed, CELLULARITY)
        rows, cols = grid.shape
        image = axes.imshow(
            colours,
            extent=(0, cols * grid.tile_width_px, rows * grid.tile_height_px, 0),
            transform=transform,
            interpolation="nearest",
        )
        image.set(alpha=OVERLAY_OPACITY, zorder=1)
        border = border_lines(scored_border(reviewed))
        border.set_transform(transform)
        axes.add_collection(border, autolim=False)
    shapes = [(section.image_box, "#aaaaaa")]
    shapes += [(outline.geometry, outline_colour(outline)) for outline in section.outlines]
    for geometry, colour in shapes:
        for ring in shapely.get_rings(shapely.get_parts(geometry)):
            axes.plot(*shapely.get_coordinates(ring).T, color=colour, lw=0.8, transform=transform)
    name = axes.text(width_px / 2, height_px / 2, label, transform=transform, parse_math=False)
    name.set(color=OUTLINE_COLOUR, fontsize=8, path_effects=_HALO, ha="center", clip_on=True)
    return to_mm


def _label(axes: Axes, text: str) -> None:
    """Colours are spelt out: a dock may be drawing in napari's theme."""
    axes.set_xlabel(text, color=OUTLINE_COLOUR, fontsize=9)
    axes.set_facecolor("white")
    axes.tick_params(colors=OUTLINE_COLOUR, labelsize=8)
    axes.spines[:].set(visible=True, color=OUTLINE_COLOUR)
