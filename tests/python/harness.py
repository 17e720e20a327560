"""Builds small models and holds the provider's results against the CPU provider's.

One node:

    assert_matches_cpu("Conv", normal((1, 3, 8, 8)), Const(normal((4, 3, 3, 3))), strides=[2, 2])

A graph, with several feeds on one session:

    graph = Graph({"x": normal((2, 8))}, {"x": normal((5, 8))})
    session = graph.assert_matches_cpu(graph.op("Relu", graph.op("MatMul", "x", normal((8, 4)))))
    assert len(session.dispatches()) == 1
"""

import collections
import ctypes
import dataclasses
import itertools
import json
import os
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import onnxruntime_ep_vulkan as vulkan

PROVIDER = "VulkanExecutionProvider"
HOST_PROVIDER = "VulkanHostExecutionProvider"
CONTRIB = "com.microsoft"
OPSET = 21
OTHER_OPSETS = {"ai.onnx.ml": 3}

RUNTIME = tuple(map(int, ort.__version__.split(".")[:2]))
# Whether the runtime gives a claimed If the values that its branches capture.
PASSES_CAPTURES = RUNTIME >= (1, 30)

# What a load raises, and what a run raises with or without IOBinding. EPFail is absent: Python retries that on the CPU.
PROVIDER_ERRORS = (ort_errors.Fail, RuntimeError)

# For a test about what fuses, since a compute-only device fuses less by default.
FUSED = {"fusion": "all"}
# Opens the device anew, so that it has no pipelines. The fault never comes, and no kernel's check adds any.
NEW_DEVICE = {"debug": "fault=loss:1000000,unchecked"}
PORTABLE = {"disable_metacommands": "true"}

needs_opset_28 = pytest.mark.skipif(RUNTIME < (1, 32), reason="the runtime is older than opset 28")
both_providers = pytest.mark.parametrize("provider", [PROVIDER, HOST_PROVIDER])

# Relative and absolute. Every other type must match exactly.
TOLERANCES = {"bfloat16": (1e-2, 1e-2), "float16": (4e-3, 2e-3), "float32": (1e-4, 1e-5), "float64": (1e-12, 1e-13)}

BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)

_draws = collections.Counter()


def slow(*values):
    """A case of a parametrised test that runs only with --slow."""
    return pytest.param(*values, marks=pytest.mark.slow)


def _random():
    """Seeded by the running test and its number of draws so far, so that a test run alone sees the same data."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    _draws[test] += 1
    return np.random.RandomState([zlib.crc32(test.encode()), _draws[test]])


def normal(shape, dtype=np.float32, *, scale=1, mean=0):
    return np.asarray(_random().normal(mean, scale, shape)).astype(dtype)


def uniform(shape, low=0, high=1, dtype=np.float32):
    return np.asarray(_random().uniform(low, high, shape)).astype(dtype)


def integers(shape, low=0, high=10, dtype=np.int64):
    """Whole numbers in [low, high), converted to any type."""
    return np.asarray(_random().randint(low, high, shape, np.uint64 if high > 2**63 else np.int64)).astype(dtype)


@dataclasses.dataclass(frozen=True)
class Const:
    """Marks an input as an initializer. Python's ints become int64 and its floats float32."""

    value: object


def _as_array(value):
    if isinstance(value, Const):
        return _as_array(value.value)
    array = np.asarray(value)
    from_python = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if from_python and array.dtype == np.float64 else array


