"""Compare a model's outputs with the CPU provider's, and name the first node that differs."""

import argparse
import dataclasses
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._differences import Difference, difference
from .._measure import Feeds, open_session, session_settings
from .._tables import table
from .model_arguments import (
    add_model_arguments,
    describe_feeds,
    input_lines,
    load_arrays,
    make_feeds,
    noting_made_up,
    require_model,
)

if TYPE_CHECKING:
    from .._prefixes import Prefixes

_FLOAT32_TOLERANCE = 1e-3
_FLOAT16_TOLERANCE = 2e-2
# Fragments of the types that ONNX Runtime cannot return as NumPy arrays.
_FOREIGN_TYPES = ("bfloat16", "float8", "float4", "int4", "int2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        help=f"the largest relative L2 error (default: {_FLOAT32_TOLERANCE}, or {_FLOAT16_TOLERANCE} with float16)",
    )
    parser.epilog = "The exit status is 1 if an output differs. Integers, booleans, NaN and infinities must be equal."


def run(arguments: argparse.Namespace) -> int:
    from .._prefixes import Prefixes

    require_model(arguments)
    if arguments.tolerance is not None and not 0 <= arguments.tolerance < math.inf:
        raise ValueError("--tolerance must be zero or a positive number")
    given, options = load_arrays(arguments.inputs), dict(arguments.option)
    session = open_session(arguments.model, options, cpu_fallback=True)
    feeds = make_feeds(session.get_inputs(), dict(arguments.shape), given)
    reference = _reference(arguments.model)
    with noting_made_up(session.get_inputs(), feeds, given):
        outputs = _compare(session, reference, feeds)
    skipped = [each.name for each in session.get_outputs() if each.name not in outputs]
    del session, reference
    if not outputs:
        raise ValueError("no output of the model has a type that NumPy holds, so there is nothing to compare")

    prefixes = Prefixes(arguments.model)
    halves = options.get("precision", "").strip().lower() == "fp16" or prefixes.has_float16()
    usual = _FLOAT16_TOLERANCE if halves else _FLOAT32_TOLERANCE
    tolerance = usual if arguments.tolerance is None else arguments.tolerance
    differing = _beyond(outputs, tolerance)
    result = {
        "inputs": describe_feeds(feeds),
        "tolerance": tolerance,
        "outputs": {name: dataclasses.asdict(each) | {"differs": name in differing} for name, each in outputs.items()},
        "not_compared": skipped,
        "first_difference": _search(prefixes, arguments, feeds, tolerance, differing) if differing else None,
    }
    print(json.dumps(result, indent=2) if arguments.json else _describe(result))
    return int(bool(differing))


def _reference(model: Path | bytes, folder: Path | None = None) -> Any:
    """The CPU provider, node by node: some of its fusions round differently from the nodes that they replace."""
    import onnxruntime as ort

    settings = session_settings(quiet=True, folder=folder)
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


def _compare(session: Any, reference: Any, feeds: Feeds) -> dict[str, Difference]:
    names = [each.name for each in reference.get_outputs() if not any(part in each.type for part in _FOREIGN_TYPES)]
    if not names:
        return {}
    return dict(zip(names, map(difference, session.run(names, feeds), reference.run(names, feeds)), strict=True))


def _beyond(differences: dict[str, Difference], tolerance: float) -> dict[str, Difference]:
    return {name: each for name, each in differences.items() if each.exceeds(tolerance)}


def _search(
    prefixes: "Prefixes",
    arguments: argparse.Namespace,
    feeds: Feeds,
    tolerance: float,
    differing: dict[str, Difference],
) -> dict[str, Any]:
    """Bisects for a node before which every live value agrees, and after which one does not.

    Making every value an output would undo all fusion, and with it any fault that needs fusion to show.
    """
    options, folder = dict(arguments.option), arguments.model.parent
    agrees, differs = 0, len(prefixes.nodes)
    while differs - agrees > 1:
        middle = (agrees + differs) // 2
        found = {}
        if prefixes.live_after(middle):
            model = prefixes.model(middle)
            session = open_session(model, options, cpu_fallback=True, quiet=True, folder=folder)
            found = _beyond(_compare(session, _reference(model, folder), feeds), tolerance)
        if found:
            differs, differing = middle, found
        else:
            agrees = middle
    node = prefixes.nodes[differs - 1]
    value = next((name for name in node.output if name in differing), next(iter(differing)))
    return {"node": node.name or value, "op": node.op_type, "value": value, **dataclasses.asdict(differing[value])}


def _describe(result: dict[str, Any]) -> str:
    def errors(each: dict[str, Any]) -> list[str]:
        return ["" if each[key] is None else f"{each[key]:.1e}" for key in ("relative_error", "largest_error")]

    rows = [
        [name, *errors(each), each["mismatch"] or ("differs" if each["differs"] else "agrees")]
        for name, each in result["outputs"].items()
    ]
    rows += [[name, "", "", "not compared: NumPy lacks its type"] for name in result["not_compared"]]
    every = "Every other output" if result["not_compared"] else "Every output"
    verdict = f"{every} agrees with the CPU provider, within {result['tolerance']:g}."
    if first := result["first_difference"]:
        relative, largest = errors(first)
        sizes = relative and f"relative error {relative}, largest error {largest}"
        details = "; ".join(filter(None, [first["mismatch"], sizes]))
        verdict = f"The first node that differs is {first['node']} ({first['op']}), in {first['value']}: {details}."
        if first["op"].startswith("Random") or first["op"] in ("Bernoulli", "Multinomial"):
            verdict += "\nIt draws random numbers, and each provider has its own generator."
    inputs = input_lines(result["inputs"])
    outputs = table(["output", "relative error", "largest error", "verdict"], rows)
    return "\n\n".join(filter(None, ["\n".join(inputs), outputs, verdict]))
