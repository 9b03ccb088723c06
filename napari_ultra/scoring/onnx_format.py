"""The few ONNX messages that the backbone needs, as protocol-buffer bytes.

The `onnx` package could write them, but importing it takes a second with the interpreter locked:
a third of the wait for the first tile, and a frozen window. The tests check these bytes with it.
Field numbers are those of `onnx.proto`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

_IR_VERSION = 8
_OPERATOR_SETS = {"": 13, "com.microsoft": 1}
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}
_INT, _INTS = 2, 7

Attribute = int | list[int]


def element_type(dtype: type[np.generic] | np.dtype) -> int:
    return _ELEMENT_TYPES[np.dtype(dtype).name]


def tensor(name: str, values: np.ndarray) -> bytes:
    data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return _message({1: values.shape, 2: element_type(values.dtype), 8: name, 9: data})


def node(
    operator: str, inputs: Sequence[str], output: str, attributes: Mapping[str, Attribute]
) -> bytes:
    """`operator` may start with its domain, as in `com.microsoft.QLinearAdd`."""
    domain, _, name = operator.rpartition(".")
    encoded = [
        _message(
            {1: key, 3: value, 20: _INT}
            if isinstance(value, int)
            else {1: key, 8: value, 20: _INTS}
        )
        for key, value in attributes.items()
    ]
    return _message({1: inputs, 2: output, 4: name, 5: encoded, 7: domain})


def port(name: str, dtype: type[np.generic], shape: Sequence[int | str]) -> bytes:
    """A graph's input or output. A named dimension may have any size."""
    dimensions = [_message({1 if isinstance(size, int) else 2: size}) for size in shape]
    tensor_type = _message({1: element_type(dtype), 2: _message({1: dimensions})})
    return _message({1: name, 2: _message({1: tensor_type})})


def model(nodes: Sequence[bytes], tensors: Sequence[bytes], source: bytes, sink: bytes) -> bytes:
    graph = _message({1: nodes, 2: "backbone", 5: tensors, 11: source, 12: sink})
    operator_sets = [_message({1: name, 2: version}) for name, version in _OPERATOR_SETS.items()]
    return _message({1: _IR_VERSION, 7: graph, 8: operator_sets})


def _message(fields: Mapping[int, int | str | bytes | Sequence[int | str | bytes]]) -> bytes:
    parts = []
    for number, given in fields.items():
        for value in [given] if isinstance(given, int | str | bytes) else given:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            else:
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
