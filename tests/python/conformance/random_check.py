"""Holds one seed's random graph against the CPU provider."""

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
    if show:
        print(onnx.printer.to_text(model.graph)[:10_000], options)
    # Without fallback no node can be declined, so the report has nothing to add.
    session = Session(
        model, options if g.declines else {**options, "report_path": ""}, fallback=g.declines, optimize=False
    )
    if g.declines:
        assert {node["op"] for node in session.report()["declined"]} <= {"Scaler"}
    # The first feed comes again, to replay its recording after the others.
    runs = [*range(len(g.graph.feeds)), 0]
    results = [session.run(None, g.graph.feeds[run]) for run in runs]
    for run, result in zip(runs, results, strict=True):
        for y, got in zip(outputs, result, strict=True):
            assert_close(got, y.arrays[run], rtol=0, atol=y.error, label=f"run {run}, {y.name}")
