"""Scores for the images that a table of labels names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_ultra.progress import Work
from napari_ultra.scoring.images import predict_images
from napari_ultra.scoring.runtime import Runtime
from napari_ultra.ultra.labels import Label
from napari_ultra.ultra.patches import find_images, open_patch


def predict_labelled(
    labels: Sequence[Label], folder: Path, um_per_px: float | None, runtime: Runtime
) -> Work[list[Label]]:
    """What `predict` gives each label's image, in the labels' order."""
    paths = find_images(labels, folder)
    by_pixel_size = defaultdict(list)
    for path in paths:
        by_pixel_size[open_patch(path, um_per_px).um_per_px or 0.0].append(path)
    scores = {}
    for pixel_size, alike in by_pixel_size.items():
        for score in (yield from predict_images(alike, pixel_size, runtime)):
            interval = score.tc_low, score.tc_high
            scores[score.path] = Label(score.path.name, score.tc, (score.tc,), interval=interval)
    return [scores[path] for path in paths]
