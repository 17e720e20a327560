"""Arithmetic, logic, casts and the elementary functions."""

import itertools
import math

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import (
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_matches_cpu,
    device,
    integers,
    normal,
    uniform,
)

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FUNCTIONS = {
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh},
    **{"Atanh": np.arctanh, "Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Erf": np.vectorize(math.erf)},
}


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def whole_range(dtype):
    info = np.iinfo(dtype)
    return np.concatenate([np.array([info.min, info.max, 0, 1], dtype), integers(29, info.min, info.max, dtype)])


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-14)])
def test_functions_are_accurate_over_the_whole_range(dtype, rtol):
    info = np.finfo(dtype)
    wide = 2.0 ** uniform(300, info.minexp + 8, info.maxexp - 1, np.float64)
    near_one = 1 + np.outer([-1, 1], 2.0 ** -np.arange(1, info.nmant)).ravel()
    edges = [0, 1, np.inf, np.nan, info.max, math.log(info.max) + 0.5, *np.arange(1, 40) * np.pi / 2]
    x = np.concatenate([wide, near_one, edges, uniform(300, 0, 7, np.float64)]).astype(dtype)
    graph = Graph({"x": np.concatenate([x, -x])})

    def expect(x):
        with np.errstate(all="ignore"):
            return [function(x.astype(np.float64)).astype(dtype) for function in FUNCTIONS.values()]

    graph.assert_matches_cpu(*(graph.op(op, "x") for op in FUNCTIONS), expect=expect, rtol=rtol, atol=4 * info.tiny)


