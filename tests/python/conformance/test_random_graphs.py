"""Random small graphs against the CPU provider. `--seeds 0:5000` runs more of them."""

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


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("--seeds").split(":"))))


def test_random_graph(seed):
    g, outputs = random_graph(seed)
    model, options = g.graph.model(*(y.name for y in outputs)), g.choice(OPTIONS)
    print(onnx.printer.to_text(model.graph)[:10_000], options)
    session = Session(model, options, fallback=g.declines, optimize=False)
    assert {node["op"] for node in session.report()["declined"]} <= {"Scaler"}
    # The first feed comes again, to replay its recording after the others.
    runs = [*range(len(g.graph.feeds)), 0]
    results = [session.run(None, g.graph.feeds[run]) for run in runs]
    for run, result in zip(runs, results, strict=True):
        for y, got in zip(outputs, result, strict=True):
            assert_close(got, y.arrays[run], rtol=0, atol=y.error, label=f"run {run}, {y.name}")
