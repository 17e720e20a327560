"""Formatting and static checks."""

import subprocess
from pathlib import Path

from tools import clang_tidy, dependencies
from tools.project import ROOT, VENV, log

BIN = VENV / "bin"
WORKFLOWS = ROOT / ".github" / "workflows"
CPP_SOURCES = ("examples", "src", "tests")
PYTHON_SOURCES = ("dev", "benchmarks", "examples", "python", "tests", "tools")


def format_sources(paths: list[Path]) -> bool:
    """Rewrites the files under the paths, or the whole project's."""
    cpp, python = _cpp_files(paths), _python_files(paths)
    return all(
        [
            _tool("clang-format", ["-i"], cpp),
            _tool("ruff", ["check", "--quiet", "--fix-only", "--select=I"], python),
            _tool("ruff", ["format", "--quiet"], python),
        ]
    )


def check_sources(paths: list[Path]) -> bool:
    """Runs every check on the files under the paths, or the whole project's, and says whether all passed."""
    cpp, python = _cpp_files(paths), _python_files(paths)
    results = {
        "clang-format": _tool("clang-format", ["--dry-run", "--Werror"], cpp),
        "ruff format": _tool("ruff", ["format", "--quiet", "--diff"], python),
        "ruff check": _tool("ruff", ["check", "--quiet"], python),
        "mypy": not python or subprocess.run([BIN / "mypy", "--no-error-summary"], cwd=ROOT).returncode == 0,
        "actionlint": _workflows_pass(paths),
        # An example is a project of its own, so the build has no command for it.
        "clang-tidy": clang_tidy.check([file for file in cpp if not file.is_relative_to(ROOT / "examples")]),
    }
    failed = [name for name, passed in results.items() if not passed]
    log(f"failed: {', '.join(failed)}" if failed else f"passed: {', '.join(results)}")
    return not failed


def _files(paths: list[Path]) -> list[Path]:
    return sorted(file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))


def _cpp_files(paths: list[Path]) -> list[Path]:
    return [file for file in _files(paths or [ROOT / name for name in CPP_SOURCES]) if file.suffix in (".cc", ".h")]


def _python_files(paths: list[Path]) -> list[Path]:
    files = _files(paths or [ROOT / name for name in PYTHON_SOURCES])
    return [file for file in files if file.suffix == ".py" or file == ROOT / "dev"]


def _workflows_pass(paths: list[Path]) -> bool:
    files = [file for file in _files(paths or [WORKFLOWS]) if file.parent == WORKFLOWS]
    if not files:
        return True
    return (
        subprocess.run([dependencies.conda_prefix("actionlint") / "bin/actionlint", *files], cwd=ROOT).returncode == 0
    )


def _tool(name: str, options: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([BIN / name, *options, *files], cwd=ROOT).returncode == 0
