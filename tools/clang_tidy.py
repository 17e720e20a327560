"""Runs clang-tidy in parallel, skipping each file that passed before with the same text, headers and settings."""

import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import build
from tools.project import BUILD, CORES, HOME, ROOT, SETTINGS, VENV, log

PASSED = HOME / "clang-tidy"
INCLUDE = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)
# GCC's precompiled header, which clang cannot read.
PRECOMPILED_HEADER = re.compile(r' -include ("[^"]*|\S*)cmake_pch\.hxx"?')


def check(files: list[Path]) -> bool:
    """Checks the translation units among the files, and the project's headers through them."""
    build.build("build.ninja")
    commands = {
        Path(unit["file"]): unit["command"] for unit in json.loads((BUILD / "compile_commands.json").read_text())
    }
    stamps = {file: PASSED / _digest(file, commands[file]) for file in files if file.suffix == ".cc"}
    pending = [file for file, stamp in stamps.items() if not stamp.exists()]
    if pending:
        log(f"clang-tidy: checking {len(pending)} of {len(stamps)} files")
    PASSED.mkdir(exist_ok=True)

    def check_one(file: Path) -> bool:
        command = shlex.split(PRECOMPILED_HEADER.sub("", commands[file]))
        # Of the compiler, its flags, and "-o OBJECT -c SOURCE", clang-tidy takes the flags.
        tidy: list[str | Path] = [VENV / "bin" / "clang-tidy", "--quiet", file, "--", *command[1:-4]]
        result = subprocess.run(tidy, cwd=BUILD, capture_output=True, text=True)
        if result.returncode == 0:
            stamps[file].touch()
        else:
            sys.stdout.write(result.stdout or result.stderr)
        return result.returncode == 0

    with ThreadPoolExecutor(CORES) as pool:
        return all(list(pool.map(check_one, pending)))


def _digest(file: Path, command: str) -> str:
    # The pins stand for the third-party headers and for clang-tidy itself.
    settings = (command.replace(str(ROOT), ""), SETTINGS["dependency-groups"]["lint"], SETTINGS["tool"]["dev"]["conda"])
    texts = [_text(path) for path in (ROOT / ".clang-tidy", *sorted(_with_headers(file)))]
    return hashlib.sha256(repr((settings, texts)).encode()).hexdigest()


def _with_headers(file: Path) -> set[Path]:
    found, queue = {file}, [file]
    while queue:
        includer = queue.pop()
        for name in INCLUDE.findall(_text(includer)):
            headers = {path for path in (includer.parent / name, ROOT / "src" / name) if path.is_file()} - found
            found |= headers
            queue += headers
    return found


@functools.cache
def _text(file: Path) -> str:
    return file.read_text()
