"""Products on bytes, and on packed float16."""

import numpy as np
import pytest

from harness import (
    CONTRIB,
    PORTABLE,
    Const,
    Graph,
    Session,
    assert_close,
    device,
    integers,
    node_graph,
    normal,
    uniform,
)

BYTE_TIERS = {"": "gemm.staged-int8", "no_matrices": "gemm.dot4", "no_matrices,mixed_dot_products": "gemm.dot4"}


@pytest.fixture(params=BYTE_TIERS)
def dots(request):
    """The options for matrices of bytes, and for each kind of dot product."""
    if not device().dot_products or not (request.param or device().matrices):
        pytest.skip("the device lacks them")
    return {"debug": request.param}


def tiers(session):
    return {kernel.partition("/")[0] for kernel in session.kernels() if kernel.startswith("gem")}


def codes(shape, dtype):
    return integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype)


def exact_product(a, b, a_zero, b_zero):
    return (a.astype(np.int32) - a_zero.astype(np.int32)[..., None]) @ (b.astype(np.int32) - b_zero.astype(np.int32))


@pytest.mark.parametrize("a_type", [np.uint8, np.int8])
@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
@pytest.mark.parametrize(("depth", "columns"), [(7, 9), (200, 68)])
def test_every_zero_point_is_exact(dots, a_type, b_type, depth, columns):
    feeds = [
        {"a": codes((rows, depth), a_type), "b": codes((depth, columns), b_type)}
        | {"a_zero": codes(rows, a_type), "b_zero": codes(columns, b_type)}
        for rows in (70, 5)
    ]
    graph = Graph(*feeds)
    session = graph.assert_matches_cpu(
        graph.op("MatMulInteger", *feeds[0]), options=dots, expect=lambda **feed: [exact_product(**feed)]
    )
    assert tiers(session) == {BYTE_TIERS[dots["debug"]]}


@pytest.mark.parametrize("split", [False, True])
def test_the_greatest_codes_of_a_deep_sum(dots, split):
    a, b = np.full((5, 3000), 255, np.uint8), np.full((3000, 6), -128, np.int8)
    graph, [y] = node_graph("MatMulInteger", a, Const(b), Const(np.uint8(1)), Const(np.int8(127)))
    listing = Session(graph.model(y), {"debug": f"{dots['debug']},list_candidates"})
    listing.run(None, graph.feeds[0])
    names = [name for name in listing.dispatches()[0]["candidates"] if name.startswith(BYTE_TIERS[dots["debug"]])]
    candidate = next(name for name in names if name.endswith("split") == split)
    options = {"debug": f"{dots['debug']},candidate={candidate}"}
    session = graph.assert_matches_cpu(
        y, options=options, expect=lambda x0: [np.full((5, 6), -254 * 255 * 3000, np.int32)]
    )
    assert session.kernels()[0].startswith(candidate)


@pytest.mark.parametrize("channels", [3, 16, 24])
@pytest.mark.parametrize("fed_zero", [False, True])
def test_the_padding_of_a_convolution_is_its_zero_point(dots, channels, fed_zero):
    zero = np.uint8(77) if fed_zero else Const(np.uint8(77))
    weight = Const(codes((10, channels, 3, 3), np.uint8)), zero, Const(np.uint8(130))
    graph, [y] = node_graph("ConvInteger", codes((2, channels, 6, 7), np.uint8), *weight, pads=[1, 2, 1, 0])
    assert tiers(graph.assert_matches_cpu(y, options=dots)) == {BYTE_TIERS[dots["debug"]]}


def qdq_convolution():
    graph = Graph(*({"x": codes((1, 16, size, 9), np.uint8)} for size in (8, 5)))
    x = graph.op("DequantizeLinear", "x", np.float32(0.02), np.uint8(110))
    weight = graph.op("DequantizeLinear", codes((12, 16, 3, 3), np.int8), uniform(12, 1e-4, 1e-3), axis=0)
    return graph, graph.op("Conv", x, weight, normal(12), pads=[1] * 4)


def test_a_qdq_convolution_multiplies_bytes(dots):
    graph, y = qdq_convolution()
    assert tiers(graph.assert_matches_cpu(y, options=dots)) == {BYTE_TIERS[dots["debug"]]}


def test_without_dot_products_it_multiplies_floats():
    graph, y = qdq_convolution()
    assert tiers(graph.assert_matches_cpu(y, options={"debug": "no_dot_products"})) == {"gemm.portable"}


