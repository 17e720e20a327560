"""An attention's projections become one product, and its masks lie along its keys."""

import numpy as np
import pytest

from harness import FUSED, Graph, integers, normal

WIDTH, HEADS = 64, 2


def heads(graph, x, dtype, *, bias=True):
    y = graph.op("MatMul", x, normal((WIDTH, WIDTH), dtype, scale=WIDTH**-0.5))
    y = graph.op("Add", y, normal(WIDTH, dtype)) if bias else y
    return graph.op("Transpose", graph.op("Reshape", y, [0, 0, HEADS, WIDTH // HEADS]), perm=[0, 2, 1, 3])


def attend(graph, queries, keys, values, dtype, *biases):
    scores = graph.op("Mul", graph.op("MatMul", queries, graph.op("Transpose", keys, perm=[0, 1, 3, 2])), dtype(0.125))
    for bias in biases:
        scores = graph.op("Add", scores, bias)
    return graph.op("MatMul", graph.op("Softmax", scores), values)


def products(session):
    return sum(kernel.startswith(("gemm", "gemv")) and not kernel.endswith("merge") for kernel in session.kernels())


@pytest.mark.parametrize("key_bias", [True, False])
@pytest.mark.parametrize(("dtype", "debug"), [(np.float32, ""), (np.float16, ""), (np.float16, "emulated_quads")])
def test_one_product_gives_queries_keys_and_values(dtype, debug, key_bias):
    graph = Graph(*({"x": normal((*size, WIDTH), dtype)} for size in [(1, 1), (3, 4), (2, 21)]))
    y = attend(graph, *(heads(graph, "x", dtype, bias=bias) for bias in (True, key_bias, True)), dtype)
    session = graph.assert_matches_cpu(y, options=FUSED | {"debug": debug}, atol=5e-3 if dtype == np.float16 else 1e-5)
    assert products(session) == 1
    assert session.report()["memory"]["weights"] <= 3 * (WIDTH + 1) * WIDTH * np.dtype(dtype).itemsize


def test_cross_attention_joins_keys_and_values():
    graph = Graph({"x": normal((2, 7, WIDTH)), "memory": normal((2, 12, WIDTH))})
    y = attend(graph, *(heads(graph, name, np.float32) for name in ("x", "memory", "memory")), np.float32)
    assert products(graph.assert_matches_cpu(y, options=FUSED)) == 2


def test_a_later_program_rebuilds_a_weight_from_the_joined_one():
    weights = [normal((WIDTH, WIDTH), scale=0.1) for _ in range(3)]
    graph = Graph(*({"x": normal((9, WIDTH)), "joins": np.array(joins)} for joins in (True, False)))
    names = list(map(graph.constant, weights))

    def joined(g):
        queries, keys, values = (g.op("MatMul", "x", name) for name in names)
        return [g.op("MatMul", g.op("Softmax", g.op("MatMul", queries, g.op("Transpose", keys))), values)]

    def plain(g):
        return [g.op("Slice", g.op("Sum", *names), [0], [9])]

    graph.assert_matches_cpu(*graph.branch("joins", joined, plain), options=FUSED, optimize=False)


@pytest.mark.parametrize("debug", ["", "emulated_quads"])
def test_masks_and_biases_of_any_length(debug):
    """One bias has its heads last, as a table of relative positions gives it, and one mask is a weight."""

    def feed(length):
        operands = {name: normal((2, HEADS, length, 32), np.float16) for name in "qkv"}
        return operands | {"bucket": integers((length, length), 0, 5), "hidden": integers((2, 1, 1, length), 0, 3) == 0}

    for lengths in [(13, 16, 35), (13,)]:
        graph = Graph(*map(feed, lengths))
        bias = graph.op("Transpose", graph.op("Gather", normal((5, HEADS), np.float16), "bucket"), perm=[2, 0, 1])
        biases = [bias, graph.op("Where", "hidden", np.float16(-30), np.float16(0))]
        biases += [normal((13, 13), np.float16)] * (len(lengths) == 1)
        for name in "qkv":
            graph.input(name, np.float16, [2, HEADS, "n" if len(lengths) > 1 else 13, 32])
        y = attend(graph, attend(graph, *"qkv", np.float16, *biases), "k", "v", np.float16, *biases)
        graph.assert_matches_cpu(y, options={"debug": f"{debug},canaries"}, atol=5e-3)
