"""Refit the segmenter's decoder to lessons. The backbone is frozen, so its maps are made once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ultra.model.levelling import levelled
from napari_ultra.model.model import Model
from napari_ultra.model.views import VIEWS
from napari_ultra.progress import Progress, Work
from napari_ultra.ultra.embedders import load_embedder
from napari_ultra.ultra.lessons import Lesson
from napari_ultra.ultra.network import stored_weights
from napari_ultra.ultra.segmenter import Segmenter
from napari_ultra.ultra.stage import Stage, warm_cosine

_BATCH_TILES = 4
_LEARNING_RATE = 5e-4
_STEPS_A_LESSON, _STEPS = 5, (100, 500)
# Few lessons are each seen in several views, up to about this many views in all.
_VIEWS = 64
# A marked cell speaks for the unmarked ones too: for 9 at most, and for 75% of them at most.
_MOST_SPOKEN_FOR, _MOST_HANDED_OVER = 9, 0.75
_AREA_WEIGHT = 2.0
# The guess at the epithelium's kind must stay as the prior of carcinoma knows it.
_KIND_WEIGHT = 0.1


class _View(NamedTuple):
    maps: list[Tensor]  # The backbone's, without the first.
    cells: Tensor  # (2, 2, y, x): marked and unmarked, each as epithelium and as none.
    kind: Tensor  # (y, x), the logits of carcinoma before.
    area: float  # NaN where the lesson gives none.


class DecoderFitting:
    """`prepare` once, then `fit` any number of times, each from the model's own weights."""

    def __init__(self, model: Model, device: str) -> None:
        self._model, self._device = model, device
        self._embedder = load_embedder(model).to(device)
        (self._segmenter,) = (m for m in self._embedder.modules() if isinstance(m, Segmenter))
        self._segmenter.backbone.requires_grad_(False)
        # Batch norms keep their statistics, since `Stage` is given the parameters alone.
        self._decoder = nn.ParameterList(p for p in self._segmenter.parameters() if p.requires_grad)
        self._start = {name: v.clone() for name, v in self._decoder.state_dict().items()}
        self._views: dict[Lesson, list[_View]] = {}

    def prepare(self, lessons: Sequence[Lesson]) -> Work[None]:
        """Keep the backbone's maps of each lesson's views, in half precision on the CPU."""
        count = int(np.clip(_VIEWS // len(lessons), 1, len(VIEWS)))
        for done, lesson in enumerate(lessons):
            yield Progress("Preparing tiles", done, len(lessons))
            pixels = levelled(lesson.pixels) if self._model.description.levelled else lesson.pixels
            numbers = range(done * count, (done + 1) * count)
            self._views[lesson] = [self._view(lesson, pixels, number) for number in numbers]

    def fit(self, lessons: Sequence[Lesson], title: str) -> Work[Model]:
        """The model with a decoder for these lessons. Of its graphs, only fp32 still holds."""
        views = [view for lesson in lessons for view in self._views[lesson]]
        # Epithelium and the rest each keep their weight, so marking more of one shifts nothing.
        totals = torch.stack([view.cells.sum(dim=(2, 3)) for view in views])
        marked, unmarked = totals.sum(dim=0).clamp_min(1e-6)
        moved = torch.minimum(_MOST_SPOKEN_FOR * marked, _MOST_HANDED_OVER * unmarked)
        factors = torch.stack([1 + moved / marked, 1 - moved / unmarked])[..., None, None]
        rng = np.random.default_rng(0)

        def loss_at(_: int) -> Tensor:
            batch = [views[at] for at in rng.integers(len(views), size=_BATCH_TILES)]
            maps = [self._stacked(level) for level in zip(*(v.maps for v in batch), strict=True)]
            where, kind = self._logits(maps).unbind(dim=1)
            weights = self._stacked([(view.cells * factors).sum(dim=0) for view in batch])
            logs = torch.stack([functional.logsigmoid(where), functional.logsigmoid(-where)], dim=1)
            areas = torch.tensor([view.area for view in batch], device=self._device)
            off = (where.sigmoid().mean(dim=(1, 2)) - areas.nan_to_num()) * areas.isfinite()
            drift = (kind - self._stacked([view.kind for view in batch])).square()
            return (
                -(weights * logs).sum(dim=1).mean()
                + _AREA_WEIGHT * off.abs().mean()
                + _KIND_WEIGHT * drift.mean()
            )

        self._decoder.load_state_dict(self._start)
        steps = int(np.clip(_STEPS_A_LESSON * len(lessons), *_STEPS))
        rate = warm_cosine(_LEARNING_RATE, steps)
        yield from Stage(title, self._decoder, steps, rate, mixed_precision=False).run(loss_at)
        weights = self._model.weights | stored_weights(self._embedder, "backbone.")
        weights["taught.gain"] = np.ones(1, np.float32)  # The mask now has the laboratory's scale.
        graphs = {"fp32": self._model.graphs["fp32"]}
        return replace(self._model, weights=weights, graphs=graphs, folder=None)

    @torch.no_grad()
    def _view(self, lesson: Lesson, pixels: np.ndarray, number: int) -> _View:
        view, marks = VIEWS[number % len(VIEWS)], lesson.marks
        tile = view.of_tensor(torch.tensor(pixels[None], device=self._device))
        maps = self._segmenter.backbone.feature_maps(tile)[1:]
        # Where nothing is marked, the target is the mask as it was.
        rest = (1 - marks.traced - marks.clear).clip(0)
        cells = [[marks.traced, marks.clear], [rest * lesson.mask, rest * (1 - lesson.mask)]]
        planes = view.of_tensor(torch.tensor(np.array(cells), dtype=torch.float32).flatten(0, 1))
        return _View(
            [values[0].half().cpu() for values in maps],
            planes.unflatten(0, (2, 2)),
            self._logits(maps)[0, 1].cpu(),
            np.nan if lesson.area is None else lesson.area,
        )

    def _logits(self, maps: list[Tensor]) -> Tensor:
        # `decode` does not read the first map, which is the largest.
        return self._segmenter.logits(self._segmenter.decode([maps[0], *maps]))

    def _stacked(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(parts)).to(self._device).float()
