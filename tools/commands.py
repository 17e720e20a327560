"""usage: ./dev [--no-build] COMMAND [ARGS]

Each command first sets up and builds what it needs, under .dev/.

  demo                  rank sentences with all-MiniLM-L6-v2 on the provider
  test [--models]       the C++ tests, pytest, --windows --short and lint; --models adds larger models and downloads
  test PYTEST_ARGS      pytest alone
  test --oldest         tests/suites/oldest.txt, or PYTEST_ARGS, on the oldest ONNX Runtime; test includes it
  test --windows        the Windows wheel under Wine, on tests/suites/full.txt; takes --short or PYTEST_ARGS
  test --wheel          this machine's wheel on tests/suites/short.txt, or PYTEST_ARGS, under the validation layers
  test --arm            the aarch64 wheel under qemu-user, on tests/suites/short.txt; takes PYTEST_ARGS
  test --metal          convert the shaders of the operator tests to Metal's language; takes PYTEST_ARGS
  sanitize [--short]    the C++ tests under AddressSanitizer with UBSan, and under ThreadSanitizer; test runs --short
  vendors [ARGS]        compile the kernels for 19 GPUs that are not there, and check them (see ./dev vendors --help)
  bench [ARGS]          time models beside PyTorch and the CPU provider (see ./dev bench --help)
  wheel [ARGS]          build a wheel into dist/, and audit it (see ./dev wheel --help)
  windows               the same as wheel --platform win_amd64
  nuget [WHEELS]        pack these wheels' libraries, or every platform's, as a NuGet package in dist/
  python [ARGS]         Python with the fresh build, the generate extra and the test dependencies
  run PROGRAM [ARGS]    any program in that environment, such as ort-vulkan or .dev/build/tests/ortvk_tests
  build [TARGETS]       everything, or ninja targets such as ortvk_gpu and ortvk_gpu_tests
  lint [PATHS]          clang-format, clang-tidy, ruff, mypy and actionlint
  format [PATHS]        rewrite sources with clang-format and ruff

--no-build uses the libraries as they were last built.
ORT_VULKAN_DEV_HOME names a folder for the downloaded tools, which several checkouts can then share.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from tools import build, dependencies, guest_tests, lint, metal, nuget, qemu, sanitizers, wheel, wine
from tools.environment import environment
from tools.platforms import LINUX, PLATFORMS, WINDOWS
from tools.project import CORES, PYTHON, ROOT, DevError, log
from tools.validation import ValidationLog
from tools.vendors import command as vendors

# Each pytest worker holds a Vulkan device, and a software driver has threads of its own.
WORKERS = f"-n{min(CORES, 8)}"


class Commands:
    """One method a command, which takes its arguments and returns the exit status."""

    def __init__(self, *, compiles: bool) -> None:
        self._compiles = compiles

    def demo(self, arguments: list[str]) -> int:
        self._prepare(targets=build.LIBRARIES)
        _become([str(PYTHON), str(ROOT / "examples" / "rank_sentences.py"), *arguments], environment())

    def test(self, arguments: list[str]) -> int:
        if "--oldest" in arguments:
            self._prepare(targets=build.LIBRARIES)
            return int(not _oldest_runtime_passes(environment(), [each for each in arguments if each != "--oldest"]))
        if platform := next((flag for flag in ("--wheel", "--windows", "--arm", "--metal") if flag in arguments), None):
            return int(not self._platform_passes(platform, [each for each in arguments if each != platform]))
        models = ["models"] if "--models" in arguments else []
        if models:
            dependencies.install()
            dependencies.install_large_libraries()
        pytest = [str(PYTHON), "-m", "pytest", "--require-validation", *arguments]
        if set(arguments) - {"--models"}:
            self._prepare("builder", "ray", "small-libraries", *models, targets=build.LIBRARIES)
            _become(pytest, environment())

        self._prepare("audit", "builder", "lint", "ray", "small-libraries", *models, targets=())
        variables = environment()
        # The tests run each shader about once, so lavapipe's optimiser would cost more time than it saves.
        variables.setdefault("GALLIVM_PERF", "nopt")

        pytest += ["-q", WORKERS]
        results = {
            "C++ tests": _unit_tests_pass(variables),
            "sanitizers": sanitizers.tests_pass(variables, short=True),
            "pytest": subprocess.run(pytest, cwd=ROOT, env=variables).returncode == 0,
            "oldest runtime": _oldest_runtime_passes(variables, []),
            "Windows": self._platform_passes("--windows", ["--short"]),
            "lint": lint.check_sources([]),
        }
        log("; ".join(f"{name} {'passed' if passed else 'FAILED'}" for name, passed in results.items()))
        return int(not all(results.values()))

    def sanitize(self, arguments: list[str]) -> int:
        if arguments not in ([], ["--short"]):
            raise DevError("sanitize takes only --short")
        self._prepare(targets=())
        return int(not sanitizers.tests_pass({"GALLIVM_PERF": "nopt"} | environment(), short=bool(arguments)))

    def vendors(self, arguments: list[str]) -> int:
        self._prepare(targets=(*build.LIBRARIES, "spy", "xe_kernel"))
        return int(not vendors.main(arguments, environment()))

    def bench(self, arguments: list[str]) -> int:
        self._prepare("builder", "models", "bench", targets=build.LIBRARIES)
        variables = environment()
        variables["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
        _become([str(PYTHON), "-m", "benchmarks", *arguments], variables)

    def wheel(self, arguments: list[str]) -> int:
        parser = argparse.ArgumentParser(prog="./dev wheel", allow_abbrev=False)
        parser.add_argument("--platform", choices=[*PLATFORMS, "all"], default=LINUX.name, help="default: %(default)s")
        parser.add_argument("--moltenvk", type=Path, metavar="TAR", help="a release's MoltenVK-macos.tar, to carry")
        chosen = parser.parse_args(arguments)
        for name, platform in PLATFORMS.items():
            if chosen.platform in (name, "all"):
                print(wheel.build_wheel(platform, chosen.moltenvk), flush=True)
        return 0

    def windows(self, arguments: list[str]) -> int:
        return self.wheel(["--platform", WINDOWS.name, *arguments])

    def nuget(self, arguments: list[str]) -> int:
        print(nuget.pack(_paths(arguments) or [wheel.build_wheel(platform) for platform in PLATFORMS.values()]))
        return 0

    def python(self, arguments: list[str]) -> int:
        return self.run([str(PYTHON), *arguments])

    def run(self, arguments: list[str]) -> int:
        if not arguments:
            raise DevError("run needs a program")
        self._prepare("builder", "models", targets=build.LIBRARIES)
        _become(arguments, environment())

    def build(self, arguments: list[str]) -> int:
        self._prepare(targets=tuple(arguments))
        return 0

    def lint(self, arguments: list[str]) -> int:
        dependencies.install("lint")
        build.configure()
        return int(not lint.check_sources(_paths(arguments)))

    def format(self, arguments: list[str]) -> int:
        dependencies.install("lint")
        return int(not lint.format_sources(_paths(arguments)))

    def _platform_passes(self, flag: str, arguments: list[str]) -> bool:
        try:
            if flag == "--metal":
                self._prepare(targets=build.LIBRARIES)
                return metal.shaders_convert({"GALLIVM_PERF": "nopt"} | environment(), arguments)
            dependencies.install()
            if flag == "--wheel":
                return _wheel_passes(arguments)
            guest = wine.guest() if flag == "--windows" else qemu.guest()
            suite = "short" if flag == "--arm" or "--short" in arguments else "full"
            return guest_tests.tests_pass(guest, suite, [each for each in arguments if each != "--short"])
        except DevError as error:
            log(str(error))
            return False

    def _prepare(self, *groups: str, targets: tuple[str, ...]) -> None:
        dependencies.install(*groups)
        build.configure()
        if self._compiles:
            build.build(*targets)


def _unit_tests_pass(variables: dict[str, str]) -> bool:
    validation = ValidationLog()
    result = subprocess.run([build.UNIT_TESTS, "--gtest_brief=1"], cwd=ROOT, env=variables | validation.variables())
    if messages := validation.take():
        print(f"The Vulkan validation layers reported:\n{messages}", flush=True)
    return result.returncode == 0 and not messages


def _oldest_runtime_passes(variables: dict[str, str], arguments: list[str]) -> bool:
    path = f"{dependencies.install_apart('oldest')}{os.pathsep}{variables['PYTHONPATH']}"
    command = [str(PYTHON), "-m", "pytest", "-q", WORKERS, *(arguments or ["@tests/suites/oldest.txt"])]
    return subprocess.run(command, cwd=ROOT, env=variables | {"PYTHONPATH": path}).returncode == 0


def _wheel_passes(arguments: list[str]) -> bool:
    """A wheel has another compiler, C++ library and glslang than a development build."""
    with tempfile.TemporaryDirectory() as folder:
        dependencies.pip_install([str(wheel.build_wheel(LINUX))], "--no-deps", "--target", folder)
        command = [str(PYTHON), "-m", "pytest", "-q", "--require-validation", WORKERS]
        variables = {"GALLIVM_PERF": "nopt"} | environment() | {"PYTHONPATH": folder}
        return (
            subprocess.run([*command, *(arguments or ["@tests/suites/short.txt"])], cwd=ROOT, env=variables).returncode
            == 0
        )


def _paths(arguments: list[str]) -> list[Path]:
    return [Path(argument).resolve(strict=True) for argument in arguments]


def _become(command: list[str], variables: dict[str, str]) -> NoReturn:
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        raise DevError(f"cannot run {command[0]}: {error.strerror}") from error


def main(arguments: list[str]) -> int:
    compiles = arguments[:1] != ["--no-build"]
    name, *rest = (arguments if compiles else arguments[1:]) or [""]
    if name in ("-h", "--help", "help"):
        print(__doc__)
        return 0
    if name.startswith("_") or name not in vars(Commands):
        print(__doc__, file=sys.stderr)
        return 2
    try:
        return int(getattr(Commands(compiles=compiles), name)(rest))
    except (DevError, FileNotFoundError) as error:
        log(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
