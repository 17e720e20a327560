"""Every part of a model that genai's builder writes runs on the provider, and the commands take its folder."""

import json

import numpy as np
import onnxruntime_genai as genai
import pytest
import torch
import transformers

import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import checked_error
from families.checkpoints import END, VOCABULARY, saved
from onnxruntime_ep_vulkan._cli import conversion, main

TOKENS = {"vocab_size": VOCABULARY} | {f"{name}_token_id": END for name in ("bos", "eos", "pad")}
PROMPT = [257, 5, 70]


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """The model, and its checkpoint."""
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    halves = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
    tokens = TOKENS | {"decoder_start_token_id": 257, "begin_suppress_tokens": None, "suppress_tokens": None}
    config = transformers.WhisperConfig(d_model=64, init_std=0.1, **halves, **tokens)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    return model, saved(model, tmp_path_factory.mktemp("whisper"))


@pytest.mark.parametrize(("precision", "dtype", "tolerance"), [("fp32", np.float32, 1e-4), ("fp16", np.float16, 1e-2)])
def test_whisper(whisper, precision, dtype, tolerance, tmp_path, capsys):
    reference, checkpoint = whisper
    folder = tmp_path / "model"
    conversion.convert(checkpoint, folder, precision)
    model = genai.Model(vulkan.genai_config(folder, cpu_fallback=False, report_path=tmp_path / "report.json"))
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=8, num_beams=1)
    features = np.random.default_rng(0).standard_normal((1, 80, 3000)).astype(dtype)
    generator, inputs = genai.Generator(model, parameters), genai.NamedTensors()
    inputs["audio_features"], inputs["input_ids"] = features, np.int32([PROMPT])
    generator.set_inputs(inputs)

    want = reference(torch.tensor(features).float(), decoder_input_ids=torch.tensor([PROMPT])).logits
    checked_error(generator.get_logits(), want[:, -1:].detach().numpy(), tolerance)
    for name in ("report.json", "report.encoder.json"):
        report = json.loads((tmp_path / name).read_text())
        assert (report["declined"], report["counts"]["runs"]) == ([], 1)

    # The second generator may get the first's memory, of whose keys and values the device has a copy.
    del generator
    generator = genai.Generator(model, parameters)
    features[..., 2000:2100] = 0
    inputs["audio_features"] = features
    generator.set_inputs(inputs)
    for _ in range(3):
        generator.generate_next_token()
    tokens = torch.tensor(generator.get_sequence(0))[None].long()
    want = reference(torch.tensor(features).float(), decoder_input_ids=tokens).logits
    checked_error(generator.get_logits(), want[:, -1:].detach().numpy(), tolerance)

    assert main(["explain", str(folder), "--json"]) == 0
    assert [part["part"] for part in json.loads(capsys.readouterr().out)["other_parts"]] == ["encoder"]


def test_a_local_checkpoint_generates_and_is_checked(tmp_path, monkeypatch, capsys):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Qwen3Config(head_dim=32, num_key_value_heads=1, initializer_range=0.1, **sizes, **TOKENS)
    checkpoint = saved(transformers.Qwen3ForCausalLM(config), tmp_path / "checkpoint")
    monkeypatch.setattr(conversion, "cache_folder", lambda: tmp_path / "cache")
    assert main(["generate", str(checkpoint), "--precision=INT4", "--prompt=Hi", "--max-tokens=1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["prompt_tokens"] == 2
    assert main(["check", str(conversion.model_folder(str(checkpoint), "int4"))]) == 0
