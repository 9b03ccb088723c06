"""Lanczos resampling of a box with fractional corners.

The result is Pillow's, which prepares the training images. As small matrix products it takes
half the time, and resampling is most of the cost of reading a tile.
"""

import math

import numpy as np
from numpy.typing import NDArray

from napari_ultra.slides.level import Rgb

_LOBES = 3
# Few enough rows at a time for BLAS to stay on the calling thread, out of the model's way.
_BAND = 4


def reach(start: float, end: float, size: int, length: int) -> tuple[int, int]:
    """Which of an axis's `length` pixels go into resampling `start` to `end` to `size` pixels."""
    radius = _LOBES * max(1, (end - start) / size)
    return max(0, math.floor(start - radius)), min(length, math.ceil(end + radius))


def resample(pixels: Rgb, box: tuple[float, float, float, float], size: tuple[int, int]) -> Rgb:
    """The `box` (left, top, right, bottom) of `pixels`, at `size` (width, height)."""
    left, top, right, bottom = box
    height, width, _ = pixels.shape
    samples = pixels.reshape(height, 3 * width)

    weights, firsts = _weights(top, bottom, size[1], height)
    rows = np.empty((len(weights), _BAND, 3 * width), np.float32)
    for band, weight, first in zip(rows, weights, firsts, strict=True):
        np.matmul(weight, samples[first : first + weight.shape[1]].astype(np.float32), out=band)
    rows = rows.reshape(-1, 3 * width)[: size[1]]

    weights, firsts = _weights(left, right, size[0], width)
    # Along a row the channels alternate, so each weight is spread over a 3 x 3 diagonal.
    spread = np.zeros((len(weights), 3 * weights.shape[2], 3 * _BAND), np.float32)
    for channel in range(3):
        spread[:, channel::3, channel::3] = weights.transpose(0, 2, 1)
    result = np.empty((size[1], len(weights), 3 * _BAND), np.float32)
    for band, (weight, first) in enumerate(zip(spread, firsts, strict=True)):
        np.matmul(rows[:, 3 * first : 3 * first + len(weight)], weight, out=result[:, band])

    result += 0.5
    rounded = result.clip(0, 255, out=result).astype(np.uint8)
    return np.ascontiguousarray(rounded.reshape(size[1], -1, 3)[:, : size[0]])


def _weights(start: float, end: float, size: int, length: int) -> tuple[NDArray, list[int]]:
    """The weights `[band, output row, input row]`, and the first input row of each band."""
    step = (end - start) / size
    stretch = max(1, step)
    outputs = np.arange(math.ceil(size / _BAND) * _BAND).clip(max=size - 1).reshape(-1, _BAND)
    centres = start + (outputs + 0.5) * step - 0.5
    span = min(length, math.ceil((_BAND - 1) * step + 2 * _LOBES * stretch) + 1)
    firsts = np.ceil(centres[:, 0] - _LOBES * stretch).clip(0, length - span).astype(int)
    offsets = (firsts[:, None] - centres)[..., None] + np.arange(span)
    x = (offsets / stretch).astype(np.float32)
    weights = np.sinc(x) * np.sinc(x / _LOBES) * (np.abs(x) < _LOBES)
    return weights / weights.sum(axis=2, keepdims=True), firsts.tolist()
