"""`explain`, `check` and `bench` on language models."""

import codecs
import json

import onnx
import pytest

from onnxruntime_ep_vulkan._cli import main
from tiny_llama import HEAD_SIZE, KV_HEADS, write_folder

CACHE = "past_key_values.0.key"


@pytest.fixture
def examine(capsys):
    def run(command, *arguments):
        assert main([command, *map(str, arguments), "--json", *["--seconds=0"] * (command == "bench")]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(("command", "target"), [("explain", "dml"), ("check", "cpu"), ("bench", "webgpu")])
def test_a_folder(examine, tiny, command, target):
    inputs = examine(command, tiny(target))["inputs"]
    assert inputs[CACHE]["shape"] == [1, KV_HEADS, 0, HEAD_SIZE]
    assert inputs["input_ids"]["shape"] == inputs["attention_mask"]["shape"] == [1, 128]


@pytest.mark.parametrize("target", ["cpu", "dml", "webgpu"])
def test_a_file_alone_shows_the_size_of_a_head(examine, tiny, target, tmp_path):
    (tmp_path / "model.onnx").write_bytes((tiny(target) / "model.onnx").read_bytes())
    assert (
        examine("explain", tmp_path / "model.onnx", "--shape=sequence_length=3")["inputs"][CACHE]["shape"][3]
        == HEAD_SIZE
    )


@pytest.mark.parametrize(
    ("shape", "past", "new"), [("sequence_length=1", 128, 1), ("past_sequence_length=9", 9, 1), ("input_ids=1,5", 0, 5)]
)
def test_the_lengths_add_up(examine, tiny, shape, past, new):
    inputs = examine("check", tiny("cpu"), "--shape", shape)["inputs"]
    lengths = inputs[CACHE]["shape"][2], inputs["input_ids"]["shape"][1], inputs["attention_mask"]["shape"][1]
    assert lengths == (past, new, past + new)


def test_check_allows_for_accuracy_level(examine, tmp_path):
    model = onnx.load(write_folder(tmp_path, "webgpu") / "model.onnx")
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            node.attribute.append(onnx.helper.make_attribute("accuracy_level", 4))
    onnx.save(model, tmp_path / "model.onnx")
    [change] = examine("check", tmp_path, "--shape=sequence_length=5", "--tolerance=0.005")["reference_changes"]
    assert "accuracy_level" in change
    examine("check", tmp_path, "--shape=sequence_length=20", "--tolerance=0.005", "-o", "disable_metacommands=1")


def test_explain_prints_the_placement_when_a_run_fails(tiny, capsys):
    assert main(["explain", str(tiny("cpu")), "--shape=kv_cache_dim=3"]) == 1
    output = capsys.readouterr()
    assert "CPU      nodes: 0" in output.out
    assert "no run succeeded" in output.out
    assert "kv_cache_dim=3" in output.err


def test_a_byte_order_mark(examine, tmp_path):
    path = write_folder(tmp_path, "cpu") / "genai_config.json"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())
    assert examine("explain", tmp_path, "--shape=sequence_length=3")["report"]["declined"] == []
