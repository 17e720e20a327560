"""What one node of a random graph should give: the CPU provider's result, with the 16-bit floats widened."""

import math

import numpy as np
import onnxruntime as ort
from onnx import TensorProto

from harness import BFLOAT16, Graph

OPSET = 23
MOST_ELEMENTS = 40_000
BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or", "Xor"),
    *("Less", "Equal", "GreaterOrEqual", "Where"),
}
HALVES = {TensorProto.FLOAT16: np.dtype(np.float16), TensorProto.BFLOAT16: BFLOAT16}


class Unfit(Exception):
    """The node that was drawn does not suit its operands."""


def need(condition):
    if not condition:
        raise Unfit


def widened(array):
    return array.astype(np.float32) if array.dtype in HALVES.values() else array


def run_alone(op_type, count, operands, attributes, definition=None):
    """The unrounded arrays of each output. An operand is an array for each run, or None.

    `definition` is a function of float64 arrays. It replaces the CPU provider where that strays on infinities or NaN.
    """
    runs = list(zip(*(map(widened, arrays) for arrays in operands if arrays), strict=True))
    try:
        need(max(_result_size(op_type, arrays, attributes) for arrays in runs) <= MOST_ELEMENTS)
    except ValueError as error:
        raise Unfit from error
    if definition:
        return [[np.float32(definition(*map(np.float64, arrays)))[...] for arrays in runs]]
    names = [f"x{index}" if arrays else None for index, arrays in enumerate(operands)]
    feeds = [dict(zip(filter(None, names), arrays, strict=True)) for arrays in runs]
    if op_type == "Cast" and attributes["to"] in HALVES:
        attributes = {"to": TensorProto.FLOAT}
    graph = Graph(*feeds, opset=OPSET)
    model = graph.model(*graph.multi(op_type, count, *names, **attributes))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return [list(arrays) for arrays in zip(*(session.run(None, feed) for feed in feeds), strict=True)]
    except Exception as error:
        raise Unfit from error


def stored(arrays, op_type, operands, attributes):
    """An output of `run_alone` in the type that the node gives it."""
    if op_type == "Cast":
        dtype = HALVES.get(attributes["to"])
    else:
        dtype = next((each[0].dtype for each in operands if each and each[0].dtype in HALVES.values()), None)
    return [array.astype(dtype) for array in arrays] if dtype is not None and arrays[0].dtype == np.float32 else arrays


def _result_size(op_type, arrays, attributes):
    """Of the operators whose result can be far larger than their operands, so that it is never computed."""
    match op_type, arrays:
        case "Gather", [x, indices]:
            return x.size // max(x.shape[attributes.get("axis", 0)], 1) * indices.size
        case "Tile", [x, repeats]:
            return x.size * math.prod(repeats.tolist())
        case "Expand", [x, shape]:
            return math.prod(np.broadcast_shapes(x.shape, shape.tolist()))
        case "Resize", [_, sizes]:
            return math.prod(sizes.tolist())
        case "MatMul", [a, b] if min(a.ndim, b.ndim) > 1:
            return math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
    return math.prod(np.broadcast_shapes(*(x.shape for x in arrays))) if op_type in BROADCASTING else 0
