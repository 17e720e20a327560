"""A layer for each kernel family at the sizes of real networks, and three such networks. No layer is repeated."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxruntime_ep_vulkan._layers import CONTRIB, Layers


def _group_attention(g: Layers, packed: list[str], batch: int, heads: int, key_heads: int, features: int) -> str:
    """With a cache of 1,024 places."""
    past = [g.input(batch, key_heads, 1024, features) for _ in "kv"]
    lengths = g.feed(np.full(batch, 1023, np.int32)), np.int32(1024)
    return g(
        "GroupQueryAttention",
        *packed,
        *past,
        *lengths,
        count=3,
        domain=CONTRIB,
        num_heads=heads,
        kv_num_heads=key_heads,
    )


def _decoder_attention(g: Layers, rows: int) -> None:
    _group_attention(g, [g.input(1, rows, heads * 128) for heads in (16, 4, 4)], 1, 16, 4, 128)


def _paged_attention(g: Layers, counts: list[int]) -> None:
    """Each sequence has 1,024 places, in blocks of 64."""
    batch, tokens = len(counts), [g.input(sum(counts), heads * 128) for heads in (16, 4, 4)]
    caches = [g.input(16 * batch, 64, 4, 128) for _ in "kv"]
    layout = np.cumsum([0, *counts]), 1024 - np.array(counts), np.arange(16 * batch).reshape(batch, 16)
    places = [g.feed(each.astype(np.int32)) for each in layout]
    g("PagedAttention", *tokens, *caches, *places, count=3, domain=CONTRIB, num_heads=16, kv_num_heads=4)


def _linear_attention(g: Layers) -> None:
    inputs = (
        *(g.input(1, 512, 16 * 128) for _ in "qkv"),
        g.input(1, 16, 128, 128),
        g.input(1, 512, 16),
        g.input(1, 512, 16),
    )
    g("LinearAttention", *inputs, count=2, domain=CONTRIB, q_num_heads=16, kv_num_heads=16)


def _experts(g: Layers, tokens: int) -> None:
    first, last = ([g.integers(np.uint8, 8, n, 512), g.values(8, n, 32, scale=0.01), ""] for n in (2048, 1024))
    settings: dict[str, Any] = {"k": 2, "block_size": 32, "activation_type": "swiglu", "swiglu_fusion": 1}
    g("QMoE", g.input(tokens, 1024), g.input(tokens, 8), *first, *last, domain=CONTRIB, **settings)


def _lstm(g: Layers, batch: int, hidden: int) -> None:
    weights = (g.values(1, 4 * hidden, features, scale=features**-0.5) for features in (64, hidden))
    g("LSTM", g.input(4, batch, 64), *weights, hidden_size=hidden)


def _resnet50(g: Layers, batch: int, *, quantized: bool = False) -> None:
    convolution = g.quantized_convolution if quantized else g.convolution
    x = g("Relu", convolution(g.input(batch, 3, 224, 224), 3, 64, 7, 2))
    x, channels = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width in (64, 128, 256, 512):
        for stride in (1 if width == 64 else 2, 1):
            y = g("Relu", convolution(x, channels, width, 1))
            y = convolution(g("Relu", convolution(y, width, width, 3, stride)), width, 4 * width, 1)
            shortcut = x if channels == 4 * width else convolution(x, channels, 4 * width, 1, stride)
            x, channels = g("Relu", g("Add", y, shortcut)), 4 * width
    g.linear(g("Flatten", g("GlobalAveragePool", x)), channels, 1000)


def _bert(g: Layers, batch: int) -> None:
    def dense(x: str, depth: int, columns: int) -> str:
        return g("Add", g.linear(x, depth, columns), g.values(columns))

    def heads(x: str, order: list[int]) -> str:
        return g("Transpose", g("Reshape", dense(x, 768, 768), [batch, 128, 12, 64]), perm=order)

    x = g("Gather", g.values(1000, 768), g.feed(np.ones((batch, 128), np.int64)))
    x = g.layer_norm(g("Add", x, g.values(128, 768)), 768)
    scores = g("Mul", g("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), g.dtype.type(0.125))
    y = g("MatMul", g("Softmax", g("Add", scores, g.input(batch, 1, 1, 128))), heads(x, [0, 2, 1, 3]))
    y = g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [batch, 128, 768])
    x = g.layer_norm(g("Add", dense(y, 768, 768), x), 768)
    x = g.layer_norm(g("Add", dense(g("Gelu", dense(x, 768, 3072)), 3072, 768), x), 768)
    g("Tanh", dense(g("Gather", x, 0, axis=1), 768, 768))


def _llama(g: Layers, batch: int, tokens: int) -> None:
    """Llama-3.2-1B in int4, with a quarter of its vocabulary."""

    def norm(x: str) -> str:
        return g("SimplifiedLayerNormalization", x, g.values(2048), axis=-1, stash_type=1)

    linear = partial(g.int4_linear, accuracy_level=4)
    x = g.input(batch, tokens, 2048)
    y = _group_attention(g, [linear(norm(x), 2048, 3072), "", ""], batch, 32, 8, 64)
    x = g("Add", linear(y, 2048, 2048), x)
    y = norm(x)
    gate, up = linear(y, 2048, 8192), linear(y, 2048, 8192)
    x = g("Add", linear(g("Mul", g("Mul", gate, g("Sigmoid", gate)), up), 8192, 2048), x)
    linear(norm(x), 2048, 32064)


_LAYERS: dict[str, Callable[[Layers], object]] = {
    "matmul": lambda g: g.linear(g.input(512, 768), 768, 3072),
    "conv": lambda g: g.convolution(g.input(8, 128, 56, 56), 128, 128, 3),
    "depthwise": lambda g: g.convolution(g.input(8, 144, 56, 56), 144, 144, 3, groups=144),
    "attention": lambda g: g.attention(g.input(1, 12, 512, 64), g.input(1, 12, 512, 64), g.input(1, 12, 512, 64), 64),
    "prefill": partial(_decoder_attention, rows=512),
    "decode": partial(_decoder_attention, rows=1),
    "nbits1": lambda g: g.int4_linear(g.input(1, 1, 2048), 2048, 4096),
    "nbits512": lambda g: g.int4_linear(g.input(1, 512, 2048), 2048, 4096),
    "layernorm": lambda g: g.layer_norm(g.input(512, 768), 768),
    "softmax": lambda g: g("Softmax", g.input(512, 4096)),
}
MODELS: dict[str, tuple[Any, Callable[[Layers], object]]] = {
    **{f"{name}.f16": (np.float16, add) for name, add in _LAYERS.items()},
    **{f"{name}.f32": (np.float32, add) for name, add in _LAYERS.items()},
    "matmul.bf16": (np.float32, lambda g: g.bfloat16_product(g.input(512, 768), g.values(768, 3072))),
    "matmul.i8": (np.float32, lambda g: g.integer_linear(512, 768, 3072)),
    "conv.i8": (np.float32, lambda g: g.quantized_convolution(g.input(8, 128, 56, 56), 128, 128, 3)),
    "paged.prompt": (np.float16, partial(_paged_attention, counts=[1, 500, 1])),
    "paged.step": (np.float16, partial(_paged_attention, counts=[1] * 8)),
    "delta.f16": (np.float16, _linear_attention),
    "lstm.narrow": (np.float32, partial(_lstm, batch=1, hidden=128)),
    "lstm.wide": (np.float16, partial(_lstm, batch=64, hidden=512)),
    "experts.prompt": (np.float16, partial(_experts, tokens=512)),
    "experts.token": (np.float16, partial(_experts, tokens=1)),
    "resnet50.f16": (np.float16, partial(_resnet50, batch=1)),
    "resnet50.f32": (np.float32, partial(_resnet50, batch=16)),
    "bert.f16": (np.float16, partial(_bert, batch=32)),
    "bert.f32": (np.float32, partial(_bert, batch=1)),
    "llama.prompt": (np.float16, partial(_llama, batch=1, tokens=512)),
    "llama.batch": (np.float16, partial(_llama, batch=8, tokens=1)),
    "llama.token": (np.float16, partial(_llama, batch=1, tokens=1)),
}
