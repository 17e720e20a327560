"""The onnxruntime-genai package, and what a folder's genai_config.json says."""

import dataclasses
import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CONFIG_FILE = "genai_config.json"
EXTRA_ADVICE = 'pip install "onnxruntime-ep-vulkan[generate]"'


@dataclasses.dataclass(frozen=True)
class Part:
    """One ONNX file of a model, which gets a session of its own."""

    name: str
    """Its place in the config, such as decoder, vision or decoder.pipeline.prefill."""
    filename: str
    section: dict[str, Any]
    """The object in the config that names the file."""


def import_genai() -> Any:
    try:
        return importlib.import_module("onnxruntime_genai")
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime_genai":
            raise
        raise ImportError(f"onnxruntime-genai is not installed: {EXTRA_ADVICE}") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON in UTF-8: {error}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} does not hold a JSON object")
    return content


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise FileNotFoundError(f"there is no {path}; onnxruntime-genai's model builder writes such folders")
    config = read_json(path)
    if not isinstance(config.get("model"), dict):
        raise ValueError(f'{path} has no "model" object')
    return config


def parts(config: dict[str, Any]) -> list[Part]:
    """Every file that the config names as a model, the decoder's first."""
    found = [part for name, section in config["model"].items() for part in _parts_under(name, section)]
    return sorted(found, key=lambda part: not part.name.startswith("decoder"))


def _parts_under(name: str, section: object) -> Iterator[Part]:
    if isinstance(section, list):
        for each in section:
            yield from _parts_under(name, each)
    elif isinstance(section, dict) and section.get("enabled", True):
        for key, value in section.items():
            if key in ("inputs", "outputs", "session_options", "run_options"):
                continue
            if not (key.endswith("filename") and isinstance(value, str)):
                yield from _parts_under(f"{name}.{key}", value)
            elif key == "filename":
                # A pipeline's stages run in place of the file.
                if value and not section.get("pipeline"):
                    yield Part(name, value, section)
            elif value.endswith((".onnx", ".ort")):  # Other such keys name settings and adapters.
                yield Part(f"{name}.{key.removesuffix('_filename')}", value, section)
