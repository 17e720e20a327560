"""MatMulNBits and GatherBlockQuantized."""

import math

import ml_dtypes
import numpy as np
import pytest

from harness import (
    CONTRIB,
    PORTABLE,
    PROVIDER_ERRORS,
    Const,
    Graph,
    Session,
    assert_matches_cpu,
    integers,
    normal,
    reference,
)


def codes(*shape):
    return integers(shape, 0, 256, np.uint8)


def unpacked(packed, bits):
    return (packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(*packed.shape[:-1], -1)


@pytest.mark.parametrize(
    ("bits", "block", "depth", "zeros", "dtype", "debug"),
    [
        (4, 32, 4200, None, np.float32, ""),
        (4, 16, 80, "packed", np.float32, "no_subgroups"),
        (4, 64, 128, "real", np.float16, ""),
        (8, 32, 100, "packed", np.float32, ""),
        (8, 128, 256, None, np.float16, "minimum_limits"),
        (2, 32, 96, "packed", np.float32, ""),
    ],
)
def test_matmul_nbits(bits, block, depth, zeros, dtype, debug):
    columns, blocks = 19, math.ceil(depth / block)
    graph = Graph(*({"x": normal((1, rows, depth), dtype)} for rows in (1, 3, 20, 0)))
    weight, bias = codes(columns, blocks, block * bits // 8), normal(columns, dtype)
    scales = normal((columns, blocks), dtype, scale=2**-bits / math.sqrt(depth))
    given = {"packed": codes(columns, math.ceil(blocks * bits / 8)), "real": normal(scales.shape, dtype, mean=8)}
    offsets = {"packed": unpacked(given["packed"], bits)[:, :blocks], "real": given["real"]}
    offset = offsets.get(zeros, np.full(scales.shape, 2 ** (bits - 1))).astype(float)
    real = ((unpacked(weight, bits) - offset[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": 1}
    y = graph.op("MatMulNBits", "x", weight, scales, given.get(zeros), None, bias, domain=CONTRIB, **sizes)
    graph.assert_matches_cpu(y, expect=lambda x: [(x @ real.T + bias).astype(dtype)], options={"debug": debug})


def test_matmul_nbits_with_fed_weights_in_groups():
    groups = np.random.RandomState(0).permutation(np.arange(64, dtype=np.int32) // 16)
    x, weight, scales, zeros = normal((6, 64)), codes(5, 4, 8), normal((5, 4), scale=0.05), codes(5, 2)
    real = (unpacked(weight, 4).reshape(5, 64) - unpacked(zeros, 4)[:, groups]) * scales[:, groups]
    inputs, want = (x, weight, scales.ravel(), zeros.ravel(), groups), (x @ real.T).astype(np.float32)
    assert_matches_cpu("MatMulNBits", *inputs, domain=CONTRIB, K=64, N=5, bits=4, block_size=16, expect=[want])


@pytest.mark.parametrize("accuracy_level", [1, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_matmul_nbits_hides_no_nan_or_infinity(value, accuracy_level):
    graph = Graph(*({"x": normal((rows, 64))} for rows in (1, 40)))
    sizes = {"K": 64, "N": 32, "bits": 4, "block_size": 32, "accuracy_level": accuracy_level}
    y = graph.op("MatMulNBits", "x", codes(32, 2, 16), normal((32, 2)), domain=CONTRIB, **sizes)
    session = Session(graph.model(y), PORTABLE)
    for feed in graph.feeds:
        feed["x"][0, 5] = value
        [got] = session.run(None, feed)
        assert not np.isfinite(got[0]).any()
        assert np.isfinite(got[1:]).all()


def test_a_block_whose_size_in_bits_overflows_is_declined():
    graph = Graph({"x": normal((1, 16))})
    y = graph.op("MatMulNBits", "x", codes(1, 1, 0), normal(1), domain=CONTRIB, K=16, N=1, bits=8, block_size=2**61)
    with pytest.raises(PROVIDER_ERRORS, match="fallback"):
        Session(graph.model(y))


@pytest.mark.parametrize(("bits", "has_zeros"), [(2, False), (4, False), (4, True), (8, True)])
def test_gather_from_bytes(bits, has_zeros):
    zeros = Const(codes(9, math.ceil(3 * bits / 8))) if has_zeros else None
    inputs = Const(codes(9, 6 * bits)), integers((2, 3), -9, 9), Const(normal((9, 3))), zeros
    assert_matches_cpu("GatherBlockQuantized", *inputs, domain=CONTRIB, bits=bits, block_size=16)


@pytest.mark.parametrize(("dtype", "low"), [(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)])
def test_gather_from_nibbles_along_other_axes(dtype, low):
    data, zeros = (Const(integers(shape, low, low + 16, dtype)) for shape in [(20, 5, 3), (2, 5, 3)])
    inputs = data, integers(4, 0, 5, np.int32), Const(normal((2, 5, 3), np.float16)), zeros
    assert_matches_cpu("GatherBlockQuantized", *inputs, domain=CONTRIB, block_size=16, gather_axis=1, quantize_axis=0)


def test_gather_refuses_an_index_out_of_range():
    graph = Graph({"ids": [9]})
    y = graph.op("GatherBlockQuantized", codes(9, 8), "ids", normal((9, 1)), domain=CONTRIB, block_size=16)
    with pytest.raises(PROVIDER_ERRORS, match="out of range"):
        Session(graph.model(y)).run(None, graph.feeds[0])


def test_tied_codes_are_rebuilt_for_a_later_program():
    graph = Graph(*({"x": normal((2, 64)), "ids": [1, 5], "multiply": each} for each in (True, False)))
    table, scale = graph.constant(integers((64, 64), -8, 8, ml_dtypes.int4)), graph.constant(0.25)

    def weight(branch):
        return branch.op("DequantizeLinear", table, scale)

    branches = (lambda g: [g.op("MatMul", "x", weight(g))]), (lambda g: [g.op("Gather", weight(g), "ids")])
    graph.assert_matches_cpu(*graph.branch("multiply", *branches), optimize=False)


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes(kind):
    """A block may run on from one row to the next. The CPU provider's results for transB = 0 are garbage."""
    weight = Const(integers(27 * 41 // 2 + 1, 0, 256, np.uint8)), Const(normal(27 * 41 // 32 + 1))
    attributes = {"K": 41, "N": 27, "block_size": 32, "quant_type": kind, "domain": CONTRIB}
    assert_matches_cpu("MatMulBnb4", normal((2, 9, 41)), *weight, **attributes)
    identity, x = np.eye(41, dtype=np.float32), normal((5, 27))
    (matrix,) = assert_matches_cpu("MatMulBnb4", identity, *weight, **attributes).run(None, {"x0": identity})
    assert_matches_cpu("MatMulBnb4", x, *weight, transB=0, expect=[x @ matrix.T], **attributes)


@pytest.mark.parametrize("before", ["nothing", "norm", "skip"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_fused_products_equal_their_parts(dtype, before):
    """The CPU provider has only the parts."""
    feeds = [{name: normal((1, rows, 128), dtype) for name in ("x", "skip")} for rows in (1, 20)]
    weights = [(codes(n, 4, 16), normal((n, 4), dtype, scale=0.02), normal(n, dtype)) for n in (24, 24, 24, 8, 8)]
    norm, sizes = normal(128, dtype), {"domain": CONTRIB, "K": 128, "bits": 4, "block_size": 32}

    parts = Graph(*feeds)
    total = parts.op("Add", "x", "skip") if before == "skip" else "x"
    row = total if before == "nothing" else parts.op("SimplifiedLayerNormalization", total, norm, epsilon=0.1)
    gate, up, *qkv = (parts.op("MatMulNBits", row, *w[:2], None, None, w[2], N=len(w[2]), **sizes) for w in weights)
    wanted = [parts.op("Mul", parts.op("Mul", gate, parts.op("Sigmoid", gate)), up)]

    fused, has_sum = Graph(*feeds), before == "skip"
    first = ["x", "skip" if has_sum else None, None if before == "nothing" else norm]
    outputs = fused.multi(
        "MatMulNBitsMlp", 1 + has_sum, *first, *weights[0], *weights[1], N=24, activation="silu", epsilon=0.1, **sizes
    )
    if before != "nothing":
        rest = [x for w in weights[2:] for x in w]
        outputs += fused.multi("MatMulNBitsQkv", 3 + has_sum, *first, *rest, Nq=24, Nkv=8, epsilon=0.1, **sizes)
        wanted += [total, *qkv, total] if has_sum else qkv
    tolerance = {"atol": 1e-2, "rtol": 1e-2} if dtype == np.float16 else {}
    model = parts.model(*(parts.op("Identity", name) for name in wanted))
    fused.assert_matches_cpu(*outputs, expect=lambda **feed: reference(model, [feed])[0], **tolerance)
