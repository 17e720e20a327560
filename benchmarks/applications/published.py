"""The applications whose graphs come from a package or from huggingface.co, with real or with refilled weights."""

import dataclasses
import hashlib
import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from benchmarks import networks
from benchmarks.applications import stripped
from benchmarks.applications.case import Case, image, normal
from benchmarks.applications.exporting import kept
from benchmarks.checks import cpu_session
from benchmarks.networks import Feeds

_PHONEMES = 100


@dataclasses.dataclass(frozen=True)
class Published:
    origin: str
    """A repository on huggingface.co if it has a slash, and otherwise a package."""
    file: str
    feeds: Callable[[], Feeds]
    tolerance: float = 1e-3
    durations: str | None = None
    """The operator whose result decides the length of the output."""
    rounded: bool = False
    """Random weights would saturate its output, so stripping keeps them in 8 bits."""

    def locate(self) -> Path:
        if "/" in self.origin:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(self.origin, self.file))
        spec = importlib.util.find_spec(self.origin)
        for folder in (spec and spec.submodule_search_locations) or ():
            for path in Path(folder).rglob(self.file):
                return path
        raise FileNotFoundError(f"no installed package {self.origin} holds {self.file}")


def _integers(low: int, high: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(low, high, (1, count))


def _piper_feeds() -> Feeds:
    scales = np.array([0, 1, 0], np.float32)  # No noise.
    return {"input": _integers(14, 39, _PHONEMES), "input_lengths": np.array([_PHONEMES]), "scales": scales}


def _kokoro_feeds() -> Feeds:
    return {"input_ids": _integers(43, 60, _PHONEMES), "style": 0.1 * normal(1, 256), "speed": np.ones(1, np.float32)}


MODELS = {
    "ocr-detect": Published("rapidocr", "*_det_*.onnx", lambda: {"x": image(736, 992)["pixel_values"]}, rounded=True),
    "ocr-turn": Published("rapidocr", "*_cls_*.onnx", lambda: {"x": normal(6, 3, 48, 192)}, rounded=True),
    "ocr-read": Published("rapidocr", "*_rec_*.onnx", lambda: {"x": normal(6, 3, 48, 320)}, rounded=True),
    "magika": Published("magika", "model.onnx", lambda: {"bytes": _integers(0, 256, 2048).astype(np.int32)}),
    # One flipped rounding spreads through the later layers. With random weights, a wrong text makes an error of 0.3.
    "minilm-int8": Published(
        "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", lambda: networks.tokens(32, 128, 30522), 0.15
    ),
    "piper": Published(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", _piper_feeds, durations="Ceil"
    ),
    "kokoro": Published("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", _kokoro_feeds, 1e-2, "Round"),
}


def weights(name: str, folder: Path | None) -> str:
    return "real" if folder is None else "rounded" if MODELS[name].rounded else "random"


def _stripped_file(name: str, folder: Path) -> Path:
    return folder / f"{name}.onnx.xz"


def write_stripped(name: str, folder: Path) -> None:
    model = MODELS[name]
    stripped.strip(model.locate(), _stripped_file(name, folder), model.feeds(), model.durations, rounded=model.rounded)


def case(name: str, folder: Path | None) -> Case:
    """From the stripped graph in the folder, if there is one, and otherwise with the real weights."""
    if folder is None:
        path = MODELS[name].locate()
    else:
        source = _stripped_file(name, folder)
        digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
        path = kept(f"{name}-refilled-{digest}", stripped.__file__, lambda target: stripped.refill(source, target))
    made = Case(path, MODELS[name].feeds(), MODELS[name].tolerance)
    return _with_given_spectrum(made, f"{name}-{path.stem}") if name == "kokoro" else made


def _with_given_spectrum(original: Case, name: str) -> Case:
    """With random weights Kokoro's source is silent, and normalising its spectrum only magnifies rounding errors.

    Here the spectrum is still computed, as one more output, but what follows reads one of noise from an input.
    """

    def write(path: Path) -> None:
        model = onnx.load(original.model)
        graph = model.graph
        (transform,) = (node for node in graph.node if node.op_type == "STFT")
        graph.output.append(onnx.helper.make_empty_tensor_value_info(transform.output[0]))
        spectrum = cpu_session(model.SerializeToString()).run(None, original.feeds)[-1]
        shape = [1, "frames", *spectrum.shape[2:]]
        graph.input.append(onnx.helper.make_tensor_value_info(transform.output[0], onnx.TensorProto.FLOAT, shape))
        noise = {transform.output[0]: 0.1 * normal(*spectrum.shape)}
        np.savez(path.with_name(f"{name}.npz"), **noise)  # type: ignore[arg-type]
        transform.output[0] = graph.output[-1].name = "own_spectrum"
        onnx.save(model, path)

    path = kept(name, __file__, write)
    return Case(path, original.feeds | dict(np.load(path.with_name(f"{name}.npz"))), original.tolerance)
