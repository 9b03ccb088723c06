"""What the viewer takes means over on one slide."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_ultra.case.section import Section
from napari_ultra.scoring.regions import outlined_area
from napari_ultra.slides import Outline


@dataclass(frozen=True)
class Region:
    """Its mean is `ScoreMap.overall(region.outlines)`."""

    name: str
    outlines: tuple[Outline, ...]
    drawn: Outline | None = None  # The user's outline, if the region is just that.

    @property
    def id(self) -> str:
        return self.drawn.id if self.drawn else self.name

    @property
    def is_exclusion(self) -> bool:
        return self.drawn is not None and self.drawn.excluded


def regions_of(outlines: Sequence[Outline], view: Region | None = None) -> list[Region]:
    """The whole first, then each outline and the `view`. An exclusion is listed, with no mean."""
    exclusions = tuple(outline for outline in outlines if outline.excluded)
    regions = [Region(o.name, (o, *exclusions), o) for o in outlines if not o.excluded]
    if len(regions) != 1:
        regions.insert(0, Region("All outlines" if regions else "All tissue", tuple(outlines)))
    if view is not None:
        regions.append(Region(view.name, (*view.outlines, *exclusions)))
    return regions + [Region(outline.name, (), outline) for outline in exclusions]


def area_mm2(section: Section, region: Region) -> float | None:
    """From the outlines alone. None for tissue, which scoring finds, or without a pixel size."""
    area = (
        region.drawn.geometry
        if region.drawn and region.is_exclusion
        else outlined_area(region.outlines)
    )
    return None if area is None else section.identity.area_mm2(area)
