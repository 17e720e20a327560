"""Every tile of the products and of attention, whichever the device would choose for so small a problem."""

import itertools

import numpy as np
import pytest

from harness import Graph, Session, device, integers, normal


def kernel_of(session):
    return session.kernels()[0]


@pytest.fixture(scope="module")
def quads():
    """The `debug` word that gives the direct kernels: none if the device has them, and else their emulation."""
    if not device().matrices:
        pytest.skip("the device has no cooperative matrices")
    graph = Graph({"x": normal((64, 64), np.float16)})
    session = Session(graph.model(graph.op("MatMul", "x", normal((64, 64), np.float16))), {"debug": "variant=0"})
    session.run(None, graph.feeds[0])
    return "" if "direct" in kernel_of(session) else "emulated_quads"


@pytest.fixture
def matrix_attention(attention_tier):
    if attention_tier != "khr":
        pytest.skip("the device has no matrices that suit attention")


def check_variants(graph, output, debug, numbers):
    """Returns the kernels that ran, up to the first that came round again."""
    seen = []
    for number in numbers:
        kernel = kernel_of(graph.assert_matches_cpu(output, options={"debug": f"{debug},variant={number}"}))
        if kernel in seen:
            break
        seen.append(kernel)
    return seen


def ragged_product(dtype, depth, columns=42):
    graph = Graph({"x": normal((37, depth), dtype), "residual": normal((37, columns), dtype)})
    weights = normal((depth, columns), dtype, scale=depth**-0.5)
    return graph, graph.op("Add", graph.op("MatMul", "x", weights), "residual")


def test_every_matrix_tile(quads):
    kernels = check_variants(*ragged_product(np.float16, 160), quads, itertools.count(0, 2))
    assert {"direct" in kernel for kernel in kernels} == {True, False}


@pytest.mark.usefixtures("quads")
def test_every_staged_tile():
    kernels = check_variants(*ragged_product(np.float16, 160), "no_matrix_order", itertools.count(0, 2))
    assert len(kernels) > 1
    assert not any("direct" in kernel for kernel in kernels)


def test_every_portable_tile():
    assert len(check_variants(*ragged_product(np.float32, 70), "", itertools.count(0, 2))) > 1


def test_whole_chunks_past_the_edge_repeat_the_last(quads):
    assert len(check_variants(*ragged_product(np.float16, 64, 200), quads, [0, 2])) == 2


def test_direct_product_splits_its_sum(quads):
    [kernel] = check_variants(*ragged_product(np.float16, 456), quads, [1])
    assert kernel.endswith("direct split")


@pytest.mark.parametrize("variant", [0, 1])
def test_direct_product_of_empty_and_tiny_sizes(quads, variant):
    def feed(rows, columns, depth):
        shapes = {"a": (rows, depth), "b": (columns, depth), "residual": (rows, columns)}
        return {name: normal(shape, np.float16, scale=0.3) for name, shape in shapes.items()}

    def expect(a, b, residual):
        return [(a.astype(np.float32) @ b.T + residual).astype(np.float16)]

    graph = Graph(*(feed(*sizes) for sizes in [(5, 9, 3), (3, 2, 0), (4, 1, 1), (0, 3, 4), (3, 5, 33)]))
    y = graph.op("Add", graph.op("MatMul", "a", graph.op("Transpose", "b")), "residual")
    session = graph.assert_matches_cpu(y, options={"debug": f"{quads},guards,variant={variant}"}, expect=expect)
    assert "direct" in kernel_of(session)


@pytest.mark.parametrize(("channels", "groups"), [(32, 1), (3, 1), (64, 2)])
def test_direct_convolution_of_any_size(quads, channels, groups):
    graph = Graph(*({"x": normal((n, channels, h, 7), np.float16)} for n, h in [(1, 5), (2, 6)]))
    weights = normal((24, channels // groups, 3, 3), np.float16, scale=0.05)
    y = graph.op("Conv", graph.op("Sin", "x"), weights, normal(24, np.float16), pads=[1] * 4, group=groups)
    session = graph.assert_matches_cpu(y, options={"debug": f"{quads},variant=0"})
    assert any("direct" in kernel for kernel in session.kernels())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_large_tile_can_split_a_deep_convolution_of_any_size(quads, dtype):
    graph = Graph(*({"x": normal((1, 256, h, 5), dtype)} for h in (3, 4)))
    y = graph.op("Conv", graph.op("Sin", "x"), normal((128, 256, 3, 3), dtype, scale=0.02), pads=[1] * 4)
    session = graph.assert_matches_cpu(y, options={"debug": f"{quads},guards,variant=1"})
    assert any(kernel.endswith("split") for kernel in session.kernels())


@pytest.mark.usefixtures("matrix_attention")
@pytest.mark.parametrize(("features", "value_features"), [(64, 64), (20, 6)])
def test_direct_attention(quads, features, value_features):
    feeds = [
        {
            "q": normal((1, 2, queries, features), np.float16),
            "k": normal((1, 2, features, keys), np.float16),
            "v": normal((1, 2, keys, value_features), np.float16),
            "mask": (integers((1, 1, queries, keys), 0, 4) == 0) & (np.arange(keys) > 0),
        }
        for queries, keys in [(70, 75), (9, 3)]
    ]
    graph = Graph(*feeds)
    scores = graph.op("Mul", graph.op("MatMul", "q", "k"), np.float16(0.2))
    weights = graph.op("Softmax", graph.op("Where", "mask", np.float16(-np.inf), scores))
    kernels = check_variants(graph, graph.op("MatMul", weights, "v"), quads, itertools.count())
    assert all(kernel.endswith("direct") for kernel in kernels)


@pytest.mark.usefixtures("matrix_attention")
def test_direct_attention_over_a_range_of_keys(quads):
    graph = Graph({name: normal((1, 2, 70, 32), np.float16) for name in "qkv"}, opset=23)
    session = graph.assert_matches_cpu(graph.op("Attention", *"qkv", is_causal=1), options={"debug": quads})
    assert kernel_of(session).endswith("direct")


def test_weights_too_large_for_the_cache_are_read_in_bands():
    graph = Graph({"x": normal((70, 1024))})
    graph.assert_matches_cpu(graph.op("MatMul", "x", normal((1024, 8200), scale=0.03)), options={"debug": "variant=4"})


@pytest.mark.parametrize("outputs", [1, 3, 4])
def test_convolution_to_few_channels(outputs):
    graph = Graph({"x": normal((1, 16, 9, 11))})
    graph.assert_matches_cpu(
        graph.op("Conv", graph.op("Sin", "x"), normal((outputs, 16, 3, 3), scale=0.1), pads=[1] * 4)
    )


@pytest.mark.parametrize(("variant", "kernel"), [(1, "reduce window 2x4"), (2, "reduce window 4x4")])
@pytest.mark.parametrize(("taps", "stride", "pad"), [(3, 1, 1), (5, 2, 0), (7, 1, 3)])
def test_depthwise_windows(variant, kernel, taps, stride, pad):
    graph = Graph(*({"x": normal((2, height, width, 12))} for height, width in [(7, 13), (9, 18)]))
    weights = normal((12, 1, taps, taps), scale=1 / taps)
    image = graph.op("Transpose", "x", perm=[0, 3, 1, 2])
    y = graph.op("Conv", image, weights, normal(12), strides=[stride] * 2, pads=[pad] * 4, group=12)
    y = graph.op("Transpose", graph.op("Relu", y), perm=[0, 2, 3, 1])
    assert kernel_of(graph.assert_matches_cpu(y, options={"debug": f"variant={variant}"})) == kernel
