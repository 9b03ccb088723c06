"""A picture of a slide with its map, outlines, colour bar and scale bar."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_ultra.core.files import atomic_path
from napari_ultra.drawing.colours import (
    BORDER_COLOUR,
    BORDER_KEY,
    CELLULARITY,
    OUTLINE_COLOUR,
    OVERLAY_OPACITY,
    ColourScale,
    map_colours,
    outline_colour,
    scored_border,
)
from napari_ultra.drawing.names import NAME_PT, names_with_room
from napari_ultra.scoring import ScoreMap
from napari_ultra.scoring.grid import Window
from napari_ultra.slides import Outline, Slide, UnreadableError

_SLIDE_INCHES = 8.0
_FOOT_INCHES = 1.0
_DPI = 200
_MOST_LABELS = 30
_HALO = [withStroke(linewidth=2.2, foreground="white")]
# Spelt out: a dock may be drawing in napari's theme while a task draws this.
_INK: dict[str, Any] = {"color": OUTLINE_COLOUR, "fontsize": NAME_PT, "parse_math": False}


@dataclass(frozen=True)
class Cells:
    """Coloured cells of one size, counted from the slide's corner."""

    colours: np.ndarray  # uint8 (rows, cols, RGBA)
    cell_px: tuple[float, float]  # width, height
    scale: ColourScale
    keys: Sequence[tuple[str, str]]  # (colour, meaning) of cells that hold no value
    source: str  # What worked them out. Not the slide's name, which can identify a patient.
    border: np.ndarray | None = None  # See `scored_border`.


def map_figure(slide: Slide | None, score_map: ScoreMap, window_px: Window | None = None) -> Figure:
    """The map and its outlines, over the slide if it is at hand."""
    grid, (colours, keys) = score_map.grid, map_colours(score_map, CELLULARITY)
    source = f"Model {score_map.model.name}. Not for diagnosis."
    cell_px = grid.tile_width_px, grid.tile_height_px
    cells = Cells(colours, cell_px, CELLULARITY, keys, source, scored_border(score_map))
    window_px = window_px or (0, 0, grid.width_px, grid.height_px)
    return _figure(slide, window_px, grid.spacing_um, score_map.outlines, cells)


def slide_figure(slide: Slide, outlines: Sequence[Outline], cells: Cells | None) -> Figure:
    """The whole slide with its outlines, under `cells` if there are any."""
    return _figure(
        slide, (0, 0, slide.width_px, slide.height_px), slide.spacing_um, outlines, cells
    )


def save_picture(figure: Figure, path: Path) -> None:
    """Write a PNG in one step."""
    with atomic_path(path) as draft:
        figure.savefig(draft, format="png", dpi=_DPI, facecolor="white")


def _figure(
    slide: Slide | None,
    window_px: Window,
    spacing_um: tuple[float, float] | None,
    outlines: Sequence[Outline],
    cells: Cells | None,
) -> Figure:
    left, top, right, bottom = window_px
    width_px, height_px = right - left, bottom - top
    aspect = spacing_um[1] / spacing_um[0] if spacing_um else 1
    tall = _SLIDE_INCHES * min(1.25, max(0.2, aspect * height_px / width_px))
    foot = 0 if cells is None else _FOOT_INCHES / (tall + _FOOT_INCHES)
    figure = Figure((_SLIDE_INCHES, tall / (1 - foot)), facecolor="white")
    axes = figure.add_axes((0, foot, 1, 1 - foot))
    if slide is not None:
        draw_slide(axes, slide, window_px)
    if cells is not None:
        rows, cols = cells.colours.shape[:2]
        extent = (0, cols * cells.cell_px[0], rows * cells.cell_px[1], 0)
        opacity = 1 if slide is None else OVERLAY_OPACITY
        axes.imshow(cells.colours, extent=extent, interpolation="nearest", alpha=opacity)
        if cells.border is not None:
            axes.add_collection(border_lines(cells.border))
        _draw_foot(figure, cells, foot, opacity)
    _draw_outlines(axes, outlines)
    _name_outlines(axes, outlines, 96 * min(_SLIDE_INCHES / width_px, tall / aspect / height_px))
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect=aspect)
    axes.set_axis_off()
    if spacing_um is not None:
        draw_scale_bar(axes, width_px, spacing_um[0])
    return figure


