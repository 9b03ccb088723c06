"""Training tiles pieced together from several fields, each piece stained in its own way.

The mask is cut with the picture, so a mosaic's label is exact. One tile holding several scanners,
and each piece taking another field's colours, leaves colour no use as a shortcut.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from PIL import Image

from napari_ultra.model.views import MASK_CELL_PX
from napari_ultra.ultra.augment import optical_density, refocus, restain
from training.balance import kind_weights
from training.settings import Settings
from training.sources import Field
from training.spoiling import photographed

_GLASS_SHARE = 0.02
_USUAL_BLUR_UM, _MOST_BLUR_UM = 0.8, 1.7


class Mosaics:
    """Targets have three channels: epithelium, and its weight as benign and as carcinoma."""

    def __init__(self, fields: Sequence[Field], chances: np.ndarray, settings: Settings) -> None:
        self.fields, self.chances, self.settings = fields, chances, settings
        self._pictures = [at_scale(field, settings.um_per_px) for field in fields]
        self._channels = np.insert(kind_weights(fields, chances), 0, 1, axis=1).astype(np.float32)
        self._palettes = _palettes(fields)
        self._dotted = [at for at, field in enumerate(fields) if field.source == "brca_m2c"]

    def batch(
        self, count: int, side: int, rng: np.random.Generator, camera_share: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tiles (n, y, x, RGB), and the targets of their 8 px cells (n, y / 8, x / 8, 3)."""
        tiles, targets = zip(*(self._tile(side, rng) for _ in range(count)), strict=True)
        if camera_share:
            tiles = [photographed(t, rng) if rng.random() < camera_share else t for t in tiles]
        return np.stack(tiles), np.stack(targets)

    def _tile(self, side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        tile = np.empty((side, side, 3), np.uint8)
        target = np.empty((side // 2, side // 2, 3), np.float32)
        pieced = rng.random() < self.settings.mosaic_share

        def edges() -> list[int]:
            return (
                [0, 2 * int(rng.integers(side // 7, side * 5 // 14)), side] if pieced else [0, side]
            )

        for top, bottom in pairwise(edges()):
            for left, right in pairwise(edges()):
                pixels, known = self._piece(bottom - top, right - left, rng)
                tile[top:bottom, left:right] = pixels
                target[top // 2 : bottom // 2, left // 2 : right // 2] = known
        cells, within = side // MASK_CELL_PX, MASK_CELL_PX // 2
        return tile, target.reshape(cells, within, cells, within, 3).mean(axis=(1, 3))

    def _piece(
        self, height: int, width: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        settings = self.settings
        index, colours = rng.choice(len(self.fields), 2, p=self.chances)
        if rng.random() < _GLASS_SHARE:
            glass = rng.normal(rng.uniform(225, 260), rng.uniform(0, 2), (height, width, 3))
            pixels, target = glass.clip(0, 255).astype(np.uint8), np.zeros((1, 1, 3))
        else:
            pixels, target = self._cut(index, height, width, rng)
            # Carcinoma is never put among benign glands: their neighbours would learn to be it.
            if rng.random() < settings.island_share and self.fields[index].kind != "benign":
                pixels, target = self._with_islands(index, pixels, target, rng)
        swap = settings.colour_swap * min(1, 1.6 * rng.random())
        transfer = (1 - swap) * np.eye(3) + swap * self._transfer(index, colours)
        if rng.random() < 0.3:
            transfer *= np.exp(settings.stain * rng.uniform(-0.6, 0.3))
        pixels = restain(pixels, rng, settings.stain, transfer)
        if rng.random() < 0.2:
            # A microscope's camera, with a poor white balance.
            cast = 1 - settings.stain * 0.22 * rng.random(3, np.float32)
            pixels = (pixels * cast).astype(np.uint8)
        blur_um = _MOST_BLUR_UM if rng.random() < 0.5 else _USUAL_BLUR_UM
        return refocus(pixels, rng, blur_um / settings.um_per_px), target

    def _transfer(self, source: int, target: int) -> np.ndarray:
        return np.linalg.solve(self._palettes[source], self._palettes[target])

    def _with_islands(
        self, host: int, pixels: np.ndarray, target: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Blend in islands of a few cells from another field, as treatment leaves a tumour."""
        guest, (height, width) = rng.choice(self._dotted), pixels.shape[:2]
        islands, theirs = self._cut(guest, height, width, rng)
        islands = restain(islands, rng, 0, (np.eye(3) + self._transfer(guest, host)) / 2)
        grain_px = rng.uniform(12, 40) / self.settings.um_per_px
        coarse = rng.normal(size=(2 + int(height / grain_px), 2 + int(width / grain_px)))
        relief = Image.fromarray(coarse.astype(np.float32))
        heights = np.asarray(relief.resize((width, height), Image.Resampling.BICUBIC))
        cover = (6 * (heights - rng.uniform(0.2, 1.2)) + 0.5).clip(0, 1)[..., None]
        blended = pixels + cover * (islands.astype(np.float32) - pixels)
        return blended.astype(np.uint8), target + cover[::2, ::2] * (theirs - target)

    def _cut(
        self, index: int, height: int, width: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A turned, flipped and slightly rescaled crop, and its target at half the resolution."""
        picture, mask = self._pictures[index], self.fields[index].mask
        # Some crops are not resampled, so that the sharpest scans are familiar too.
        exact = rng.random() < 0.3
        angle = np.pi / 2 * (rng.integers(4) if exact else rng.uniform(0, 4))
        zoom = 1 if exact else np.exp(self.settings.log_zoom * rng.uniform(-1, 1))
        cos, sin = np.cos(angle), np.sin(angle)
        matrix = zoom * np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
        half = np.array([width, height]) / 2
        reach = np.ceil(np.abs(matrix) @ half).astype(int) + 2
        size = np.array(picture.shape[1::-1])
        margin = np.minimum(0.6 * half, size / 2)
        centre = rng.uniform(margin, size - margin).astype(int)
        columns, rows = (
            _mirrored(np.arange(at - far, at + far), length)
            for at, far, length in zip(centre, reach, size, strict=True)
        )
        offset = reach - matrix @ half
        window = Image.fromarray(picture.take(rows, axis=0).take(columns, axis=1))
        affine = np.column_stack([matrix, offset]).ravel().tolist()
        resampling = Image.Resampling.NEAREST if exact else Image.Resampling.BICUBIC
        crop = window.transform((width, height), Image.Transform.AFFINE, affine, resampling)

        y, x = 2 * np.indices((height // 2, width // 2)) + 1
        at_x, at_y = (np.tensordot(matrix, [x, y], 1) + offset[:, None, None]).astype(int)
        rows, columns = rows * mask.shape[0] // size[1], columns * mask.shape[1] // size[0]
        return np.asarray(crop), mask[rows[at_y], columns[at_x], None] * self._channels[index]


def at_scale(field: Field, um_per_px: float) -> np.ndarray:
    """The field's picture at another pixel size."""
    size = [round(side * field.um_per_px / um_per_px) for side in field.pixels.shape[1::-1]]
    return np.asarray(Image.fromarray(field.pixels).resize(size, Image.Resampling.LANCZOS))


def _mirrored(positions: np.ndarray, length: int) -> np.ndarray:
    folded = positions % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def _palettes(fields: Sequence[Field]) -> np.ndarray:
    """(n, 3, 3): the root of the second moments of each field's optical densities.

    Half comes from its site, since a field's own moments also say how cellular it is.
    """
    moments = np.empty((len(fields), 3, 3))
    for at, field in enumerate(fields):
        density = optical_density(field.pixels[::4, ::4]).reshape(-1, 3)
        darkness = density.sum(axis=1)
        tissue = density[darkness >= min(0.5, darkness.mean())]
        moments[at] = tissue.T @ tissue / max(len(tissue), 1)
    sites = np.array([field.site for field in fields])
    for site in np.unique(sites):
        moments[sites == site] = (moments[sites == site] + moments[sites == site].mean(axis=0)) / 2
    # The least of the three is mostly noise, which must not be amplified.
    values, vectors = np.linalg.eigh(moments + 0.002 * np.eye(3))
    return vectors * np.sqrt(values)[:, None] @ vectors.swapaxes(1, 2)
