"""The ort-vulkan command."""

import io
import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import parser

import onnxruntime_ep_vulkan as vulkan
from onnxruntime_ep_vulkan._cli import bench as bench_command
from onnxruntime_ep_vulkan._cli import main
from onnxruntime_ep_vulkan._cli.model_arguments import make_feeds

MODEL = """
<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
model (float[batch, 16] x, float[16, 8] w) => (float[batch, 8] y) {
    [product] xw = MatMul(x, w)
    [last] y = %s(xw)
}
"""
TEXT_INPUTS = [
    SimpleNamespace(name=name, type="tensor(int64)", shape=["batch_size", "sequence_length"])
    for name in ("input_ids", "attention_mask", "position_ids", "token_type_ids")
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parser.parse_model(MODEL % "Relu"), "model.onnx")
    onnx.save(parser.parse_model(MODEL % 'ai.onnx.ml.Normalizer<norm = "L2">'), "split.onnx")
    np.savez("inputs.npz", x=np.ones((5, 16), np.float32))
    np.savez("doubles.npz", x=np.ones((5, 16)))
    whole = Path("inputs.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:200])
    Path("damaged.npz").write_bytes(whole[:200] + bytes(50) + whole[250:])
    (tmp_path / "text").write_text("neither a model nor arrays")


def bench(capsys, *arguments):
    assert main(["bench", "--seconds=0", *arguments]) == 0
    return capsys.readouterr().out


def test_devices_lists_each_device(capsys):
    assert main(["devices"]) == 0
    assert f"0: {vulkan.devices()[0].name}" in capsys.readouterr().out
    assert main(["devices", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["devices"] == [vars(device) for device in vulkan.devices()]


def test_bench_prints_latency_and_dispatches(capsys):
    text = bench(capsys, "model.onnx")
    for part in (vulkan.devices()[0].name, "x: float32 [1, 16]", "ms median", "TFLOP/s", "MatMul+Relu"):
        assert part in text


@pytest.mark.parametrize("sizes", ["--shape=batch=5", "--shape=x=5,16", "--inputs=inputs.npz"])
def test_bench_takes_sizes(capsys, sizes):
    result = json.loads(bench(capsys, "model.onnx", "--json", sizes))
    assert result["inputs"]["x"]["shape"] == [5, 16]
    assert result["latency"]["runs"] == 3
    assert sum(each["flops"] for each in result["report"]["subgraphs"][0]["dispatches"]) == 2 * 5 * 16 * 8


def test_bench_lists_declined_nodes(capsys):
    assert "Normalizer" in bench(capsys, "split.onnx").partition("left to the CPU")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "there is no file absent.onnx"),
        ("text", "Load model from text failed"),
        ("model.onnx --seconds=nan", "--seconds must be"),
        ("model.onnx --inputs=text", "not an .npz file"),
        ("model.onnx --inputs=cut.npz", "only the start of one"),
        ("model.onnx --inputs=damaged.npz", "damaged.npz is damaged"),
        ("model.onnx --inputs=doubles.npz", "x is given as float64, but the model takes float32"),
        ("model.onnx --shape=batch=99999999999999", "Unable to allocate"),
        ("model.onnx -o DEVICE_ID=99", "device_id=99"),
        (".", ". is a folder"),
        ("model.onnx --shape=rows=3", "nothing named rows; its inputs are x, w and its free dimensions batch"),
        ("model.onnx --shape=x=3,17", "[3, 17] does not fit x"),
        ("model.onnx --shape=batch=3 --inputs=inputs.npz", "batch is given as both 3 and 5"),
        ("model.onnx -o device_id=99", "device_id=99"),
        ("model.onnx -o precision=fp8", "fp16"),
    ],
)
def test_bench_names_the_mistake(capsys, arguments, message):
    assert main(["bench", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["bench", "check", "explain"])
def test_a_failed_run_names_the_sizes_that_were_made_up(capsys, command):
    text = '<ir_version: 10, opset_import: ["" : 20]> g (float[N, C, H, side] x) => (float[?, ?, ?, ?] y)'
    onnx.save(parser.parse_model(text + "{ y = Conv<kernel_shape = [3, 3]>(x, x) }"), "window.onnx")
    assert main([command, "window.onnx"]) == 1
    assert "made up, with N=1, C=3, H=224, side=1: see --shape" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names files in bytes that are not text")
def test_a_path_that_the_runtime_cannot_take(capsys):
    path = Path("model.onnx").rename(os.fsdecode(b"caf\xe9.onnx"))
    assert main(["bench", str(path)]) == 1
    assert "only paths in UTF-8" in capsys.readouterr().err


def test_names_outside_the_encoding_are_printed(monkeypatch):
    onnx.save(onnx.compose.add_prefix(onnx.load("model.onnx"), "é"), "model.onnx")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["explain", "model.onnx"]) == 0
    assert b"?x: float32" in sys.stdout.buffer.getvalue()


def test_ctrl_c_ends_a_command_quietly(monkeypatch):
    monkeypatch.setattr(bench_command, "measure", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert main(["bench", "model.onnx"]) == 130


@pytest.mark.parametrize(("arguments", "status"), [("--version", 0), ("--vers", 2), ("bench model.onnx --sec=0", 2)])
def test_flags_are_spelled_out(arguments, status):
    with pytest.raises(SystemExit, match=str(status)):
        main(arguments.split())


def test_devices_names_a_missing_runtime(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert main(["devices"]) == 0
    assert "ONNX Runtime is not installed" in capsys.readouterr().err


@pytest.mark.parametrize("free", ["?", "None"])
def test_one_name_may_stand_for_axes_of_different_sizes(free):
    inputs = [SimpleNamespace(name="x", type="tensor(float)", shape=[free, 3, free])]
    assert make_feeds(inputs, {"x": (2, 3, 5)}, {})["x"].shape == (2, 3, 5)
    assert make_feeds(inputs, {free: (4,)}, {})["x"].shape == (4, 3, 4)


@pytest.mark.parametrize("command", ["bench", "explain"])
def test_the_report_may_lie_under_the_home_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    assert main([command, "model.onnx", "-o", "report_path=~/kept.json", "-o", "cache_dir="]) == 0
    assert json.loads((tmp_path / "kept.json").read_text())["subgraphs"]


def test_made_up_inputs_suit_a_text_model():
    feeds = make_feeds(TEXT_INPUTS, {"batch_size": (2,)}, {})
    assert {(array.shape, array.dtype.name) for array in feeds.values()} == {((2, 128), "int64")}
    assert feeds["attention_mask"].all()
    assert not feeds["token_type_ids"].any()
    assert feeds["position_ids"][1].tolist() == list(range(128))
    assert 0 <= feeds["input_ids"].min() < feeds["input_ids"].max() < 100
