"""Products on matrices of bfloat16: a model's own, and float32 in two pieces or in three."""

import functools

import numpy as np
import onnx
import pytest

from harness import BFLOAT16, Graph, Session, device, integers, normal, slow

TF32 = {"precision": "tf32"}
TIERS = {
    f"gemm.{tier}-bf16x{pieces}": TF32 if pieces == 2 else {} for tier in ("staged", "direct") for pieces in (2, 3)
}

pytestmark = pytest.mark.skipif("not device().matrices")
each_tier = pytest.mark.parametrize("tier", TIERS)


@functools.cache
def emulation():
    graph = Graph({"x": normal((9, 64))})
    session = Session(graph.model(graph.op("MatMul", "x", normal((64, 9)))), {"debug": "candidate=gemm.direct-bf16x3"})
    session.run(None, graph.feeds[0])
    return "" if "bf16" in session.kernels()[0] else "emulated_bfloat16,emulated_quads"


def forcing(candidate):
    """The options that run it on the device's own matrices of bfloat16, or else on emulated ones."""
    return TIERS.get(candidate.partition("/")[0], {}) | {"debug": f"{emulation()},candidate={candidate}"}


def products(a, b, *candidates):
    graph = Graph({"a": a, "b": b.T.copy()})
    model = graph.model(graph.op("Gemm", "a", "b", transB=1))
    for candidate in candidates:
        session = Session(model, forcing(candidate))
        yield session.run(None, graph.feeds[0])[0]
        assert session.kernels()[0].startswith(candidate)


def errors(a, b, *candidates):
    """The greatest of each candidate, as a share of the sum of its terms' magnitudes."""
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    exact, magnitudes = wide_a @ wide_b, abs(wide_a) @ abs(wide_b)
    return [np.max(abs(result - exact) / magnitudes) for result in products(a, b, *candidates)]


def spread(shape, least, most):
    """Of either sign, with exponents all over that range."""
    return np.float32(np.ldexp(1 + np.random.default_rng(shape).random(shape), integers(shape, least, most))) * np.sign(
        normal(shape)
    )


OPERANDS = {
    "normal": lambda: (normal((21, 200)), normal((200, 26))),
    "positive": lambda: (abs(normal((21, 2000))), abs(normal((2000, 26)))),
    "tiny by huge": lambda: (spread((21, 72), -126, -100), spread((72, 26), 100, 128)),
    "huge by tiny": lambda: (spread((21, 72), 100, 128), spread((72, 26), -126, -100)),
    "tiny by ordinary": lambda: (spread((21, 72), -120, -110), spread((72, 26), 0, 3)),
    "small by small": lambda: (spread((21, 72), -64, -45), spread((72, 26), -62, -45)),
    "each term its own scale": lambda: (
        spread((21, 250), 0, 1) * np.float32(2.0 ** np.arange(-125, 125)),
        spread((250, 26), 0, 1) * np.float32(2.0 ** np.arange(125, -125, -1))[:, None],
    ),
}


@pytest.mark.parametrize("operands", OPERANDS)
def test_three_pieces_are_as_accurate_as_float32_and_two_as_tf32(operands):
    portable, *others = errors(*OPERANDS[operands](), "gemm.portable", *TIERS)
    for tier, error in zip(TIERS, others, strict=True):
        assert error <= (2.0**-12 if TIERS[tier] else max(1.25 * portable, 2.0**-22)), tier


def test_a_weight_of_one_keeps_every_bit():
    a = spread((21, 64), -126, 128)
    for result in products(a, np.eye(64, dtype=np.float32), "gemm.staged-bf16x3", "gemm.direct-bf16x3"):
        np.testing.assert_array_equal(result, a)


