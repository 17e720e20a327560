"""The decoders benchmark's own code, on models of a few megabytes. llama.cpp takes part if it is on the PATH."""

import argparse
import dataclasses

import onnx

from benchmarks import catalogue, command
from benchmarks.decoders import graphs, llama_cpp, suite

SMALL = {
    "layers": 5,
    "hidden": 128,
    "inner": 64,
    "heads": 4,
    "key_heads": 2,
    "head_size": 32,
    "vocabulary": 512,
    "state_size": 16,
}


def test_rows(monkeypatch, tmp_path):
    assert list(suite.ROWS) == command.DECODER_ROWS
    rows = {
        name: dataclasses.replace(
            row, shapes=dataclasses.replace(row.shapes, **SMALL), cached=row.cached // 32, new=min(row.new, 40)
        )
        for name, row in suite.ROWS.items()
        if name in ("1b-1", "1b-4", "1b-prompt", "gpt-oss-1", "qwen3.5-prompt")
    }
    monkeypatch.setattr(suite, "ROWS", rows)
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path)
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")  # Or it would pass over a software device.
    peers = ["llama.cpp"] * llama_cpp.available()
    arguments = argparse.Namespace(decoder_rows=list(rows), peers=peers, option=[], seconds=0, profile="kernels")
    results = list(suite.run(arguments))
    assert [result["failures"] for result in results] == [[]] * len(rows)
    assert ("llama.cpp tokens/s" in suite.describe(results, arguments)) == bool(peers)


def test_a_token_reads_only_its_experts(tmp_path):
    def active_bytes(experts):
        graphs.write(graphs.Shapes("tiny", experts=experts, **SMALL), tmp_path / str(experts))
        return int(onnx.load(tmp_path / str(experts) / "model.onnx").metadata_props[0].value)

    router_row = 128 // 2 + 128 // graphs.BLOCK * 2
    assert active_bytes(32) - active_bytes(8) == 5 * 24 * router_row
