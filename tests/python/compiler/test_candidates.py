"""Every candidate that the device allows, whichever it would select for so small a problem."""

import os
import sys

import ml_dtypes
import numpy as np
import pytest

from harness import CONTRIB, Const, Graph, Session, device, integers, node_graph, normal

MASKS = os.environ.get("ORT_VULKAN_MASK", "")


def kernel_of(session):
    return session.kernels()[0]


@pytest.fixture(scope="module")
def quads():
    """The `debug` word that gives the direct tier: none on NVIDIA's GPUs, which must have it, or else emulation."""
    if not device().matrices:
        pytest.skip("the device has no cooperative matrices")
    return "" if device().name.startswith("NVIDIA") and "no_matrix_order" not in MASKS else "emulated_quads"


@pytest.fixture
def matrix_attention(attention_tier):
    if attention_tier == "portable":
        pytest.skip("the device has no matrices that suit attention")


def check_candidates(graph, *outputs, debug="", only="", **settings):
    """Forces each candidate whose name starts with `only` in turn, and returns their families and tiers."""
    session = Session(graph.model(*outputs), {"debug": f"{debug},list_candidates"})
    session.run(None, graph.feeds[-1])
    names = {name for each in session.dispatches() for name in each.get("candidates", []) if name.startswith(only)}
    for name in sorted(names):
        session = graph.assert_matches_cpu(
            *outputs, options={"debug": f"{debug},canaries,candidate={name}"}, **settings
        )
        assert name in [kernel.split()[0] for kernel in session.kernels()]
    return {name.partition("/")[0] for name in names}


def ragged_product(dtype, depth, columns=42):
    graph = Graph({"x": normal((37, depth), dtype), "residual": normal((37, columns), dtype)})
    weights = normal((depth, columns), dtype, scale=depth**-0.5)
    return graph, graph.op("Add", graph.op("MatMul", "x", weights), "residual")


def test_a_device_that_should_have_matrices_has():
    """NVIDIA's GPUs have had them since Turing, and lavapipe has them at its usual width."""
    expected = device().type == "software" or device().name.startswith(("NVIDIA H", "NVIDIA A", "NVIDIA GeForce RTX"))
    if MASKS or "LP_NATIVE_VECTOR_WIDTH" in os.environ or sys.platform != "linux" or not expected:
        pytest.skip("this device may lack them")
    assert device().matrices


def test_matrix_tiers(quads):
    tiers = check_candidates(*ragged_product(np.float16, 456), debug=quads, only=("gemm.direct", "gemm.staged"))
    assert tiers == {"gemm.direct", "gemm.staged"}


@pytest.mark.usefixtures("quads")
def test_staged_tiles_for_few_registers():
    tiers = check_candidates(
        *ragged_product(np.float16, 160), debug="no_matrix_order,unknown_device", only="gemm.staged"
    )
    assert tiers == {"gemm.staged"}


@pytest.mark.skipif("not device().float16")
def test_packed_float16():
    tiers = check_candidates(*ragged_product(np.float16, 160), only=("gemm.f16", "gemm.dot2"))
    assert tiers in ({"gemm.f16"}, {"gemm.dot2"})


@pytest.mark.skipif("not device().dot_products")
@pytest.mark.parametrize(
    ("tier", "debug"), [("gemm.dot4", ""), ("gemm.staged-int8", ""), ("gemm.staged-int8", "unknown_device")]
)
def test_products_of_bytes(tier, debug):
    if tier == "gemm.staged-int8" and not device().matrices:
        pytest.skip("the device has no cooperative matrices")
    operands = integers((37, 456), 0, 256, np.uint8), Const(integers((456, 42), 0, 256, np.uint8))
    graph, [y] = node_graph("MatMulInteger", *operands, Const(np.uint8(3)), Const(np.uint8(200)))
    assert check_candidates(graph, y, debug=debug, only=tier) == {tier}


def test_float32_products():
    tiers = check_candidates(*ragged_product(np.float32, 70), debug="no_bfloat16", only=("gemm", "reduce"))
    assert tiers == {"gemm.portable", "reduce"}


@pytest.mark.skipif("not device().matrices or not device().dot_products")
def test_products_of_bytes_that_round_to_bytes():
    graph = Graph({"x": integers((37, 200), 0, 256, np.uint8)})
    weight = integers((200, 42), -20, 20, np.int8), np.full(42, 2**-7, np.float32), np.zeros(42, np.int8)
    y = graph.op("QLinearMatMul", "x", np.float32(2**-5), np.uint8(120), *weight, np.float32(2**-3), np.uint8(128))
    assert check_candidates(graph, y, only="gemm.staged-int8") == {"gemm.staged-int8"}


