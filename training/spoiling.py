"""Flaws painted on clean tiles, uint8 (y, x, RGB), since few real ones are labelled."""

import numpy as np
from imagecodecs import webp_decode, webp_encode
from PIL import Image, ImageEnhance, ImageFilter
from skimage.color import hed_from_rgb

from napari_ultra.ultra.augment import optical_density

# What marker pens and margin inks let through: green, blue, black, teal and dark blue.
_INKS = np.array(
    [[0.2, 0.65, 0.4], [0.2, 0.35, 0.8], [0.15, 0.15, 0.17], [0.15, 0.6, 0.65], [0.1, 0.15, 0.45]]
)
_COUNTERSTAIN, _DAB = np.array([0.72, 0.62, 0.3]), np.array([0.27, 0.57, 0.78])


def defocused(tile: np.ndarray, sigma_px: float) -> np.ndarray:
    return np.asarray(Image.fromarray(tile).filter(ImageFilter.GaussianBlur(sigma_px)))


def photographed(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No flaw: a camera's exposure, sharpening, noise and coarse colour, and a lossy codec."""
    picture = Image.fromarray(tile)
    if rng.random() < 0.6:
        halo = ImageFilter.UnsharpMask(rng.uniform(0.8, 3), int(rng.integers(60, 260)), 0)
        picture = picture.filter(halo)
    if rng.random() < 0.4:
        light, *colour = picture.convert("YCbCr").split()
        smear = ImageFilter.GaussianBlur(rng.uniform(1, 3))
        picture = Image.merge("YCbCr", [light, *(c.filter(smear) for c in colour)]).convert("RGB")
    values = np.asarray(ImageEnhance.Color(picture).enhance(rng.uniform(0.5, 1.4)), np.float32)
    if rng.random() < 0.5:
        values = values * rng.uniform(1, 1.3) + rng.uniform(-15, 15)
    values += rng.uniform(0, 5) * rng.standard_normal((*tile.shape[:2], 1), np.float32)
    tile = values.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        return webp_decode(webp_encode(tile, int(rng.integers(40, 90)), lossless=False, method=1))
    return tile


def inked(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A translucent stroke over a quarter of the tile or more."""
    ink = (_INKS[rng.integers(len(_INKS))] * np.exp(rng.normal(0, 0.15, 3))).clip(0.02, 0.95)
    across = _across(len(tile), rng)
    cover = ((np.quantile(across, min(rng.uniform(0.25, 1.3), 1)) - across) * 30 + 0.5).clip(0, 1)
    thickness = rng.uniform(0.7, 1.8) * np.exp(rng.uniform(0, 0.3) * _noise(len(tile), 12, rng))
    return (tile * ink ** (cover * thickness)[..., None]).astype(np.uint8)


def folded(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A band where the section lies three deep, and the upper layers are out of focus."""
    layers = sum(
        optical_density(defocused(np.rot90(tile, turn), rng.uniform(0.5, 3))) for turn in (1, 2)
    )
    across = np.abs(_across(len(tile), rng) - rng.uniform(-0.2, 0.2))
    cover = ((np.quantile(across, rng.uniform(0.25, 0.7)) - across) * 60).clip(0, 1)
    return (tile * np.exp(-rng.uniform(0.7, 1.1) * cover[..., None] * layers)).astype(np.uint8)


def on_glass(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No flaw: the edge of a section, or a strip of one, which must not be taken for a fold."""
    side = len(tile)
    across = _across(side, rng) + rng.uniform(0, 0.02) * _noise(side, 24, rng)
    across = np.abs(across - rng.uniform(-0.3, 0.3)) if rng.random() < 0.25 else across
    cover = ((np.quantile(across, 0.02 + 0.85 * rng.random() ** 1.5) - across) * 200).clip(0, 1)
    pale = np.exp(-rng.uniform(0.4, 1.1) * cover[..., None] * optical_density(tile))
    glass = rng.uniform(228, 250) + rng.normal(0, 2, 3) + 1.5 * _noise(side, 8, rng)[..., None]
    return (glass * pale).clip(0, 255).astype(np.uint8)


def immunostained(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No eosin: a pale counterstain, with brown in some places or in none."""
    nuclei = (optical_density(tile) @ hed_from_rgb)[..., :1].clip(0)
    positive = (3 * (_noise(len(tile), 16, rng) - rng.uniform(-1, 2.5))).clip(0, 1)[..., None]
    brown = positive * optical_density(tile).mean(axis=2, keepdims=True) * rng.uniform(1, 3)
    blue = _COUNTERSTAIN * np.exp(rng.normal(0, 0.06, 3)) * rng.uniform(0.3, 0.9)
    return (rng.uniform(225, 255) * np.exp(-nuclei * blue - brown * _DAB)).astype(np.uint8)


def _across(side: int, rng: np.random.Generator) -> np.ndarray:
    """The distance from a wavering line through the middle, as a share of the side."""
    angle, (y, x) = rng.uniform(0, 2 * np.pi), np.indices((side, side)) / side - 0.5
    return x * np.cos(angle) + y * np.sin(angle) + rng.uniform(0, 0.06) * _noise(side, 4, rng)


def _noise(side: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(rng.normal(size=(cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))
