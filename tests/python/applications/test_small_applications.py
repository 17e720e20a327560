"""Applications with their real weights that need neither PyTorch nor a large download."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from applications.checked import CheckedSession
from applications.pages import page
from benchmarks.checks import cpu_session
from examples import identify_files, read_text
from examples.rank_sentences import MODEL, QUERY, SENTENCES, embed, tokenize
from harness import Session


def with_last_bits_changed(source, path, seed):
    """A CPU session of the model with each scale of its norms moved to a neighbouring float."""
    model, random = onnx.load(source), np.random.default_rng(seed)
    for weight in model.graph.initializer:
        if weight.name.endswith("LayerNorm.weight"):
            sides = random.choice(np.float32([-np.inf, np.inf]), weight.dims)
            weight.raw_data = np.nextafter(numpy_helper.to_array(weight), sides).tobytes()
    onnx.save(model, path)
    return cpu_session(path)


@pytest.mark.downloads
def test_minilm_in_int8(tmp_path):
    """A last bit that differs can flip one rounding to 8 bits, and later layers spread that.

    So two right results differ as the CPU provider's own do, and lie about equally far from the float32 model's.
    """
    exact, quantized = (hf_hub_download(MODEL, f"onnx/{name}.onnx") for name in ("model", "model_quantized"))
    sessions = Session(quantized), cpu_session(quantized), cpu_session(exact)
    batches = [tokenize(texts) for texts in ([QUERY, *SENTENCES[:2]], SENTENCES[2:4])]
    changed = (with_last_bits_changed(quantized, tmp_path / "model.onnx", seed) for seed in range(8))
    own = max(np.abs(embed(each, feeds) - embed(sessions[1], feeds)).mean() for each in changed for feeds in batches)
    for feeds in batches:
        got, want, truth = (embed(session, feeds) for session in sessions)
        assert np.abs(got - want).mean() <= 2 * own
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
