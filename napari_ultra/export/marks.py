"""The lines that a case draws over a slide, on screen and in pictures."""

from dataclasses import dataclass

import numpy as np

from napari_ultra.case.section import Section

DIAMETER_COLOUR = "#0050d0"
VERDICT_COLOURS = {"accepted": "#009e73", "corrected": "#d00000", "excluded": "#000000"}
# Frames lie inside their tiles, so that neighbours and the selected tile's frame stay distinct.
_INSET = 0.05


@dataclass(frozen=True)
class Line:
    points_px: np.ndarray  # (n, 2) of x, y
    colour: str


def diameter_lines(section: Section) -> list[Line]:
    if (measured := section.diameters) is None:
        return []
    return [
        Line(np.array(ends), DIAMETER_COLOUR) for ends in (measured.d1_ends_px, measured.d2_ends_px)
    ]


def verdict_frames(section: Section) -> list[Line]:
    if section.score_map is None:
        return []
    ring = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * (1 - 2 * _INSET) + _INSET
    frames = []
    for tile, verdict in section.standing_verdicts.items():
        x_px, y_px, *size_px = section.score_map.grid.box(*tile)
        frames.append(Line((x_px, y_px) + ring * size_px, VERDICT_COLOURS[verdict.kind]))
    return frames
