"""Each family of language models that genai's builder writes, with random weights, wholly on the provider."""

import json

import onnxruntime_genai as genai
import pytest
from checkpoints import END, FAMILIES, build

import decoding
import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import PRECISIONS
from benchmarks.llama import without_int8_activations
from decoding import VulkanModel, assert_logits_close, cpu_model
from harness import slow

PROMPT = [5, 71, 33, 220, 64, 9, 48, 150, 7, 99, 18]
MORE = [12, 80, 3, 57, 41, 26, 190, 17, 68, 35, 74, 52]
# The builder has float16 only for GPUs.
BUILDS = [("fp16", "webgpu"), ("int4", "cpu"), slow("int4", "webgpu"), slow("fp32", "cpu")]


def reference_of(folder, *recipe):
    """The CPU provider's GroupQueryAttention has no norms of its own, so they are built as separate nodes."""
    plain = build(folder / "reference", *recipe, "fuse_qk_norm_gqa=false")
    return cpu_model(plain, without_int8_activations(plain / "model.onnx").name)


def compare(folder, family, precision, target, *options):
    built = build(folder, family, precision, target, *options)
    config = json.loads((built / "genai_config.json").read_text())
    config["search"]["past_present_share_buffer"] = True  # The builder turns it off for a quantised cache.
    (built / "genai_config.json").write_text(json.dumps(config))
    model, reference = (
        VulkanModel(built, folder / "report.json"),
        reference_of(folder, family, precision, target, *options),
    )
    tolerance = PRECISIONS["float32" if target == "cpu" else "float16"].tolerance
    # With more than 16 tokens at once, an int4 model may round its activations.
    for scenario, prompt in ((decoding.steps, PROMPT), (decoding.second_turn, PROMPT), (decoding.batch, PROMPT[:8])):
        assert_logits_close(scenario(model, prompt, MORE), scenario(reference, prompt, MORE), tolerance)
    assert decoding.counts_of_steps(model, PROMPT, MORE) == {"runs": 10, "submissions": 10}


@pytest.mark.parametrize(("precision", "target"), BUILDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_submissions(family, precision, target, tmp_path):
    compare(tmp_path, family, precision, target)


@pytest.mark.parametrize("scheme", ["int8_per_channel", "int4_per_tensor"])
def test_quantized_caches(scheme, tmp_path):
    scales = [[0.04 if "8" in scheme else 0.5] * (64 if "channel" in scheme else 1)] * 2
    (tmp_path / "scales.json").write_text(json.dumps({"scales": {"k_scales": scales, "v_scales": scales}}))
    compare(
        tmp_path,
        "qwen3",
        "fp32",
        "cpu",
        f"kv_cache_quant_scheme={scheme}",
        f"kv_cache_scale_file={tmp_path / 'scales.json'}",
    )


@pytest.mark.parametrize("family", ["gptoss", slow("qwen3"), slow("gemma3")])
def test_the_engine_gives_each_request_its_own_tokens(family, tmp_path):
    paged = build(tmp_path / "paged", family, "fp16", "webgpu", "use_paged_attention=true", "paged_block_size=16")
    model, prompts = VulkanModel(paged, tmp_path / "report.json"), decoding.ragged_prompts(16, END)
    together = decoding.serve(model, prompts)
    assert together == [decoding.serve(model, [prompt])[0] for prompt in prompts]
    decoding.assert_greedy(reference_of(tmp_path, family, "fp16", "webgpu"), prompts, together)


def test_a_paged_cache_fits_the_memory_limit(tmp_path):
    """Without the limit it would take 32 MiB."""
    folder = build(tmp_path, "llama", "fp16", "webgpu", "use_paged_attention=true", "paged_block_size=16")
    model = genai.Model(vulkan.genai_config(folder, cpu_fallback=False, memory_limit=8e6))
    assert len(decoding.serve(model, [PROMPT])[0]) > 1
