"""Speech to text with whisper-tiny, and text to speech with Piper. Both need the espeak-ng program."""

import io
import subprocess
import wave

import numpy as np
import pytest
from transformers import WhisperProcessor

from applications.checked import CheckedSession
from applications.scripts import run_example
from benchmarks.applications import whisper
from benchmarks.applications.exporting import in_float16
from examples.speak import load_voice, to_feeds, to_phonemes

pytestmark = pytest.mark.downloads

SENTENCE = "Thank you very much."
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
RATE = 16000
MOST_TOKENS = 20


@pytest.fixture(scope="module")
def processor():
    return WhisperProcessor.from_pretrained(whisper.NAME)


@pytest.fixture(scope="module", params=["float32", "float16"])
def open_session(request):
    if request.param == "float32":
        return CheckedSession
    return lambda model: CheckedSession(in_float16(model), tolerance=2e-2)


@pytest.fixture(scope="module")
def states(processor, open_session):
    spoken = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", SENTENCE])
    with wave.open(io.BytesIO(spoken)) as file:
        samples, rate = np.frombuffer(file.readframes(len(spoken)), "<i2") / 32768, file.getframerate()
    resampled = np.interp(np.arange(0, len(samples), rate / RATE), np.arange(len(samples)), samples)
    features = processor(resampled, sampling_rate=RATE, return_tensors="np").input_features
    return open_session(whisper.encoder(True)).run(None, {"input_features": features})[0]


def transcribe(processor, states, first, cached):
    """Decodes greedily. Each session takes the feeds that it has inputs for."""
    empty = np.zeros((1, whisper.HEADS, 0, whisper.HEAD_SIZE), np.float32)
    feeds = {f"past_key_values.{name}": empty for name in whisper.CACHES}
    feeds |= {
        "input_ids": np.array([processor.tokenizer.convert_tokens_to_ids(PROMPT)]),
        "encoder_hidden_states": states,
    }
    tokens = []
    while len(tokens) < MOST_TOKENS and processor.tokenizer.eos_token_id not in tokens:
        session = cached if tokens else first
        feeds["use_cache_branch"] = np.array([bool(tokens)])
        logits, *caches = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})
        for output, cache in zip(session.get_outputs()[1:], caches, strict=True):
            if cache.size:
                feeds[output.name.replace("present", "past_key_values")] = cache
        tokens.append(int(logits[0, -1].argmax()))
        feeds["input_ids"] = np.array([tokens[-1:]])
    return processor.decode(tokens, skip_special_tokens=True).strip()


def test_whisper_split(processor, open_session, states):
    first, cached = (open_session(whisper.decoder(True, cached=cached)) for cached in (False, True))
    assert transcribe(processor, states, first, cached) == SENTENCE
    assert cached.counts()["compiles"] == 1


def test_whisper_merged(processor, open_session, states):
    merged = open_session(whisper.merged_decoder(True))
    assert transcribe(processor, states, merged, merged) == SENTENCE
    assert len(merged.report()["subgraphs"]) == 1
    assert merged.counts()["compiles"] == 2


def test_piper():
    model, settings = load_voice()
    settings["inference"] |= {"noise_scale": 0, "noise_w": 0}
    session = CheckedSession(model, tolerance=1e-3)
    compiles = []
    for text in ("Hello", "Good day"):
        (samples,) = session.run(None, to_feeds(to_phonemes(text), settings))
        assert np.abs(samples).max() > 0.1
        compiles.append(session.counts()["compiles"])
    assert compiles[0] == compiles[1]


def test_speak_example(tmp_path):
    path = tmp_path / "speech.wav"
    printed = run_example("speak", "Hello", "--output", path)
    with wave.open(str(path)) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()
    assert printed[-1] == f"{path}: {len(samples) / rate:.1f} s"
    assert 0.2 < len(samples) / rate < 2
    assert 0.01 < np.std(samples / 32768) < 0.5
