"""OME-Zarr 0.1 to 0.5, alone or as the first series of a bioformats2raw folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_ultra.slides.errors import UnreadableError
from napari_ultra.slides.level import Level, Rgb
from napari_ultra.slides.readers.arrays import read_arrays
from napari_ultra.slides.source import UM_PER_UNIT, Source, Spacing


def is_ome_zarr(folder: Path) -> bool:
    return _find_image(folder) is not None


def is_slide_zarr(folder: Path) -> bool:
    """False for stacks, series in time and images that are not in three colours."""
    arrays, axes, _ = _open(folder)
    sizes = dict(zip(axes, arrays[0].shape, strict=True))
    return sizes.pop("C", 1) == 3 and all(sizes[axis] == 1 for axis in sizes.keys() - set("YX"))


def read_ome_zarr(folder: Path) -> Source:
    arrays, axes, multiscale = _open(folder)
    source = read_arrays(arrays, axes, "zarr")
    levels = tuple(_while_present(level, folder) for level in source.levels)
    return replace(source, levels=levels, spacing_um=_spacing(multiscale, axes))


def _while_present(level: Level, folder: Path) -> Level:
    """To zarr a folder that has vanished is one in which nothing was stored: all glass."""

    def decode(row: int, column: int) -> Rgb | None:
        tile = level.decode(row, column)
        if not folder.is_dir():
            raise UnreadableError("the folder is gone")
        return tile

    return replace(level, decode=decode)


def _find_image(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """The group that holds the pyramid, and its `multiscales` entry."""
    for group in (folder, folder / "0"):
        for file in filter(Path.is_file, (group / "zarr.json", group / ".zattrs")):
            attributes = json.loads(file.read_bytes())
            attributes = attributes.get("attributes", attributes)
            if multiscales := attributes.get("ome", attributes).get("multiscales"):
                return group, multiscales[0]
    return None


def _open(folder: Path) -> tuple[list[Any], str, dict[str, Any]]:
    import zarr

    found = _find_image(folder)
    assert found is not None
    group, multiscale = found
    arrays = [zarr.open_array(group / level["path"], mode="r") for level in multiscale["datasets"]]
    axes = multiscale.get("axes", "tczyx")
    names = [axis["name"] if isinstance(axis, dict) else axis for axis in axes]
    return arrays, "".join(name[0].upper() for name in names), multiscale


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