def test_free_rows_share_one_paired_weight(quads):
    graph = Graph(*({"x": normal((rows, 96), np.float16)} for rows in (40, 1, 4)))
    y = graph.op("MatMul", "x", normal((96, 42), np.float16, scale=0.1))
    session = graph.assert_matches_cpu(y, options={"debug": quads})
    assert session.families() == ["gemv"]
    assert session.report()["memory"]["weights"] == 96 * 42 * 2


@pytest.mark.parametrize("depth", [2880, 1100])
def test_a_row_whose_steps_fill_three_subgroups(depth):
    graph = Graph({"x": normal((1, depth), np.float16)})
    assert kernel_of(graph.assert_matches_cpu(int4_product(graph, depth, 70))).startswith("gemv/")


def test_whole_chunks_past_the_edge_repeat_the_last(quads):
    graph, y = ragged_product(np.float16, 64, 200)
    assert "direct" in kernel_of(graph.assert_matches_cpu(y, options={"debug": f"{quads},candidate=gemm.direct"}))


def test_quantised_weights_are_streamed_for_any_rows():
    weights = Const(integers((48, 4, 16), 0, 256, np.uint8)), Const(normal((48, 4), scale=0.05))
    graph, [y] = node_graph("MatMulNBits", normal((9, 128)), *weights, K=128, N=48, block_size=32, domain=CONTRIB)
    assert check_candidates(graph, y, only=("gemv", "gemm.portable/64x32")) == {"gemv", "gemv.rows", "gemm.portable"}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "families"),
    [
        ("ReduceSum", lambda: [normal((5, 700), scale=0.1), Const([1])], {}, {"reduce"}),
        ("ReduceMax", lambda: [normal((700, 12)), Const([0])], {}, {"reduce"}),
        ("Softmax", lambda: [normal((9, 24))], {}, {"rows"}),
        ("CumSum", lambda: [integers((3, 2500), 0, 9, np.int32), Const(1)], {}, {"scan"}),
        ("Transpose", lambda: [normal((16, 24))], {}, {"map", "map.transposing"}),
        ("ScatterElements", lambda: [normal(50), np.arange(49, 9, -2), normal(20)], {}, {"scatter"}),
        ("TopK", lambda: [normal((2, 300)), Const([5])], {"outputs": 2}, {"sort"}),
        (
            "RNN",
            lambda: [normal(shape) for shape in ((3, 5, 4), (1, 6, 4), (1, 6, 6))],
            {"hidden_size": 6},
            {"recurrence", "recurrence.resident"},
        ),
        (
            "LinearAttention",
            lambda: list(normal((3, 2, 5, 24), scale=0.3)),
            {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "outputs": 2, "domain": CONTRIB},
            {"delta"},
        ),
        ("NonMaxSuppression", lambda: [normal((1, 30, 4)), normal((1, 1, 30)), Const([9])], {}, {"suppress"}),
    ],
)
def test_other_families(op, inputs, attributes, families):
    graph, outputs = node_graph(op, *inputs(), **attributes)
    assert check_candidates(graph, *outputs, only=tuple(families)) == families


def test_the_rows_of_a_wide_recurrence_share_weights():
    graph, outputs = node_graph(
        "RNN", normal((2, 11, 4)), normal((1, 260, 4)), normal((1, 260, 260), scale=0.05), hidden_size=260
    )
    assert check_candidates(graph, *outputs, only="recurrence") == {"recurrence"}


