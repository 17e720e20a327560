"""Shows another library a folder with some files changed, and leaves the folder itself alone."""

import atexit
import codecs
import contextlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path


def stand_in(folder: Path, texts: Mapping[str, str]) -> Path:
    """A folder of links in which the named files hold these texts, or `folder` itself if nothing has to change.

    Files that an editor saved in a form that genai or transformers would misread are put right as well. The result
    lasts as long as the process, since genai reads a model's folder again for each tokenizer and processor.
    """
    texts = {path.name: _read_text(path) for path in folder.iterdir() if _would_be_misread(path)} | dict(texts)
    if not texts:
        return folder
    result = Path(tempfile.mkdtemp(prefix="ort-vulkan-"))
    atexit.register(shutil.rmtree, result, ignore_errors=True)
    for name, text in texts.items():
        (result / name).write_bytes(text.encode())
    for path in folder.absolute().iterdir():
        if path.name not in texts:
            _link(result / path.name, path)
    return result


def _would_be_misread(path: Path) -> bool:
    """Both refuse JSON with a byte-order mark. genai copies a template's mark and carriage returns into the prompt."""
    if path.suffix not in (".json", ".jinja") or not path.is_file():
        return False
    content = path.read_bytes()
    return content.startswith(codecs.BOM_UTF8) or (path.suffix == ".jinja" and b"\r" in content)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not text in UTF-8: {error}") from error


def _link(link: Path, target: Path) -> None:
    with contextlib.suppress(OSError):  # Windows allows them only in Developer Mode.
        link.symlink_to(target, target_is_directory=target.is_dir())
    if link.is_symlink():
        return
    if target.is_dir():
        shutil.copytree(target, link, copy_function=_share)
    else:
        _share(target, link)


def _share(source: str | Path, target: str | Path) -> None:
    try:
        Path(target).hardlink_to(Path(source).resolve())
    except OSError:  # The two lie on different volumes.
        shutil.copyfile(source, target)
