"""A model made ready to run on one device."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from napari_ultra.core.errors import UltraError
from napari_ultra.core.threads import map_ahead
from napari_ultra.model.features import feature_rows
from napari_ultra.model.levelling import levelled
from napari_ultra.model.model import Model
from napari_ultra.model.outputs import Prediction
from napari_ultra.model.views import mean_mask

Named = dict[str, np.ndarray]


class Engine(Protocol):
    """Runs the network. Several threads call it at once, each with at most `batch_tiles`."""

    name: str
    batch_tiles: int

    def run(self, tiles: np.ndarray) -> Named:
        """uint8 (n, y, x, RGB) -> the outputs that the model's description names."""


@dataclass(frozen=True, eq=False)
class Runtime:
    model: Model
    engine: Engine
    threads: int
    notice: str = ""  # Why a GPU that is there is not used.

    @property
    def name(self) -> str:
        """The device and the precision, such as `cpu int8`."""
        return self.engine.name

    def embed(self, tiles: np.ndarray) -> np.ndarray:
        """uint8 (n, y, x, RGB) -> the features (n, ...) that `Model.predict` takes."""
        if not len(tiles):
            return self.embed(np.zeros((1, *tiles.shape[1:]), np.uint8))[:0]
        return _features(self.run(tiles))

    def predict(self, tiles: np.ndarray) -> Prediction:
        """Score uint8 tiles (n, y, x, RGB)."""
        outputs = self.run(tiles)
        prediction = self.model.predict(_features(outputs))
        if "masks" not in outputs:
            return prediction
        return replace(
            prediction, masks=np.rint(255 * mean_mask(outputs["masks"])).astype(np.uint8)
        )

    def run(self, tiles: np.ndarray) -> Named:
        """`Engine.run` for any number of tiles."""
        size = self.engine.batch_tiles
        if len(tiles) <= size:
            outputs = self._run_batch(tiles)
        else:
            batches = (tiles[start : start + size] for start in range(0, len(tiles), size))
            outputs = joined(list(map_ahead(self._run_batch, batches, self.threads)))
        if not all(np.isfinite(values).all() for values in outputs.values()):
            raise UltraError(
                f"The model {self.model.name} overflowed on {self.name}. "
                "Score with the precision fp32, or train the model again."
            )
        return outputs

    def _run_batch(self, tiles: np.ndarray) -> Named:
        if self.model.description.levelled:
            tiles = np.stack([levelled(tile) for tile in tiles])
        return self.engine.run(tiles)


def joined(parts: list[Named]) -> Named:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _features(outputs: Named) -> np.ndarray:
    if "general" in outputs:
        return feature_rows(outputs["general"], outputs["branches"])
    return outputs["branches"]
