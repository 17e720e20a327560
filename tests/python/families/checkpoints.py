"""Tiny random checkpoints of each family of language models, converted by onnxruntime-genai's builder."""

import runpy
import sys

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers

VOCABULARY, END = 288, 256
TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "head_dim": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    **{f"{name}_token_id": END for name in ("bos", "eos", "pad")},
}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 128}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
}


def _rope(sections, **more):
    settings = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": sections, "mrope_interleaved": True}
    return {"rope_parameters": settings | more}


LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    **_rope([3, 3, 2], partial_rotary_factor=0.5),
}
# The builder looks for this outside the text's own settings.
HYBRID = {"vision_config": VISION, "partial_rotary_factor": 0.5}

FAMILIES = {
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT)),
    "qwen3": lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**TEXT, tie_word_embeddings=True)),
    "qwen35": lambda: hf.Qwen3_5ForConditionalGeneration(hf.Qwen3_5Config(text_config=TEXT | LINEAR, **HYBRID)),
    "qwen35moe": lambda: hf.Qwen3_5MoeForConditionalGeneration(
        hf.Qwen3_5MoeConfig(text_config=TEXT | LINEAR | EXPERTS, **HYBRID)
    ),
    "gemma3": lambda: hf.Gemma3ForCausalLM(
        hf.Gemma3TextConfig(**TEXT | {"num_hidden_layers": 6}, sliding_window=8, query_pre_attn_scalar=32)
    ),
    "gptoss": lambda: hf.GptOssForCausalLM(
        hf.GptOssConfig(**TEXT, num_local_experts=4, num_experts_per_tok=2, sliding_window=8)
    ),
    "lfm2": lambda: hf.Lfm2ForCausalLM(
        hf.Lfm2Config(**TEXT, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False)
    ),
    "qwen3vl": lambda: hf.Qwen3VLForConditionalGeneration(
        hf.Qwen3VLConfig(text_config=TEXT | _rope([6, 5, 5]), vision_config=VISION | {"deepstack_visual_indexes": [0]})
    ),
}


def saved(model, folder):
    """Writes the model, with a tokenizer of one token a byte."""
    model.save_pretrained(folder)
    words = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *(f"<|{i}|>" for i in range(VOCABULARY - END))]
    special = dict.fromkeys(("eos_token", "bos_token", "unk_token"), words[END])
    hf.GPT2Tokenizer(vocab={word: i for i, word in enumerate(words)}, merges=[], **special).save_pretrained(folder)
    return folder


def _add_mxfp4_experts(path):
    """The builder reads gpt-oss's experts only in their published form."""
    weights = load_file(path)
    for layer in range(2):
        for name, rows in (("gate_up_proj", 256), ("down_proj", 128)):
            stem = f"model.layers.{layer}.mlp.experts.{name}"
            weights[f"{stem}_blocks"] = torch.randint(0, 256, (4, rows, 4, 16), dtype=torch.uint8)
            weights[f"{stem}_scales"] = torch.full((4, rows, 4), 122, dtype=torch.uint8)
    save_file(weights, path, {"format": "pt"})


def _flatten_gemma3_rope(patch):
    """The builder cannot read the nested settings of transformers 5."""
    from_dict = hf.Gemma3TextConfig.from_dict

    def flat(*arguments, **keywords):
        result = from_dict(*arguments, **keywords)
        config = result[0] if isinstance(result, tuple) else result
        config.rope_parameters["rope_type"], config.rope_local_base_freq, config.rope_theta = "default", 1e4, 1e6
        return result

    patch.setattr(hf.Gemma3TextConfig, "from_dict", flat)


def build(folder, family, precision, target, *options):
    """Returns the genai folder. A vision model's text half gets its own embeddings, so that it runs alone."""
    source, result = folder / "checkpoint", folder / "model"
    torch.manual_seed(0)
    saved(FAMILIES[family](), source)
    if family == "gptoss":
        _add_mxfp4_experts(source / "model.safetensors")
    arguments = ["-i", source, "-o", result, "-p", precision, "-e", target, "-c", folder / "cache"]
    with pytest.MonkeyPatch.context() as patch:
        _flatten_gemma3_rope(patch)
        patch.setattr(
            sys,
            "argv",
            ["builder", *map(str, arguments), "--extra_options", "hf_token=false", "exclude_embeds=false", *options],
        )
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    return result
