"""A quantised weight runs the same candidate however the model spells it."""

import ml_dtypes
import numpy as np
import pytest

from harness import CONTRIB, Graph, Session, assert_close, device, integers, normal

DEPTH, COLUMNS, BLOCK = 128, 40, 32
TYPES = {2: (ml_dtypes.uint2, ml_dtypes.int2), 4: (ml_dtypes.uint4, ml_dtypes.int4), 8: (np.uint8, np.int8)}


def in_bytes(codes, bits):
    """Along the last axis, from the low bits up."""
    return np.uint8((codes.reshape(*codes.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1))


def spellings(bits, dtype):
    """Functions that each add the same product to a graph, and its weight."""
    codes = integers((COLUMNS, DEPTH), 0, 2**bits)
    zeros = integers((COLUMNS, DEPTH // BLOCK), 0, 2**bits)
    scales = normal(zeros.shape, dtype, scale=0.1 / 2**bits)
    unsigned, signed = TYPES[bits]

    def nbits(graph):
        packed = in_bytes(codes.reshape(COLUMNS, -1, BLOCK), bits), scales, in_bytes(zeros, bits)
        return graph.op("MatMulNBits", "x", *packed, K=DEPTH, N=COLUMNS, bits=bits, block_size=BLOCK, domain=CONTRIB)

    def by_columns(graph):
        parameters = codes.T.astype(unsigned), scales.T, zeros.T.astype(unsigned)
        return graph.op("MatMul", "x", graph.op("DequantizeLinear", *parameters, axis=0, block_size=BLOCK))

    def signed_and_transposed(graph):
        parameters = (codes - 2 ** (bits - 1)).astype(signed), scales, (zeros - 2 ** (bits - 1)).astype(signed)
        weight = graph.op("DequantizeLinear", *parameters, axis=1, block_size=BLOCK)
        return graph.op("MatMul", "x", graph.op("Transpose", weight))

    weight = (codes - zeros.repeat(BLOCK, 1)) * np.float64(scales).repeat(BLOCK, 1)
    return [nbits, by_columns, signed_and_transposed], weight.T


@pytest.mark.parametrize("fusion", ["all", "basic", "none"])
@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize(("bits", "dtype"), [(2, np.float32), (4, np.float32), (4, np.float16), (8, np.float32)])
def test_dequantizing_then_matmul_is_matmul_nbits(bits, dtype, free, fusion):
    builders, weight = spellings(bits, dtype)
    for rows in (1, 6, 512):
        x, kernels = normal((rows, DEPTH), dtype), []
        for build in builders:
            graph = Graph({"x": x}, opset=25)
            graph.input("x", dtype, ["rows" if free else rows, DEPTH])
            session = Session(graph.model(build(graph)), {"fusion": fusion})
            assert_close(session.run(None, {"x": x})[0], (x @ weight).astype(dtype))
            assert session.report()["memory"]["weights"] < DEPTH * COLUMNS * bits / 8 + 4096
            kernels.append(session.kernels())
        assert kernels == kernels[:1] * len(builders)
        # The direct tier has a GEMV for a few rows too.
        on_matrices = dtype == np.float16 and device().matrices and not session.kernels()[0].startswith("gemv.direct")
        assert session.families()[0] == ("gemv" if rows == 1 or (rows == 6 and not on_matrices) else "gemm")


@pytest.mark.parametrize(("depth", "axis"), [(100, 1), (64, 0)], ids=["a scale a column", "a scale a term"])
def test_other_granularities(depth, axis):
    graph = Graph(*({"x": normal((rows, depth))} for rows in (1, 9)))
    codes = integers((depth, 19), -128, 128, np.int8)
    weight = graph.op("DequantizeLinear", codes, normal(codes.shape[axis], scale=0.002), axis=axis)
    graph.assert_matches_cpu(graph.op("MatMul", "x", weight), optimize=False)
