"""The example of a cache that stays on the device."""

import sys

import numpy as np
import pytest
from tokenizers import Tokenizer

import decoding
from benchmarks.checks import PRECISIONS
from examples.decode_with_cache import Decoder, main
from harness import Session
from onnxruntime_ep_vulkan._genai import read_config

PROMPT = [5, 71, 33, 20, 64, 9, 48]
MORE = [12, 80, 3, 57, 41, 26]


def open_decoder(folder, capacity=40):
    session = Session(folder / "model.onnx")
    return session, Decoder(session, read_config(folder)["model"]["decoder"], capacity)


@pytest.mark.parametrize(("target", "precision"), [("cpu", "float32"), ("dml", "float16"), ("webgpu", "float16")])
def test_steps_and_rewinding(tiny, target, precision):
    _, decoder = open_decoder(tiny(target))
    got = [decoder.feed(PROMPT)]
    decoder.feed(MORE[::-1])
    decoder.length = len(PROMPT)
    got += [decoder.feed([token]) for token in MORE]
    want = decoding.steps(decoding.cpu_model(tiny(target)), PROMPT, MORE)
    decoding.assert_logits_close(got, map(np.ravel, want), PRECISIONS[precision].tolerance)


def test_a_token_is_one_submission_and_nothing_else(tiny):
    session, decoder = open_decoder(tiny("webgpu"), 400)
    for tokens in (PROMPT * 40, [1], [2]):
        decoder.feed(tokens)
    before = session.counts()
    for token in MORE:
        decoder.feed([token])
    added = {name: count - before[name] for name, count in session.counts().items()}
    assert {name: count for name, count in added.items() if count} == {"runs": 6, "submissions": 6}


def test_script(tiny, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", str(tiny("cpu")), "Once upon", "--tokens", "8"])
    main()
    tokenizer = Tokenizer.from_file(str(tiny("cpu") / "tokenizer.json"))
    prompt = tokenizer.encode("Once upon").ids
    tokens = prompt + decoding.greedy(decoding.cpu_model(tiny("cpu")), prompt, 8)
    assert capsys.readouterr().out == tokenizer.decode(tokens) + "\n"
