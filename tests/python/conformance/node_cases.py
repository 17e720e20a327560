"""ONNX's node tests that the CPU provider passes and that use only the target operators, on types of whole bytes.

The onnx package generates its tests in Python, which is slow, so the selection is kept in an archive under .dev/.
"""

import dataclasses
import functools
import pickle
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from targets import TARGETS, TARGETS_FILE

from harness import TOLERANCES, AnyTypeSession, Graph, assert_close, reference
from tools.project import HOME, locked

FOLDER = HOME / "node-tests"
ORDINARY_TYPES = {
    helper.np_dtype_to_tensor_dtype(np.dtype(code))
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
} | {number for name, number in onnx.TensorProto.DataType.items() if name.startswith(("BFLOAT16", "FLOAT8"))}


@dataclasses.dataclass
class NodeCase:
    model: bytes
    feed: dict
    outputs: list
    rtol: float
    atol: float

    def check(self, results):
        for index, (got, want) in enumerate(zip(results, self.outputs, strict=True)):
            rtol, atol = TOLERANCES.get(want.dtype.name, (0, 0))
            assert_close(got, want, rtol=max(rtol, self.rtol), atol=max(atol, self.atol), label=f"output {index}")


@functools.cache
def newest_opset():
    """Of the standard domain, that both the runtime and the onnx package know."""
    for opset in range(onnx.defs.onnx_opset_version(), 0, -1):
        graph = Graph({"x": 1.0}, opset=opset)
        try:
            reference(graph.model(graph.op("Neg", "x")), [])
        except Exception:
            continue
        return opset
    raise RuntimeError("the runtime loads no opset")


def _operators(graph):
    for node in graph.node:
        yield node.domain, node.op_type
        for attribute in node.attribute:
            yield from _operators(attribute.g)


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _select(test):
    model = test.model
    # The runtime turns a Constant into an initializer before any provider sees it.
    if not set(_operators(model.graph)) <= {*TARGETS, ("", "Constant")}:
        return None
    if any(
        value.type.tensor_type.elem_type not in ORDINARY_TYPES for value in (*model.graph.input, *model.graph.output)
    ):
        return None
    # A test of a schema newer than the runtime is still of use where the older schema gives the same result.
    for opset in model.opset_import:
        opset.version = min(opset.version, newest_opset())
    model.ir_version = min(model.ir_version, 10)
    [(inputs, outputs)] = test.data_sets
    feed = {info.name: _as_array(value) for info, value in zip(model.graph.input, inputs, strict=True)}
    case = NodeCase(model.SerializeToString(), feed, [_as_array(value) for value in outputs], test.rtol, test.atol)
    try:
        case.check(*reference(case.model, [feed]))
        # The runtime's optimiser breaks a few for every provider, as by dropping an Expand to a size of 0.
        AnyTypeSession(case.model, providers=["CPUExecutionProvider"]).run(None, feed)
    except Exception:
        return None
    return case


def _generate(path):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    partial = path.with_suffix(".partial")
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, test in sorted({test.name: test for test in tests}.items()):
            if case := _select(test):
                archive.writestr(name, pickle.dumps(vars(case)))
    partial.replace(path)


@functools.cache
def _archive():
    selection = zlib.crc32(Path(__file__).read_bytes() + TARGETS_FILE.read_bytes())
    path = FOLDER / f"onnx-{onnx.__version__}-ort-{ort.__version__}-numpy-{np.__version__}-{selection:08x}.zip"
    if not path.exists():
        with locked(FOLDER):
            FOLDER.mkdir(exist_ok=True)
            if not path.exists():
                _generate(path)
    return zipfile.ZipFile(path)


def case_names():
    return _archive().namelist()


def load_case(name):
    return NodeCase(**pickle.loads(_archive().read(name)))
