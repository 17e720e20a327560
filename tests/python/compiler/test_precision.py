"""`precision=fp16` rounds what a product reads, for that product, and nothing else."""

import numpy as np
import pytest

from harness import Const, Graph, Session, assert_close, assert_matches_cpu, integers, normal, reference

HALF = {"precision": "fp16"}


def assert_second_is_exact(graph, product, other):
    model = graph.model(product, other)
    session = Session(model, HALF, optimize=False)
    for feed, want in zip(graph.feeds, reference(model, graph.feeds), strict=True):
        got = session.run(None, feed)
        assert_close(got[0], want[0], rtol=2e-2, atol=2e-2)
        assert_close(got[1], want[1], rtol=0, atol=0)


@pytest.mark.parametrize("depth", [1, 3, 15])
@pytest.mark.parametrize("lengths", [(16,), (16, 1, 70)])
def test_a_short_sum_is_left_alone(depth, lengths):
    """Transformers' rotary embedding multiplies frequencies by positions with a MatMul of depth 1."""
    graph = Graph(*({"positions": np.float32(30000 + np.arange(depth * n).reshape(depth, n))} for n in lengths))
    frequencies = np.float32(1e4 ** -(np.arange(32 * depth) / 32)).reshape(32, depth) / depth
    graph.assert_matches_cpu(graph.op("Cos", graph.op("MatMul", frequencies, "positions")), options=HALF, atol=2e-2)


def test_a_depth_that_varies_is_judged_on_each_run():
    graph = Graph(*({"a": normal((20, n)), "b": normal((n, 20))} for n in (64, 2)))
    session = Session(graph.model(graph.op("MatMul", "a", "b")), HALF)
    _, [short] = (session.run(None, feed) for feed in graph.feeds)
    assert_close(short, graph.feeds[1]["a"] @ graph.feeds[1]["b"])


def test_a_fourier_transform_is_no_product():
    assert_matches_cpu("DFT", normal((2, 97, 1), scale=1e5), None, Const(1), options=HALF, atol=20)


def test_columns_that_the_product_does_not_read():
    x = normal((16, 65))
    x[:, 64] = np.arange(100001, 100017)
    graph = Graph({"x": x})
    y = graph.op("Relu", "x")
    features, ids = (graph.op("Slice", y, [start], [end], [1]) for start, end in ((0, 64), (64, 65)))
    assert_second_is_exact(graph, graph.op("MatMul", features, normal((64, 32), scale=0.1)), ids)


@pytest.mark.parametrize("reader", ["Neg", "ReduceMax", "Transpose"])
def test_another_reader_of_an_operand(reader):
    graph = Graph({"x": integers((20, 32), -9999, 9999, np.float32) / 4096})
    y = graph.op("CumSum", "x", 1)
    assert_second_is_exact(graph, graph.op("MatMul", y, normal((32, 32), scale=0.02)), graph.op(reader, y))


def test_a_residual_in_the_products_own_epilogue():
    graph = Graph({"x": integers((20, 32), -9999, 9999, np.float32) / 4096})
    y = graph.op("CumSum", "x", 1)
    result = graph.op("Add", graph.op("MatMul", y, np.zeros((32, 32), np.float32)), y)
    graph.assert_matches_cpu(result, options=HALF, optimize=False, rtol=0, atol=0)


def test_a_tied_embedding_table():
    graph = Graph(*({"x": normal((n, 64), scale=0.1), "ids": integers(n, 0, 64)} for n in (20, 1)))
    table = graph.constant(normal((64, 64)))
    assert_second_is_exact(graph, graph.op("Gemm", "x", table, transB=1), graph.op("Gather", table, "ids"))


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_weight_that_another_branch_multiplied_by(order):
    graph = Graph(*({"x": normal((8, 64)), "ids": integers(8, 0, 64), "multiply": each} for each in order))
    weight = normal((64, 64))
    name = graph.constant(weight)
    branches = (lambda g: [g.op("MatMul", "x", name)]), (lambda g: [g.op("Gather", name, "ids")])
    session = Session(graph.model(*graph.branch("multiply", *branches)), HALF)
    for feed in graph.feeds * 2:
        [got] = session.run(None, feed)
        if not feed["multiply"]:
            np.testing.assert_array_equal(got, weight[feed["ids"]])


def test_few_rows_give_the_same_bits_after_many():
    graph = Graph(*({"x": normal((rows, 64))} for rows in (70, 1)))
    model = graph.model(graph.op("MatMul", "x", normal((64, 96))))
    session = Session(model, HALF)
    _, later = (session.run(None, feed) for feed in graph.feeds)
    np.testing.assert_array_equal(later, Session(model, HALF).run(None, graph.feeds[1]))
