"""Decoders with random int4 weights, in the form that onnxruntime-genai's builder gives them for a GPU.

They are written directly, since the builder needs several times a model's size in memory, and minutes.
"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32
WORDS = 1024
"""That the embedding table has. The logits cover the whole vocabulary."""
CHECKED_LAYERS = 4
_POSITIONS = 8192
_TAPS = 4
_CONTRIB = (
    *("MatMulNBits", "GroupQueryAttention", "SkipSimplifiedLayerNormalization", "QMoE", "CausalConvWithState"),
    *("LinearAttention", "LinearAttentionGate", "GatedRMSNorm"),
)


@dataclasses.dataclass(frozen=True)
class Shapes:
    name: str
    layers: int
    hidden: int
    inner: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0
    """As in gpt-oss, whose tokens choose four, and whose every second layer has a window."""
    state_heads: int = 0
    """As in Qwen3.5, three of whose four layers are recurrent."""
    state_size: int = 128


class Weights:
    """Every product keeps its input's variance, so that each layer has a say in the logits."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def codes(self, *shape: int) -> NDArray[np.uint8]:
        count = int(np.prod(shape))
        return self._random.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count].reshape(shape)

    def scales(self, *lines: int, depth: int) -> NDArray[np.float16]:
        size = depth**-0.5 / np.arange(16).std()
        return np.where(self.codes(*lines, depth // BLOCK) & 1, np.float16(size), np.float16(-size))

    def reals(self, *shape: int, scale: float = 1.0) -> NDArray[np.float16]:
        return self._random.normal(0, scale, shape).astype(np.float16)


class _Writer:
    def __init__(self, shapes: Shapes, data: BinaryIO) -> None:
        self._shapes, self._data, self._draw = shapes, data, Weights()
        self._nodes: list[Any] = []
        self._weights: list[Any] = []
        self._states: list[list[int | str]] = []
        self._active_bytes = 0
        angles = np.outer(np.arange(_POSITIONS), 5e5 ** -np.linspace(0, 1, shapes.head_size // 2, endpoint=False))
        self._rotary = [self._weight(f(angles).astype(np.float16), read=0) for f in (np.cos, np.sin)]
        self._ones = self._weight(np.ones(shapes.hidden, np.float16))
        self._head = self._quantized(shapes.vocabulary, depth=shapes.hidden)
        last = self._op("Sub", self._op("ReduceSum", "attention_mask", self._integers(1)), self._integers(1))
        total = self._op("Gather", self._op("Shape", "attention_mask"), self._weight(np.array(1, np.int64)))
        self._lengths = [self._op("Cast", each, to=TensorProto.INT32) for each in (last, total)]
        self._residual = self._op("Gather", self._weight(self._draw.reals(WORDS, shapes.hidden), read=0), "input_ids")
        self._normed = self._op("SimplifiedLayerNormalization", self._residual, self._ones, epsilon=1e-5)

    def add_layer(self, layer: int) -> None:
        is_recurrent = self._shapes.state_heads and layer % 4 != 3
        self._add_and_norm(self._recurrence(self._normed) if is_recurrent else self._attention(self._normed, layer))
        self._add_and_norm(self._experts(self._normed) if self._shapes.experts else self._feed_forward(self._normed))

    def model(self) -> Any:
        """Of the layers so far. It gives the logits of the last token."""
        shapes, count, declare = self._shapes, len(self._nodes), helper.make_tensor_value_info
        last = self._op("Gather", self._normed, self._integers(-1), axis=1)
        self._linear(last, shapes.hidden, shapes.vocabulary, self._head)
        self._nodes[-1].output[0] = "logits"
        inputs = [
            declare(name, TensorProto.INT64, ["batch", axis])
            for name, axis in (("input_ids", "new"), ("attention_mask", "all"))
        ]
        inputs += [declare(f"past.{i}", TensorProto.FLOAT16, shape) for i, shape in enumerate(self._states)]
        outputs = [
            declare(name, TensorProto.FLOAT16, None)
            for name in ("logits", *(f"present.{i}" for i in range(len(self._states))))
        ]
        graph = helper.make_graph(self._nodes, shapes.name, inputs, outputs, self._weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        helper.set_model_props(model, {"active_bytes": str(self._active_bytes)})
        del self._nodes[count:], self._weights[-1]
        return model

    def _weight(self, array: NDArray[Any], read: float = 1.0) -> str:
        """`read` is the share of it that one token reads."""
        name = f"w{len(self._weights)}"
        self._active_bytes += int(array.nbytes * read)
        if array.nbytes <= 1024:
            self._weights.append(numpy_helper.from_array(array, name))
            return name
        tensor = TensorProto(
            name=name,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {
            "location": Path(self._data.name).name,
            "offset": self._data.tell(),
            "length": array.nbytes,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        self._data.write(array.data)
        self._data.write(bytes(-array.nbytes % 64))
        self._weights.append(tensor)
        return name

    def _integers(self, *values: int) -> str:
        return self._weight(np.array(values, np.int64))

    def _multi(self, kind: str, outputs: list[str], *inputs: str, **attributes: object) -> None:
        self._nodes.append(
            helper.make_node(kind, inputs, outputs, domain="com.microsoft" * (kind in _CONTRIB), **attributes)
        )

    def _op(self, kind: str, *inputs: str, **attributes: object) -> str:
        """Each past among the inputs gets its present."""
        result = f"v{len(self._nodes)}"
        presents = [name.replace("past", "present") for name in inputs if name.startswith("past")]
        self._multi(kind, [result, *presents], *inputs, **attributes)
        return result

    def _past(self, *shape: int | str) -> str:
        self._states.append(["batch", *shape])
        return f"past.{len(self._states) - 1}"

    def _quantized(self, columns: int, depth: int) -> list[str]:
        return [
            self._weight(self._draw.codes(columns, depth // BLOCK, BLOCK // 2)),
            self._weight(self._draw.scales(columns, depth=depth)),
        ]

    def _linear(self, x: str, depth: int, columns: int, weights: list[str] | None = None) -> str:
        return self._op(
            "MatMulNBits",
            x,
            *(weights or self._quantized(columns, depth)),
            K=depth,
            N=columns,
            bits=4,
            block_size=BLOCK,
            accuracy_level=4,
        )

    def _add_and_norm(self, x: str) -> None:
        outputs = [f"v{len(self._nodes)}", "", "", f"sum{len(self._nodes)}"]
        self._multi("SkipSimplifiedLayerNormalization", outputs, self._residual, x, self._ones, epsilon=1e-5)
        self._normed, self._residual = outputs[0], outputs[3]

    def _attention(self, x: str, layer: int) -> str:
        shapes = self._shapes
        width, packed = shapes.heads * shapes.head_size, (shapes.heads + 2 * shapes.key_heads) * shapes.head_size
        pasts = [self._past(shapes.key_heads, "cached", shapes.head_size) for _ in range(2)]
        inputs = [self._linear(x, shapes.hidden, packed), "", "", *pasts, *self._lengths, *self._rotary]
        inputs += ["", "", self._weight(self._draw.reals(shapes.heads))] if shapes.experts else []
        window = 128 if shapes.experts and layer % 2 == 0 else -1
        y = self._op(
            "GroupQueryAttention",
            *inputs,
            num_heads=shapes.heads,
            kv_num_heads=shapes.key_heads,
            do_rotary=1,
            local_window_size=window,
        )
        if shapes.state_heads:
            y = self._op("Mul", y, self._op("Sigmoid", self._linear(x, shapes.hidden, width)))
        return self._linear(y, width, shapes.hidden)

    def _recurrence(self, x: str) -> str:
        op, hidden, heads, size = self._op, self._shapes.hidden, self._shapes.state_heads, self._shapes.state_size
        width = heads * size

        def real(*shape: int, scale: float = 1.0) -> str:
            return self._weight(self._draw.reals(*shape, scale=scale))

        def unit(name: str) -> str:
            split = op("Reshape", name, self._integers(0, 0, heads, size))
            return op("Reshape", op("LpNormalization", split, axis=-1, p=2), self._integers(0, 0, width))

        channels = op("Transpose", self._linear(x, hidden, 3 * width), perm=[0, 2, 1])
        taps = real(3 * width, 1, _TAPS, scale=0.5), real(3 * width, scale=0.1)
        mixed = op("CausalConvWithState", channels, *taps, self._past(3 * width, _TAPS - 1), activation="silu")
        query, key, value, decay, rate = (f"{name}{len(self._nodes)}" for name in ("q", "k", "value", "decay", "rate"))
        self._multi("Split", [query, key, value], op("Transpose", mixed, perm=[0, 2, 1]), axis=-1, num_outputs=3)
        a, b = (op("MatMul", x, real(hidden, heads, scale=hidden**-0.5)) for _ in range(2))
        self._multi(
            "LinearAttentionGate",
            [decay, rate],
            a,
            *(self._weight(np.full(heads, each, np.float32)) for each in (0, -0.1)),
            b,
        )
        y = op(
            "LinearAttention",
            unit(query),
            unit(key),
            value,
            self._past(heads, size, size),
            decay,
            rate,
            q_num_heads=heads,
            kv_num_heads=heads,
        )
        gated = op("GatedRMSNorm", y, self._weight(np.ones(size, np.float16)), self._linear(x, hidden, width))
        return self._linear(gated, width, hidden)

    def _feed_forward(self, x: str) -> str:
        hidden, inner = self._shapes.hidden, self._shapes.inner
        gate, up = (self._linear(x, hidden, inner) for _ in range(2))
        return self._linear(self._op("Mul", self._op("Mul", gate, self._op("Sigmoid", gate)), up), inner, hidden)

    def _experts(self, x: str) -> str:
        hidden, inner, experts, chosen = self._shapes.hidden, self._shapes.inner, self._shapes.experts, 4
        arrays = (
            array
            for columns, depth in ((2 * inner, hidden), (hidden, inner))
            for array in (
                self._draw.codes(experts, columns, depth // 2),
                self._draw.scales(experts, columns, depth=depth),
                self._draw.reals(experts, columns, scale=0.1),
            )
        )
        weights = [self._weight(array, read=chosen / experts) for array in arrays]
        logits = self._op("Reshape", self._linear(x, hidden, experts), self._integers(-1, experts))
        swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702, "activation_beta": 1.0}
        return self._op("QMoE", x, logits, *weights, k=chosen, block_size=BLOCK, normalize_routing_weights=1, **swiglu)


def write(shapes: Shapes, folder: Path) -> None:
    """model.onnx, and check.onnx with its first layers. The folder appears complete or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        with (partial / "weights").open("wb") as data:
            writer = _Writer(shapes, data)
            for layer in range(shapes.layers):
                writer.add_layer(layer)
                if layer < CHECKED_LAYERS:
                    (partial / "check.onnx").write_bytes(writer.model().SerializeToString())
            (partial / "model.onnx").write_bytes(writer.model().SerializeToString())
        partial.rename(folder)
