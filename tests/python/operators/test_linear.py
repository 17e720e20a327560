"""Matrix products, Einsum and Det. The first are also the tests of the product kernels."""

import numpy as np
import pytest

from harness import CONTRIB, PORTABLE, PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, device, integers, normal

TIERS = pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.float32, {}), (np.float16, {}), (np.float16, PORTABLE)],
    ids=["float32", "float16", "float16_portable"],
)


@TIERS
def test_matmul_that_fills_no_tile(dtype, options):
    session = assert_matches_cpu("MatMul", normal((37, 21), dtype), Const(normal((21, 43), dtype)), options=options)
    if dtype == np.float32 or options or not device().matrices:
        assert session.kernels()[0].startswith("gemm.portable")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matmul_of_many_tiles(dtype):
    assert_matches_cpu("MatMul", normal((2, 520, 40), dtype, scale=0.2), normal((2, 40, 264), dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gemm_of_transposed_operands(dtype):
    a, b, c = normal((19, 24), dtype), normal((13, 19), dtype), normal((24, 1), dtype)
    assert_matches_cpu("Gemm", a, b, c, transA=1, transB=1, alpha=0.5, beta=-2.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_long_sums_are_split(dtype):
    a, b = normal((5, 4100), dtype, scale=1 / 64), normal((4100, 9), dtype)
    assert "split" in " ".join(assert_matches_cpu("Gemm", a, Const(b), Const(normal(9, dtype))).kernels())


@pytest.mark.parametrize(("options", "tolerance"), [({}, None), ({"precision": "fp16"}, 1e-2)])
def test_matmul_of_changing_sizes(options, tolerance):
    """With precision=fp16, the operands are rounded to float16."""
    sizes = [(9, 17, 12), (20, 5, 7), (1, 30, 6)]
    graph = Graph(*({"a": normal((m, k)), "b": normal((k, n))} for m, k, n in sizes))
    graph.assert_matches_cpu(graph.op("MatMul", "a", "b"), options=options, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("a", "b"), [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 1, 2, 1, 1, 3, 4), (3, 1, 1, 2, 4, 2))]
)
def test_matmul_broadcasts(a, b):
    assert_matches_cpu("MatMul", normal(a), normal(b))


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 8), (5, 0, 8)])
def test_empty_products(m, k, n):
    c = normal(n)
    assert_matches_cpu("Gemm", normal((m, k)), normal((k, n)), c, expect=[np.tile(c, (m, 1))])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float64])
def test_gemm_is_exact_at_full_width(dtype):
    top = 2**12 if np.dtype(dtype).itemsize == 4 else 2**24
    a, b, c = (integers(shape, 0, top, dtype) for shape in [(5, 7), (7, 6), (6,)])
    assert_matches_cpu("Gemm", a, b, c, alpha=2.0, beta=3.0, expect=[2 * a @ b + 3 * c], rtol=0, atol=0)


def test_fused_matmul():
    graph = Graph({"a": normal((3, 2, 4)), "b": normal((2, 4, 3))})
    cases = [
        ("a", "b", {"transBatchA": 1, "alpha": 0.5}),
        ("b", "a", {"transA": 1, "transB": 1, "transBatchB": 1}),
        ("b", normal(3), {"transB": 1}),
    ]
    graph.assert_matches_cpu(*(graph.op("FusedMatMul", a, b, domain=CONTRIB, **flags) for a, b, flags in cases))


def test_fused_matmul_activation():
    graph = Graph({"a": normal((3, 4)), "b": normal((2, 4))})
    cases = {
        "Softmax": ({"activation_axis": 0}, lambda y: np.exp(y) / np.exp(y).sum(0)),
        "Elu": ({"activation_alpha": 2.0}, lambda y: np.where(y > 0, y, 2 * np.expm1(y))),
        "Selu": ({"activation_alpha": 2.0, "activation_gamma": 3.0}, lambda y: 3 * np.where(y > 0, y, 2 * np.expm1(y))),
        "ScaledTanh": ({"activation_alpha": 2.0, "activation_beta": 3.0}, lambda y: 2 * np.tanh(3 * y)),
        "ParametricSoftplus": ({"activation_beta": 3.0}, lambda y: np.logaddexp(0, 3 * y)),
        "Softplus": ({}, lambda y: np.logaddexp(0, y)),
        "Softsign": ({}, lambda y: y / (1 + abs(y))),
        "HardSwish": ({}, lambda y: y * np.clip(y / 6 + 0.5, 0, 1)),
        "ThresholdedRelu": ({"activation_alpha": 0.25}, lambda y: y * (y > 0.25)),
    }
    outputs = [
        graph.op("FusedMatMulActivation", "a", "b", domain=CONTRIB, transB=1, alpha=0.5, activation=name, **attributes)
        for name, (attributes, _) in cases.items()
    ]
    graph.assert_matches_cpu(*outputs, expect=lambda a, b: [function(a @ b.T / 2) for _, function in cases.values()])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bkhq", [(2, 3, 6, 8), (2, 3, 5, 8)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ab,cd,bc->da", [(2, 3), (4, 2), (3, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("ii", [(4, 4)]),
        ("bA", [(2, 3)]),
        ("i,j,->ij", [(2,), (3,), ()]),
        ("iij,jk->k", [(2, 2, 3), (1, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [normal(shape) for shape in shapes]
    assert_matches_cpu("Einsum", *operands, equation=equation, expect=[np.einsum(equation, *operands)])


def test_einsum_of_integers():
    assert_matches_cpu("Einsum", integers((2, 3), 0, 2**30), integers(3, 0, 2**30), equation="ij,j", dynamic=True)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (2, 3, 3, 3), (0, 4, 4), (3, 9, 9)])
def test_det(shape):
    x = normal(shape)
    assert_matches_cpu("Det", x, expect=[np.linalg.det(x.astype(np.float64)).astype(np.float32)])


def test_det_pivots_and_survives_singular_matrices():
    x = np.stack([np.eye(4)[[1, 2, 3, 0]], np.ones((4, 4)), np.zeros((4, 4)), np.full((4, 4), np.nan)])
    assert_matches_cpu("Det", x.astype(np.float16), expect=[np.float16([-1, 0, 0, np.nan])])


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("MatMul", [(2, 3), (4, 2)], {}, "cannot be multiplied"),
        ("Gemm", [(2, 3), (3, 2), (3,)], {}, "does not broadcast"),
        ("Einsum", [(2, 3), (4, 2)], {"equation": "ij,jk->ik"}, "do not broadcast"),
        ("Einsum", [(2, 3)], {"equation": "ii->i"}, "diagonal"),
        ("Det", [(2, 3)], {}, "square"),
    ],
)
def test_bad_shapes_are_errors(op, shapes, attributes, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *map(normal, shapes), dynamic=True, expect=[], **attributes)
