"""Tensors that stay on the device between runs and between models."""

import numpy as np
import onnxruntime as ort
import pytest
from provider_models import negation

from harness import PROVIDER_ERRORS, Graph, Session, assert_close, ep_devices, integers, normal, on_device


def run_bound(session, output, **inputs):
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    session.run_with_iobinding(binding)
    return output


def increment(size):
    graph = Graph()
    return graph.model(graph.op("Add", graph.input("x", np.float32, [size]), 1.0))


@pytest.mark.parametrize("size", [0, 1, 3, 4097, 1 << 20])
def test_round_trip(size):
    data = integers(size, 0, 256, np.uint8)
    assert_close(on_device(data).numpy(), data)


def test_copy_between_device_tensors():
    x = normal(7)
    copy = on_device(normal(7))
    ort.copy_tensors([on_device(x)], [copy])
    assert_close(run_bound(Session(negation()), on_device(normal(7)), x=copy).numpy(), -x)


@pytest.mark.parametrize("size", [3, 5000])
def test_between_runs_and_models(size):
    x = normal(size)
    negate, add_one = Session(negation()), Session(increment(size))
    a, b = on_device(x), on_device(np.zeros_like(x))
    for _ in range(3):
        run_bound(negate, b, x=a)
        run_bound(add_one, a, x=b)
        x = 1 - x
    assert_close(a.numpy(), x)


@pytest.mark.parametrize("size", [3, 5000])
def test_one_value_as_input_and_output(size):
    x = integers(size, dtype=np.float32)
    session, value = Session(increment(size)), on_device(x)
    for _ in range(4):
        run_bound(session, value, x=value)
    assert_close(value.numpy(), x + 4)


def test_update_between_runs():
    session, value, result = Session(negation()), on_device(normal(4)), on_device(normal(4))
    for x in (normal(4), normal(4)):
        value.update_inplace(x)
        assert_close(run_bound(session, result, x=value).numpy(), -x)


def test_shape_that_the_gpu_overwrote_is_read_afresh():
    swap = Graph({"x": [2, 6]})
    swapping = Session(swap.model(swap.op("Gather", "x", [1, 0])))
    x = normal(12)
    reshape = Graph({"x": x, "shape": [2, 6]})
    reshaping = Session(reshape.model(reshape.op("Reshape", "x", "shape")))
    shape = on_device(np.array([2, 6]))
    assert_close(reshaping.run(None, {"x": x, "shape": shape})[0], x.reshape(2, 6))
    run_bound(swapping, shape, x=on_device(np.array([3, 4])))
    assert_close(reshaping.run(None, {"x": x, "shape": shape})[0], x.reshape(4, 3))


def test_output_outlives_its_session():
    x = normal(9)
    session = Session(negation())
    result = run_bound(session, on_device(normal(9)), x=on_device(x))
    del session
    assert_close(result.numpy(), -x)


def test_output_of_the_wrong_shape_raises():
    with pytest.raises(PROVIDER_ERRORS, match=r"(?i)shape"):
        run_bound(Session(negation()), on_device(normal(2)), x=on_device(normal(3)))


def test_tensor_that_did_not_fit_raises_when_used():
    vendor = ep_devices()[0].device.vendor_id
    with pytest.raises(PROVIDER_ERRORS, match=r"(?i)allocat"):
        huge = ort.OrtValue.ortvalue_from_shape_and_type([1 << 42], np.float32, "gpu", 0, vendor)
        Session(negation()).run(None, {"x": huge})