def int4_product(graph, depth, columns, block=32, *, zeros=False):
    blocks = -(-depth // block)
    weights = [
        integers((columns, blocks, block // 2), 0, 256, np.uint8),
        normal((columns, blocks), np.float16, scale=0.1 * depth**-0.5),
    ]
    weights += [integers((columns, -(-blocks // 2)), 0, 256, np.uint8)] * zeros
    return graph.op("MatMulNBits", "x", *weights, K=depth, N=columns, bits=4, block_size=block, domain=CONTRIB)


@pytest.mark.parametrize(("depth", "block", "zeros"), [(64, 16, True), (328, 32, False), (1100, 128, True)])
def test_int4_rows_on_matrices(quads, depth, block, zeros):
    graph = Graph(*({"x": normal((rows, depth), np.float16)} for rows in (3, 19)))
    output = int4_product(graph, depth, 70, block, zeros=zeros)
    assert check_candidates(graph, output, debug=quads, only="gemv.direct") == {"gemv.direct"}


def test_int4_rows_on_matrices_join_the_halves_of_a_gated_unit(quads):
    graph = Graph({"x": normal((11, 128), np.float16)})
    gate, up = (int4_product(graph, 128, 40) for _ in range(2))
    output = graph.op("Mul", graph.op("Sigmoid", gate), up)
    session = graph.assert_matches_cpu(output, options={"debug": quads, "fusion": "all"})
    assert [kernel.split("/")[0] for kernel in session.kernels()] == ["gemv.direct"]


@pytest.mark.parametrize("tier", ["direct", "staged", "f16"])
@pytest.mark.parametrize(("depth", "zeros"), [(128, True), (168, False)])
def test_int4_weights_are_widened_to_the_very_float16_of_their_value(quads, tier, depth, zeros):
    """The rows of a unit matrix pick each weight. Their scales go down to subnormal ones."""
    graph = Graph({"x": np.eye(depth, dtype=np.float16)})
    codes, points = integers((depth, 42), -8, 8), integers((-(-depth // 32), 42), -8, 8) * zeros
    scales = np.float16(normal(points.shape) * 2.0 ** integers(points.shape, -22, 8))
    parameters = codes.astype(ml_dtypes.int4), scales, *[points.astype(ml_dtypes.int4)] * zeros
    output = graph.op("MatMul", "x", graph.op("DequantizeLinear", *parameters, axis=0, block_size=32))
    want = np.float16((codes - points.repeat(32, 0)[:depth]) * np.float64(scales).repeat(32, 0)[:depth])
    options = {"debug": f"{quads},candidate=gemm.{tier}"}
    session = graph.assert_matches_cpu(output, expect=lambda x: [want], options=options, optimize=False, rtol=0, atol=0)
    assert kernel_of(session).startswith(f"gemm.{tier}")


def test_direct_product_of_empty_and_tiny_sizes(quads):
    def feed(rows, columns, depth):
        shapes = {"a": (rows, depth), "b": (columns, depth), "residual": (rows, columns)}
        return {name: normal(shape, np.float16, scale=0.3) for name, shape in shapes.items()}

    def expect(a, b, residual):
        return [(a.astype(np.float32) @ b.T + residual).astype(np.float16)]

    graph = Graph(*(feed(*sizes) for sizes in [(5, 9, 3), (3, 2, 0), (4, 1, 1), (0, 3, 4), (3, 5, 33)]))
    y = graph.op("Add", graph.op("MatMul", "a", graph.op("Transpose", "b")), "residual")
    assert "gemm.direct" in check_candidates(graph, y, debug=quads, only="gemm.direct", expect=expect)


@pytest.mark.parametrize(("channels", "groups"), [(32, 1), (3, 1), (64, 2)])
def test_direct_convolution_of_any_size(quads, channels, groups):
    graph = Graph(*({"x": normal((n, channels, h, 7), np.float16)} for n, h in [(1, 5), (2, 6)]))
    weights = normal((24, channels // groups, 3, 3), np.float16, scale=0.05)
    y = graph.op("Conv", graph.op("Sin", "x"), weights, normal(24, np.float16), pads=[1] * 4, group=groups)
    session = graph.assert_matches_cpu(y, options={"debug": f"{quads},candidate=gemm.direct"})
    assert any("direct" in kernel for kernel in session.kernels())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_large_tile_can_split_a_deep_convolution(quads, dtype):
    graph = Graph({"x": normal((1, 256, 4, 5), dtype)})
    y = graph.op("Conv", graph.op("Sin", "x"), normal((128, 256, 3, 3), dtype, scale=0.02), pads=[1] * 4)
    debug = f"{quads},no_bfloat16"  # The tiles that work in pieces would be listed first.
    session = graph.assert_matches_cpu(y, options={"debug": f"{debug},list_candidates"})
    largest = next(name for each in session.dispatches() for name in each["candidates"] if name.startswith("gemm"))
    assert check_candidates(graph, y, debug=debug, only=f"{largest}/split")


@pytest.mark.parametrize(
    ("dtype", "tier"), [(np.float32, "decoding"), (np.float32, "portable"), (np.float16, "staged")]
)
def test_keys_past_the_end_do_not_raise_the_greatest_score(dtype, tier):
    graph = Graph({name: normal(shape, dtype) for name, shape in {"q": (3, 8), "k": (8, 13), "v": (13, 8)}.items()})
    weights = graph.op("Softmax", graph.op("Sub", graph.op("MatMul", "q", "k"), dtype(300)))

    def expect(q, k, v):
        powers = np.exp(np.float64(q) @ k)
        return [dtype(powers / powers.sum(1, keepdims=True) @ v)]

    y = graph.op("MatMul", weights, "v")
    options = {"debug": f"candidate=attention.{tier}"}
    graph.assert_matches_cpu(y, expect=expect, options=options, optimize=False, atol=3e-3)


@pytest.mark.usefixtures("matrix_attention")
@pytest.mark.parametrize(("tier", "is_bias"), [("attention.direct/64x32", True), ("attention.staged", False)])
def test_a_mask_of_whole_loads_whose_last_tile_is_ragged(quads, tier, is_bias):
    shapes = {"q": (2, 70, 16), "k": (2, 16, 136), "v": (2, 136, 16)}
    mask = normal((2, 70, 136), np.float16) if is_bias else integers((70, 136), 0, 3) == 0
    graph = Graph({name: normal(shape, np.float16, scale=0.5) for name, shape in shapes.items()} | {"mask": mask})
    dots = graph.op("MatMul", "q", "k")
    scores = graph.op("Add", dots, "mask") if is_bias else graph.op("Where", "mask", np.float16(-np.inf), dots)
    y = graph.op("MatMul", graph.op("Softmax", scores), "v")
    session = graph.assert_matches_cpu(y, options={"debug": f"{quads},canaries,candidate={tier}"})
    assert kernel_of(session).startswith(tier)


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
    tiers = check_candidates(graph, graph.op("MatMul", weights, "v"), debug=quads, only="attention")
    assert tiers - {"attention.staged"} == {"attention.direct", "attention.portable"}


def test_attention_of_few_queries():
    graph = Graph({"q": normal((1, 2, 3, 32)), "k": normal((1, 2, 300, 32)), "v": normal((1, 2, 300, 32))}, opset=23)
    tiers = check_candidates(graph, graph.op("Attention", *"qkv"))
    lacks_lanes = "no_subgroups" in MASKS or os.environ.get("LP_NATIVE_VECTOR_WIDTH") == "128"
    assert tiers == {"attention.portable", *["attention.decoding"] * (not lacks_lanes)}


@pytest.mark.usefixtures("matrix_attention")
def test_direct_attention_over_a_range_of_keys(quads):
    graph = Graph({name: normal((1, 2, 70, 32), np.float16) for name in "qkv"}, opset=23)
    session = graph.assert_matches_cpu(graph.op("Attention", *"qkv", is_causal=1), options={"debug": quads})
    assert kernel_of(session).startswith("attention.direct")


def test_weights_too_large_for_the_cache_are_read_in_bands():
    graph = Graph({"x": normal((70, 1024))})
    y = graph.op("MatMul", "x", normal((1024, 8200), scale=0.03))
    assert "64x64" in kernel_of(graph.assert_matches_cpu(y, options={"debug": "candidate=gemm.portable/64x64x16"}))


@pytest.mark.parametrize("outputs", [1, 3, 4])
def test_convolution_to_few_channels(outputs):
    graph = Graph({"x": normal((1, 16, 9, 11))})
    graph.assert_matches_cpu(
        graph.op("Conv", graph.op("Sin", "x"), normal((outputs, 16, 3, 3), scale=0.1), pads=[1] * 4)
    )


@pytest.mark.parametrize("kernel", ["reduce.window/2", "reduce.window/4"])
@pytest.mark.parametrize(("taps", "stride", "pad"), [(3, 1, 1), (5, 2, 0), (7, 1, 3)])
def test_depthwise_windows(kernel, taps, stride, pad):
    graph = Graph(*({"x": normal((2, height, width, 12))} for height, width in [(7, 13), (9, 18)]))
    weights = normal((12, 1, taps, taps), scale=1 / taps)
    image = graph.op("Transpose", "x", perm=[0, 3, 1, 2])
    y = graph.op("Conv", image, weights, normal(12), strides=[stride] * 2, pads=[pad] * 4, group=12)
    y = graph.op("Transpose", graph.op("Relu", y), perm=[0, 2, 3, 1])
    assert kernel_of(graph.assert_matches_cpu(y, options={"debug": f"candidate={kernel}"})) == kernel
