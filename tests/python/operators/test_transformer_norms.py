"""The layer norms that take in a residual sum or embeddings."""

import numpy as np
import pytest

from harness import CONTRIB, PROVIDER_ERRORS, Graph, assert_matches_cpu, integers, normal


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_skip_norms(dtype):
    graph = Graph(*({"x": normal((2, n, 24), dtype), "skip": normal((n, 24), dtype)} for n in (3, 1)))
    gamma, beta, bias = normal((3, 24), dtype, scale=0.5)
    full = graph.multi("SkipLayerNormalization", 4, "x", "skip", gamma, beta, bias, domain=CONTRIB, epsilon=0.1)
    simple = graph.multi("SkipSimplifiedLayerNormalization", 4, "x", "skip", gamma, bias, domain=CONTRIB, epsilon=0.1)
    bare = [graph.op(f"Skip{kind}LayerNormalization", "x", "x", gamma, domain=CONTRIB) for kind in ("", "Simplified")]
    graph.assert_matches_cpu(full[0], full[3], simple[0], simple[3], *bare)


@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_skip_norm_statistics(kind):
    x, skip = normal((2, 2, 3, 8))
    total = x + skip
    mean = total.mean(2, keepdims=True) * (kind == "")
    inverse = 1 / np.sqrt(((total - mean) ** 2).mean(2, keepdims=True))
    want = [(total - mean) * inverse, mean, inverse]
    op_type = f"Skip{kind}LayerNormalization"
    assert_matches_cpu(op_type, x, skip, np.ones(8, np.float32), domain=CONTRIB, outputs=3, expect=want)


def test_embed_layer_norm():
    words, segments, mask, positions = (integers((2, 5), 0, high, np.int32) for high in (11, 2, 2, 7))
    tables, affine = (normal((11, 16)), normal((7, 16))), normal((2, 16))
    inputs = words, segments, *tables, normal((2, 16)), *affine, mask, positions
    assert_matches_cpu("EmbedLayerNormalization", *inputs, domain=CONTRIB, outputs=3, epsilon=0.1, mask_index_type=1)
    assert_matches_cpu("EmbedLayerNormalization", words, None, *tables, None, *affine, domain=CONTRIB, outputs=2)
    with pytest.raises(PROVIDER_ERRORS, match="outside its embedding table"):
        assert_matches_cpu(
            "EmbedLayerNormalization", words + 11, None, *tables, None, *affine, domain=CONTRIB, outputs=2, expect=[]
        )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_embed_layer_norm(dtype):
    words, segments, mask = (integers((2, 5), 0, high, np.int32) for high in (11, 2, 2))
    tensors = [integers(shape, 0, 120, dtype) for shape in [(11, 16), (7, 16), (2, 16), 16, 16]]
    scales, zeros = normal(5, scale=0.005, mean=0.03), integers(5, 40, 80, dtype)
    inputs = words, segments, *tensors, mask, *scales, *zeros
    assert_matches_cpu("QEmbedLayerNormalization", *inputs, domain=CONTRIB, outputs=2, epsilon=0.1)