def block_product(rows, *, block=32, bits=4, zeros=False, dtype=np.float32, level=4):
    """The graph, its output, and the function that gives it for rounded or unrounded rows."""
    depth, columns, blocks = 256, 44, 256 // block
    packed, scales = codes((columns, blocks, block * bits // 8), np.uint8), normal((columns, blocks), dtype, scale=0.02)
    packed_zeros = codes((columns, blocks * bits // 8), np.uint8)

    def unpacked(x):
        return np.stack([x >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1).astype(np.float64)

    zero = unpacked(packed_zeros).reshape(columns, blocks, 1) if zeros else 1 << bits - 1
    weight = ((unpacked(packed).reshape(columns, blocks, block) - zero) * scales[..., None]).reshape(columns, depth)

    def expect(x, *, rounds=True):
        parts = x.astype(np.float64).reshape(len(x), blocks, block)
        if rounds:
            unit = np.abs(parts).max(-1, keepdims=True) / 127
            parts = np.rint(parts / np.where(unit == 0, 1, unit)) * unit
        return [(parts.reshape(len(x), depth) @ weight.T).astype(dtype)]

    def rows_away_from_ties(count):
        whole = integers((count, blocks, block), -126, 127) + uniform((count, blocks, block), -0.3, 0.3)
        whole[..., 0] = 127
        return (whole * uniform((count, blocks, 1), 0.001, 0.02)).reshape(count, depth).astype(dtype)

    graph = Graph(*({"x": rows_away_from_ties(count)} for count in rows))
    sizes = {"K": depth, "N": columns, "block_size": block, "bits": bits, "accuracy_level": level}
    return graph, graph.op("MatMulNBits", "x", packed, scales, *[packed_zeros] * zeros, domain=CONTRIB, **sizes), expect


@pytest.fixture
def signed_dots():
    graph, y, _ = block_product([40])
    session = Session(graph.model(y))
    session.run(None, graph.feeds[0])
    if device().type != "software" and "gemm.dot4-blocks" not in tiers(session):
        pytest.skip("the device has no signed dot products")


@pytest.mark.usefixtures("signed_dots")
@pytest.mark.parametrize(
    "settings", [{}, {"block": 128, "zeros": True}, {"bits": 8}, {"bits": 2, "zeros": True}, {"dtype": np.float16}]
)
def test_accuracy_level_4_rounds_many_rows_to_bytes(settings):
    graph, y, expect = block_product([70, 17], **settings)
    graph.feeds[0]["x"][3] = 0
    assert tiers(graph.assert_matches_cpu(y, options=PORTABLE, expect=expect)) == {"gemm.dot4-blocks"}


@pytest.mark.parametrize(
    ("rows", "settings"), [(40, {"level": 0}), (40, {"bits": 8, "zeros": True}), (16, {}), (1, {})]
)
def test_other_rows_are_not_rounded(rows, settings):
    graph, y, expect = block_product([rows], **settings)
    graph.assert_matches_cpu(y, expect=lambda x: expect(x, rounds=False))


@pytest.mark.usefixtures("signed_dots")
def test_rounding_hides_no_nan_or_infinity():
    graph, y, _ = block_product([20])
    graph.feeds[0]["x"][[2, 5], [40, 200]] = np.nan, np.inf
    (result,) = Session(graph.model(y)).run(None, graph.feeds[0])
    assert (
        np.isfinite(result).all(1).tolist()
        == np.isfinite(result).any(1).tolist()
        == [i not in (2, 5) for i in range(20)]
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_several_rows_share_the_decoding_of_their_weights(dtype):
    graph, y, expect = block_product([5, 8, 16], zeros=True, dtype=dtype)
    session = graph.assert_matches_cpu(y, options=PORTABLE, expect=lambda x: expect(x, rounds=False))
    assert tiers(session) == {"gemv.rows"}


@pytest.fixture
def half_sums():
    if not device().float16:
        pytest.skip("the device has no float16")
    return PORTABLE | {"accumulate": "fp16"}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_error_of_float16_sums_does_not_grow_with_the_depth(half_sums, dtype):
    x, weight = normal((40, 8192), dtype), normal((8192, 24), dtype, scale=0.01)
    graph, [y] = node_graph("MatMul", x, Const(weight))
    session = Session(graph.model(y), half_sums | {"precision": "fp16"})
    (result,), exact = session.run(None, graph.feeds[0]), x.astype(np.float64) @ weight
    assert tiers(session) == {"gemm.f16-sums"}
    assert 5e-4 < np.linalg.norm(result - exact) / np.linalg.norm(exact) < 1.5e-3


def test_float16_sums_overflow_only_within_32_terms(half_sums):
    x = np.zeros((8, 128), np.float16)
    x[0, [0, 1, 32, 33]] = 40000, 40000, -40000, -40000
    x[1, [0, 32, 64]] = 40000, 40000, -40000
    graph, [y] = node_graph("MatMul", x, Const(np.ones((128, 8), np.float16)))
    (result,) = Session(graph.model(y), half_sums).run(None, graph.feeds[0])
    assert_close(result[:2, 0], np.float16([np.nan, 40000]))
    (result,) = Session(graph.model(y), PORTABLE).run(None, graph.feeds[0])
    assert_close(result[:2, 0], np.float16([0, 40000]))


def test_float32_products_keep_their_sums(half_sums):
    graph, [y] = node_graph("MatMul", normal((40, 64)), Const(normal((64, 24))))
    assert tiers(graph.assert_matches_cpu(y, options=half_sums)) == {"gemm.portable"}


@pytest.mark.usefixtures("half_sums")
def test_packed_operands_that_lie_across():
    graph = Graph({"a": normal((45, 36), np.float16), "b": normal((45, 20), np.float16, scale=0.2)})
    y = graph.op("MatMul", graph.op("Transpose", "a"), "b")
    assert tiers(graph.assert_matches_cpu(y, options={"debug": "candidate=gemm.f16"})) == {"gemm.f16"}
