"""Points stock onnxruntime-genai at the provider."""

import importlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from ._library import get_ep_names, get_library_path
from ._provider import OptionValue, provider

CONFIG_FILE = "genai_config.json"
EXTRA_ADVICE = 'pip install "onnxruntime-ep-vulkan[generate]"'

_lock = threading.Lock()
_registered = False


def import_genai() -> Any:
    try:
        return importlib.import_module("onnxruntime_genai")
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime_genai":
            raise
        raise ImportError(f"onnxruntime-genai is not installed: {EXTRA_ADVICE}") from error


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise FileNotFoundError(f"there is no {path}; onnxruntime-genai's model builder writes such folders")
    try:
        config: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    return config


def genai_config(folder: str | os.PathLike[str], *, cpu_fallback: bool = True, **options: OptionValue | None) -> Any:
    """An `onnxruntime_genai.Config` that runs the folder's decoder on Vulkan, whichever target it was built for.

    The options are those of `provider()`, with `mirror_caches` on by default. Without `cpu_fallback`, loading fails if
    the provider declines a node. The folder is not changed, and there is no need to call `register()`.
    """
    genai = import_genai()
    if "multiRotaryCacheConcatOffset" in json.dumps(read_config(Path(folder))):
        raise ValueError(
            f"{folder} leaves the choice of rotary cache to the WebGPU provider: build it without enable_webgpu_graph"
        )
    _, resolved = provider(**{"mirror_caches": True, **options})
    _register(genai)

    # genai gives a plugin host tensors only, which the other provider would copy in full for every token.
    name = get_ep_names()[1]
    config = genai.Config(os.fspath(folder))
    config.clear_providers()
    config.append_provider(name)
    config.set_decoder_provider_options_hardware_device_id(name, int(resolved["device_id"]))
    for key, value in resolved.items():
        config.set_provider_option(name, key, value)
    if not cpu_fallback:
        entries = {"session.disable_cpu_ep_fallback": "1"}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": entries}}}))
    return config


def _register(genai: Any) -> None:
    """genai runs its own copy of ONNX Runtime, which knows nothing of what `register()` did."""
    global _registered
    with _lock:
        if not _registered:
            genai.register_execution_provider_library(get_ep_names()[1], get_library_path())
            _registered = True
