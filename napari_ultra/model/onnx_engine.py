"""The CPU path: ONNX Runtime."""

import numpy as np
import onnxruntime

from napari_ultra.model.model import Model
from napari_ultra.model.runtime import Named, joined
from napari_ultra.model.views import branch_views

INPUT = "views"
# How the fp32 graph refers to a weight, which the folder holds already.
STORED = "{}.stored"


def session_options() -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


class OnnxEngine:
    """Each thread runs a tile of its own.

    Cores then never wait for each other, and a score cannot depend on what else was in a batch.
    """

    batch_tiles = 1

    def __init__(self, model: Model, precision: str, graph: bytes) -> None:
        self.name = f"cpu {precision}"
        self._branches = model.description.architecture.branches
        self._outputs = model.description.outputs
        options = session_options()
        if precision == "fp32":
            names = [name for name in model.weights if STORED.format(name).encode() in graph]
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(model.weights[n]) for n in names]
            options.add_external_initializers(names, values)
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(self, tiles: np.ndarray, branches: int | None = None) -> Named:
        views = branch_views(tiles, branches or self._branches)
        each = (self._session.run(self._outputs, {INPUT: tile[None]}) for tile in views)
        return joined([dict(zip(self._outputs, values, strict=True)) for values in each])
