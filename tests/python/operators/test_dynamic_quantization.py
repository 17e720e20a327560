"""Given equal input, dynamic quantisation and its integer product give the CPU provider's very bits."""

import numpy as np
from onnx import TensorProto

from harness import Graph, integers, normal, uniform


def around_every_tie(low, high):
    """Multiplying by the scale's reciprocal, or rounding halves away from zero, gets some of these wrong."""
    ties = (np.arange(-255, 255, dtype=np.float32) + 0.5) * ((high - low) / np.float32(255))
    return np.stack([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]).clip(low, high)


def test_rounding_at_ties():
    graph = Graph(*({"x": around_every_tie(-low, high)} for low, high in uniform((20, 2), 0.1, 9)))
    graph.assert_matches_cpu(*graph.multi("DynamicQuantizeLinear", 3, "x"), rtol=0, atol=0)


def test_scaled_product():
    graph = Graph(*({"x": normal((9, 64))} for _ in range(5)))
    levels, scale, zero = graph.multi("DynamicQuantizeLinear", 3, "x")
    # Seven bits, as the CPU provider's sums of pairs saturate on processors without VNNI.
    sums = graph.op("MatMulInteger", levels, integers((64, 48), -64, 64, np.int8), zero)
    scaled = graph.op("Mul", graph.op("Cast", sums, to=TensorProto.FLOAT), graph.op("Mul", scale, uniform(48)))
    graph.assert_matches_cpu(scaled, rtol=0, atol=0)
