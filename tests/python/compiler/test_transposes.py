"""Transposes move blocks whose sides depend on what divides the extents."""

import numpy as np
import pytest

from harness import Graph, integers


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_blocks_of_every_shape(dtype):
    shapes = [(2, 16, 64), (1, 7, 24), (3, 8, 6), (2, 5, 3)]
    g = Graph({f"x{i}": integers(shape, 0, 200, dtype) for i, shape in enumerate(shapes)})
    session = g.assert_matches_cpu(*(g.op("Transpose", name, perm=[0, 2, 1]) for name in g.feeds[0]), rtol=0, atol=0)
    assert sum(not dispatch["kernel"].startswith("map/") for dispatch in session.dispatches()) == 3


def test_blocks_with_a_free_extent():
    g = Graph(*({"x": integers((n, 32), 0, 200, np.float32)} for n in (5, 16, 1)))
    assert g.assert_matches_cpu(g.op("Transpose", "x"), rtol=0, atol=0).counts()["compiles"] == 1