class Graph:
    """Values are names. The inputs come from the feeds: a dimension is symbolic if the feeds differ in it."""

    def __init__(self, *feeds, opset=OPSET):
        self.feeds = [{name: _as_array(value) for name, value in feed.items()} for feed in feeds]
        self._opsets = {"": opset}
        self._names = (f"v{number}" for number in itertools.count())
        self._inputs, self._nodes, self._initializers = {}, [], []
        for name, first in self.feeds[0].items() if feeds else ():
            axes = enumerate(zip(*(feed[name].shape for feed in self.feeds), strict=True))
            self.input(name, first.dtype, [n[0] if len(set(n)) == 1 else f"{name}_{axis}" for axis, n in axes])

    def input(self, name, dtype, shape, *, default=None):
        """Declares an input, or again. Dimensions are numbers, names or None; `default` is its initializer."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs[name] = helper.make_tensor_value_info(name, element_type, shape)
        if default is not None:
            self._initializers.append(numpy_helper.from_array(_as_array(default), name))
        return name

    def constant(self, value):
        self._initializers.append(numpy_helper.from_array(_as_array(value), next(self._names)))
        return self._initializers[-1].name

    def multi(self, op_type, count, /, *inputs, domain="", **attributes):
        """Adds a node with `count` outputs. An input is a name, None to leave it out, or a constant's value."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [next(self._names) for _ in range(count)]
        attributes = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
        self._opsets.setdefault(domain, OTHER_OPSETS.get(domain, 1))
        self._nodes.append(helper.make_node(op_type, names, outputs, domain=domain, **attributes))
        return outputs

    def op(self, op_type, /, *inputs, **attributes):
        return self.multi(op_type, 1, *inputs, **attributes)[0]

    def child(self):
        """An empty graph for an If branch or a Loop body, which may use this one's values."""
        child = Graph()
        child._names, child._opsets = self._names, self._opsets
        return child

    def branch(self, condition, then, otherwise, count=1):
        """Adds an If. A branch is a function that takes its graph and returns its `count` outputs as a list."""
        graphs = self.child(), self.child()
        bodies = [graph.body(*build(graph)) for graph, build in zip(graphs, (then, otherwise), strict=True)]
        return self.multi("If", count, condition, then_branch=bodies[0], else_branch=bodies[1])

    def body(self, *outputs):
        """The GraphProto. The runtime infers the types of its outputs."""
        results = [self._inputs.get(name) or helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self._nodes, "graph", list(self._inputs.values()), results, self._initializers)

    def model(self, *outputs):
        opsets = [helper.make_opsetid(*opset) for opset in self._opsets.items()]
        return helper.make_model(self.body(*outputs), opset_imports=opsets, ir_version=10)

    def assert_matches_cpu(self, *outputs, **settings):
        """`assert_model_matches_cpu` on this graph's feeds."""
        return assert_model_matches_cpu(self.model(*outputs), *self.feeds, **settings)


class AnyTypeSession(ort.InferenceSession):
    """Its `run` also takes and gives bfloat16 and the 8-bit floats, as the onnx package holds them."""

    def run(self, names, feed, options=None):
        types = [each.type for each in (*self.get_inputs(), *self.get_outputs())]
        if not any("bfloat16" in name or "float8" in name for name in types):
            return super().run(names, feed, options)
        arrays = {name: np.array(x, order="C") for name, x in feed.items()}
        values = self.run_with_ort_values(names, {name: _borrowing(x) for name, x in arrays.items()}, options)
        return [_copied(value) for value in values]


def _borrowing(array):
    if array.dtype.isbuiltin == 1:
        return ort.OrtValue.ortvalue_from_numpy(array)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), element_type)


def _copied(value):
    array = np.empty(value.shape(), helper.tensor_dtype_to_np_dtype(value.element_type()))
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


class Session(AnyTypeSession):
    """A session on the provider, with the barrier checker and poisoned scratch memory on and the disk cache off.

    `options` are the provider's, and their `debug` adds to ours. `config` holds session config entries, and
    `supplied` the OrtValues for `add_initializer` by name.
    On a device without float64, a model whose nodes are declined for that reason alone skips the test.
    """

    def __init__(
        self, model, options=None, *, provider=PROVIDER, fallback=False, optimize=True, config=None, supplied=None
    ):
        self._folder = tempfile.TemporaryDirectory()
        cache = os.environ.get("ORT_VULKAN_TEST_CACHE", "")  # ./dev test --metal collects the shaders there.
        options = {"cache_dir": cache, "report_path": Path(self._folder.name, "report.json"), **(options or {})}
        options["debug"] = f"check_barriers,poison,{options.get('debug', '')}"
        self._report_path = Path(options["report_path"])
        settings = _session_options(optimize)
        for key, value in {"session.disable_cpu_ep_fallback": "0" if fallback else "1", **(config or {})}.items():
            settings.add_session_config_entry(key, value)
        self._supplied = supplied or {}
        for name, value in self._supplied.items():
            settings.add_initializer(name, value)
        providers = [(provider, {key: str(value) for key, value in options.items()})]
        try:
            super().__init__(_loadable(model), settings, providers=providers, enable_fallback=0)
        except PROVIDER_ERRORS:
            if not (fallback or device().float64) and self._lacks_only_float64():
                pytest.skip("declined, as the device has no float64")
            raise
        assert self.get_providers()[0] == provider

    def _lacks_only_float64(self):
        declined = self.report()["declined"] if self._report_path.is_file() else []
        return declined and all("the device does not support float64" in node["reason"] for node in declined)

    def report(self):
        return json.loads(self._report_path.read_text())

    def counts(self):
        return self.report()["counts"]

    def dispatches(self):
        """Those of the latest run, over all subgraphs."""
        return [dispatch for subgraph in self.report()["subgraphs"] for dispatch in subgraph["dispatches"]]

    def kernels(self):
        """The label of each dispatch, such as "gemm.staged/64x64x64/split merge"."""
        return [dispatch["kernel"] for dispatch in self.dispatches()]

    def families(self):
        """The kind of each dispatch, such as "gemm"."""
        return [re.split("[./ ]", kernel)[0] for kernel in self.kernels()]


