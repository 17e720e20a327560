"""The language benchmark's own code, on a model of a few kilobytes."""

import argparse
import dataclasses
import sys

import numpy as np
import pytest
import torch

from benchmarks import catalogue, command, language, llama
from benchmarks.checks import checked_error
from benchmarks.llama_torch import Llama
from benchmarks.token_timing import argmax

MODEL = llama.Built(llama.Shapes("tiny", 2, 64, 96, 4, 2, 512, 256, 1e4), "int4")


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "FOLDER", tmp_path_factory.mktemp("models"))
        yield


def test_rows(monkeypatch):
    assert list(language.ROWS) == command.LANGUAGE_ROWS
    rows = {name: row for name, row in language.ROWS.items() if row.model.precision == "int4"}
    rows = {name: dataclasses.replace(row, model=MODEL, tokens=row.tokens // 32) for name, row in rows.items()}
    monkeypatch.setattr(language, "ROWS", rows)
    monkeypatch.setattr(language, "_LONGEST_CPU_PROMPT", 32)
    arguments = argparse.Namespace(language_rows=list(rows), peers=[], option=[], seconds=0, profile="kernels")
    results = list(language.run(arguments))
    assert [result["failures"] for result in results] == [[]] * len(rows)
    assert "memory / (weights + cache)" in language.describe(results, arguments)


def test_without_genai_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_genai", None)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--suites", "language", "--export-only"])
    with pytest.raises(SystemExit, match=r"onnxruntime-genai: pip install"):
        command.main()


def test_pytorch_computes_the_same_model():
    model = dataclasses.replace(MODEL, precision="fp16")
    llama.write_checkpoint(model.shapes)
    model.build()
    peer, text = Llama(model.shapes, 16, "cpu", torch.float32), torch.tensor(model.shapes.tokens(9))
    peer.logits(text[:8], torch.arange(8))
    checked_error(peer.logits(text[8:], torch.tensor([8])).numpy(), model.expected(9), 1e-2)


@pytest.mark.parametrize("logits", [[-3, 2, 7, 0.5], [-3, -2, -7], [-1, 0, -2]])
def test_argmax(logits):
    assert argmax(np.array(logits, np.float16)) == np.argmax(logits)
