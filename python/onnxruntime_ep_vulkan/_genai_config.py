"""Points every part of a model for stock onnxruntime-genai at the provider."""

import contextlib
import glob
import json
import math
import os
import threading
import warnings
from pathlib import Path
from typing import Any

from ._devices import listing
from ._genai import CONFIG_FILE, Part, import_genai, parts, read_config
from ._library import get_ep_names, get_library_path
from ._provider import OptionValue, part_options, resolve_options
from ._stand_ins import stand_in

# genai gives a plugin host tensors only, which the other provider would copy in full for every token.
_PROVIDER = get_ep_names()[1]
# genai overlooks the providers in these parts' own settings, and gives those that have none the decoder's.
_FOLLOW_THE_DECODER = ("audio_output", "joiner", "vad")
_WARNINGS = 2  # A severity of the runtime's log.
# genai allocates a paged cache at once, and in host memory too.
_MOST_PAGED_TOKENS = 65536

_lock = threading.Lock()
_registered = False


def genai_config(folder: str | os.PathLike[str], *, cpu_fallback: bool = True, **options: OptionValue | None) -> Any:
    """An `onnxruntime_genai.Config` that runs every part of the folder's model on Vulkan, whatever it was built for.

    The options are those of `provider()`, with `mirror_caches` on by default for the decoder. Whatever stays on the
    CPU draws a warning, or without `cpu_fallback` an error. The folder is not changed, and there is no need to call
    `register()`.
    """
    genai, folder = import_genai(), Path(folder)
    described = read_config(folder)
    if "multiRotaryCacheConcatOffset" in json.dumps(described):
        raise ValueError(
            f"{folder} leaves the choice of rotary cache to the WebGPU provider: build it without enable_webgpu_graph"
        )
    resolved = resolve_options(options)
    # genai's own parser names a value of the wrong type, on which the code below would stumble.
    config = _load(genai, folder, {})
    decoder = described["model"].get("decoder", {})
    inherited = decoder.get("session_options", {})

    others = [part for part in parts(described) if part.section is not decoder]
    _announce([part.name for part in others if _stays_on_cpu(part, described)], cpu_fallback)
    if movable := [part for part in others if "filename" in part.section and not _stays_on_cpu(part, described)]:
        for part in movable:
            _redirect(part, inherited, part_options(resolved, part.name), cpu_fallback)
        # A draft model is given the decoder's providers beside its own.
        decoder["session_options"] = inherited | {"provider_options": []}
        # genai takes these parts' providers from the file alone: an overlay puts them on the CPU. It cannot read \u.
        config = _load(genai, folder, {CONFIG_FILE: json.dumps(described, indent=1, ensure_ascii=False)})

    # A mirror is only right while one session writes to the cache, and a pipeline's stages share theirs.
    mirrors = {} if decoder.get("pipeline") else {"mirror_caches": "true"}
    # The encoder's keys and values, which it writes once for all of a generator's tokens.
    crossed = [
        name.partition("%")[0] for key, name in decoder.get("inputs", {}).items() if key.startswith("cross_past")
    ]
    mirrors |= {"mirror_inputs": ",".join(crossed)} if crossed else {}
    _register(genai)
    config.clear_providers()
    config.append_provider(_PROVIDER)
    config.set_decoder_provider_options_hardware_device_id(_PROVIDER, int(resolved["device_id"]))
    for key, value in (mirrors | resolved).items():
        config.set_provider_option(_PROVIDER, key, value)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": _fallback_settings(inherited, cpu_fallback)}}}))
    paging = described.get("engine", {}).get("dynamic_batching")
    if paging is not None and "num_blocks" not in paging:
        blocks = _block_count(folder, described, resolved)
        config.overlay(json.dumps({"engine": {"dynamic_batching": {"num_blocks": blocks}}}))
    return config


def _block_count(folder: Path, described: dict[str, Any], options: dict[str, str]) -> int:
    """genai sizes a paged cache by the device's free memory, which it cannot ask a plugin for."""
    paging, decoder = described["engine"]["dynamic_batching"], described["model"].get("decoder", {})
    device = next(each for each in listing().devices if each.id == int(options["device_id"]))
    memory = device.memory_bytes
    with contextlib.suppress(KeyError, ValueError, OverflowError):  # The provider names a limit that is no number.
        memory = min(memory, int(float(options["memory_limit"])))
    files = (path for part in parts(described) for path in folder.glob(f"{glob.escape(part.filename)}*"))
    room = (memory - sum(path.stat().st_size for path in files)) * paging.get("gpu_utilization_factor", 0.9)
    copies = 1 if device.type == "discrete" else 2
    sizes = (decoder.get(key, 1) for key in ("num_hidden_layers", "num_key_value_heads", "head_size"))
    token_bytes = max(math.prod(sizes), 1) * 2 * 2  # A key and a value, of 16 bits at most.
    tokens = min(int(room) // (copies * token_bytes), _MOST_PAGED_TOKENS)
    return max(tokens // max(int(paging.get("block_size", 256)), 1), 1)


def _load(genai: Any, folder: Path, texts: dict[str, str]) -> Any:
    shown = stand_in(folder, texts)
    try:
        return genai.Config(os.fspath(shown))
    except RuntimeError as error:
        raise RuntimeError(str(error).replace(os.fspath(shown), os.fspath(folder))) from None


def _stays_on_cpu(part: Part, described: dict[str, Any]) -> bool:
    """Whether genai allows this part no provider."""
    if part.name.startswith("vision.pipeline."):
        return part.name != "vision.pipeline.vision_attn"
    return part.name == "embedding" and "dynamic_batching" in described.get("engine", {})


def _announce(names: list[str], cpu_fallback: bool) -> None:
    if not names:
        return
    message = f"onnxruntime-genai runs these parts of the model only on the CPU: {', '.join(names)}"
    if not cpu_fallback:
        raise ValueError(f"{message}; cpu_fallback=False forbids that")
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _redirect(part: Part, inherited: dict[str, Any], options: dict[str, str], cpu_fallback: bool) -> None:
    if part.name.partition(".")[0] in _FOLLOW_THE_DECODER:
        part.section.pop("session_options", None)
        return
    settings = part.section.get("session_options", inherited)
    if part.section.pop("inherit_session_options", False):  # genai would pass on the decoder's old providers too.
        settings = inherited | settings
    entry = options | {"device_filtering_options": {"hardware_device_id": int(options["device_id"])}}
    providers = {"provider_options": [{_PROVIDER: entry}]}
    part.section["session_options"] = settings | _fallback_settings(settings, cpu_fallback) | providers
    if part.section.get("run_on_cpu"):
        part.section["run_on_cpu"] = False


def _fallback_settings(settings: dict[str, Any], cpu_fallback: bool) -> dict[str, Any]:
    """genai logs only errors by default, which would hide the warning that names the declined nodes."""
    audible = {"log_severity_level": min(settings.get("log_severity_level", _WARNINGS), _WARNINGS)}
    return audible if cpu_fallback else audible | {"session.disable_cpu_ep_fallback": "1"}


def _register(genai: Any) -> None:
    """genai runs its own copy of ONNX Runtime, which knows nothing of what `register()` did."""
    global _registered
    with _lock:
        if not _registered:
            genai.register_execution_provider_library(_PROVIDER, get_library_path())
            _registered = True
