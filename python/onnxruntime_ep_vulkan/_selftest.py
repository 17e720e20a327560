"""Small layers that between them can run on every candidate, with their results as NumPy computes them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._layers import CONTRIB, Layers

Array = NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    layers: Layers
    expected: Array
    """Of the last output."""
    families: tuple[str, ...]
    """The starts of the names of the candidates that it is for."""
    tolerance: float
    options: dict[str, str] = dataclasses.field(default_factory=dict)


def _wide(x: Array) -> Array:
    return x.astype(np.float64)


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _product(g: Layers, rows: int = 37) -> Array:
    """Its sizes fit no tile."""
    x, weight = g.values(rows, 456), g.values(456, 42, scale=456**-0.5)
    g("MatMul", g.feed(x), weight)
    return _wide(x) @ _wide(weight)


def _bfloat16_product(g: Layers) -> Array:
    x, weight = g.values(37, 456), g.values(456, 42, scale=456**-0.5)
    g.bfloat16_product(g.feed(x), weight)
    return _wide(x) @ _wide(weight)


def _integer_product(g: Layers) -> Array:
    x, weight = g.integers(np.uint8, 37, 456), g.integers(np.int8, 456, 42)
    g("MatMulInteger", g.feed(x), weight, np.uint8(120), np.int8(-3))
    return (x.astype(np.int32) - 120) @ (weight.astype(np.int32) + 3)


def _int4_product(g: Layers, rows: int, accuracy_level: int = 0) -> Array:
    x, pairs, scales = g.values(rows, 256), g.integers(np.uint8, 42, 8, 16), g.values(42, 8, scale=0.02)
    g(
        "MatMulNBits",
        g.feed(x),
        pairs,
        scales,
        domain=CONTRIB,
        K=256,
        N=42,
        block_size=32,
        accuracy_level=accuracy_level,
    )
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(42, 8, 32)
    return np.asarray(_wide(x) @ ((_wide(codes) - 8) * _wide(scales)[..., None]).reshape(42, 256).T)


def _attention(g: Layers, queries: int) -> Array:
    q, k, v = (g.values(1, 2, count, 64) for count in (queries, 150, 150))
    g.attention(g.feed(q), g.feed(k), g.feed(v), 64)
    return _softmax(_wide(q) @ _wide(k).swapaxes(2, 3) / 8) @ _wide(v)


def _pooling(g: Layers) -> Array:
    x = g.values(1, 9, 18, 12)
    pooled = g("MaxPool", g("Transpose", g.feed(x), perm=[0, 3, 1, 2]), kernel_shape=[3, 3])
    g("Transpose", pooled, perm=[0, 2, 3, 1])
    return np.asarray(np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2)).max((-2, -1)))


def _sort(g: Layers) -> Array:
    x = g.values(2, 3000)
    g("TopK", g.feed(x), [5], count=2)
    return np.argsort(-x, kind="stable")[:, :5]


def _scatter(g: Layers) -> Array:
    x, places, updates = g.values(50), np.arange(49, 9, -2), g.values(20)
    g("ScatterElements", g.feed(x.copy()), g.feed(places), g.feed(updates))
    x[places] = updates
    return x


def _recurrence(g: Layers) -> Array:
    x, weight, recurrent = g.values(3, 5, 4), g.values(1, 6, 4, scale=0.5), g.values(1, 6, 6, scale=0.4)
    g("RNN", g.feed(x), weight, recurrent, count=2, hidden_size=6)
    state = np.zeros((5, 6))
    for step in x:
        state = np.tanh(step @ weight[0].T + state @ recurrent[0].T)
    return state[None]


def _delta_rule(g: Layers) -> Array:
    queries, keys, values = (g.values(1, 41, 40, scale=0.15) for _ in range(3))
    rates = np.full((1, 41, 1), 0.5, g.dtype)
    inputs = *map(g.feed, (queries, keys, values)), "", "", g.feed(rates)
    g("LinearAttention", *inputs, count=2, domain=CONTRIB, q_num_heads=1, kv_num_heads=1, update_rule="delta")
    state = np.zeros((40, 40))
    for key, value in zip(_wide(keys[0]), values[0], strict=True):
        state += np.outer(key, 0.5 * (value - key @ state))
    return state[None, None]


def _suppression(g: Layers) -> Array:
    """Each box overlaps its neighbours by a third, and the scores fall from left to right."""
    starts = np.arange(30, dtype=np.float32)
    boxes = np.stack([0 * starts, starts, 0 * starts + 1, starts + 2], -1)
    g("NonMaxSuppression", g.feed(boxes[None]), g.feed(30 - starts[None, None]), [30], np.array([0.25], np.float32))
    return np.array([[0, 0, box] for box in range(0, 30, 2)])


def _one_node(
    op: str, shape: tuple[int, ...], compute: Callable[[Array], Array], *others: Any
) -> Callable[[Layers], Array]:
    def build(g: Layers) -> Array:
        x = g.integers(np.int64, *shape) >> 12 if g.dtype == np.int64 else g.values(*shape)
        g(op, g.feed(x), *others)
        return compute(x if g.dtype == np.int64 else _wide(x))

    return build


def cases() -> Iterator[Case]:
    def case(
        name: str, dtype: Any, families: str, build: Callable[[Layers], Array], tolerance: float = 0, **options: str
    ) -> Case:
        layers = Layers(dtype)
        usual = 2e-3 if dtype == np.float16 else 1e-5
        return Case(name, layers, build(layers), tuple(families.split()), tolerance or usual, options)

    yield case("float16 product", np.float16, "gemm.direct gemm.staged gemm.f16 gemm.dot2", _product)
    yield case("float32 product", np.float32, "gemm", _product)
    yield case("tf32 product", np.float32, "gemm.direct gemm.staged", _product, 5e-4, precision="tf32")
    yield case("bfloat16 product", np.float32, "gemm.direct gemm.staged", _bfloat16_product, 1e-2)
    yield case("float16 sums", np.float16, "gemm.f16-sums", _product, 5e-3, accumulate="fp16")
    yield case("int8 product", np.float32, "gemm.staged-int8 gemm.dot4", _integer_product)
    yield case("int4 by int8 product", np.float32, "gemm.dot4", lambda g: _int4_product(g, 37, 4), 1e-2)
    yield case("float16 row", np.float16, "gemv", lambda g: _product(g, 1))
    yield case("int4 rows", np.float16, "gemv", lambda g: _int4_product(g, 11))
    yield case("float16 attention", np.float16, "attention", lambda g: _attention(g, 70))
    yield case("decoding attention", np.float32, "attention.decoding", lambda g: _attention(g, 3))
    yield case("sum", np.float32, "reduce", _one_node("ReduceSum", (5, 700), lambda x: x.sum(1, keepdims=True), [1]))
    yield case("pooling", np.float32, "reduce.window", _pooling)
    yield case("softmax", np.float32, "rows", _one_node("Softmax", (9, 24), _softmax))
    yield case("transpose", np.float16, "map", _one_node("Transpose", (16, 24), np.transpose))
    yield case("int64 scan", np.int64, "scan", _one_node("CumSum", (3, 2500), lambda x: x.cumsum(1), 1))
    yield case("top k", np.float32, "sort", _sort)
    yield case("scatter", np.float32, "scatter", _scatter)
    yield case("recurrence", np.float32, "recurrence", _recurrence)
    yield from (case("delta rule", dtype, "delta", _delta_rule) for dtype in (np.float32, np.float16))
    yield case("box suppression", np.float32, "suppress", _suppression)


def timed_layers() -> Iterator[tuple[str, Layers]]:
    builders: dict[str, tuple[Any, Callable[[Layers], object]]] = {
        "float16 product, 512 x 768 x 3072": (np.float16, lambda g: g.linear(g.input(512, 768), 768, 3072)),
        "float32 product, 512 x 768 x 3072": (np.float32, lambda g: g.linear(g.input(512, 768), 768, 3072)),
        "int8 product, 512 x 768 x 3072": (np.float32, lambda g: g.integer_linear(512, 768, 3072)),
        "int4 row, 4096 x 4096": (np.float16, lambda g: g.int4_linear(g.input(1, 4096), 4096, 4096)),
        "float16 3 x 3 convolution, 128 x 56 x 56": (
            np.float16,
            lambda g: g.convolution(g.input(1, 128, 56, 56), 128, 128, 3),
        ),
        "float16 attention, 12 x 512 x 64": (
            np.float16,
            lambda g: g.attention(g.input(1, 12, 512, 64), g.input(1, 12, 512, 64), g.input(1, 12, 512, 64), 64),
        ),
    }
    for name, (dtype, build) in builders.items():
        build(layers := Layers(dtype))
        yield name, layers
