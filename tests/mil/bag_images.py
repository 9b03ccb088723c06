"""Small slides whose positive tile is known."""

import numpy as np

from napari_ultra.slides import write_slide

TILE_PX = 64  # Also in µm.


def tumour_tile(number):
    """The row and column of the dark tile in a positive slide."""
    return number % 2, number % 3


def is_red(colours):
    """Whether RGB (..., 3) has the overlay's colour for "always positive" over these slides."""
    return (colours[..., 1] < 60) & (colours[..., 0] - colours[..., 2] > 50)


def write_bag(path, number, positive, um_per_px=1.0):
    """3 x 4 pink tiles, of which the last is glass."""
    rng = np.random.default_rng(number)
    pixels = rng.normal((225, 160, 200), 8, (3 * TILE_PX, 4 * TILE_PX, 3))
    pixels[-TILE_PX:, -TILE_PX:] = 245
    if positive:
        y_px, x_px = np.multiply(tumour_tile(number), TILE_PX)
        pixels[y_px : y_px + TILE_PX, x_px : x_px + TILE_PX] -= (110, 90, 50)
    return write_slide(path, pixels.clip(0, 255).astype(np.uint8), um_per_px)


def write_sorted_bags(folder, count=12, um_per_px=1.0):
    """Slides 0 to `count` / 2 - 1 are malignant."""
    for number in range(count):
        positive = number < count / 2
        path = folder / ("malignant" if positive else "benign") / f"p{number}_he.tif"
        write_bag(path, number, positive, um_per_px)
    return folder
