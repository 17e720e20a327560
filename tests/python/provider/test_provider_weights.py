"""Initializers: overridden, external, shared, and gone from the host after loading."""

import sys

import numpy as np
import onnx
import pytest
from provider_models import on_cpu

from harness import (
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    assert_model_matches_cpu,
    both_providers,
    device,
    integers,
    normal,
)
from processes import last_line


def save_external(folder, weight):
    """Saves x * weight + 2 * weight, with both constants in one file beside the model."""
    graph = Graph({"x": weight})
    model = graph.model(graph.op("Add", graph.op("Mul", "x", weight), 2 * weight))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def test_overridden_initializer():
    graph = Graph()
    y = graph.op("Add", graph.input("x", np.float32, [6]), graph.input("bias", np.float32, [6], default=normal(6)))
    x = normal(6)
    assert_model_matches_cpu(graph.model(y), {"x": x}, {"x": x, "bias": normal(6)}, {"x": x})


def test_overridden_initializer_that_is_a_shape():
    graph = Graph()
    y = graph.op("Reshape", graph.input("x", np.float32, [6]), graph.input("shape", np.int64, [2], default=[2, 3]))
    x = normal(6)
    assert_model_matches_cpu(graph.model(y), {"x": x}, {"x": x, "shape": np.int64([6, 1])}, {"x": x})


@pytest.mark.parametrize("host_first", [True, False])
def test_constant_needed_on_the_host_and_on_the_gpu(host_first):
    graph = Graph(*({"x": normal(n), "counts": integers(2), "at": integers(3, 0, 100)} for n in (6, 12)))
    # A small constant starts on the host and a large one on the device.
    small, large = graph.constant([-1, 3]), graph.constant(np.arange(100))
    uses = [
        lambda: [graph.op("Reshape", "x", small), graph.op("Tile", "x", graph.op("Slice", large, [2], [3]))],
        lambda: [graph.op("Mul", "counts", small), graph.op("Gather", large, "at")],
    ]
    outputs = [y for use in (uses if host_first else uses[::-1]) for y in use()]
    graph.assert_matches_cpu(*outputs, optimize=False)


@both_providers
@pytest.mark.parametrize("optimize", [True, False])
def test_initializer_or_input_that_is_also_an_output(provider, optimize):
    graph = Graph(*({"x": normal(300)} for _ in range(3)))
    weight, default = graph.constant(normal(300)), graph.input("default", np.float32, [300], default=normal(300))
    graph.feeds[1]["default"] = normal(300)
    copies = (graph.op("Identity", value) for value in ("x", weight, default))
    outputs = "x", weight, default, *copies, graph.op("Sum", "x", weight, default)
    graph.assert_matches_cpu(*outputs, provider=provider, optimize=optimize)


def test_constant_shared_with_the_cpu_and_the_outputs():
    graph = Graph({"x": normal(300)})
    weight = graph.constant(normal(300))
    outputs = graph.op("Add", "x", weight), on_cpu(graph, weight), weight
    graph.assert_matches_cpu(*outputs, fallback=True, optimize=False)


def test_equal_weights_are_uploaded_once():
    weight = normal(1 << 16)
    graph = Graph({"x": normal(1 << 16)})
    y = graph.op("Add", graph.op("Mul", "x", weight), weight.copy())
    held = graph.assert_matches_cpu(y, optimize=False).report()["memory"]["weights"]
    assert weight.nbytes <= held < 1.5 * weight.nbytes


def test_external_data(tmp_path):
    folder = tmp_path / "modèle 1"
    folder.mkdir()
    weight, x = normal(1000), normal(1000)
    session = Session(save_external(folder, weight))
    (folder / "weights.bin").unlink()
    assert_close(session.run(None, {"x": x})[0], x * weight + 2 * weight)


def test_external_data_of_a_model_in_memory(tmp_path):
    weight, x = normal(1000), normal(1000)
    config = {"session.model_external_initializers_file_folder_path": str(tmp_path)}
    session = Session(save_external(tmp_path, weight).read_bytes(), config=config)
    assert_close(session.run(None, {"x": x})[0], x * weight + 2 * weight)


def test_missing_external_data(tmp_path):
    path = save_external(tmp_path, normal(1000))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(PROVIDER_ERRORS, match=r"weights\.bin"):
        Session(path)


def test_truncated_external_data(tmp_path):
    path = save_external(tmp_path, normal(1000))
    data = tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(PROVIDER_ERRORS, match=r"initializer 'v\d'.*weights\.bin' is truncated"):
        Session(path)


GROWTH_OF_RESIDENT_MEMORY = """
import resource, sys
import numpy as np
import onnxruntime_ep_vulkan as vulkan
from harness import Session

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

def load_and_run():
    session = Session(sys.argv[1])
    session.run(None, {"rows": np.array([0, 5])})
    return session

vulkan.register()
load_and_run()  # Pays for the driver, the shader compiler and the staging buffers.
before = resident()
sessions = [load_and_run() for _ in range(3)]
print(resident() - before, sessions[0].report()["memory"]["weights"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("external", [False, True])
def test_no_host_copy_of_weights_stays(external, tmp_path):
    table = normal((1 << 14, 1 << 10))
    graph = Graph({"rows": [0, 5]})
    onnx.save(graph.model(graph.op("Gather", table, "rows")), tmp_path / "model.onnx", save_as_external_data=external)
    growth, on_device = map(int, last_line(GROWTH_OF_RESIDENT_MEMORY, tmp_path / "model.onnx").split())
    assert table.nbytes <= on_device < 1.1 * table.nbytes
    # Elsewhere the device's own copy may be resident memory of this process too.
    device_copies = 0 if device().type == "discrete" else 3
    assert growth < (device_copies + 1) * table.nbytes
