"""The vision, speech, text and recurrent networks that no kernel is tuned on."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks import networks
from benchmarks.networks import Feeds, Network, OneOutput, calibrated, images, randomised, tokens

_HIDDEN = "last_hidden_state"


def _efficientnet() -> Network:
    """EfficientNet-B0."""
    from torchvision.models import efficientnet_b0

    torch.manual_seed(0)
    module = efficientnet_b0(stochastic_depth_prob=0)
    residual = [block.block[-1][-1] for block in module.modules() if getattr(block, "use_res_connect", False)]
    for gate in (layer for layer in module.modules() if hasattr(layer, "scale_activation")):
        for layer in (gate.fc1, gate.fc2):
            torch.nn.init.normal_(layer.weight, 0, layer.in_channels**-0.5)
    return calibrated(module, 224, residual)


def _from_timm(name: str) -> Network:
    """A classifier without BatchNorm."""
    import timm

    return Network(randomised(timm.create_model(name)).eval(), lambda batch: images(batch, 224))


def _densenet() -> Network:
    """DenseNet-121, whose norms and activations stand in front of their convolutions."""
    from torchvision.models import densenet121

    torch.manual_seed(0)
    return calibrated(densenet121(), 224, [])


def _text(model: Any, length: int, inputs: tuple[str, ...] = ("input_ids", "attention_mask")) -> Network:
    def feeds(batch: int) -> Feeds:
        drawn = tokens(batch, length, model.config.vocab_size)
        return {name: drawn[name] for name in inputs}

    return Network(OneOutput(randomised(model), list(inputs), _HIDDEN).eval(), feeds)


def _distilbert() -> Network:
    from transformers import DistilBertConfig, DistilBertModel

    return _text(DistilBertModel(DistilBertConfig(attn_implementation="sdpa")), 128)


def _gpt2() -> Network:
    """GPT-2 medium, whose export spells out its causal mask."""
    from transformers import GPT2Config, GPT2Model

    config = GPT2Config(n_embd=1024, n_layer=24, n_head=16, use_cache=False, attn_implementation="sdpa")
    return _text(GPT2Model(config), 512, ("input_ids",))


def _t5() -> Network:
    """T5-base's encoder, whose attention has an additive bias."""
    from transformers import T5Config, T5EncoderModel

    return _text(T5EncoderModel(T5Config(d_model=768, d_ff=3072, num_layers=12, num_heads=12)), 256)


def _noise(name: str, *shape: int) -> Callable[[int], Feeds]:
    return lambda batch: {name: np.random.default_rng(batch).standard_normal((batch, *shape), np.float32)}


def _whisper() -> Network:
    """whisper-small's encoder, on 30 s."""
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    sizes = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
    model = randomised(WhisperEncoder(WhisperConfig(attn_implementation="sdpa", **sizes)))
    return Network(OneOutput(model, ["input_features"], _HIDDEN).eval(), _noise("input_features", 80, 3000))


def _wav2vec2() -> Network:
    """wav2vec2-base, on 5 s."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    model = Wav2Vec2Model(Wav2Vec2Config(attn_implementation="sdpa"))
    torch.nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    return Network(OneOutput(randomised(model), ["input_values"], _HIDDEN).eval(), _noise("input_values", 80000))


class _Lstm(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.LSTM(80, 512, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, frames: Any) -> Any:
        return self.layers(frames)[0]


def _lstm() -> Network:
    """Two bidirectional layers over 200 frames."""
    torch.manual_seed(0)
    return Network(_Lstm().requires_grad_(False).eval(), _noise("frames", 200, 80))


_LARGE: dict[str, Any] = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
}
BUILDERS: dict[str, Callable[[], Network]] = {
    "convnext": functools.partial(_from_timm, "convnext_tiny"),
    "efficientnet": _efficientnet,
    "swin": functools.partial(_from_timm, "swin_tiny_patch4_window7_224"),
    "distilbert": _distilbert,
    "densenet": _densenet,
    "vit-large": functools.partial(networks.vit, **_LARGE),
    "bert-large": functools.partial(networks.bert, **_LARGE),
    "gpt2": _gpt2,
    "t5": _t5,
    "whisper": _whisper,
    "wav2vec2": _wav2vec2,
    "lstm": _lstm,
}
