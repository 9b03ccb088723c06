"""Bring a tile to the usual focus and strength of stain before the network sees it.

Training on varied tiles is not enough: to the network, small tumour cells that are dark or soft
look like lymphocytes.
"""

import numpy as np
from PIL import Image
from scipy import fft, ndimage

# The optical density that the darkest 2% of a tile are given, and the limits of the gain.
_DARKEST, _GAINS = 0.8, (0.4, 2.0)
# By a tile's `_sharpness`, which is about 1 from a scanner: the variance of its blur in px², and
# Wiener's noise term. Noise raises the measure too, so only the lowest values rule it out.
_SHARPNESS = (0.45, 0.53, 0.65, 0.8)
_BLUR_VARIANCE = (3.6, 1.8, 0.7, 0.0)
_NOISE = (0.001, 0.01, 0.04, 0.04)
DENSITY_OF_LEVEL = -np.log(np.arange(1, 257) / 256)


def levelled(tile: np.ndarray) -> np.ndarray:
    """uint8 (y, x, RGB) -> the same."""
    if (sharpness := _sharpness(tile)) < _SHARPNESS[-1]:
        blur, noise = (np.interp(sharpness, _SHARPNESS, by) for by in (_BLUR_VARIANCE, _NOISE))
        tile = _sharpened(tile, float(blur), float(noise))
    darkest = DENSITY_OF_LEVEL[int(np.quantile(tile[::3, ::3].mean(axis=2), 0.02))]
    gain = np.clip(_DARKEST / max(darkest, 0.01), *_GAINS)
    levels = np.rint(256 * np.exp(-gain * DENSITY_OF_LEVEL) - 1).clip(0).astype(np.uint8)
    return np.asarray(Image.fromarray(tile).point(3 * levels.tolist()))


def _sharpness(tile: np.ndarray) -> float:
    """The green channel's detail finer than a pixel's blur, over that of the next octave."""
    green, details = tile[..., 1], np.zeros(2)
    for lines in (green[::6].astype(np.float32), green.T[::6].astype(np.float32)):
        fine, coarse = (ndimage.gaussian_filter1d(lines, sigma) for sigma in (1, 2))
        details += np.var(lines - fine), np.var(fine - coarse)
    return float(np.sqrt(details[0] / max(details[1], 1e-9)))


def _sharpened(tile: np.ndarray, variance: float, noise: float) -> np.ndarray:
    down, across = (np.exp(-variance / 2 * (np.pi * np.arange(n) / n) ** 2) for n in tile.shape[:2])
    blur = np.outer(down, across).astype(np.float32)[..., None]
    spectrum = fft.dctn(tile.astype(np.float32), axes=(0, 1))
    sharp = fft.idctn(spectrum * blur * (1 + noise) / (blur**2 + noise), axes=(0, 1))
    return np.rint(sharp).clip(0, 255).astype(np.uint8)
