"""Small models of any number of equal layers, with dynamic shapes and random weights."""

import numpy as np
from onnx import TensorProto

from harness import Graph, integers, normal

VOCABULARY = 50
POSITIONS = 256
HEADS = 2


def sentences(batch, tokens):
    return {"input_ids": integers((batch, tokens), 0, VOCABULARY), "attention_mask": np.ones((batch, tokens), np.int64)}


def encoder(layers, width=32):
    """Like BERT and MiniLM, as PyTorch exports them."""
    graph = Graph()
    op = graph.op
    ids, mask = (graph.input(name, np.int64, ["batch", "tokens"]) for name in ("input_ids", "attention_mask"))

    def linear(x, depth=width, columns=width):
        return op("Add", op("MatMul", x, normal((depth, columns), scale=depth**-0.5)), normal(columns))

    def norm(x, residual):
        return op("LayerNormalization", op("Add", x, residual), normal(width), normal(width))

    def reshape(x, *inner):
        return op("Reshape", x, op("Concat", op("Shape", x, end=2), list(inner), axis=0))

    def heads(x, order):
        return op("Transpose", reshape(linear(x), HEADS, width // HEADS), perm=order)

    places = op("Slice", normal((POSITIONS, width)), [0], op("Shape", ids, start=1))
    x = norm(op("Gather", normal((VOCABULARY, width)), ids), places)
    hidden = op("Mul", op("Sub", 1.0, op("Cast", op("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)), -1e4)
    for _ in range(layers):
        scores = op("Div", op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 4.0)
        mixed = op("MatMul", op("Softmax", op("Add", scores, hidden)), heads(x, [0, 2, 1, 3]))
        x = norm(linear(reshape(op("Transpose", mixed, perm=[0, 2, 1, 3]), width)), x)
        x = norm(linear(op("Gelu", linear(x, columns=4 * width)), depth=4 * width), x)
    return graph.model(x)


def convolutional(layers, width=8):
    """Residual blocks that each leave a smaller image, so that no two have the same sizes."""
    graph = Graph()
    op = graph.op

    def convolve(x, **attributes):
        return op("Conv", x, normal((width, width, 3, 3), scale=0.1), normal(width), **attributes)

    x = convolve(graph.input("x", np.float32, ["batch", width, "height", "width"]))
    for _ in range(layers):
        y = convolve(op("Relu", convolve(op("Pad", x, [0, 0, 1, 1] * 2, mode="reflect"))), pads=[1] * 4)
        x = op("MaxPool", op("Relu", op("Add", x, y)), kernel_shape=[2, 2])
    return graph.model(op("GlobalAveragePool", convolve(x)))
