"""The applications that PyTorch exports with random weights, each at its usual size and with inputs."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import networks
from benchmarks.applications import detectors, generative, whisper
from benchmarks.applications.case import Case, image, normal
from benchmarks.applications.exporting import in_float16, in_float32
from benchmarks.networks import Feeds

_PAST_TOKENS = 32


def _halved(case: Case) -> Case:
    return Case(in_float16(case.model), case.feeds, 2e-2, float32_model=case.model)


def _whisper_encoder() -> Case:
    return Case(whisper.encoder(False), {"input_features": normal(1, whisper.BANDS, 2 * whisper.FRAMES)})


def _whisper_step(*, merged: bool) -> Case:
    feeds: Feeds = {"input_ids": np.array([[1000]])}
    random = np.random.default_rng(0)  # Equal caches would hide a mix-up of keys, values or layers.
    for name in whisper.CACHES:
        length = _PAST_TOKENS if "decoder" in name else whisper.FRAMES
        feeds[f"past_key_values.{name}"] = random.standard_normal((1, whisper.HEADS, length, whisper.HEAD_SIZE), "f")
    if not merged:
        return Case(whisper.decoder(False, cached=True), feeds)
    states = normal(1, whisper.FRAMES, whisper.HEADS * whisper.HEAD_SIZE)
    return Case(
        whisper.merged_decoder(False), feeds | {"encoder_hidden_states": states, "use_cache_branch": np.array([True])}
    )


def _with_resident_encoder(case: Case) -> Case:
    return dataclasses.replace(case, resident=tuple(name for name in case.feeds if "encoder" in name))


def _widened(model: Path, feeds: Feeds) -> Case:
    return Case(model, networks.cast(feeds, "float16"), 1e-2, float32_model=in_float32(model))


# A detector's boxes swap places when two scores nearly tie, so its scores are compared.
CASES: dict[str, Callable[[], Case]] = {
    "whisper-encoder": _whisper_encoder,
    "whisper-encoder-float16": lambda: _halved(_whisper_encoder()),
    "whisper-step": lambda: _whisper_step(merged=False),
    "whisper-step-float16": lambda: _halved(_whisper_step(merged=False)),
    "whisper-step-merged": lambda: _whisper_step(merged=True),
    "whisper-step-bound": lambda: _with_resident_encoder(_whisper_step(merged=False)),
    "detr": lambda: Case(detectors.detr(False), image(800, 1066)),
    "maskrcnn": lambda: Case(detectors.mask_rcnn(), image(480, 640), compared=2),
    "efficientdet": lambda: Case(detectors.efficientdet(), image(512, 512), compared=2),
    "upscaler": lambda: _widened(generative.upscaler("float16"), image(1080, 1920)),
    "unet": lambda: _widened(generative.unet(), generative.unet_feeds(64)),
}
