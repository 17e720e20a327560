"""Finds a language model's folder: the one given, or a Hugging Face model converted once by genai's builder."""

import collections
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .._genai import CONFIG_FILE, EXTRA_ADVICE, read_json
from .._progress import Progress
from .._stand_ins import stand_in

# The builder's target for each precision. Its webgpu target is float16 with packed projections and nothing prepacked.
TARGETS = {"fp16": "webgpu", "int8": "webgpu", "int4": "webgpu", "fp32": "cpu"}
DEFAULT_PRECISION = "fp16"

_CHECKPOINT_FILE = "config.json"
_CONVERTER_MODULES = ("huggingface_hub", "onnx", "onnx_ir", "torch", "tqdm", "transformers")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
# Weights as safetensors only, and no code, from the top of the repository.
_WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]
_STEP = re.compile(r"(Reading|Saving ONNX|Saving GenAI|WARNING).*")
_ERROR_LINES = 8


def model_folder(model: str, precision: str | None = None) -> Path:
    """`model` is a genai folder, a folder with a Hugging Face checkpoint, or the name of one."""
    path = Path(model)
    if (path / CONFIG_FILE).exists():
        if precision:
            _show(f"ort-vulkan: --precision has no effect on {model}, which is converted already")
        return path
    precision = precision or DEFAULT_PRECISION
    if path.is_dir():
        return _converted_checkpoint(path, precision)
    if path.exists():
        raise NotADirectoryError(f"{model} is a file: name the folder that holds {CONFIG_FILE} or {_CHECKPOINT_FILE}")
    if not _HUB_NAME.fullmatch(model):
        raise FileNotFoundError(f"{model} is neither a folder nor a Hugging Face name such as owner/model")
    folder = cache_folder() / f"{model.replace('/', '--')}-{precision}"
    if not folder.is_dir():
        _require_converter(f"{model} is not a folder, and converting it")
        _convert_aloud(model, _download(model), folder, precision)
    return folder


def _converted_checkpoint(source: Path, precision: str) -> Path:
    """The result is named after the checkpoint's place and its files' sizes and times, so that a change is noticed."""
    if not (source / _CHECKPOINT_FILE).is_file():
        raise FileNotFoundError(f"{source} has neither a {CONFIG_FILE} nor Hugging Face's {_CHECKPOINT_FILE}")
    read_json(source / _CHECKPOINT_FILE)  # The builder's complaint would not name the line.
    if not any(any(source.glob(pattern)) for pattern in ("*.safetensors", "pytorch_model*.bin")):
        raise FileNotFoundError(f"{source} has no weights to convert: no .safetensors file and no pytorch_model.bin")
    source = source.resolve()
    files = {path.name: path.stat() for path in source.iterdir() if path.is_file() and not path.name.startswith(".")}
    state = sorted((name, each.st_size, each.st_mtime_ns) for name, each in files.items())
    # No Hugging Face name has an @.
    stem = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', source.name)[:64]}@{_digest(str(source))}-{precision}"
    folder = cache_folder() / f"{stem}-{_digest(state)}"
    if not folder.is_dir():
        _require_converter(f"{source} is a Hugging Face checkpoint, and converting it")
        _convert_aloud(str(source), stand_in(source, {}), folder, precision)
        for outdated in set(cache_folder().glob(f"{stem}-*")) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
    return folder


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _require_converter(task: str) -> None:
    if missing := [name for name in _CONVERTER_MODULES if importlib.util.find_spec(name) is None]:
        raise ImportError(f"{task} needs {', '.join(missing)}: {EXTRA_ADVICE}")


def _convert_aloud(model: str, source: Path, folder: Path, precision: str) -> None:
    _show(f"converting {model} to {precision}, once, into {folder}")
    with Progress("converting") as progress:

        def show(step: str) -> None:
            if step.startswith("WARNING"):
                _show(step)
            else:
                progress.text = step

        convert(source, folder, precision, on_step=show)


def cache_folder() -> Path:
    """Beside the provider's shader cache."""
    if sys.platform == "win32":
        root = Path(os.environ["LOCALAPPDATA"])
    elif sys.platform == "darwin":
        root = Path.home() / "Library/Caches"
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME", ""))
        root = root if root.is_absolute() else Path.home() / ".cache"
    return root / "onnxruntime-ep-vulkan-models"


def convert(
    source: Path,
    folder: Path,
    precision: str,
    *,
    target: str | None = None,
    extra_options: Sequence[str] = (),
    on_step: Callable[[str], object] = lambda _: None,
) -> None:
    """Runs the builder on a Hugging Face checkpoint. The folder appears complete or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as scratch:
        output = Path(scratch, "model")
        command = [sys.executable, "-u", "-m", "onnxruntime_genai.models.builder", "--input", str(source)]
        command += ["--output", str(output), "--cache_dir", str(Path(scratch, "cache")), "--precision", precision]
        command += ["--execution_provider", target or TARGETS[precision]]
        command += ["--extra_options", "hf_token=false", "prune_lm_head=true", *extra_options]
        _run_builder(command, on_step)
        try:
            output.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process has converted the same model meanwhile.
                raise


def _run_builder(command: list[str], on_step: Callable[[str], object]) -> None:
    last_lines: collections.deque[str] = collections.deque(maxlen=_ERROR_LINES)
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as builder:
        try:
            for line in builder.stdout or ():
                last_lines.append(line)
                if step := _STEP.search(line):
                    on_step(step[0])
        except BaseException:
            builder.kill()
            builder.wait()
            raise
    if builder.returncode != 0:
        raise RuntimeError(
            f"onnxruntime-genai's builder failed with status {builder.returncode}:\n{''.join(last_lines).rstrip()}"
        )


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    _show(f"downloading {name}")
    try:
        source = Path(snapshot_download(name, allow_patterns=_WANTED_FILES, ignore_patterns=["*/*"]))
    except Exception as error:  # The hub's errors and its HTTP client's have no narrower base.
        raise OSError(f"{name} is not a folder, and it could not be downloaded from Hugging Face: {error}") from error
    if not any(source.glob("*.safetensors")):
        raise ValueError(f"{name} has no safetensors weights to convert; if it holds a genai folder, download that")
    return source


def _show(step: str) -> None:
    print("\x1b[K" * sys.stderr.isatty() + step, file=sys.stderr, flush=True)
