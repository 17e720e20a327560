"""Standard layers with random weights, for checking and timing kernels. Importing this needs the onnx package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._onnx_files import onnx
from ._runs import Feeds

CONTRIB = "com.microsoft"
_BLOCK = 32


class Layers:
    """A model in the making. Calling it adds a node, whose array inputs become weights.

    Values that no node reads are the outputs. Each layer's result is of about the size of its input, which is 1.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self.feeds: Feeds = {}
        self._nodes: list[Any] = []
        self._weights: list[Any] = []
        self._random = np.random.default_rng(0)

    def __call__(self, op: str, *inputs: Any, count: int = 1, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = [f"v{len(self._nodes)}_{i}" for i in range(count)]
        self._nodes.append(onnx.helper.make_node(op, names, outputs, **attributes))
        return outputs[0]

    def feed(self, array: NDArray[Any]) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return name

    def input(self, *shape: int) -> str:
        return self.feed(self.values(*shape))

    def values(self, *shape: int, scale: float = 1) -> NDArray[Any]:
        return ((self._random.random(shape, np.float32) - 0.5) * np.float32(3.5 * scale)).astype(self.dtype)

    def integers(self, dtype: Any, *shape: int) -> NDArray[Any]:
        return self._random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def serialize(self) -> bytes:
        helper = onnx.helper
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        read = {name for node in self._nodes for name in node.input}
        unread = (name for node in self._nodes for name in node.output if name not in read)
        outputs = list(map(helper.make_empty_tensor_value_info, unread))
        graph = helper.make_graph(self._nodes, "layers", inputs, outputs, self._weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def linear(self, x: str, depth: int, columns: int) -> str:
        return self("MatMul", x, self.values(depth, columns, scale=depth**-0.5))

    def bfloat16_product(self, x: str, weight: NDArray[Any]) -> str:
        """From float32 and to it, since NumPy has no bfloat16."""
        operands = (self("Cast", each, to=onnx.TensorProto.BFLOAT16) for each in (x, weight))
        return self("Cast", self("MatMul", *operands), to=onnx.TensorProto.FLOAT)

    def integer_linear(self, rows: int, depth: int, columns: int) -> str:
        x, weight = self.feed(self.integers(np.uint8, rows, depth)), self.integers(np.int8, depth, columns)
        return self("MatMulInteger", x, weight, np.uint8(120))

    def int4_linear(self, x: str, depth: int, columns: int, accuracy_level: int = 0) -> str:
        codes = self.integers(np.uint8, columns, depth // _BLOCK, _BLOCK // 2)
        scales = self.values(columns, depth // _BLOCK, scale=0.2 * depth**-0.5)
        sizes = {"K": depth, "N": columns, "block_size": _BLOCK, "accuracy_level": accuracy_level}
        return self("MatMulNBits", x, codes, scales, domain=CONTRIB, **sizes)

    def convolution(self, x: str, channels: int, outputs: int, taps: int, stride: int = 1, groups: int = 1) -> str:
        shape = (outputs, channels // groups, taps, taps)
        weight = self.values(*shape, scale=(shape[1] * taps * taps) ** -0.5)
        return self("Conv", x, weight, self.values(outputs), pads=[taps // 2] * 4, strides=[stride] * 2, group=groups)

    def quantized_convolution(self, x: str, channels: int, outputs: int, taps: int, stride: int = 1) -> str:
        """As a QDQ file has it."""
        scale, zero = self.dtype.type(0.02), np.uint8(120)
        x = self("DequantizeLinear", self("QuantizeLinear", x, scale, zero), scale, zero)
        codes = self.integers(np.int8, outputs, channels, taps, taps)
        scales = self.values(outputs, scale=0.01 * (channels * taps * taps) ** -0.5)
        weight = self("DequantizeLinear", codes, scales, axis=0)
        return self("Conv", x, weight, pads=[taps // 2] * 4, strides=[stride] * 2)

    def attention(self, queries: str, keys: str, values: str, features: int) -> str:
        """Spelled out, on tensors of [batch, heads, tokens, features]."""
        dots = self("MatMul", queries, self("Transpose", keys, perm=[0, 1, 3, 2]))
        return self("MatMul", self("Softmax", self("Mul", dots, self.dtype.type(features**-0.5))), values)

    def layer_norm(self, x: str, features: int) -> str:
        return self("LayerNormalization", x, self.values(features), self.values(features))

    def _constant(self, value: Any) -> str:
        self._weights.append(onnx.numpy_helper.from_array(np.asarray(value), f"w{len(self._weights)}"))
        return str(self._weights[-1].name)
