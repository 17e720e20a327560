"""The runtime's own trace, with `enable_profiling`."""

import json
from pathlib import Path

import onnxruntime as ort
import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import Graph, assert_close, normal, reference

ODD_NAME = 'say "hi"\\\n,ü'


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Graph({"x": normal((16, 64))})


def two_dispatches(graph, last="last"):
    product = graph.op("MatMul", "x", normal((64, 300)), name="first")
    return graph.model(graph.op("MatMul", graph.op("Tanh", product, name="between"), normal((300, 8)), name=last))


def profiled(model):
    settings = ort.SessionOptions()
    settings.enable_profiling = True
    providers = [vulkan.provider(report_path="report.json")]
    return ort.InferenceSession(model.SerializeToString(), settings, providers=providers, enable_fallback=0)


def read_trace(path):
    events = json.loads(Path(path).read_text(encoding="utf-8"))
    return events, [event for event in events if event["cat"] == "Kernel"]


def test_each_dispatch_of_each_run_has_an_event(graph):
    model = two_dispatches(graph)
    session = profiled(model)
    for _ in range(3):
        assert_close(session.run(None, graph.feeds[0])[0], reference(model, graph.feeds)[0][0], atol=1e-4)
    events, dispatches = read_trace(session.end_profiling())
    (subgraph,) = json.loads(Path("report.json").read_text())["subgraphs"]
    assert [each["name"] for each in dispatches] == 3 * [each["kernel"] for each in subgraph["dispatches"]]
    assert {name for each in dispatches for name in each["args"]["nodes"]} == {"first", "between", "last"}
    assert all(float(each["args"]["gpu_time_us"]) > 0 for each in dispatches)
    runs = [event for event in events if event["name"] == "model_run"]
    starts = [sum(run["ts"] <= each["ts"] for run in runs) for each in dispatches]
    assert starts == [run for run in (1, 2, 3) for _ in subgraph["dispatches"]]


def test_a_node_name_stays_text(graph):
    session = profiled(two_dispatches(graph, ODD_NAME))
    session.run(None, graph.feeds[0])
    assert ODD_NAME in read_trace(session.end_profiling())[1][-1]["args"]["nodes"]


def test_runs_go_on_after_the_trace_has_ended(graph):
    session = profiled(two_dispatches(graph))
    (first,) = session.run(None, graph.feeds[0])
    session.end_profiling()
    assert session.run(None, graph.feeds[0])[0].tobytes() == first.tobytes()
