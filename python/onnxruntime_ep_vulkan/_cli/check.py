"""Compare a model's outputs with the CPU provider's, and name the first node that differs."""

import argparse
import contextlib
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._differences import Difference, difference
from .._measure import Feeds, open_session, read_report, report_file, session_settings
from .._provider import with_debug
from .._runs import is_foreign, runner
from .._tables import table
from .model_arguments import add_model_arguments, describe_feeds, input_lines
from .subjects import Result, Subject, examine

if TYPE_CHECKING:
    from .._prefixes import Prefixes

_FLOAT32_TOLERANCE = 1e-3
_FLOAT16_TOLERANCE = 2e-2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        help=f"the largest relative L2 error (default: {_FLOAT32_TOLERANCE}, or {_FLOAT16_TOLERANCE} with float16)",
    )
    parser.epilog = "The exit status is 1 if an output differs. Integers, booleans, NaN and infinities must be equal."


def run(arguments: argparse.Namespace) -> int:
    if arguments.tolerance is not None and not 0 <= arguments.tolerance < math.inf:
        raise ValueError("--tolerance must be zero or a positive number")
    return examine(
        arguments,
        lambda subject: _check(subject, arguments.tolerance),
        _describe,
        objects=lambda result: result["first_difference"] is not None,
    )


def _check(subject: Subject, tolerance: float | None) -> Result:
    from .._prefixes import Prefixes
    from .._references import rewrite_for_cpu

    subject.options = with_debug(subject.options, "exact_activations")  # As the reference has them.
    with report_file(subject.options) as path:
        session = open_session(subject.path, subject.options | {"report_path": str(path)}, cpu_fallback=True)
        feeds, prefixes = subject.feeds(session), Prefixes(subject.path)
        inputs, declined = (
            describe_feeds(session.get_inputs(), feeds),
            {each["node"] for each in read_report(path)["declined"]},
        )
        names = _comparable(session)
        skipped = [each.name for each in session.get_outputs() if each.name not in names]
        if not names:
            raise ValueError("no output of the model has a type that NumPy holds, so there is nothing to compare")
        with subject.first_run(session, feeds):
            got = runner(session, feeds, names)()
        del session

    model = prefixes.whole()
    changes = rewrite_for_cpu(model, declined)
    with _noting_no_reference():
        reference = _reference(model.SerializeToString(), prefixes.folder) if changes else _reference(subject.path)
        outputs = dict(zip(names, map(difference, got, runner(reference, feeds, names)()), strict=True))
    del model, reference

    if tolerance is None:
        halves = subject.options.get("precision", "").strip().lower() in ("fp16", "tf32") or prefixes.has_float16()
        tolerance = _FLOAT16_TOLERANCE if halves else _FLOAT32_TOLERANCE
    differing = _beyond(outputs, tolerance)
    return {
        "inputs": inputs,
        "tolerance": tolerance,
        "outputs": {name: dataclasses.asdict(each) | {"differs": name in differing} for name, each in outputs.items()},
        "not_compared": skipped,
        "reference_changes": changes,
        "first_difference": _search(prefixes, subject.options, declined, feeds, tolerance, differing)
        if differing
        else None,
    }


def _reference(model: Path | bytes, folder: Path | None = None) -> Any:
    """The CPU provider, node by node: some of its fusions round differently from the nodes that they replace."""
    import onnxruntime as ort

    settings = session_settings(quiet=True, folder=folder)
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


@contextlib.contextmanager
def _noting_no_reference() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note("The model ran on Vulkan, but the CPU provider failed, so there is nothing to compare with.")
        raise


def _comparable(session: Any) -> list[str]:
    return [each.name for each in session.get_outputs() if not is_foreign(each)]


def _compare(session: Any, reference: Any, feeds: Feeds) -> dict[str, Difference]:
    if not (names := _comparable(reference)):
        return {}
    results = (runner(each, feeds, names)() for each in (session, reference))
    return dict(zip(names, map(difference, *results), strict=True))


def _beyond(differences: dict[str, Difference], tolerance: float) -> dict[str, Difference]:
    return {name: each for name, each in differences.items() if each.exceeds(tolerance)}


def _search(
    prefixes: "Prefixes",
    options: dict[str, str],
    declined: set[str],
    feeds: Feeds,
    tolerance: float,
    differing: dict[str, Difference],
) -> dict[str, Any]:
    """Bisects for a node before which every live value agrees, and after which one does not.

    Making every value an output would undo all fusion, and with it any fault that needs fusion to show.
    """
    from .._references import rewrite_for_cpu

    options, folder = options | {"report_path": ""}, prefixes.folder  # The report stays that of the whole model.
    agrees, differs = 0, len(prefixes.nodes)
    while differs - agrees > 1:
        middle = (agrees + differs) // 2
        found = {}
        if prefixes.live_after(middle):
            model = prefixes.model(middle)
            session = open_session(model.SerializeToString(), options, cpu_fallback=True, quiet=True, folder=folder)
            rewrite_for_cpu(model, declined)
            found = _beyond(_compare(session, _reference(model.SerializeToString(), folder), feeds), tolerance)
        if found:
            differs, differing = middle, found
        else:
            agrees = middle
    node = prefixes.nodes[differs - 1]
    value = next((name for name in node.output if name in differing), next(iter(differing)))
    return {"node": node.name or value, "op": node.op_type, "value": value, **dataclasses.asdict(differing[value])}


def _describe(result: Result) -> str:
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
    verdict += "".join(f"\nThe CPU provider ran the model {change}." for change in result["reference_changes"])
    inputs = input_lines(result["inputs"])
    outputs = table(["output", "relative error", "largest error", "verdict"], rows)
    return "\n\n".join(filter(None, ["\n".join(inputs), outputs, verdict]))
