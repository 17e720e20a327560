"""Each application's model at its usual size, with inputs."""

import dataclasses
import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import networks
from benchmarks.applications import detectors, generative, whisper
from benchmarks.applications.exporting import in_float16
from benchmarks.networks import Feeds

_PAST_TOKENS = 32
_PHONEMES = 100


@dataclasses.dataclass(frozen=True)
class Case:
    model: Path
    feeds: Feeds
    tolerance: float = 1e-3
    compared: int = 0
    """The output that is checked."""
    float32_model: Path | None = None
    """What the CPU provider runs in place of a float16 model."""


def _normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _image(height: int, width: int) -> Feeds:
    square = networks.images(1, -(-max(height, width) // 4) * 4)["pixel_values"]
    return {"pixel_values": np.ascontiguousarray(square[..., :height, :width])}


def _halved(case: Case) -> Case:
    return Case(in_float16(case.model), case.feeds, 2e-2, float32_model=case.model)


def _whisper_encoder() -> Case:
    return Case(whisper.encoder(False), {"input_features": _normal(1, whisper.BANDS, 2 * whisper.FRAMES)})


def _whisper_step(*, merged: bool) -> Case:
    feeds: Feeds = {"input_ids": np.array([[1000]])}
    for name in whisper.CACHES:
        length = _PAST_TOKENS if "decoder" in name else whisper.FRAMES
        feeds[f"past_key_values.{name}"] = _normal(1, whisper.HEADS, length, whisper.HEAD_SIZE)
    if not merged:
        return Case(whisper.decoder(False, cached=True), feeds)
    states = _normal(1, whisper.FRAMES, whisper.HEADS * whisper.HEAD_SIZE)
    return Case(
        whisper.merged_decoder(False), feeds | {"encoder_hidden_states": states, "use_cache_branch": np.array([True])}
    )


def _downloaded(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def _packaged(package: str, pattern: str) -> Path:
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in Path(folder).rglob(pattern):
            return path
    raise FileNotFoundError(f"no installed package {package} holds {pattern}")


def _phonemes() -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(43, 60, (1, _PHONEMES))


# A detector's boxes swap places when two scores nearly tie, so its scores are compared.
CASES: dict[str, Callable[[], Case]] = {
    "whisper-encoder": _whisper_encoder,
    "whisper-encoder-float16": lambda: _halved(_whisper_encoder()),
    "whisper-step": lambda: _whisper_step(merged=False),
    "whisper-step-merged": lambda: _whisper_step(merged=True),
    "detr": lambda: Case(detectors.detr(False), _image(800, 1066)),
    "maskrcnn": lambda: Case(detectors.mask_rcnn(), _image(480, 640), compared=2),
    "efficientdet": lambda: Case(detectors.efficientdet(), _image(512, 512), compared=2),
    "upscaler": lambda: Case(
        generative.upscaler("float16"),
        networks.cast(_image(1080, 1920), "float16"),
        1e-2,
        float32_model=generative.upscaler("float32"),
    ),
    "unet": lambda: Case(generative.unet(), networks.cast(generative.unet_feeds(64), "float16"), 1e-2),
    "ocr-detect": lambda: Case(_packaged("rapidocr", "*_det_*.onnx"), {"x": _image(736, 992)["pixel_values"]}),
    "ocr-read": lambda: Case(_packaged("rapidocr", "*_rec_*.onnx"), {"x": _normal(6, 3, 48, 320)}),
    "magika": lambda: Case(
        _packaged("magika", "model.onnx"), {"bytes": np.random.default_rng(0).integers(0, 256, (1, 2048), np.int32)}
    ),
    # One flipped rounding spreads through the later layers. Quantising itself makes an error of about 0.5.
    "minilm-int8": lambda: Case(
        _downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), networks.tokens(32, 128, 30522), 0.25
    ),
    "piper": lambda: Case(
        _downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        {"input": _phonemes(), "input_lengths": np.array([_PHONEMES]), "scales": np.array([0, 1, 0], np.float32)},
    ),
}