def _loadable(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def _session_options(optimize):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    if not optimize:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def device():
    """The one that sessions use by default, as `--mask` leaves it."""
    return vulkan.devices()[0]


def ep_devices(provider=PROVIDER):
    return [each for each in ort.get_ep_devices() if each.ep_name == provider]


def on_device(array, device_id=0):
    """A copy of the array in the provider's device memory."""
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", device_id, ep_devices()[device_id].device.vendor_id)


def reference(model, feeds):
    """Each feed's outputs on the unoptimised CPU provider, which computes in float32 where it has no float16 kernel."""
    session = AnyTypeSession(_loadable(model), _session_options(False), providers=["CPUExecutionProvider"])
    return [session.run(None, feed) for feed in feeds]


def assert_close(got, want, *, rtol=None, atol=None, label=""):
    """Types and shapes must be equal, and so must integers, booleans, NaN and infinities."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{label}: {got.dtype} {got.shape}, expected {want.dtype} {want.shape}"
    )
    if want.dtype.name.startswith("float8"):
        got, want = got.astype(np.float32), want.astype(np.float32)
        rtol, atol = 0, 0
    if want.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(got, want, label)
        return
    usual_rtol, usual_atol = TOLERANCES[want.dtype.name]
    rtol, atol = usual_rtol if rtol is None else rtol, usual_atol if atol is None else atol
    np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol, err_msg=label)


def assert_model_matches_cpu(model, *feeds, expect=None, rtol=None, atol=None, **session_settings):
    """Runs the feeds in order on one `Session`, and returns it.

    `expect` replaces the CPU provider: it takes a feed as keywords and returns the list of outputs. Results are
    compared after the last run, so that a run which overwrites an earlier result is caught.
    """
    feeds = feeds or ({},)
    wanted = [expect(**feed) for feed in feeds] if expect else reference(model, feeds)
    session = Session(model, **session_settings)
    copies = [{name: value.copy() for name, value in feed.items()} for feed in feeds]
    results = [session.run(None, feed) for feed in copies]
    for run, (result, want) in enumerate(zip(results, wanted, strict=True)):
        for index, pair in enumerate(zip(result, want, strict=True)):
            assert_close(*pair, rtol=rtol, atol=atol, label=f"run {run}, output {index}")
        for name, value in feeds[run].items():
            assert copies[run][name].tobytes() == value.tobytes(), f"run {run} changed its input {name}"
    return session


def node_graph(op_type, /, *inputs, opset=OPSET, outputs=1, dynamic=False, **node):
    """A graph of one node, and the node's outputs. Other keywords are its attributes, `domain` and `name`.

    An input is fed unless it is a `Const`, or None to leave it out. `dynamic` makes every fed dimension symbolic.
    """
    feed = {f"x{i}": _as_array(x) for i, x in enumerate(inputs) if not (x is None or isinstance(x, Const))}
    graph = Graph(feed, opset=opset)
    for name, value in feed.items() if dynamic else ():
        graph.input(name, value.dtype, [f"{name}_{axis}" for axis in range(value.ndim)])
    names = (f"x{i}" if f"x{i}" in feed else x for i, x in enumerate(inputs))
    return graph, graph.multi(op_type, outputs, *names, **node)


def assert_matches_cpu(op_type, /, *inputs, options=None, expect=None, rtol=None, atol=None, **node):
    """Checks a `node_graph`, and returns the `Session`.

    `expect` is the list of right outputs, in place of the CPU provider's. The runtime's optimisers are off, as they
    might remove the node.
    """
    graph, results = node_graph(op_type, *inputs, **node)
    oracle = None if expect is None else lambda **_: expect
    return graph.assert_matches_cpu(*results, options=options, optimize=False, expect=oracle, rtol=rtol, atol=atol)
