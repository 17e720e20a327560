"""Text to speech with Kokoro-82M. Needs the espeak-ng program.

Kokoro feeds the phases of a harmonic source's spectrum to a network. Many bins hold little more than rounding errors,
so the last bit of an input changes the samples, though not the sound. The parts on each side of that step are compared
sample by sample, and the whole by how it sounds.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx import helper
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from applications.kokoro import KOKORO, made_up_voice
from benchmarks.applications import whisper
from benchmarks.checks import checked_error, cpu_session
from examples.speak import to_phonemes
from harness import Session

pytestmark = pytest.mark.downloads

RATE, WHISPER_RATE = 24000, 16000
FRAME, HOP, BINS = 20, 5, 11
SOURCE, FEATURES = (f"/decoder/decoder/generator/{node}_output_0" for node in ("Reshape_3", "Concat_3"))


@pytest.fixture(scope="module")
def published():
    return hf_hub_download(KOKORO, "onnx/model.onnx")


@pytest.fixture(scope="module")
def voice(published):
    return made_up_voice(published)


def to_feeds(text, voice, speed):
    vocabulary = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())["model"]["vocab"]
    ids = [vocabulary[each] for each in f"${to_phonemes(text)}$"]
    return {"input_ids": np.array([ids]), "style": voice, "speed": np.float32([speed])}


@pytest.fixture(scope="module")
def halves(published, tmp_path_factory):
    """A CPU session that gives the samples and the source, and takes the source's magnitudes and phases as an input."""
    model, path = onnx.load(published), tmp_path_factory.mktemp("kokoro") / "model.onnx"
    (joining,) = (node for node in model.graph.node if FEATURES in node.output)
    joining.output[0] = "unused"
    model.graph.input.append(helper.make_tensor_value_info(FEATURES, onnx.TensorProto.FLOAT, [1, 2 * BINS, "frames"]))
    model.graph.output.append(helper.make_empty_tensor_value_info(SOURCE))
    onnx.save(model, path)
    return cpu_session(path)


def test_samples_before_and_after_the_phases(published, halves, voice, tmp_path):
    model, path, feeds = onnx.load(published), tmp_path / "model.onnx", to_feeds("Hi", voice, 2)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, (SOURCE, FEATURES)))
    onnx.save(model, path)
    samples, source, features = Session(str(path)).run(None, feeds)
    wanted_samples, wanted_source = halves.run(None, feeds | {FEATURES: features})
    checked_error(source, wanted_source, 1e-3)
    checked_error(samples, wanted_samples, 1e-4)

    frames = np.lib.stride_tricks.sliding_window_view(source.ravel(), FRAME)[::HOP]
    magnitudes, phases = np.split(features[0].T, 2, axis=1)
    spectrum = np.fft.rfft(frames * window_function(FRAME))
    np.testing.assert_allclose(magnitudes * np.exp(1j * phases), spectrum, rtol=0, atol=1e-6)
    assert set(phases[:, [0, -1]].ravel()) == {0, np.float32(np.pi)}


def with_pytorch_phases(halves, feeds, window, count):
    """The CPU provider's `count` samples, with the step that the exporter spelled out done as in training."""
    _, source = halves.run(None, feeds | {FEATURES: np.zeros((1, 2 * BINS, count // HOP + 1), np.float32)})
    signal = torch.tensor(source).reshape(1, -1)
    spectrum = torch.stft(signal, FRAME, HOP, window=torch.tensor(window), center=False, return_complex=True)
    return halves.run(None, feeds | {FEATURES: torch.cat([spectrum.abs(), spectrum.angle()], 1).numpy()})[0]


def distances(a, b):
    """The mean distances in decibels between the log-mel spectra, and between the frames' loudness."""
    bands = mel_filter_bank(513, 40, 0, RATE / 2, RATE)
    first, second = (
        spectrogram(x.ravel(), window_function(1024), 1024, 256, power=2, mel_filters=bands) for x in (a, b)
    )
    ratios = first / second, first.sum(axis=0) / second.sum(axis=0)
    return np.array([np.abs(10 * np.log10(ratio)).mean() for ratio in ratios])


def transcribe(samples):
    count = samples.size * WHISPER_RATE // RATE
    resampled = np.fft.irfft(np.fft.rfft(samples.ravel()), count) * WHISPER_RATE / RATE
    processor = WhisperProcessor.from_pretrained(whisper.NAME)
    features = processor(resampled, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
    tokens = WhisperForConditionalGeneration.from_pretrained(whisper.NAME).generate(features, language="en")
    return processor.decode(tokens[0], skip_special_tokens=True).strip()


def test_sound_of_the_published_file(published, halves, voice):
    feeds, window = to_feeds("Thank you", voice, 1), torch.hann_window(FRAME).numpy()
    got, on_cpu = (session.run(None, feeds)[0] for session in (Session(published), cpu_session(published)))
    assert got.shape == on_cpu.shape
    assert transcribe(got) == transcribe(on_cpu) == "Thank you."

    want, random = with_pytorch_phases(halves, feeds, window, got.size), np.random.default_rng(0)

    def with_last_bits_changed():
        """The voice reaches the voiced frames' spectra, and the window also the silent ones'."""
        style, moved = (np.nextafter(x, random.choice(np.float32([-np.inf, np.inf]), x.shape)) for x in (voice, window))
        return with_pytorch_phases(halves, feeds | {"style": style}, moved, got.size)

    own = np.max([distances(with_last_bits_changed(), want) for _ in range(6)], axis=0)
    np.testing.assert_array_less(distances(got, want), 2 * own)
