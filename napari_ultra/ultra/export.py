"""A model's network as ONNX graphs, by torch's exporter and ONNX Runtime's quantiser."""

import io
import re
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from napari_ultra.core.errors import UltraError
from napari_ultra.model.model import Model
from napari_ultra.model.onnx_engine import INPUT, STORED
from napari_ultra.ultra.embedders import load_embedder

# Without VNNI, x86 adds two products of uint8 and int8 in 16 bits, which larger weights overflow.
# Every machine keeps to this, and gives the same scores.
MOST_WEIGHT = 64

Overrides = dict[str, list[dict[str, Any]]]


def with_graphs(model: Model, tiles: np.ndarray) -> Model:
    """`model` with its network exported. Training tiles (n, y, x, RGB) set the ranges of int8."""
    graphs = {"int8": int8_graph(model, tiles), "fp32": fp32_graph(model)}
    return replace(model, graphs=graphs)


def fp32_graph(model: Model) -> bytes:
    """The graph names the model's weights, and does not repeat them."""
    graph = _exported(model, fold=False)
    for tensor in graph.graph.initializer:
        if tensor.name in model.weights:
            onnx.external_data_helper.set_external_data(tensor, STORED.format(tensor.name))
            tensor.ClearField("raw_data")
    return graph.SerializeToString()


def int8_graph(model: Model, tiles: np.ndarray | None = None) -> bytes:
    """Without `tiles`, the ranges are those that a version 1 description states."""
    graph, ranges = _exported(model, fold=True), {}
    if tiles is None:
        ranges = _stated_ranges(model, graph)
        tiles = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype=np.uint8)
    return quantised(graph, tiles, ranges)


def quantised(graph: onnx.ModelProto, tiles: np.ndarray, ranges: Overrides) -> bytes:
    """`graph` in int8. The activations on `tiles` set whatever ranges are not given."""
    nodes = graph.graph.node
    # Sums and pools after the last convolution give the outputs, and stay in floating point.
    feeding = {name for node in nodes if node.op_type in ("Conv", "Relu") for name in node.input}
    chosen = [
        node.name
        for node in nodes
        if node.op_type in ("Conv", "Relu", "MaxPool", "Resize")
        or (node.op_type == "Add" and node.output[0] in feeding)
    ]
    overrides = _round_kernels(graph) | ranges
    batches = ({INPUT: tile[None, None]} for tile in tiles)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "fp32.onnx", Path(folder) / "int8.onnx"
        quantization.quant_pre_process(graph, source, True, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=chosen,
            extra_options={"CalibMovingAverage": True, "TensorQuantOverrides": overrides},
        )
        return target.read_bytes()


def _exported(model: Model, fold: bool) -> onnx.ModelProto:
    # Under this name the graph's weights are named as the model's are.
    network = nn.Sequential()
    network.add_module("backbone", load_embedder(model))
    return exported(network, list(model.description.outputs), fold)


def exported(network: nn.Module, outputs: list[str], fold: bool) -> onnx.ModelProto:
    """The graph of a network that takes uint8 views (n, branches, y, x, RGB)."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            (torch.zeros((1, 2, 64, 64, 3), dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes={INPUT: {1: "branches", 2: "y", 3: "x"}},
            do_constant_folding=fold,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _round_kernels(graph: onnx.ModelProto) -> Overrides:
    """Round the kernels to steps that the quantiser is then told to keep.

    Its own rounding moves scores by a point. Here each error is carried to the next weight, and
    since neighbouring inputs are alike, the errors cancel.
    """
    overrides = {}
    for tensor in graph.graph.initializer:
        if len(tensor.dims) == 4:
            kernel = onnx.numpy_helper.to_array(tensor).reshape(tensor.dims[0], -1)
            steps = np.abs(kernel).max(axis=1, keepdims=True).clip(1e-5) / (MOST_WEIGHT - 1)
            whole = np.diff(np.rint((kernel / steps).cumsum(axis=1)), axis=1, prepend=0)
            tensor.raw_data = (whole * steps).astype(np.float32).tobytes()
            overrides[tensor.name] = [
                {"axis": 0, "scale": np.array(step), "zero_point": np.array(0, np.int8)}
                for step in steps[:, 0]
            ]
    return overrides


def _stated_ranges(model: Model, graph: onnx.ModelProto) -> Overrides:
    """Version 1 gives a range for each batch norm and each block, by the name of its module."""
    stated, ranges = model.description.activation_ranges, {}
    for node in graph.graph.node:
        if node.op_type in ("Conv", "Add"):
            # As in /backbone/layer2/layer2.0/downsample/downsample.0/Conv.
            module = ".".join(re.findall(r"/(layer\d\.\d|conv\d|downsample\.0)", node.name))
            name = module.replace("conv", "bn").replace("downsample.0", "downsample.1")
            if name not in stated:
                raise UltraError(
                    f"The model {model.name} states no range for its layer {name}, which int8 "
                    "needs. Score with the precision fp32, or train the model again."
                )
            ranges[node.output[0]] = stated[name]
        elif node.op_type == "Relu":
            ranges[node.input[0]] = ranges[node.output[0]] = 0, ranges[node.input[0]][1]
    return {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in ranges.items()
    }


def requantised(model: Model, original: Model) -> bytes:
    """The int8 graph of a network that was refitted from `original`'s, with that one's ranges.

    One laboratory's tiles would give ranges that clip on other tissue.
    """
    stored = onnx.load_from_string(original.graphs["int8"]).graph.initializer
    values = {each.name: onnx.numpy_helper.to_array(each) for each in stored if not each.dims}
    graph = _exported(model, fold=True)
    ranges: Overrides = {
        name: [{part: values[f"{name}_{part}"] for part in ("scale", "zero_point")}]
        for node in graph.graph.node
        for name in node.output
        if f"{name}_scale" in values
    }
    if not ranges:
        raise UltraError(f"{original.name} was exported by another torch. Teach a built-in model.")
    noise = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype=np.uint8)
    return quantised(graph, noise, ranges)
