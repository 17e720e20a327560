"""Every contrib operator takes a batch of zero, between two runs that have elements."""

import numpy as np
import pytest
from targets import TARGETS

from harness import CONTRIB, Graph, Session, integers, normal

SCALE, ZERO = np.float32(0.1), np.uint8(128)
QUANTIZED = (SCALE, ZERO)


def bytes_of(shape):
    return integers(shape, 0, 256, np.uint8)


# An operator's first input, without its batch axis, then its type, its other inputs and its attributes.
def cases():
    f32, u8, i32 = np.float32, np.uint8, np.int32
    heads, row, nhwc = {"num_heads": 2}, normal(8), {"channels_last": 0}
    lstm = [bytes_of((1, 8, 16)), bytes_of((1, 4, 16)), *[None] * 5, *[f32([0.1]), u8([128])] * 2]
    tables = [bytes_of((9, 8)), bytes_of((9, 8)), None, bytes_of(8), bytes_of(8), None]
    table_scales = [SCALE, SCALE, None, SCALE, SCALE, ZERO, ZERO, None, ZERO, ZERO]
    nbits, sizes = [bytes_of((6, 1, 8)), normal((6, 1)), None], {"K": 16, "block_size": 16}
    linear = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}
    caches = [normal((2, 4, 2, 4), np.float16)] * 2
    return {
        "Attention": ((3, 8), f32, [normal((8, 24)), normal(24)], heads),
        "BiasAdd": ((3, 8), f32, [row, "x"], {}),
        "BiasGelu": ((3, 8), f32, [row], {}),
        "BiasSplitGelu": ((3, 8), f32, [row], {}),
        "CausalConvWithState": ((8, 3), f32, [normal((8, 1, 4))], {}),
        "ConvTransposeWithDynamicPads": ((2, 4, 4), f32, [normal((2, 3, 2, 2)), [0, 0, 0, 0]], {}),
        "DequantizeLinear": ((3,), u8, QUANTIZED, {}),
        "DynamicQuantizeLSTM": ((3, 8), f32, lstm, {"hidden_size": 4}),
        "DynamicQuantizeMatMul": ((8,), f32, [bytes_of((8, 6)), *QUANTIZED], {}),
        "EmbedLayerNormalization": ((3,), i32, [None, normal((9, 8)), normal((9, 8)), None, row, row], {}),
        "FastGelu": ((8,), f32, [row], {}),
        "FusedConv": ((2, 4, 4), f32, [normal((3, 2, 2, 2))], {"activation": "Relu"}),
        "FusedMatMul": ((8,), f32, [normal((8, 6))], {}),
        "FusedMatMulActivation": ((8,), f32, [normal((8, 6))], {"activation": "Relu"}),
        "GatedAdd": ((3, 1), f32, ["x", "x"], {}),
        "GatedDeltaNet": ((3, 2, 4), f32, ["x", "x"], {"update_rule": "linear"}),
        "GatedRMSNorm": ((3, 8), f32, [row, "x"], {}),
        "GatherBlockQuantized": ((3,), i32, [], {"block_size": 16, "bits": 8}),
        "Gelu": ((8,), f32, [], {}),
        "GridSample": ((3, 3, 2), f32, ["x"], {}),
        "GroupNorm": ((2, 2, 8), f32, [row, row], {"groups": 2, "activation": 0}),
        "GroupQueryAttention": ((3, 32), f32, ["x", "x", None, None, "last", i32(3)], heads | {"kv_num_heads": 2}),
        "LinearAttention": ((3, 8), f32, ["x", "x"], linear),
        "LinearAttentionGate": ((3, 8), f32, [row, row], {}),
        "MRotaryEmbedding": (
            (2, 3, 8),
            f32,
            ["positions", normal((9, 4)), normal((9, 4))],
            {"mrope_section": [2, 1, 1]},
        ),
        "MatMulBnb4": ((16,), f32, [bytes_of(48), normal(6)], sizes | {"N": 6, "quant_type": 1}),
        "MatMulIntegerToFloat": ((8,), u8, [bytes_of((8, 6)), SCALE, SCALE], {}),
        "MatMulNBits": ((16,), f32, [bytes_of((6, 1, 8)), normal((6, 1))], {"K": 16, "N": 6, "block_size": 16}),
        "MatMulNBitsMlp": ((16,), f32, [None, None, *nbits * 2], sizes | {"N": 6, "activation": "silu"}),
        "MatMulNBitsQkv": ((16,), f32, [None, normal(16), *nbits * 3], sizes | {"Nq": 6, "Nkv": 6}),
        "MoE": ((8,), f32, ["x", normal((8, 4, 8)), None, normal((8, 8, 4))], {}),
        "MultiHeadAttention": ((3, 8), f32, ["x", "x"], heads),
        "NhwcConv": ((4, 4, 2), f32, [normal((3, 2, 2, 2))], {}),
        "PagedAttention": (
            (8,),
            np.float16,
            ["x", "x", *caches, "starts", "pasts", "table"],
            heads | {"kv_num_heads": 2},
        ),
        "QAttention": ((3, 8), u8, [bytes_of((8, 24)), normal(24), SCALE, SCALE], heads),
        "QEmbedLayerNormalization": ((3,), i32, [None, *tables, *table_scales], {}),
        "QGemm": ((8,), u8, [*QUANTIZED, bytes_of((8, 6)), *QUANTIZED], {}),
        "QLinearAdd": ((8,), u8, [*QUANTIZED, "x", *QUANTIZED * 2], {}),
        "QLinearAveragePool": ((2, 4, 4), u8, QUANTIZED * 2, {"kernel_shape": [2, 2]}),
        "QLinearConcat": ((8,), u8, [], {"axis": 1}),
        "QLinearGlobalAveragePool": ((2, 4, 4), u8, QUANTIZED * 2, nhwc),
        "QLinearLeakyRelu": ((8,), u8, QUANTIZED * 2, {}),
        "QLinearMul": ((8,), u8, [*QUANTIZED, "x", *QUANTIZED * 2], {}),
        "QLinearSigmoid": ((8,), u8, QUANTIZED * 2, {}),
        "QLinearSoftmax": ((8,), u8, QUANTIZED * 2, {"opset": 13}),
        "QLinearWhere": ((8,), bool, [bytes_of(8), *QUANTIZED, bytes_of(8), *QUANTIZED * 2], {}),
        "QMoE": ((8,), f32, ["x", bytes_of((8, 4, 4)), normal((8, 4)), None, bytes_of((8, 8, 2)), normal((8, 8))], {}),
        "QuantizeLinear": ((8,), f32, QUANTIZED, {}),
        "QuickGelu": ((8,), f32, [], {}),
        "RotaryEmbedding": ((2, 3, 8), f32, [[0], normal((9, 4)), normal((9, 4))], {}),
        "SkipGroupNorm": ((2, 2, 8), f32, [row, row, "x"], {"groups": 2, "activation": 0}),
        "SkipLayerNormalization": ((3, 8), f32, ["x", row], {}),
        "SkipSimplifiedLayerNormalization": ((3, 8), f32, ["x", row], {}),
    }