def draw_slide(axes: Axes, slide: Slide, window_px: Window) -> None:
    """The pixels of a window, on axes that count level-0 pixels."""
    left, top, right, bottom = window_px
    most_px, width_px, height_px = int(_SLIDE_INCHES * _DPI), right - left, bottom - top
    if (width_px, height_px) != (slide.width_px, slide.height_px):
        zoom = min(1, most_px / max(width_px, height_px))
        size = max(1, round(width_px * zoom)), max(1, round(height_px * zoom))
        with suppress(UnreadableError):  # The thumbnail below shows where the damage is.
            pixels = slide.read_region(left, top, width_px, height_px, size, draft=True)
            axes.imshow(pixels, extent=(left, right, bottom, top))
            return
    axes.imshow(slide.thumbnail(most_px), extent=(0, slide.width_px, slide.height_px, 0))


def _draw_outlines(axes: Axes, outlines: Sequence[Outline]) -> None:
    for outline in outlines:
        for ring in shapely.get_rings(shapely.get_parts(outline.geometry)):
            x_px, y_px = shapely.get_coordinates(ring).T
            axes.plot(x_px, y_px, color=outline_colour(outline), linewidth=1, path_effects=_HALO)


def _name_outlines(axes: Axes, outlines: Sequence[Outline], zoom: float) -> None:
    if not 0 < len(outlines) <= _MOST_LABELS:
        return
    boxes = shapely.bounds([outline.geometry for outline in outlines])
    names = names_with_room([outline.name for outline in outlines], boxes * zoom)
    for name, box in zip(names, boxes, strict=True):
        place: dict[str, Any] = {"xytext": (0, 3), "textcoords": "offset points"}
        axes.annotate(name, tuple(box[:2]), path_effects=_HALO, **place, **_INK)


def draw_colour_bar(bar: Axes, scale: ColourScale, opacity: float) -> None:
    """As pale as the cells are, so that a colour can be looked up."""
    bar.imshow(scale.bar()[None], extent=(0, 1, 0, 1), aspect="auto", alpha=opacity)
    bar.set_xticks(np.linspace(0, 1, len(scale.ticks)), scale.labels, **_INK)
    bar.set_yticks([])
    bar.tick_params(color=OUTLINE_COLOUR)
    bar.spines[:].set(visible=True, color=OUTLINE_COLOUR)
    bar.set_title(scale.title, **_INK)


def _draw_foot(figure: Figure, cells: Cells, foot: float, opacity: float) -> None:
    bar = figure.add_axes((0.25, foot * 0.48, 0.5, foot * 0.16), facecolor="white")
    draw_colour_bar(bar, cells.scale, opacity)
    bar.set_xlabel(cells.source, labelpad=4, **_INK)
    patches = [Patch(color=colour, alpha=opacity, label=text) for colour, text in cells.keys]
    if cells.border is not None:
        patches.append(Patch(fill=False, color=BORDER_COLOUR, label=BORDER_KEY))
    if patches:
        style = {"frameon": False, "fontsize": 8, "labelcolor": OUTLINE_COLOUR}
        bar.legend(handles=patches, loc="center left", bbox_to_anchor=(1.05, 0.5), **style)


def border_lines(border: np.ndarray) -> LineCollection:
    """`scored_border`, to add to axes."""
    return LineCollection(list(border), colors=BORDER_COLOUR, linewidths=0.6)


def draw_scale_bar(axes: Axes, width_px: float, um_per_px: float) -> None:
    """A bar of a round length, at most a fifth of the `width_px` in view."""
    most_um = width_px * um_per_px / 5
    decade = 10 ** np.floor(np.log10(most_um))
    length_um = max(step * decade for step in (1, 2, 5) if step * decade <= most_um)
    text = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    bar = AnchoredSizeBar(
        axes.transData,
        length_um / um_per_px,
        text,
        "lower right",
        0.4,
        0.6,
        sep=3,
        size_vertical=width_px / 300,
        color=OUTLINE_COLOUR,
    )
    bar.patch.set(facecolor="white", edgecolor="none")
    axes.add_artist(bar)
