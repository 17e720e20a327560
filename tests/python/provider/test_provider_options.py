"""Provider options, as people type them and as they mistype them."""

import json

import numpy as np
import onnxruntime as ort
import pytest
from provider_models import negation, only_cpu

from harness import HOST_PROVIDER, PROVIDER, PROVIDER_ERRORS, Graph, Session, assert_model_matches_cpu, normal

DML_KEYS = ["disable_graph_fusion", "enable_graph_capture", "enable_cpu_sync_spinning", "disable_memory_arena"]


def plain_session(model, options, provider=PROVIDER):
    """With every fallback on, as a user has them."""
    return ort.InferenceSession(model.SerializeToString(), providers=[(provider, options), "CPUExecutionProvider"])


@pytest.mark.parametrize(
    "options",
    [
        {"device_id": 0, "device_filter": "GPU", "performance_preference": "High_Performance"},
        {"disable_metacommands": True, "precision": " FP16 "},
        {"Disable_Metacommands ": 1, "fusion": "basic", "memory_limit": 1 << 30},
        {"debug": "barrier_everywhere, No_Matrices"},
        {"report_path": ""},
    ],
)
def test_accepts_options_as_typed(options):
    assert_model_matches_cpu(negation(), {"x": normal(5)}, options=options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"percision": "fp16"}, "unknown option 'percision'.*device_id.*precision.*report_path"),
        ({"precision": "fp8"}, "'fp8'.*precision.*model, fp16"),
        ({"fusion": "some"}, "fusion.*all, basic, none"),
        ({"disable_metacommands": "maybe"}, "disable_metacommands.*false, true"),
        ({"device_id": "first"}, "device_id.*whole numbers"),
        ({"memory_limit": "1GB"}, "memory_limit.*whole numbers"),
        ({"debug": "poison,fast"}, "'fast'.*check_barriers.*no_matrices"),
    ],
)
@pytest.mark.parametrize("model", [negation, only_cpu])
def test_bad_option_raises_and_lists_the_valid_ones(model, options, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        plain_session(model(), options)


def test_bad_option_raises_for_the_host_provider():
    with pytest.raises(PROVIDER_ERRORS, match="model, fp16"):
        plain_session(negation(), {"precision": "fp8"}, HOST_PROVIDER)


def test_bad_option_raises_for_a_model_without_nodes():
    feed = {"x": normal(2)}
    with pytest.raises(PROVIDER_ERRORS, match="model, fp16"):
        plain_session(Graph(feed).model("x"), {"precision": "fp8"}).run(None, feed)


@pytest.mark.parametrize("key", DML_KEYS)
def test_directml_session_keys(key):
    assert_model_matches_cpu(negation(), {"x": normal(5)}, {"x": normal(5)}, config={f"ep.dml.{key}": "1"})
    with pytest.raises(PROVIDER_ERRORS, match=f"ep.dml.{key}.*false, true"):
        Session(negation(), config={f"ep.dml.{key}": "on"})


def test_disable_memory_arena_releases_scratch_after_each_run():
    graph = Graph({"x": normal((3000, 1))})
    square = graph.op("Mul", "x", normal(3000))
    model = graph.model(graph.op("ReduceMax", graph.op("Neg", square), keepdims=0))

    def held_after_a_run(value):
        session = Session(model, {"fusion": "none"}, config={"ep.dml.disable_memory_arena": value})
        session.run(None, graph.feeds[0])
        return session.report()["memory"]

    released, kept = held_after_a_run("1"), held_after_a_run("0")
    assert kept["device"] - released["device"] >= kept["scratch"] / 2 > 0


def test_gpu_graph_id_puts_no_rules_on_the_caller():
    session = Session(negation(), config={"ep.dml.enable_graph_capture": "1"})
    for graph_id, size in [("1", 4), ("1", 4), ("1", 9), ("2", 4), ("-1", 3)]:
        run_options, x = ort.RunOptions(), normal(size)
        run_options.add_run_config_entry("gpu_graph_id", graph_id)
        np.testing.assert_array_equal(session.run(None, {"x": x}, run_options)[0], -x)


def test_report_is_written_at_load_and_after_each_run(tmp_path):
    path = tmp_path / "café Report.json"
    session = Session(negation(), {"report_path": path})
    report = json.loads(path.read_text())
    assert (report["counts"]["runs"], report["declined"], report["subgraphs"][0]["nodes"]) == (0, [], 1)
    session.run(None, {"x": normal(5)})
    assert session.counts()["runs"] == 1
    assert list(tmp_path.iterdir()) == [path]
    (dispatch,) = session.dispatches()
    assert dispatch["ops"] == ["Neg"]


def test_unwritable_report_raises(tmp_path):
    with pytest.raises(PROVIDER_ERRORS, match=r"cannot write report_path.*absent"):
        plain_session(negation(), {"report_path": str(tmp_path / "absent" / "report.json")})