# Those whose batched input is not the first.
LEADING = {
    "GatherBlockQuantized": lambda: [bytes_of((9, 16)), "x", normal((9, 1))],
    "QLinearConcat": lambda: [*QUANTIZED, "x", *QUANTIZED, "x", *QUANTIZED],
}
OUTPUTS = {"GroupQueryAttention": 3, "EmbedLayerNormalization": 2, "QEmbedLayerNormalization": 2, "MatMulNBitsQkv": 3}
OUTPUTS |= {"CausalConvWithState": 2, "LinearAttention": 2}
# Further inputs that follow the batch's size.
FED = {
    "GroupQueryAttention": lambda n: {"last": np.full(n, 2, np.int32)},
    "MRotaryEmbedding": lambda n: {"positions": np.ones((3, n, 3), np.int64)},
    "PagedAttention": lambda n: {
        "starts": np.arange(n + 1, dtype=np.int32),
        "pasts": np.ones(n, np.int32),
        "table": np.arange(n, dtype=np.int32)[:, None],
    },
}


@pytest.mark.parametrize("op", sorted(name for domain, name in TARGETS if domain == CONTRIB))
def test_batch_of_zero(op):
    shape, dtype, others, attributes = cases()[op]
    full, empty = ({"x": integers((n, *shape), 0, 9, dtype)} | FED.get(op, lambda _: {})(n) for n in (2, 0))
    g = Graph(full, empty)
    inputs = LEADING[op]() if op in LEADING else ["x", *others]
    y = g.multi(op, OUTPUTS.get(op, 1), *inputs, domain=CONTRIB, **attributes)[0]
    session = Session(g.model(y), optimize=False)
    before, nothing, after = (session.run(None, feed)[0] for feed in (full, empty, full))
    assert (nothing.shape, nothing.dtype) == ((0, *before.shape[1:]), before.dtype)
    np.testing.assert_array_equal(after, before)
