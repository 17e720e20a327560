"""Measure this device, or with a model the kernels for its layers. Later sessions use the result."""

import argparse
import json
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._candidates import steady_clocks
from .._devices import devices
from .._progress import Progress
from .._provider import resolve_options, with_debug
from .._tables import table
from .._tuning import Survey, standard_survey, store
from .failures import INTERRUPTED
from .model_arguments import add_model_arguments
from .subjects import subjects_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, optional=True)
    parser.add_argument(
        "--seconds", type=float, help="start no timing after this long (default: 45, or with a model no limit)"
    )
    parser.add_argument("--forget", action="store_true", help="drop all that was measured on this device")
    parser.epilog = "Ctrl-C keeps what has been measured. The result lies in the shader cache."


def run(arguments: argparse.Namespace) -> int:
    seconds = arguments.seconds if arguments.seconds is not None else math.inf if arguments.model else 45
    if not seconds > 0:
        raise ValueError("--seconds must be a positive number")
    if not arguments.model and (arguments.shape or arguments.inputs):
        raise ValueError("--shape and --inputs need a model")
    options = resolve_options(dict(arguments.option))
    result = {"device": devices()[int(options["device_id"])].name}
    # This also fails early if nothing can be stored.
    stored = store(options, [], {}, forget=arguments.forget)
    if arguments.forget:
        print(
            json.dumps(result | stored, indent=2)
            if arguments.json
            else f"{result['device']} has its built-in profile again"
        )
        return 0

    pending: Iterator[Survey]
    if arguments.model:
        pending = (Survey(each.path, each.feeds, each.options) for each in subjects_of(arguments))
    else:
        # The figures are fitted to products whose operands are not cut into pieces.
        listing = with_debug(options, "every_tile,no_bfloat16")
        pending = (standard_survey(dtype, listing) for dtype in (np.float16, np.float32))
    with steady_clocks(options):
        surveys, counts = _measure(pending, seconds)

    if arguments.model:
        stored = store(options, [], {problem: name for each in surveys for problem, name in each.choices().items()})
        stored["layers"] = [layer for each in surveys for layer in _layers(each)]
    else:
        stored = store(options, [x for each in surveys for timed in each.times().values() for x in timed.values()], {})
    print(json.dumps(result | stored | counts, indent=2) if arguments.json else _describe(result | stored | counts))
    return INTERRUPTED if counts["interrupted"] else 0


def _measure(pending: Iterator[Survey], seconds: float) -> tuple[list[Survey], dict[str, Any]]:
    end = time.monotonic() + seconds
    surveys: list[Survey] = []
    counts: dict[str, Any] = {"candidates": 0, "timed": 0, "interrupted": False}
    try:
        with Progress("compiling") as progress:
            work: list[tuple[Survey, str]] = []
            for survey in pending:
                work += [(survey, name) for name in survey.start()]
                surveys.append(survey)
            counts["candidates"] = len(work)
            for survey, name in work:
                if time.monotonic() >= end:
                    break
                progress.text = f"timing {counts['timed'] + 1} of {len(work)}: {name}"
                survey.time(name)
                counts["timed"] += 1
    except KeyboardInterrupt:
        counts["interrupted"] = True
    return surveys, counts


def _layers(survey: Survey) -> list[dict[str, Any]]:
    times = survey.times()
    return [
        {
            "problem": problem,
            "before": survey.usual[problem],
            "before_us": times[problem][survey.usual[problem]].time_us,
            "after": name,
            "after_us": times[problem][name].time_us,
        }
        for problem, name in survey.choices().items()
    ]


def _describe(result: dict[str, Any]) -> str:
    lines = [
        f"device   {result['device']}, with the profile {result['profile']}",
        f"timed    {result['timed']} of {result['candidates']} candidates",
    ]
    if "layers" not in result:
        before, after = (f"{result[key] - 1:.1%}" for key in ("slowdown_before", "slowdown_after"))
        return "\n".join([*lines, f"choice   {after} slower than the best on the standard layers; it was {before}"])
    changed = [each for each in result["layers"] if each["after"] != each["before"]]
    lines.append(f"layers   {len(changed)} of {len(result['layers'])} kinds get another kernel")
    rows = [
        [
            each["problem"].partition(" from")[0],
            each["before"],
            f"{each['before_us']:.1f}",
            each["after"],
            f"{each['after_us']:.1f}",
        ]
        for each in changed
    ]
    return "\n".join(lines) + (f"\n\n{table(['layer', 'before', 'us', 'after', 'us'], rows)}" if rows else "")