@each_tier
def test_infinities_and_nans_are_those_of_float32(tier):
    """Each special value meets each, in a sum of its own. Whole numbers have later pieces of zero."""
    low_nan = np.uint32(0x7F800001).view(np.float32)
    values = np.float32([np.inf, -np.inf, np.nan, low_nan, 0, 1, -3, 1.2345678, 2e-36, 3e-17, 3e38, -3e38])
    a, b = np.zeros((len(values), 64), np.float32), np.zeros((64, len(values)), np.float32)
    a[:, 5], b[5] = values, values
    [result] = products(a, b, tier)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(result, np.outer(values, values), rtol=2.0**-12)


def test_operands_that_lie_across():
    tier = "gemm.staged-bf16x3"
    graph = Graph({"a": normal((72, 40)), "b": normal((72, 24), scale=0.1)})
    session = graph.assert_matches_cpu(graph.op("Gemm", "a", "b", transA=1), options=forcing(tier))
    assert session.kernels()[0].startswith(tier)


@each_tier
def test_a_convolution_of_any_size(tier):
    graph = Graph(*({"x": normal((n, 12, h, 7))} for n, h in [(1, 5), (2, 6)]))
    y = graph.op("Conv", graph.op("Sin", "x"), normal((24, 12, 3, 3), scale=0.1), normal(24), pads=[1] * 4)
    session = graph.assert_matches_cpu(graph.op("Relu", y), options=forcing(tier), atol=1e-4 if TIERS[tier] else 1e-5)
    assert any(kernel.startswith(tier) for kernel in session.kernels())


@pytest.mark.parametrize("tier", ["gemm.staged-bf16x3", "gemm.direct-bf16x3"])
def test_float16_in_the_same_shader(tier):
    graph = Graph({"x": normal((70, 128))})
    y = graph.op("Cast", graph.op("MatMul", "x", normal((128, 64), scale=0.1)), to=onnx.TensorProto.FLOAT16)
    graph.assert_matches_cpu(y, options=forcing(tier))


@pytest.mark.parametrize(
    "tier", ["gemm.staged-bf16", "gemm.direct-bf16x3", *map(slow, ["gemm.direct-bf16", *list(TIERS)[:3]])]
)
def test_every_tile(tier):
    dtype = np.float32 if tier in TIERS else BFLOAT16
    a, b = integers((37, 200), -300, 300, dtype), integers((200, 42), -9, 9, dtype)
    graph = Graph({"a": a})
    model, options = graph.model(graph.op("MatMul", "a", b)), forcing(tier)
    session = Session(model, options | {"debug": f"{options['debug']},list_candidates"})
    session.run(None, {"a": a})
    names = [name for name in session.dispatches()[0]["candidates"] if name.startswith(f"{tier}/")]
    assert names
    for name in names:
        session = Session(model, options | {"debug": f"{options['debug']},canaries,candidate={name}"})
        np.testing.assert_array_equal(session.run(None, {"a": a})[0], (np.float64(a) @ np.float64(b)).astype(dtype))
        assert session.kernels()[0] == name


@pytest.mark.parametrize(("options", "depth"), [({}, 48), (TF32 | {"disable_metacommands": "true"}, 128)])
def test_short_sums_and_sessions_without_matrices_stay_in_float32(options, depth):
    graph = Graph({"x": normal((70, depth))})
    session = graph.assert_matches_cpu(graph.op("MatMul", "x", normal((depth, 70), scale=0.1)), options=options)
    assert session.kernels()[0].startswith("gemm.portable")


@pytest.mark.parametrize(("options", "rows", "tier"), [({}, 512, "bf16x3"), ({}, 9, "portable"), (TF32, 9, "bf16x2")])
def test_fast_matrices_take_large_products_of_float32_and_all_of_tf32(options, rows, tier):
    if device().profile not in ("Hopper", "software"):
        pytest.skip("this device's matrices are too slow for that")
    columns = 40 if device().type == "software" else 1100
    graph = Graph({"x": normal((rows, 256))})
    y = graph.op("MatMul", "x", normal((256, columns), scale=0.02))
    session = graph.assert_matches_cpu(y, options=options | {"debug": emulation()}, atol=1e-4 if options else 1e-5)
    assert tier in session.kernels()[0]
