"""Small libraries under `ort-vulkan run`."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from PIL import Image

from applications.pages import page
from applications.unedited import assert_same_on_vulkan, piper_voice, speech
from examples.rank_sentences import MODEL
from harness import slow

pytestmark = pytest.mark.usefixtures("in_folder")


def test_rapidocr():
    Image.fromarray(page(["Total due"], (160, 64))).save("page.png")
    assert assert_same_on_vulkan("rapidocr", "page.png", sessions=3, tolerance=1e-3)["text"] == ["Total due"]


@pytest.mark.downloads
def test_piper():
    assert assert_same_on_vulkan("piper", piper_voice(), tolerance=1e-3)["samples"].max() > 0.1


@pytest.mark.downloads
def test_voice_detector_of_faster_whisper():
    ((start, end),) = assert_same_on_vulkan("faster_whisper", speech())["spans"]
    assert 8000 < start < 24000 < end


@pytest.mark.downloads
@pytest.mark.parametrize("workers", [2, slow(0)])
def test_fastembed(workers):
    shutil.copytree(snapshot_download(MODEL, allow_patterns=["*.json", "onnx/model.onnx"]), "model")
    Path("model/onnx/model.onnx").rename("model/model.onnx")
    vectors = assert_same_on_vulkan("fastembed", "model", workers, sessions=1 + workers)["vectors"]
    assert (vectors[1:] @ vectors[0]).argmax() == 1
