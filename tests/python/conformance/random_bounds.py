"""Values on the edges of arithmetic, and how far each element of a result that is computed from them may be off."""

import numpy as np
from random_oracle import need, run_alone, widened

# Zeros, ones, ties, fractions that no float holds, tiny and huge numbers, and ids and positions that float16 spoils.
FINITE_EDGES = [0, -0.0, 1, -1, 0.5, -1.5, 2.5, 0.1, -1 / 3, 1e-8, -3e-6, 1e9, -1e9, 2**24, 2049, 30001, 65504, 100001]
EDGES = [*FINITE_EDGES, 3e38, np.inf, -np.inf, np.nan]

ROUNDING = {"bfloat16": 1e-2, "float16": 2e-3, "float32": 2e-5}
LEAST = {"bfloat16": 1e-37, "float16": 1e-7, "float32": 1e-37}
PRODUCTS = {"MatMul", "Conv", "ConvTranspose"}
SUMS = {*PRODUCTS, "ReduceSum", "ReduceMean", "CumSum", "AveragePool", "GlobalAveragePool"}
# What `precision=fp16` promises to leave alone.
FEWEST_ROUNDED_TERMS = 16


def _logistic(x):
    return 1 / (1 + np.exp(-x))


# The CPU provider's own kernels approximate these, or may pass over a NaN.
DEFINITIONS = {
    "Max": np.maximum,
    "Min": np.minimum,
    "Relu": lambda x: np.maximum(x, 0),
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tanh": np.tanh,
    "Sigmoid": _logistic,
}
# Their error is relative to 1 at least.
BOUNDED_FUNCTIONS = {"Log", "Sin", "Cos", "Erf", "Sigmoid"}


def has_subnormals(arrays):
    """Of float32, which a GPU may flush."""
    return any(np.any((array != 0) & (np.abs(array) < 2e-38)) for array in arrays if array.dtype == np.float32)


def function_bounds(op_type, results):
    name, floor = results[0].dtype.name, float(op_type in BOUNDED_FUNCTIONS)
    return [ROUNDING[name] * np.maximum(np.abs(_finite(y)), floor) + LEAST[name] for y in results]


def sum_bounds(op_type, operands, attributes, results, *, rounds_operands):
    """A sum's terms may come in any order, so its error is relative to the sum of their magnitudes."""
    name = results[0].dtype.name

    def on(function):
        mapped = [[function(x) if widened(x).dtype.kind == "f" else x for x in arrays] for arrays in operands]
        return run_alone(op_type, 1, mapped, attributes)[0]

    largest = max(np.abs(_finite(x)).max(initial=0) for arrays in operands for x in arrays)
    magnitudes = on(lambda x: np.abs(_finite(x)))
    # Whether a sum overflows on its way depends on its order.
    need(largest < 1e15 and (name != "float16" or all(np.all(each < 6e4) for each in magnitudes)))
    if op_type == "MatMul":
        terms = [x.shape[-1] for x in operands[0]]
    elif op_type in PRODUCTS:
        terms = [w.size for w in operands[1]]  # At most.
    else:
        terms = [x.size for x in operands[0]]
    bounds = []
    for magnitude, count in zip(magnitudes, terms, strict=True):
        bound = (ROUNDING[name] + 1.2e-7 * count) * magnitude + LEAST[name]
        if rounds_operands and op_type in PRODUCTS and count >= FEWEST_ROUNDED_TERMS:
            bound = bound + (2e-3 * magnitude + 1e-7 * count * largest if largest <= 65504 else np.inf)
        bounds.append(bound)
    return bounds


def _finite(array):
    return np.nan_to_num(widened(array), nan=0, posinf=0, neginf=0)
