"""Applications with their real weights that need neither PyTorch nor a large download."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

from applications.checked import CheckedSession
from benchmarks.checks import cpu_session
from examples import identify_files, read_text
from examples.rank_sentences import MODEL, QUERY, SENTENCES, embed, tokenize
from harness import Session


@pytest.mark.downloads
def test_minilm_in_int8():
    """A last bit that differs can flip one rounding to 8 bits, and later layers spread that.

    So two right results can differ, but they lie about equally far from the float32 model's.
    """
    exact, quantized = (hf_hub_download(MODEL, f"onnx/{name}.onnx") for name in ("model", "model_quantized"))
    sessions = Session(quantized), cpu_session(quantized), cpu_session(exact)
    for texts in ([QUERY, *SENTENCES[:2]], SENTENCES[2:4]):
        got, want, truth = (embed(session, tokenize(texts)) for session in sessions)
        assert np.linalg.norm(got - truth) < 1.25 * np.linalg.norm(want - truth)
        assert np.argsort(got @ got[0]).tolist() == np.argsort(want @ want[0]).tolist()
    assert sessions[0].counts()["compiles"] == 1


def test_magika():
    identifier = identify_files.identifier(CheckedSession)
    contents = {
        "python": Path(__file__).read_bytes(),
        "json": json.dumps([{"name": f"item {n}", "price": n * 1.5} for n in range(40)], indent=2).encode(),
    }
    assert [identifier.identify_bytes(content).output.label for content in contents.values()] == list(contents)


def page(lines, size):
    image = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((12, 12 + 44 * row), line, "black", ImageFont.load_default(26))
    return np.asarray(image)


def test_rapidocr():
    sessions = []

    def open_session(model):
        sessions.append(CheckedSession(model, tolerance=1e-3))
        return sessions[-1]

    # By default, rapidocr enlarges an image to 736 pixels, which takes a software driver long.
    settings = {"Det.limit_side_len": 64}
    read, expect = read_text.reader(open_session, **settings), read_text.reader(cpu_session, **settings)
    for lines, size in [(("Invoice 2041", "Total due"), (224, 128)), (("Vulkan reads this",), (288, 96))]:
        got, want = read(page(lines, size)), expect(page(lines, size))
        assert got.txts == want.txts == lines
        np.testing.assert_array_equal(got.boxes, want.boxes)
    assert read(page([], (160, 96))).txts is None
    assert [session.counts()["compiles"] for session in sessions] == [1, 1, 1]
