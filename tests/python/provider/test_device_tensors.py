"""`to_device`, `empty` and `bind_output`."""

import numpy as np
import onnxruntime as ort
import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import Graph, Session, normal


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype=np.float32).reshape(4, 6).T,
        np.arange(5, dtype=np.float16)[::-2],
        np.arange(3, dtype=">i4"),
        np.array([True, False]),
        np.zeros((0, 3), np.int64),
        np.float32(3),
        [[1, 2]],
    ],
    ids=["transposed", "strided", "big-endian", "bool", "empty", "scalar", "list"],
)
def test_round_trip(array):
    value = vulkan.to_device(array)
    assert value.device_name() != "cpu"
    assert value.shape() == list(np.shape(array))
    np.testing.assert_array_equal(value.numpy(), array)


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3), np.float16), (5, "int64"), ((), bool), ([0, 2], np.dtype("f4"))])
def test_empty(shape, dtype):
    made, like = vulkan.empty(shape, dtype).numpy(), np.empty(shape, dtype)
    assert (made.shape, made.dtype) == (like.shape, like.dtype)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="99"):
        vulkan.to_device([1], device_id=99)
    with pytest.raises(ValueError, match="negative"):
        vulkan.empty((2, -1), np.float32)
    for make in (lambda: vulkan.to_device(["text"]), lambda: vulkan.empty(2, str)):
        with pytest.raises(TypeError, match="numbers"):
            make()


def test_loop_feeds_growing_outputs_back_without_a_copy():
    graph = Graph()
    grown = graph.op("Concat", graph.op("Neg", graph.input("x", np.float32, ["n", 80])), normal((1, 80)), axis=0)
    session, want = Session(graph.model(grown)), normal((2, 80))
    value, binding = vulkan.to_device(want), session.io_binding()
    for _ in range(4):
        (want,) = session.run(None, {"x": want})
    for _ in range(4):
        binding.bind_ortvalue_input("x", value)
        vulkan.bind_output(binding, grown)
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        assert value.device_name() != "cpu"
    np.testing.assert_array_equal(value.numpy(), want)


@pytest.mark.skipif(not hasattr(ort.OrtValue, "__dlpack__"), reason="this runtime has no DLPack")
def test_dlpack_never_presents_a_handle_as_an_address():
    value = vulkan.to_device(normal(4))
    for export in (value.__dlpack__, value.__dlpack_device__, value._ortvalue.to_dlpack, lambda: np.from_dlpack(value)):
        with pytest.raises(BufferError, match="Vulkan"):
            export()
    np.testing.assert_array_equal(np.from_dlpack(ort.OrtValue.ortvalue_from_numpy(np.arange(3))), [0, 1, 2])
