"""A service that never sees the same shape twice does not grow."""

import ctypes
import itertools
import sys

import numpy as np
import pytest

from harness import Graph, Session, normal

SHAPES = 10_000
WARM_UP = 1000
SMALLEST_BLOCK = 32  # Bytes of glibc's heap: the least that a shape could leak.


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "mapped", "usmblks", "fsmblks", "used", "free", "keepcost")
    ]


def heap_bytes():
    """Those in use. The resident size would hide a leak for as long as it fits the holes that earlier tests left."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return info.used + info.mapped


@pytest.mark.skipif(sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
def test_memory_stays_flat():
    graph = Graph()
    x = graph.input("x", np.float32, ["a", "b", "c"])
    model = graph.model(graph.op("Sub", x, graph.op("ReduceMax", x, [1])))
    session = Session(model)
    shapes = list(itertools.product(range(2, 24), repeat=3))
    largest = shapes.pop()
    shapes = [largest, *np.random.default_rng(0).permutation(shapes)[: SHAPES - 1]]
    values = normal(largest)

    def memory_after(some):
        for a, b, c in some:
            x = np.ascontiguousarray(values[:a, :b, :c])
            assert np.array_equal(session.run(None, {"x": x})[0], x - x.max(1, keepdims=True))
        return session.report()["memory"], heap_bytes()

    device_before, host_before = memory_after(shapes[:WARM_UP])
    device_after, host_after = memory_after(shapes[WARM_UP:])
    assert session.counts()["plans"] == SHAPES
    assert device_after["device_peak"] == device_before["device_peak"]
    assert device_after["device_used"] <= device_before["device_used"]
    assert host_after - host_before < SMALLEST_BLOCK * (SHAPES - WARM_UP)
