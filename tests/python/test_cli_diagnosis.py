"""ort-vulkan explain and ort-vulkan check."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper, parser

from harness import PASSES_CAPTURES, normal
from onnxruntime_ep_vulkan._cli import main
from onnxruntime_ep_vulkan._differences import difference

MODEL = """
<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
model (float[batch, 16] x) => (float[batch, 8] y) {
    [product] xw = MatMul(x, w)
    [rectify] positive = Relu(xw)
    [middle] changed = %s(positive)
    [negate] negative = Neg(changed)
    [last] y = Add(negative, positive)
}
"""
LOOP = """
<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
model (float[5, 16] x) => (float[5, 16] y) <int64 turns = {3}, bool yes = {1}> {
    step = Abs(x)
    start = Neg(x)
    [repeat] y = Loop(turns, yes, start) <body = body (int64 i, bool go, float[5, 16] a) => (bool on, float[5, 16] d) {
        on = Identity(go)
        b = Add(a, step)
        [middle] c = %s(b)
        d = Sin(c)
    }>
}
"""
MIDDLES = {"whole": "Tanh", "split": 'ai.onnx.ml.Normalizer<norm = "L2">', "noisy": "RandomNormalLike"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name, middle in MIDDLES.items():
        model = parser.parse_model(MODEL % middle)
        model.graph.initializer.append(numpy_helper.from_array(normal((16, 8)), "w"))
        onnx.save(model, f"models/{name}.onnx", save_as_external_data=True, size_threshold=0)
    np.savez("inputs.npz", x=normal((5, 16)))
    (tmp_path / "text").write_text("not a model")


def run(capsys, arguments, status=0):
    assert main(arguments.split()) == status
    text = capsys.readouterr().out
    return json.loads(text) if "--json" in arguments else text


def test_explain_a_model_that_is_all_on_the_device(capsys):
    result = run(capsys, "explain models/whole.onnx --json --shape=batch=3")
    assert [(each["name"], each["to"], each["bytes"]) for each in result["copies"]] == [
        ("x", "device", 3 * 16 * 4),
        ("y", "host", 3 * 8 * 4),
    ]
    assert result["submissions"] == 1
    assert {"MatMul", "Relu"} <= set(result["fusions"][0]["ops"])
    assert not run(capsys, "explain models/whole.onnx --json -o fusion=none")["fusions"]


def test_explain_lists_the_copies_around_a_declined_node(capsys):
    copies = run(capsys, "explain models/split.onnx --json --inputs=inputs.npz")["copies"]
    assert [(each["name"], each["to"], each["shape"], each["why"]) for each in copies] == [
        ("x", "device", [5, 16], "model input"),
        ("positive", "host", [5, 8], "read by middle"),
        ("changed", "device", [5, 8], "from the CPU"),
        ("y", "host", [5, 8], "model output"),
    ]
    text = run(capsys, "explain models/split.onnx")
    for part in ("nodes: 4, subgraphs: 2", "Normalizer", "read by middle", "MatMul+Relu", "of weights"):
        assert part in text


def test_explain_tells_what_a_loop_copies(capsys):
    onnx.save(parser.parse_model(LOOP % MIDDLES["split"]), "loop.onnx")
    result = run(capsys, "explain loop.onnx --json")
    assert [(each["node"], each["on_device"]) for each in result["report"]["control"]] == [("repeat", False)]
    for repeated, wanted in enumerate(("x>device start>host", "go>device on>host a>device b>host c>device d>host")):
        copies = [f"{each['name']}>{each['to']}" for each in result["copies"] if each["each_turn"] == repeated]
        assert sorted(copies) == sorted(wanted.split())
    assert {each["bytes"] for each in result["copies"]} == {1, 5 * 16 * 4}
    assert "read by repeat, each turn" in run(capsys, "explain loop.onnx")


def test_explain_a_loop_that_is_all_on_the_gpu(capsys):
    onnx.save(parser.parse_model(LOOP % MIDDLES["whole"]), "loop.onnx")
    result = run(capsys, "explain loop.onnx --json")
    assert [(each["node"], each["on_device"]) for each in result["report"]["control"]] == (
        [] if PASSES_CAPTURES else [("repeat", True)]
    )
    copies = sorted(f"{each['name']}>{each['to']}" for each in result["copies"])
    assert copies == (["x>device", "y>host"] if PASSES_CAPTURES else ["go>device", "on>host", "x>device", "y>host"])


def test_explain_a_tensor_that_passes_from_a_loop_to_the_cpu(capsys):
    model = parser.parse_model(LOOP % "Tanh")
    model.graph.node[-1].output[0] = "last"
    model.graph.node.append(parser.parse_node('[after] y = ai.onnx.ml.Normalizer<norm = "L2">(last)'))
    onnx.save(model, "loop.onnx")
    rows = [line.replace("|", "").split() for line in run(capsys, "explain loop.onnx").splitlines()]
    (row,) = (row for row in rows if row[:2] == ["last", "host"])
    assert row[2:] == [*(["float32", "[5,", "16]", "320"] if PASSES_CAPTURES else ["?", "?"]), "read", "by", "after"]


def test_the_warning_about_fallback_points_to_explain(runtime_log):
    assert main(["check", "models/split.onnx"]) == 0
    assert runtime_log().count("ort-vulkan explain") == 1


def test_check_accepts_a_model_that_agrees(capsys):
    assert "Every output agrees" in run(capsys, "check models/whole.onnx --inputs=inputs.npz")
    result = run(capsys, "check models/whole.onnx --json -o precision=fp16")
    assert (result["tolerance"], result["first_difference"]) == (2e-2, None)


def test_check_says_which_outputs_it_cannot_compare(capsys):
    text = '<ir_version: 10, opset_import: ["" : 20]> g (float[4] x) => (float[4] y, bfloat16[4] z)'
    onnx.save(parser.parse_model(text + "{ y = Relu(x) z = Cast<to = 16>(x) }"), "mixed.onnx")
    assert main(["check", "mixed.onnx"]) == 0
    printed = capsys.readouterr().out
    assert "not compared" in next(line for line in printed.splitlines() if line.startswith("| z"))
    assert "Every other output agrees" in printed


def test_check_names_the_first_node_that_differs(capsys):
    result = run(capsys, "check models/noisy.onnx --json --shape=batch=9", status=1)
    first = result["first_difference"]
    assert result["outputs"]["y"]["differs"]
    assert (first["node"], first["op"], first["value"]) == ("middle", "RandomNormalLike", "changed")
    assert 1 < first["relative_error"] < 2
    assert "Every output agrees" in run(capsys, "check models/noisy.onnx --tolerance=100")


def test_check_sorts_the_nodes(capsys):
    model = onnx.load("models/noisy.onnx")
    model.graph.node.reverse()
    onnx.save(model, "reversed.onnx")
    assert "first node that differs is middle (RandomNormalLike)" in run(capsys, "check reversed.onnx", status=1)


@pytest.mark.parametrize(
    ("got", "want", "differs"),
    [
        ([1.0, np.nan, -np.inf], [1.0001, np.nan, -np.inf], False),
        ([1.0, np.nan], [1.0, 2.0], True),
        ([np.inf], [-np.inf], True),
        ([1e300], [2e300], True),
        ([0.5], [0.0], True),
        ([2**60], [2**60 + 1], True),
        ([1.0], [[1.0]], True),
        ([], [], False),
        (["a"], ["b"], True),
    ],
)
def test_what_counts_as_a_difference(got, want, differs):
    assert difference(np.array(got), np.array(want)).exceeds(1e-3) == differs
    assert difference([np.ones(1), np.array(got)], [np.ones(1), np.array(want)]).exceeds(1e-3) == differs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain absent.onnx", "there is no file absent.onnx"),
        ("check absent.onnx", "there is no file absent.onnx"),
        ("check text", "Load model from text failed"),
        ("check models/whole.onnx --tolerance=nan", "--tolerance must be"),
        ("explain models/whole.onnx --shape=x=3,17", "[3, 17] does not fit x"),
    ],
)
def test_the_mistake_is_named(capsys, arguments, message):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_check_refuses_the_runtimes_own_format(capsys):
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = "whole.ort"
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnx.save(onnx.load("models/whole.onnx"), "whole.onnx")
    ort.InferenceSession("whole.onnx", settings, providers=["CPUExecutionProvider"])
    assert main(["check", "whole.ort"]) == 1
    assert "whole.ort cannot be read as an ONNX file" in capsys.readouterr().err
