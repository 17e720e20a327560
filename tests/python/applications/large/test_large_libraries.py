"""Large libraries under `ort-vulkan run`. They have an environment of their own, as they pin other versions."""

import functools

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

from applications import unedited
from applications.kokoro import KOKORO, made_up_voice
from applications.scripts import run_example
from applications.unedited import PROGRAMS, run, speech
from tools.dependencies import LIBRARIES_PYTHON

pytestmark = pytest.mark.usefixtures("in_folder")
assert_same_on_vulkan = functools.partial(unedited.assert_same_on_vulkan, python=LIBRARIES_PYTHON)


def write_random_weights(library):
    run(LIBRARIES_PYTHON, PROGRAMS / "random_weights.py", library)


@pytest.mark.downloads
def test_optimum():
    results = assert_same_on_vulkan("optimum", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", sessions=2)
    assert results["labels"][0] == "POSITIVE"


@pytest.mark.downloads
def test_sentence_transformers():
    """It passes the first available provider on, but its exporter asks for the CPU."""
    assert_same_on_vulkan("sentence_transformers", sessions=2)


def test_rembg(monkeypatch, tmp_path):
    write_random_weights("rembg")
    monkeypatch.setenv("U2NET_HOME", str(tmp_path))
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)).resize((160, 96)).save(
        "blots.png"
    )
    assert assert_same_on_vulkan("rembg", "blots.png", tolerance=1e-3)["pixels"][..., 3].std() > 0.01


def test_insightface():
    write_random_weights("insightface")
    assert len(assert_same_on_vulkan("insightface", ".", sessions=3, asks_for_cpu=False, tolerance=1e-3)["boxes"]) == 2


def test_ultralytics(monkeypatch, tmp_path):
    for name, value in {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    write_random_weights("ultralytics")
    assert len(assert_same_on_vulkan("ultralytics", "yolo11n.onnx", tolerance=1e-3)["boxes"]) == 3


@pytest.mark.downloads
def test_kokoro_onnx():
    """The samples differ by the phases of silent bins (docs/libraries.md), so loudness is compared, to 1 dB."""
    model = hf_hub_download(KOKORO, "onnx/model.onnx")
    np.savez("voices.npz", made_up=np.tile(made_up_voice(model), (510, 1, 1)))
    assert_same_on_vulkan("kokoro_onnx", model, "voices.npz", tolerance=10 ** (1 / 20) - 1)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    run(LIBRARIES_PYTHON, "-m", "optimum.exporters.onnx", "--model", "openai/whisper-tiny", folder)
    return folder


@pytest.mark.downloads
def test_onnx_asr(whisper):
    results = assert_same_on_vulkan("onnx_asr", whisper, speech(), sessions=10, asks_for_cpu=False)
    assert results["text"] == "Thank you very much."


@pytest.mark.downloads
def test_transcribe_example(whisper):
    assert run_example("transcribe", whisper, speech(), python=LIBRARIES_PYTHON)[-1] == "Thank you very much."
