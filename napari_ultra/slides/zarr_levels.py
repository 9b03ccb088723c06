"""A slide's display levels as dask arrays over zarr, which is what a viewer's layer holds."""

import asyncio
from typing import Any

import dask.array
import numpy as np
import zarr
from zarr.storage import MemoryStore

from napari_ultra.slides.display import LevelArray
from napari_ultra.slides.slide import Slide

# napari sends whole chunks to the graphics card, and larger ones hold more than the view needs.
CHUNK_PX = 256


class _LevelStore(MemoryStore):
    """Holds only the array's metadata. A chunk is decoded from the slide when it is asked for."""

    def __init__(self, level: LevelArray) -> None:
        super().__init__()
        self._level = level

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        if not key.startswith("c/"):
            return await super().get(key, prototype, byte_range)
        row, column, _ = map(int, key.split("/")[1:])
        return prototype.buffer.from_array_like(await asyncio.to_thread(self._chunk, row, column))

    def _chunk(self, row: int, column: int) -> np.ndarray:
        top, left = row * CHUNK_PX, column * CHUNK_PX
        pixels = self._level[top : top + CHUNK_PX, left : left + CHUNK_PX]
        chunk = np.zeros((CHUNK_PX, CHUNK_PX, 3), np.uint8)  # Whole, even at the image's edge.
        chunk[: pixels.shape[0], : pixels.shape[1]] = pixels
        return chunk.ravel()


def lazy_display_levels(slide: Slide) -> list[dask.array.Array]:
    """`slide.display_levels`, finest first: uint8 `[y, x, RGB]` in sRGB, read chunk by chunk."""
    arrays = (
        zarr.create_array(
            _LevelStore(level),
            shape=level.shape,
            chunks=(CHUNK_PX, CHUNK_PX, 3),
            dtype=level.dtype,
            compressors=None,
        )
        for level in slide.display_levels
    )
    meta = np.empty((0, 0, 0), np.uint8)
    return [
        dask.array.from_array(a, a.chunks, name=False, meta=meta, inline_array=True) for a in arrays
    ]
