"""Stock onnxruntime-genai on the provider."""

import functools
import json
import sys

import numpy as np
import onnx
import onnxruntime_genai as genai
import pytest

import decoding
import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import PRECISIONS
from decoding import VulkanModel, assert_logits_close, cpu_model
from harness import assert_matches_cpu, normal
from tiny_llama import END, VOCABULARY, write_folder

PROMPT = [5, 71, 33, 20, 64, 9, 48]
MORE = [12, 80, 3, 57, 41, 26, 90, 17, 68, 35, 74, 52]
TOLERANCES = {"cpu": PRECISIONS["float32"].tolerance} | dict.fromkeys(
    ["dml", "webgpu"], PRECISIONS["float16"].tolerance
)


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    """Gives a target's model on the provider and on the CPU provider."""

    @functools.cache
    def load(target):
        return VulkanModel(tiny(target), tmp_path_factory.mktemp("report") / "report.json"), cpu_model(tiny(target))

    yield load
    load.cache_clear()


@pytest.mark.parametrize("scenario", decoding.SCENARIOS)
@pytest.mark.parametrize("target", TOLERANCES)
def test_logits(models, target, scenario):
    assert_logits_close(*(scenario(model, PROMPT, MORE) for model in models(target)), TOLERANCES[target])


def test_greedy_tokens(models):
    got, want = (decoding.greedy(model, PROMPT, 32) for model in models("cpu"))
    assert got == want
    assert len(set(want)) > 8


def test_cache_that_grows(models):
    logits = (decoding.steps(model, PROMPT, MORE, past_present_share_buffer=False) for model in models("cpu"))
    assert_logits_close(*logits, TOLERANCES["cpu"])


def test_padded_batch(models):
    def run(model):
        generator = decoding.start(model, [PROMPT, MORE[:4] + [VOCABULARY.index(END)] * 3], batch_size=2)
        for _ in range(4):
            generator.generate_next_token()
        return [generator.get_logits()]

    assert_logits_close(*map(run, models("cpu")), TOLERANCES["cpu"])


@pytest.mark.parametrize("target", TOLERANCES)
def test_a_token_is_one_submission_and_nothing_else(models, target):
    assert decoding.counts_of_steps(models(target)[0], PROMPT, MORE) == {"runs": 10, "submissions": 10}


def test_beside_a_plain_session(models):
    """genai and the onnxruntime package each bring their own copy of the runtime into the process."""
    generator = decoding.start(models("cpu")[0], PROMPT)
    assert_matches_cpu("Neg", normal(3))
    want = decoding.feed(decoding.start(models("cpu")[1], PROMPT), [1])
    assert_logits_close([decoding.feed(generator, [1])], [want], TOLERANCES["cpu"])


def test_declined_node(tmp_path):
    model = onnx.load(write_folder(tmp_path, "cpu") / "model.onnx")
    model.graph.node[-1].output[0] = "raw"
    model.graph.node.append(onnx.helper.make_node("Binarizer", ["raw"], ["logits"], domain="ai.onnx.ml"))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RuntimeError, match="fallback to CPU"):
        genai.Model(vulkan.genai_config(tmp_path, cpu_fallback=False))
    logits = decoding.start(genai.Model(vulkan.genai_config(tmp_path)), PROMPT).get_logits()
    np.testing.assert_array_equal(logits, decoding.start(cpu_model(tmp_path), PROMPT).get_logits())


def test_bad_options(tiny):
    with pytest.raises(ValueError, match="device_id=99"):
        vulkan.genai_config(tiny("cpu"), device_id=99)
    with pytest.raises(RuntimeError, match="precison"):
        genai.Model(vulkan.genai_config(tiny("cpu"), precison="fp16"))


def test_rotary_caches_that_only_webgpu_can_choose_between(tmp_path):
    options = {"provider_options": [{"webgpu": {"multiRotaryCacheConcatOffset": "4096"}}]}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"decoder": {"session_options": options}}}))
    with pytest.raises(ValueError, match="without enable_webgpu_graph"):
        vulkan.genai_config(tmp_path)


def test_without_genai(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_genai", None)
    with pytest.raises(ImportError, match=r"onnxruntime-genai is not installed.*\[generate\]"):
        vulkan.genai_config(tiny("cpu"))
