"""Models with their real weights, which need no more than the packages that every platform has."""

import json
import os

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from applications.checked import CheckedSession
from examples.rank_sentences import MODEL, embed, tokenize
from onnxruntime_ep_vulkan._cli import main

LANGUAGE_MODEL = os.environ.get("ORT_VULKAN_TEST_LANGUAGE_MODEL")


@pytest.mark.downloads
def test_minilm_ranks_sentences():
    vectors = embed(CheckedSession(hf_hub_download(MODEL, "onnx/model.onnx")), tokenize(["cat", "tax", "kitten"]))
    assert np.argsort(-vectors @ vectors[0]).tolist() == [0, 2, 1]


@pytest.mark.skipif(not LANGUAGE_MODEL, reason="ORT_VULKAN_TEST_LANGUAGE_MODEL names no float32 genai folder")
def test_language_model_gives_the_cpu_providers_reply(tmp_path, capsys):
    import onnxruntime_genai as genai

    import decoding

    question, report = "What is the capital of France?", tmp_path / "report.json"
    flags = ["--max-tokens", "7", "--temperature", "0", "--json", "-o", f"report_path={report}"]
    assert main(["generate", LANGUAGE_MODEL, "--prompt", question, *flags]) == 0
    reply = json.loads(capsys.readouterr().out)

    reference = decoding.cpu_model(LANGUAGE_MODEL)
    tokenizer = genai.Tokenizer(reference)
    prompt = tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": question}]))
    assert reply["tokens"] == decoding.greedy(reference, tokenizer.encode(prompt).tolist(), 7)
    assert "Paris" in reply["text"]
    written = json.loads(report.read_text())
    assert (written["declined"], written["counts"]["runs"]) == ([], 7)