@pytest.mark.parametrize("divisors", [[1.75, 3, 7, 10], [0.3125, 41, 49, 255]])
def test_whole_quotients_by_a_constant_are_exact(divisors):
    """A compiler that knows the divisor has a reciprocal which it could factor out of the Newton step."""
    whole = np.arange(-2000, 2000, dtype=np.float32)
    graph = Graph({f"x{i}": whole * np.float32(divisor) for i, divisor in enumerate(divisors)})
    quotients = [graph.op("Div", f"x{i}", float(divisor)) for i, divisor in enumerate(divisors)]
    graph.assert_matches_cpu(*quotients, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("extreme", ["Min", "Max"])
def test_extremes_of_negated_integers(extreme, dtype):
    """NVIDIA's compiler joins two of them into an instruction that cannot negate."""
    graph = Graph({name: integers((7, 3, 10), -99, 99, dtype) for name in "xyz"})
    forms = [("Neg", "x"), ("Abs", "x"), ("Sub", np.zeros(1, dtype), "x"), ("Mul", "x", np.full(1, -1, dtype))]
    for form in forms:
        graph.assert_matches_cpu(graph.op(extreme, graph.op(*form), "y", "z"))
        graph.assert_matches_cpu(graph.op(f"Reduce{extreme}", graph.op(*form), [1, 2]))


def test_division_by_zero():
    graph = Graph({"x": [0, 1, -1, np.nan], "zeros": [0.0, -0.0, -0.0, 0.0]})
    graph.assert_matches_cpu(graph.op("Div", "x", 0.0), graph.op("Div", "x", "zeros"), graph.op("Div", 0.0, "zeros"))


@pytest.mark.parametrize(
    ("op", "dtype", "attributes"), [("Div", np.int32, {}), ("Mod", np.uint8, {}), ("Mod", np.int64, {"fmod": 1})]
)
def test_integer_division_by_zero_fails_the_run(op, dtype, attributes):
    graph = Graph({"a": integers((3, 5), 0, 99, dtype), "b": integers(5, 1, 9, dtype)})
    session = graph.assert_matches_cpu(graph.op(op, "a", "b", name="share", **attributes))
    with pytest.raises(PROVIDER_ERRORS, match=r"'share'.*integer division by zero"):
        session.run(None, graph.feeds[0] | {"b": np.array([1, 2, 3, 4, 0], dtype)})
    session.run(None, graph.feeds[0])


def test_integer_division_by_a_constant_zero_fails_the_run():
    graph = Graph({"a": [1, 2]})
    with pytest.raises(PROVIDER_ERRORS, match="integer division by zero"):
        Session(graph.model(graph.op("Div", "a", 0))).run(None, graph.feeds[0])


def test_division_of_sizes_compiles_once_and_fails_for_zero():
    graph = Graph(*({"x": normal(n), "rows": [rows]} for n, rows in [(12, 3), (20, 4)]))
    shape = graph.op("Concat", "rows", graph.op("Div", graph.op("Shape", "x"), "rows"), axis=0)
    session = graph.assert_matches_cpu(graph.op("Reshape", "x", shape))
    assert session.counts()["compiles"] == 1
    with pytest.raises(PROVIDER_ERRORS, match="integer division by zero"):
        session.run(None, {"x": normal(12), "rows": np.array([0])})


def test_padding_and_partial_tiles_are_no_zero_divisors():
    graph = Graph({"a": integers((37, 21), 1, 9, np.int32), "b": integers((37, 21), 1, 9, np.int32)})
    op, weight, numerators = graph.op, integers((21, 43), 1, 9, np.int32), itertools.count(9)

    def quotient(divisor="b"):
        """Each is another node, so that it fuses with its one reader."""
        return op("Div", np.int32(next(numerators)), divisor)

    def real():
        return op("Cast", quotient(), to=TensorProto.FLOAT)

    totals = op("MatMul", "a", weight), op("ReduceSum", "a", [0]), op("CumSum", "a", 1), op("Transpose", "a")
    graph.assert_matches_cpu(
        *map(quotient, totals),
        op("Pad", quotient(), [1, 2, 3, 4]),
        op("Concat", quotient(), "a", axis=1),
        op("MatMul", quotient(), weight),
        op("MatMul", weight.T.copy(), op("Transpose", quotient())),
        op("ReduceSum", quotient(), [1]),
        op("CumSum", quotient(), 1),
        graph.multi("TopK", 2, quotient(), [3])[1],
        op("Softmax", real()),
        op("Conv", op("Unsqueeze", real(), [0]), normal((9, 37, 3), scale=0.01), pads=[1, 1]),
        optimize=False,
    )


def test_division_by_the_largest_floats():
    largest = np.finfo(np.float32).max
    graph = Graph({"a": np.float32([largest, 1e38, -3e30]), "b": np.float32([largest, -2e38, largest])})
    graph.assert_matches_cpu(graph.op("Div", "a", "b"), atol=0)


def test_rounding():
    graph = Graph({"x": [-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388607.5, 1e30, np.inf, np.nan]})
    graph.assert_matches_cpu(*(graph.op(op, "x") for op in ("Round", "Floor", "Ceil")), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_abs_and_sign_dispatch_for_every_integer_type(dtype):
    graph = Graph({"x": whole_range(dtype)})
    session = graph.assert_matches_cpu(
        graph.op("Abs", "x"), graph.op("Sign", "x"), expect=lambda x: [np.abs(x), np.sign(x)]
    )
    assert {op for dispatch in session.dispatches() for op in dispatch["ops"]} == {"Abs", "Sign"}


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integer_arithmetic_is_exact(dtype):
    b = whole_range(dtype)[::-1] >> integers(33, 0, np.iinfo(dtype).bits - 2, dtype) | dtype(2)
    graph = Graph({"a": whole_range(dtype), "b": b})
    ops = {"Add": np.add, "Mul": np.multiply, "Mod": np.mod, "Max": np.maximum, "Less": np.less}
    ops |= {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
    ops |= {"Div": lambda a, b: (a - np.fmod(a, b)) // b}
    outputs = *(graph.op(op, "a", "b") for op in ops), graph.op("Mod", "a", "b", fmod=1), graph.op("BitwiseNot", "a")
    graph.assert_matches_cpu(*outputs, expect=lambda a, b: [*(f(a, b) for f in ops.values()), np.fmod(a, b), ~a])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_bit_shift(dtype):
    graph = Graph({"x": whole_range(dtype), "n": integers(33, 0, np.iinfo(dtype).bits + 9, dtype)})
    outputs = (graph.op("BitShift", "x", "n", direction=way) for way in ("LEFT", "RIGHT"))
    graph.assert_matches_cpu(*outputs, expect=lambda x, n: [x << n, x >> n])


def test_float_remainder_is_exact():
    a, b = np.float32([[1e30], [-7.5], [0], [np.inf], [5]]), np.float32([0.1, -3, 0, np.inf, 1e-20])
    assert_matches_cpu("Mod", a, b, fmod=1, rtol=0, atol=0)


@pytest.mark.parametrize("base", [np.float32, np.float64, np.int32, np.int64])
def test_pow_takes_every_type_pair(base):
    whole = {np.dtype(t).name: np.array([[0], [1], [3], [5]], t) for t in (np.uint8, np.int32, np.int64)}
    real = {np.dtype(t).name: np.array([[0.5], [1.5], [2.3], [-1], [3]], t) for t in ("f2", "f4", "f8")}
    if not device().float64:
        del real["float64"]
        real = real if np.issubdtype(base, np.floating) else {}  # An integer's real power is computed in float64.
    graph = Graph({"x": np.array([1, 2, 7, 9, 49], base), **whole, **real})

    def expect(x, **exponents):
        return [(x.astype(np.float64) ** n.astype(np.float64)).astype(base) for n in exponents.values()]

    graph.assert_matches_cpu(*(graph.op("Pow", "x", name) for name in whole | real), expect=expect)


def test_pow_keeps_whole_results_and_odd_exponents():
    assert_matches_cpu("Pow", [9.0, 49.0, 81.0, 10.0], [0.5, 1.5, 0.75, 7.0], rtol=0, atol=0)
    assert_matches_cpu("Pow", [-1.0, -1.0], [2**30 + 1, 2**30])
    assert_matches_cpu("Pow", [3, -1, 2], [39, -3, -1], expect=[np.array([3**39, -1, 0])])


def test_fractional_power_of_an_integer_is_declined_without_float64():
    graph = Graph({"x": [4], "n": [0.5]})
    session = Session(graph.model(graph.op("Pow", "x", "n")), {"debug": "no_float64"}, fallback=True)
    assert "float64" in session.report()["declined"][0]["reason"]


def test_variadic_operators_broadcast():
    graph = Graph({"a": normal((2, 1, 3)), "b": normal((4, 1)), "c": [np.nan, 0, 1]})
    graph.assert_matches_cpu(*(graph.op(op, "a", "b", "c") for op in ("Sum", "Mean", "Min")), graph.op("Mean", "a"))


def test_float16_mean_does_not_overflow_on_the_way():
    x = np.float16([60000, -50000])
    assert_matches_cpu("Mean", x, x, x, expect=[x], options={"fusion": "none"})


def test_tests_for_special_values():
    graph = Graph({"x": [-np.inf, np.inf, np.nan, 0, 3e38]})
    flags = [graph.op("IsInf", "x", detect_negative=a, detect_positive=b) for a in (0, 1) for b in (0, 1)]
    graph.assert_matches_cpu(*flags, graph.op("IsNaN", "x"))


@pytest.mark.parametrize("source", [np.float32, np.float16, np.int64, np.uint8, bool])
def test_cast(source):
    graph = Graph({"x": uniform(19, 0, 127, source) * integers(19, 0, 2, source)})
    targets = [bool, np.int8, np.uint16, np.uint32, np.uint64, np.float16, *[np.float64] * device().float64]
    outputs = [graph.op("Cast", "x", to=onnx_type(target)) for target in targets]
    graph.assert_matches_cpu(*outputs, graph.op("CastLike", "x", np.int32(0)), rtol=0, atol=0)


@pytest.mark.parametrize("through", [TensorProto.INT4, TensorProto.UINT4, TensorProto.BFLOAT16])
def test_cast_through_types_that_numpy_lacks(through):
    graph = Graph({"x": normal(21, scale=9), "n": integers(21, -300, 300, np.int32)})
    outputs = (graph.op("Cast", graph.op("Cast", name, to=through), to=TensorProto.FLOAT) for name in "xn")
    graph.assert_matches_cpu(*outputs, optimize=False, rtol=0, atol=0)


@pytest.mark.parametrize(("through", "low"), [(TensorProto.INT2, -2), (TensorProto.UINT2, 0)])
def test_two_bit_integers(through, low):
    graph = Graph({"n": integers(21, low, low + 4, np.int32), "x": normal(23, scale=2)}, opset=25)
    quantised = graph.op("QuantizeLinear", "x", 0.75, output_dtype=through)
    widened = graph.op("Cast", graph.op("Cast", "n", to=through), to=TensorProto.FLOAT)
    graph.assert_matches_cpu(
        widened, graph.op("DequantizeLinear", quantised, 0.75), optimize=False, options={"fusion": "none"}
    )


def test_bit_cast():
    wide = "f8" if device().float64 else "u8"
    pairs = {"a": ("f4", "i4"), "b": ("i8", wide), "c": ("f2", "u2"), "d": ("i1", "u1"), "e": ("u2", "f2")}
    graph = Graph({name: np.abs(normal(9, scale=40)).astype(source) for name, (source, _) in pairs.items()}, opset=26)
    outputs = (graph.op("BitCast", name, to=onnx_type(target)) for name, (_, target) in pairs.items())
    graph.assert_matches_cpu(*outputs, rtol=0, atol=0)


def test_zero_size_cast():
    graph = Graph({"x": normal((2, 0, 3))})
    session = graph.assert_matches_cpu(*(graph.op("Cast", "x", to=onnx_type(t)) for t in ("i8", "f2", bool)))
    assert session.dispatches() == []


def test_zero_size_xor():
    assert assert_matches_cpu("Xor", np.zeros((0, 3), bool), np.zeros(3, bool)).dispatches() == []


def test_one_broadcasts_against_zero():
    graph = Graph({"one": normal((3, 1)), "zero": normal((1, 0))})
    where = graph.op("Where", graph.op("Less", "one", 0.0), "zero", "one")
    graph.assert_matches_cpu(graph.op("Add", "one", "zero"), graph.op("Pow", "zero", "one"), where)


def test_graph_that_is_empty_on_one_run_and_not_the_next():
    graph = Graph(*({"x": normal((n, 4))} for n in (0, 3, 0, 1, 5)))
    y = graph.op("Tile", graph.op("Sin", "x"), [2, 1])
    graph.assert_matches_cpu(y, graph.op("ReduceSum", y, [0]), graph.op("Hardmax", y))


def test_erf_of_integers_rounds_toward_zero():
    assert_matches_cpu("Erf", np.int32([-9, -1, 0, 2, 9]), opset=9, expect=[np.int32([-1, 0, 0, 0, 1])])
