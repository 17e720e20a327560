"""Holds one seed's random graph against the CPU provider."""

import numpy as np
import onnx
from random_nodes import random_graph

from harness import Session, assert_close

OPTIONS = [
    *[{}] * 6,
    {"fusion": "basic"},
    {"fusion": "none"},
    {"disable_metacommands": "true"},
    {"debug": "no_matrices,no_subgroups,no_float16,minimum_limits"},
]


def check_seed(seed, debug, *, show=False):
    g, outputs = random_graph(seed)
    model, options = g.graph.model(*(y.name for y in outputs)), g.choice(OPTIONS)
    options = {**options, "debug": f"{debug},{options.get('debug', '')}"}
    if g.rounds_products:
        options["precision"] = "fp16"
    if show:
        print(onnx.printer.to_text(model.graph)[:10_000], options)
    # Without fallback no node can be declined, so the report has nothing to add.
    options = options if g.declines else {**options, "report_path": ""}
    session, other = (Session(model, options, fallback=g.declines, optimize=False) for _ in range(2))
    if g.declines:
        assert {node["op"] for node in session.report()["declined"]} <= {"Scaler"}
    # The first feed comes again, to replay its recording after the others.
    runs = [*range(len(g.graph.feeds)), 0]
    results = [session.run(None, g.graph.feeds[run]) for run in runs]
    for run, result in zip(runs, results, strict=True):
        for y, got in zip(outputs, result, strict=True):
            _assert_within(got, y.arrays[run], y.bounds[run] if y.bounds else y.error, f"run {run}, {y.name}")
    for run in reversed(runs[:-1]):
        for y, got, first in zip(outputs, other.run(None, g.graph.feeds[run]), results[run], strict=True):
            assert got.tobytes() == first.tobytes(), f"run {run}, {y.name}: other bits after other runs"


def _assert_within(got, want, bound, label):
    """An infinite bound lets anything pass."""
    if got.shape == want.shape:
        with np.errstate(invalid="ignore"):
            near = np.isinf(bound) | (np.abs(got.astype(np.float64) - want.astype(np.float64)) <= bound)
        got = np.where(near, want, got) if got.dtype == want.dtype else got
    assert_close(got, want, rtol=0, atol=0, label=label)
