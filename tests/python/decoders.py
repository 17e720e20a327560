"""Llama-like decoders with random weights, laid out as onnxruntime-genai's model builder writes them."""

import dataclasses

import numpy as np
from onnx import TensorProto

from harness import CONTRIB, Graph

BLOCK = 32


@dataclasses.dataclass(frozen=True)
class Decoder:
    layers: int = 2
    hidden: int = 64
    heads: int = 4
    key_heads: int = 2
    head_size: int = 16
    inner: int = 128
    vocabulary: int = 96
    positions: int = 1024
    dtype: type = np.float32
    quantized: bool = True
    last_logits: bool = False

    @property
    def cache_names(self):
        return [f"past_key_values.{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def empty_caches(self, length, batch=1):
        shape = (batch, self.key_heads, length, self.head_size)
        return {name: np.zeros(shape, self.dtype) for name in self.cache_names}

    def model(self):
        """Its outputs are the logits, then a present for each of `cache_names`."""
        return _Builder(self).model()


class _Builder:
    def __init__(self, decoder):
        self._decoder, self._graph, self._random = decoder, Graph(), np.random.default_rng(0)

    def model(self):
        decoder, graph = self._decoder, self._graph
        graph.input("input_ids", np.int64, ["batch", "new"])
        mask = graph.input("attention_mask", np.int64, ["batch", "total"])
        for name in decoder.cache_names:
            graph.input(name, decoder.dtype, ["batch", decoder.key_heads, "past", "head_size"])
        lengths = [
            graph.op("Cast", length, to=TensorProto.INT32)
            for length in (
                graph.op("Sub", graph.op("ReduceSum", mask, [1]), [1]),
                graph.op("Gather", graph.op("Shape", mask), 1),
            )
        ]
        angles = np.outer(np.arange(decoder.positions), 1e4 ** -np.linspace(0, 1, decoder.head_size // 2))
        rotary = [graph.constant(turn(angles).astype(decoder.dtype)) for turn in (np.cos, np.sin)]

        table = self._weight(decoder.hidden, decoder.vocabulary)
        residual = self._embed(table)
        x = graph.op("SimplifiedLayerNormalization", residual, self._gamma(), epsilon=1e-5, axis=-1, stash_type=1)
        presents = []
        for layer in range(decoder.layers):
            packed = self._project(x, decoder.hidden, (decoder.heads + 2 * decoder.key_heads) * decoder.head_size)
            inputs = packed, None, None, *decoder.cache_names[2 * layer : 2 * layer + 2], *lengths, *rotary
            heads = {"num_heads": decoder.heads, "kv_num_heads": decoder.key_heads}
            x, *present = graph.multi("GroupQueryAttention", 3, *inputs, domain=CONTRIB, do_rotary=1, **heads)
            presents += present
            x, residual = self._norm(self._project(x, decoder.heads * decoder.head_size, decoder.hidden), residual)
            gate, up = (self._project(x, decoder.hidden, decoder.inner) for _ in range(2))
            x = graph.op("Mul", graph.op("Mul", gate, graph.op("Sigmoid", gate)), up)
            x, residual = self._norm(self._project(x, decoder.inner, decoder.hidden), residual)
        if decoder.last_logits:
            x = graph.op("Unsqueeze", graph.op("Gather", x, -1, axis=1), [1])
        return graph.model(self._project(x, decoder.hidden, decoder.vocabulary, table), *presents)

    def _gamma(self):
        return self._random.uniform(0.5, 1.5, self._decoder.hidden).astype(self._decoder.dtype)

    def _norm(self, x, residual):
        inputs = residual, x, self._gamma()
        outputs = self._graph.multi("SkipSimplifiedLayerNormalization", 4, *inputs, domain=CONTRIB, epsilon=1e-5)
        return outputs[0], outputs[3]

    def _weight(self, depth, columns):
        dtype = self._decoder.dtype
        if not self._decoder.quantized:
            values = (self._random.random((depth, columns), np.float32) - 0.5) * np.float32(3 / np.sqrt(depth))
            return [self._graph.constant(values.astype(dtype))]
        codes = self._random.integers(0, 256, (columns, depth // BLOCK, BLOCK // 2), np.uint8)
        scales = self._random.normal(0, 0.2 / np.sqrt(depth), (columns, depth // BLOCK)).astype(dtype)
        return [self._graph.constant(codes), self._graph.constant(scales)]

    def _embed(self, table):
        graph = self._graph
        if not self._decoder.quantized:
            return graph.op("Gather", graph.op("Transpose", *table), "input_ids")
        rows = graph.op("Reshape", table[0], [self._decoder.vocabulary, -1])
        return graph.op("GatherBlockQuantized", rows, "input_ids", table[1], domain=CONTRIB, block_size=BLOCK)

    def _project(self, x, depth, columns, weight=None):
        weight = weight or self._weight(depth, columns)
        if not self._decoder.quantized:
            return self._graph.op("MatMul", x, *weight)
        return self._graph.op("MatMulNBits", x, *weight, domain=CONTRIB, K=depth, N=columns, block_size=BLOCK)
