"""The backbone as an ONNX graph, in float32 or int8, built from the weights without torch."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from napari_ultra.errors import UltraError
from napari_ultra.scoring.folding import Convolution, folded_blocks, folded_stem
from napari_ultra.ultra.description import FEATURES, PIXEL_MEAN, PIXEL_STD
from napari_ultra.ultra.model import Model

INPUT = "views"
# Without VNNI, x86 kernels add two uint8 x int8 products in 16 bits, and 2 x 255 x 64 just fits.
# Every machine uses this limit, so that all give the same scores.
WEIGHT_LIMIT = 64


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. If it is uint8, it stands for (value - zero) x scale."""

    name: str
    scale: float = 1.0
    zero: int = 0


class FloatGraph:
    """uint8 (n, y, x, RGB) -> float32 (n, FEATURES)."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = helper.make_graph([], "backbone", [], [])

    def build(self) -> bytes:
        values = self.stem()
        pooling = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        values = replace(values, name=self.node("MaxPool", values.name, **pooling))
        for block in folded_blocks(self.model):
            inner = self.convolve(values, block.first, relu=True)
            inner = self.convolve(inner, block.second, relu=False)
            if block.shortcut:
                values = self.convolve(values, block.shortcut, relu=False)
            values = self.add_relu(inner, values, block.name)
        features = self.node("ReduceMean", self.as_float(values), axes=[2, 3], keepdims=0)
        describe = helper.make_tensor_value_info
        self.graph.input.append(describe(INPUT, TensorProto.UINT8, ["n", "y", "x", 3]))
        self.graph.output.append(describe(features, TensorProto.FLOAT, ["n", FEATURES]))
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def node(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Add a node, whose inputs are names or constants, and return its output's name."""
        output = f"{operator}{len(self.graph.node)}"
        names = []
        for index, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}.{index}")
            if not isinstance(given, str):
                self.graph.initializer.append(numpy_helper.from_array(np.asarray(given), names[-1]))
        self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def stem(self) -> Value:
        pixels = self.node("Transpose", INPUT, perm=[0, 3, 1, 2])
        pixels = self.node("Cast", pixels, to=TensorProto.FLOAT)
        pixels = self.node("Sub", pixels, np.array(PIXEL_MEAN, np.float32)[:, None, None])
        pixels = self.node("Div", pixels, np.array(PIXEL_STD, np.float32)[:, None, None])
        return self.convolve(Value(pixels), folded_stem(self.model), relu=True)

    def convolve(self, values: Value, layer: Convolution, relu: bool) -> Value:
        output = self.node("Conv", values.name, layer.kernel, layer.bias, **_geometry(layer))
        return Value(self.node("Relu", output) if relu else output)

    def add_relu(self, left: Value, right: Value, name: str) -> Value:
        return Value(self.node("Relu", self.node("Add", left.name, right.name)))

    def as_float(self, values: Value) -> str:
        return values.name


class Int8Graph(FloatGraph):
    """A ReLU costs nothing here: its output's range starts at 0, so lower values are clipped."""

    def stem(self) -> Value:
        """The pixels go in as they are, and their normalisation is folded into the kernel."""
        stem = folded_stem(self.model)
        zero = round(np.mean(PIXEL_MEAN))
        kernel = stem.kernel / np.array(PIXEL_STD, np.float32)[:, None, None]
        offset = (kernel.sum(axis=(2, 3)) * (zero - np.array(PIXEL_MEAN))).sum(axis=1)
        pixels = Value(self.node("Transpose", INPUT, perm=[0, 3, 1, 2]), zero=zero)
        stem = replace(stem, kernel=kernel, bias=stem.bias + offset)
        return self.convolve(pixels, stem, relu=True)

    def convolve(self, values: Value, layer: Convolution, relu: bool) -> Value:
        output = self._ranged(layer.name, relu)
        peak = np.abs(layer.kernel).max(axis=(1, 2, 3))
        # A dead channel's kernel is nearly 0, and its bias must still fit in 32 bits.
        least = np.maximum(np.abs(layer.bias) / values.scale / 2**30, 1e-20)
        scales = np.maximum(peak / WEIGHT_LIMIT, least).astype(np.float32)
        kernel = np.rint(layer.kernel / scales[:, None, None, None]).astype(np.int8)
        bias = np.rint(layer.bias / (scales * values.scale)).astype(np.int32)
        inputs = (*_operands(values), kernel, scales, np.int8(0), *_operands(output)[1:], bias)
        return replace(output, name=self.node("QLinearConv", *inputs, **_geometry(layer)))

    def add_relu(self, left: Value, right: Value, name: str) -> Value:
        output = self._ranged(name, relu=True)
        inputs = (*_operands(left), *_operands(right), *_operands(output)[1:])
        return replace(output, name=self.node("QLinearAdd", *inputs, domain="com.microsoft"))

    def as_float(self, values: Value) -> str:
        return self.node("DequantizeLinear", *_operands(values))

    def _ranged(self, name: str, relu: bool) -> Value:
        if name not in self.model.description.activation_ranges:
            raise UltraError(
                f"The model {self.model.name} states no range for its layer {name}, which int8 "
                "needs. Score with the precision fp32, or train the model again."
            )
        low, high = self.model.description.activation_ranges[name]
        low, high = 0 if relu else min(low, 0), max(high, 1e-6)
        scale = (high - low) / 255
        return Value("", scale, round(-low / scale))


def _operands(values: Value) -> tuple[str, np.float32, np.uint8]:
    return values.name, np.float32(values.scale), np.uint8(values.zero)


def _geometry(layer: Convolution) -> dict[str, list[int]]:
    return {"strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
