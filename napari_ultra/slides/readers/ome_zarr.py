"""OME-Zarr 0.1 to 0.5, alone or as the series of a bioformats2raw folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_ultra.slides.colour import Channel, rgb_order
from napari_ultra.slides.errors import UnreadableError
from napari_ultra.slides.gaps import close_gaps
from napari_ultra.slides.level import Level, Rgb
from napari_ultra.slides.readers.arrays import read_arrays
from napari_ultra.slides.readers.ome_xml import ome_images
from napari_ultra.slides.source import UM_PER_UNIT, Candidate, Source, Spacing, choose_scene


class _Image:
    def __init__(self, group: Path) -> None:
        import zarr

        attributes = _attributes(group)
        multiscale = attributes["multiscales"][0]
        paths = [level["path"] for level in multiscale["datasets"]]
        self.arrays = [zarr.open_array(group / path, mode="r") for path in paths]
        self.axes = "".join(map(_axis_letter, multiscale.get("axes", "tczyx")))
        self.sizes = dict(zip(self.axes, self.arrays[0].shape, strict=True))
        self.channels = [
            Channel(str(one.get("label", "")), str(one.get("color", "")))
            for one in attributes.get("omero", {}).get("channels", [])
        ]
        name, spacing = multiscale.get("name") or "", _spacing(multiscale, self.axes)
        self.candidate = Candidate(name, self.sizes["X"], self.sizes["Y"], spacing)


def is_ome_zarr(folder: Path) -> bool:
    """Whether the folder, or a numbered group in it, holds a multiscale image."""
    return any("multiscales" in _attributes(group) for group in _groups(folder))


def is_slide_zarr(folder: Path) -> bool:
    """False for stacks, series in time and images that are not in three colours."""
    images = [_Image(group) for group in _groups(folder)]
    sizes = images[choose_scene([image.candidate for image in images], None)[0]].sizes
    return sizes.get("C") == 3 and all(sizes[axis] == 1 for axis in sizes.keys() - set("CYX"))


def read_ome_zarr(folder: Path, scene: int | None) -> Source:
    """Scene number `scene`, from 1, or else the largest."""
    images = [_Image(group) for group in _groups(folder)]
    chosen, scenes, number = choose_scene([image.candidate for image in images], scene)
    image = images[chosen]
    xml = folder / "OME" / "METADATA.ome.xml"
    described = ome_images(xml.read_bytes()) if xml.is_file() else []
    ome = described[chosen] if len(described) == len(images) else None
    order = None
    for channels in (image.channels, ome.channels if ome else ()):
        order = order or (rgb_order(channels) if len(channels) == image.sizes.get("C") else None)
    source = read_arrays(image.arrays, image.axes, "zarr", order)
    spacings = image.candidate.spacing_um, ome.spacing_um if ome else None
    return replace(
        source,
        levels=close_gaps([_while_present(level, folder) for level in source.levels]),
        hashed_levels=read_arrays(image.arrays, image.axes, "zarr").levels,
        spacings_um=tuple(filter(None, spacings)),
        scenes=scenes,
        scene_number=number,
        once_misread=True,  # Nothing lists the chunks that it lacks.
    )


def _while_present(level: Level, folder: Path) -> Level:
    """To zarr a folder that has vanished is one in which nothing was stored: all glass."""

    def decode(row: int, column: int) -> Rgb | None:
        tile = level.decode(row, column)
        if not folder.is_dir():
            raise UnreadableError("the folder is gone")
        return tile

    return replace(level, decode=decode)


def _attributes(group: Path) -> dict[str, Any]:
    for file in filter(Path.is_file, (group / "zarr.json", group / ".zattrs")):
        attributes = json.loads(file.read_bytes())
        attributes = attributes.get("attributes", attributes)
        return attributes.get("ome", attributes)
    return {}


def _groups(folder: Path) -> list[Path]:
    """The folder itself, or the numbered groups that bioformats2raw puts in it."""
    attributes = _attributes(folder)
    if "multiscales" in attributes:
        return [folder]
    numbered = [group for group in folder.iterdir() if group.name.isdecimal() and group.is_dir()]
    numbered.sort(key=lambda group: int(group.name))
    # A folder of slides may number them too.
    return numbered if attributes or (folder / ".zgroup").is_file() else []


def _axis_letter(axis: str | dict[str, str]) -> str:
    if isinstance(axis, str):
        return axis[0].upper()
    return "C" if axis.get("type") == "channel" else axis["name"][0].upper()


def _spacing(multiscale: dict[str, Any], axes: str) -> Spacing | None:
    """A scale without a unit is a ratio, not a length."""
    scales = [
        step["scale"]
        for owner in (multiscale["datasets"][0], multiscale)
        for step in owner.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    if not scales:
        return None
    spacing = []
    for index in map(axes.index, "XY"):
        um = UM_PER_UNIT.get(multiscale["axes"][index].get("unit"))
        if um is None:
            return None
        for scale in scales:
            um *= scale[index]
        spacing.append(um)
    return spacing[0], spacing[1]
