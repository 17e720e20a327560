"""Fused elementwise arithmetic keeps the model's order, its infinities and its NaNs, whatever it is fused with."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from harness import CONTRIB, FUSED, Const, Graph, assert_matches_cpu, integers, normal, uniform

EXACTLY = {"rtol": 0, "atol": 0}
EDGES = [0, 1, -1, 0.1, 1 + 2**-12, 1e-8, 1e9, -1e9, 3e38, np.inf, -np.inf, np.nan]


def absorbed(graph, x):
    """Zero for a small x, unless it is reordered."""
    return graph.op("Sub", graph.op("Add", x, 1e9), 1e9)


def test_epsilon_survives():
    graph = Graph({"x": [0, 1, 0.5, 1]})
    graph.assert_matches_cpu(graph.op("Log", graph.op("Add", graph.op("Sub", 1.0, "x"), 1e-8)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_pair_of_operations_rounds_twice(dtype):
    graph = Graph(dict(zip("abc", np.array(list(itertools.product(EDGES, repeat=3)), dtype).T.copy(), strict=True)))
    pairs = itertools.product(["Add", "Sub", "Mul"], repeat=2)
    outputs = [graph.op(second, graph.op(first, "a", "b"), last) for first, second in pairs for last in "abc"]
    graph.assert_matches_cpu(*outputs, optimize=False, **EXACTLY)


def test_identities_of_real_numbers_are_not_applied():
    graph = Graph({"x": np.float32([*EDGES, 200, -200])})
    op = graph.op
    outputs = [
        *(op("Sub", "x", "x"), op("Mul", "x", 0.0), op("Div", "x", "x"), op("Equal", "x", "x")),
        *(op("Mul", op("Mul", "x", 1e30), 1e-30), op("Div", op("Mul", "x", 1e30), 1e30), absorbed(graph, "x")),
        *(op("Sqrt", op("Mul", "x", "x")), op("Pow", op("Sqrt", "x"), 2.0), op("Pow", "x", 0.5)),
        *(op("Log", op("Exp", "x")), op("Exp", op("Log", "x")), op("Not", op("Less", "x", 1.0))),
        op("Mul", op("Exp", "x"), op("Exp", op("Neg", "x"))),
    ]

    @np.errstate(all="ignore")
    def expect(x):
        big, small = np.float32(1e30), np.float32(1e-30)
        return [
            *(x - x, x * 0, x / x, x == x, x * big * small, x * big / big, x + np.float32(1e9) - np.float32(1e9)),
            *(np.sqrt(x * x), np.sqrt(x) ** 2, np.where(np.isinf(x), np.inf, np.sqrt(x))),
            *(np.log(np.exp(x)), np.exp(np.log(x)), ~(x < 1), np.exp(x) * np.exp(-x)),
        ]

    graph.assert_matches_cpu(*outputs, optimize=False, expect=expect)


CORES = {
    "product": lambda graph, x: graph.op("MatMul", x, integers((24, 40), -2, 3, np.float32)),
    "convolution": lambda graph, x: graph.op("Conv", x, integers((8, 4, 3, 3), -2, 3, np.float32)),
    "depthwise": lambda graph, x: graph.op("Conv", x, integers((4, 1, 3, 3), -2, 3, np.float32), group=4),
    "sum": lambda graph, x: graph.op("ReduceSum", x, [-1]),
    "rows": lambda graph, x: graph.op("Sub", x, graph.op("ReduceMax", x, [-1])),
    "scan": lambda graph, x: graph.op("CumSum", x, 3),
}


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_prologues_and_epilogues(core, precision):
    graph = Graph({"x": integers((2, 4, 9, 24), -90, 90, np.float32)})
    outputs = core(graph, absorbed(graph, "x")), absorbed(graph, core(graph, "x"))
    graph.assert_matches_cpu(*outputs, options={**FUSED, "precision": precision}, optimize=False, **EXACTLY)


def test_a_fused_mask_absorbs_the_scores():
    """Where every key has the lowest finite mask, all weigh the same."""
    graph = Graph({name: normal((2, 20, 16)) for name in "qv"} | {"k": normal((2, 16, 20))})
    mask = np.where(np.arange(20)[:, None] % 2, np.float32(-1e9), np.zeros(20, np.float32))
    weights = graph.op("Softmax", graph.op("Add", graph.op("Mul", graph.op("MatMul", "q", "k"), 0.25), mask))
    assert graph.assert_matches_cpu(graph.op("MatMul", weights, "v"), options=FUSED).families() == ["attention"]


@pytest.mark.parametrize("debug", ["", "no_fma"])
def test_quotients_and_roots_do_not_rely_on_a_fused_multiply_add(debug):
    whole, divisor = integers(4000, 1, 4000, np.float32), integers(4000, 1, 4000, np.float32)
    assert_matches_cpu("Div", whole * divisor, divisor, options={"debug": debug}, **EXACTLY)
    assert_matches_cpu("Sqrt", whole * whole, options={"debug": debug}, **EXACTLY)


@pytest.mark.parametrize("debug", ["", "no_float16"])
def test_float16_keeps_its_subnormals(debug):
    tiny = np.arange(-1100, 1100, dtype=np.float32) * 2**-24
    graph = Graph({"half": np.float16(tiny), "single": tiny * np.float32(0.7)})
    outputs = graph.op("Cast", "half", to=TensorProto.FLOAT), graph.op("Cast", "single", to=TensorProto.FLOAT16)
    graph.assert_matches_cpu(*outputs, graph.op("Add", "half", "half"), options={"debug": debug}, **EXACTLY)


@pytest.mark.parametrize("rows", [1, 40])
def test_subnormal_scales_of_quantised_weights(rows):
    scales = np.float16(uniform((32, 2), 1e-7, 5e-5))
    weights = Const(integers((32, 2, 16), 0, 256, np.uint8)), Const(scales)
    x = normal((rows, 64), np.float16, scale=2000)
    assert_matches_cpu("MatMulNBits", x, *weights, K=64, N=32, bits=4, block_size=32, domain=CONTRIB, atol=1e-2)
