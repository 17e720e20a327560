"""Every standard operator where the passes can act on it: between views and maps, and with constant inputs."""

import numpy as np
import onnx
import pytest
from node_cases import load_case
from node_variants import cases_by_operator, with_free_extents
from onnx import helper, numpy_helper

from harness import Session

LAST_CASES = {operator: names[-1] for operator, names in sorted(cases_by_operator().items())}


def follow_outputs(model):
    """Transposes each output, and negates the floats. Gives the function that undoes this to the results."""
    floats = [value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for value in model.graph.output]
    for value, is_float in zip(model.graph.output, floats, strict=True):
        for op in ["Transpose", "Neg"] if is_float else ["Transpose"]:
            model.graph.node.append(helper.make_node(op, [value.name], [f"{value.name} {op}"]))
            value.name = f"{value.name} {op}"
    return lambda results: [np.asarray(-y if negated else y).T for y, negated in zip(results, floats, strict=True)]


@pytest.mark.parametrize("name", LAST_CASES.values(), ids=LAST_CASES)
def test_between_transposes_with_free_extents(name):
    case = load_case(name)
    model, feed = with_free_extents(case.model), {}
    for value in model.graph.input:
        if case.feed[value.name].ndim < 2:
            feed[value.name] = case.feed[value.name]
            # The runtime refuses a Resize whose list of sizes has no declared length.
            for dimension in value.type.tensor_type.shape.dim if value.name == "sizes" else ():
                dimension.dim_value = feed[value.name].size
            continue
        feed[f"{value.name} fed"] = case.feed[value.name].T.copy()
        model.graph.node.insert(0, helper.make_node("Transpose", [f"{value.name} fed"], [value.name]))
        value.name += " fed"
    undo = follow_outputs(model)
    case.check(undo(Session(model, optimize=False).run(None, feed)))


@pytest.mark.parametrize("name", LAST_CASES.values(), ids=LAST_CASES)
def test_with_constant_inputs(name):
    case = load_case(name)
    model = with_free_extents(case.model)
    model.ir_version = 10  # Older models must list their initializers as inputs.
    model.graph.ClearField("input")
    model.graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in case.feed.items())
    undo = follow_outputs(model)
    case.check(undo(Session(model, optimize=False).run(None, {})))
