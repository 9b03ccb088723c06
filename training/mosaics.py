"""Training tiles pieced together from several fields, each piece stained in its own way.

The mask is cut with the picture, so a mosaic's label is exact. One tile holding several scanners,
and each piece taking another field's colours, leaves colour no use as a shortcut.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from PIL import Image

from napari_ultra.ultra.augment import optical_density, refocus, restain
from training.settings import Settings
from training.sources import UM_PER_PX, Field

MASK_CELL_PX = 8
_GLASS_SHARE = 0.02


class Mosaics:
    def __init__(self, fields: Sequence[Field], weights: np.ndarray, settings: Settings) -> None:
        self.fields, self.chances, self.settings = fields, weights / weights.sum(), settings
        self._densities = [_tissue_density(field) for field in fields]
        self._dotted = [at for at, field in enumerate(fields) if field.source == "brca_m2c"]

    def batch(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Tiles (n, y, x, RGB), and the tumour share of their 8 px cells (n, y / 8, x / 8)."""
        tiles, masks = zip(*(self._tile(rng) for _ in range(count)), strict=True)
        return np.stack(tiles), np.stack(masks)

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side = self.settings.crop_px
        tile, mask = np.empty((side, side, 3), np.uint8), np.empty((side // 2,) * 2, np.float32)
        pieced = rng.random() < self.settings.mosaic_share

        def edges() -> list[int]:
            return (
                [0, 2 * int(rng.integers(side // 7, side * 5 // 14)), side] if pieced else [0, side]
            )

        for top, bottom in pairwise(edges()):
            for left, right in pairwise(edges()):
                pixels, chance = self._piece(bottom - top, right - left, rng)
                tile[top:bottom, left:right] = pixels
                mask[top // 2 : bottom // 2, left // 2 : right // 2] = chance
        cells = side // MASK_CELL_PX
        return tile, mask.reshape(cells, -1, cells, MASK_CELL_PX // 2).mean(axis=(1, 3))

    def _piece(
        self, height: int, width: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        index, colours = rng.choice(len(self.fields), 2, p=self.chances)
        if rng.random() < _GLASS_SHARE:
            glass = rng.normal(rng.uniform(225, 260), rng.uniform(0, 2), (height, width, 3))
            pixels, chance = glass.clip(0, 255).astype(np.uint8), np.zeros((1, 1))
        else:
            pixels, chance = _cut(self.fields[index], height, width, self.settings, rng)
            if rng.random() < self.settings.island_share:
                pixels, chance = self._with_islands(index, pixels, chance, rng)
        gain = (self._densities[colours] / self._densities[index]) ** (
            self.settings.colour_swap * rng.random()
        )
        pixels = restain(pixels, rng, self.settings.stain, gain)
        return refocus(pixels, rng, self.settings.blur_um / self.settings.um_per_px), chance

    def _with_islands(
        self, host: int, pixels: np.ndarray, chance: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Blend in islands of a few cells from another field, as treatment leaves a tumour."""
        guest, (height, width) = rng.choice(self._dotted), pixels.shape[:2]
        islands, their_chance = _cut(self.fields[guest], height, width, self.settings, rng)
        islands = restain(islands, rng, 0, np.sqrt(self._densities[host] / self._densities[guest]))
        grain_px = rng.uniform(20, 40) / self.settings.um_per_px
        coarse = rng.normal(size=(2 + int(height / grain_px), 2 + int(width / grain_px)))
        relief = Image.fromarray(coarse.astype(np.float32))
        heights = np.asarray(relief.resize((width, height), Image.Resampling.BICUBIC))
        cover = (6 * (heights - rng.uniform(0.2, 1)) + 0.5).clip(0, 1)
        blended = pixels + cover[..., None] * (islands.astype(np.float32) - pixels)
        return blended.astype(np.uint8), chance + cover[::2, ::2] * (their_chance - chance)


def _cut(
    field: Field, height: int, width: int, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A turned, flipped and slightly rescaled crop, and its mask at half the resolution."""
    angle = rng.integers(4) * np.pi / 2 + (rng.uniform(0, np.pi / 2) if rng.random() < 0.5 else 0)
    scale = settings.um_per_px / UM_PER_PX
    stretch = scale * np.exp(rng.uniform(*settings.log_shrink) + rng.uniform(-0.06, 0.06, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * stretch * [rng.choice([-1, 1]), 1]
    half = np.array([width, height]) / 2
    size, reach = np.array(field.mask.shape[::-1]), np.abs(matrix) @ half
    margin = np.minimum(0.85 * reach, size / 2)
    centre = rng.uniform(margin, size - margin)

    # Whatever falls outside the field is mirrored back in.
    corner = np.floor(centre - reach).astype(int) - 1
    columns, rows = (
        _mirrored(np.arange(start, start + 2 * extent + 4).astype(int), length)
        for start, extent, length in zip(corner, reach, size, strict=True)
    )
    offset = centre - corner - matrix @ half
    window = Image.fromarray(field.pixels.take(rows, axis=0).take(columns, axis=1))
    fine = round(scale)
    affine = np.column_stack([matrix / fine, offset]).ravel().tolist()
    picture = window.transform(
        (width * fine, height * fine), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
    ).reduce(fine)

    y, x = 2 * np.indices((height // 2, width // 2)) + 1
    source_x, source_y = np.tensordot(matrix, [x, y], 1) + offset[:, None, None]
    return np.asarray(picture), field.mask[
        rows[source_y.astype(int)], columns[source_x.astype(int)]
    ]


def _mirrored(positions: np.ndarray, length: int) -> np.ndarray:
    folded = positions % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def _tissue_density(field: Field) -> np.ndarray:
    density = optical_density(field.pixels[::4, ::4]).reshape(-1, 3)
    darkness = density.sum(axis=1)
    return density[darkness >= min(0.5, darkness.mean())].mean(axis=0).clip(0.15)
