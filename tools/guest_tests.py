"""Installs a platform's wheel with that platform's own pip, and runs tests on it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tools import dependencies, wheel
from tools.guest import Guest
from tools.project import CORES, HOME, LOCAL, PYTHON, ROOT, SETTINGS, DevError, log, once, run

SUITES = ROOT / "tests" / "suites"
# Of the test group, only the applications need these.
LEFT_OUT = re.compile("(magika|rapidocr)==")

DOWNLOAD_EMBEDDER = """
from huggingface_hub import constants, hf_hub_download
from examples.rank_sentences import MODEL
for name in ("tokenizer.json", "onnx/model.onnx"):
    hf_hub_download(MODEL, name)
print(constants.HF_HUB_CACHE)
"""
CONVERT_LANGUAGE_MODEL = """
from onnxruntime_ep_vulkan._cli.conversion import model_folder
print(model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "fp32"))
"""


def tests_pass(guest: Guest, suite: str, pytest_arguments: list[str]) -> bool:
    """Runs one of the lists in tests/suites, unless the arguments name tests."""
    python = _install(guest, wheel.build_wheel(guest.platform))
    variables = guest.variables | {
        "GALLIVM_PERF": "nopt",
        "HF_HUB_CACHE": guest.path(_path_printed_by(DOWNLOAD_EMBEDDER)),
        "HF_HUB_OFFLINE": "1",
        "ORT_VULKAN_ALLOW_SOFTWARE": "1",
    }
    if suite == "full":
        dependencies.install("builder", "models")
        variables["ORT_VULKAN_TEST_LANGUAGE_MODEL"] = guest.path(_path_printed_by(CONVERT_LANGUAGE_MODEL))
    named = any(Path(argument.partition("::")[0]).exists() for argument in pytest_arguments)
    tests = [] if named else [f"@{guest.path(SUITES / f'{suite}.txt')}"]
    command = [*python, "-m", "pytest", "-q", "-rfEs", f"-n{CORES}", *tests, *pytest_arguments]
    # Wine cannot give a program every kind of file as its output, but a pipe always works.
    with subprocess.Popen(
        command, cwd=ROOT, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as pytest:
        for line in pytest.stdout or ():
            print(line.decode(errors="replace").rstrip(), flush=True)
    return pytest.returncode == 0


def _install(guest: Guest, built: Path) -> list[str]:
    """Returns the command for the Python of a virtual environment that has the wheel."""
    folder = LOCAL / "guests" / guest.platform.name
    windows = guest.platform.system == "Windows"
    python = [*guest.emulator, str(folder / ("Scripts/python.exe" if windows else "bin/python"))]
    packages = _fetch_packages(guest)

    def create() -> None:
        log(f"creating {folder}")
        options = ["--clear", "--without-pip"]  # It is among the packages, as ensurepip fails under qemu-user.
        run(*guest.emulator, guest.python, "-m", "venv", *options, guest.path(folder), env=guest.variables)
        (next(folder.rglob("site-packages")) / "dependencies.pth").write_text(guest.path(packages))

    once(folder, "venv", (guest.python, packages), create)
    options = ["--quiet", "--no-index", "--no-deps", "--force-reinstall", "--disable-pip-version-check"]
    run(*python, "-m", "pip", "install", *options, guest.path(built), env=guest.variables)
    return python


def _fetch_packages(guest: Guest) -> Path:
    """PyPI's builds for the guest, which has no network of its own set up."""
    folder = HOME / f"packages-{guest.platform.name}"
    requirements = [each for each in SETTINGS["dependency-groups"]["test"] if not LEFT_OUT.match(each)]
    requirements += SETTINGS["dependency-groups"]["guest"]
    options = ["--target", str(folder), "--only-binary=:all:", "--python-version", guest.python_version]
    options += [f"--platform={tag}" for tag in guest.wheel_tags]

    def fetch() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        dependencies.pip_install(requirements, *options)

    once(folder, "packages", (requirements, options), fetch)
    return folder


def _path_printed_by(script: str) -> Path:
    """Runs on this machine's own Python, which can download and convert."""
    variables = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    result = subprocess.run([PYTHON, "-c", script], cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise DevError("a model for the tests could not be prepared")
    return Path(result.stdout.splitlines()[-1])
