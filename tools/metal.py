"""Converts shaders to Metal's language with SPIRV-Cross, as MoltenVK does. Only Apple's tools compile the result."""

import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import debian
from tools.project import CORES, HOME, PYTHON, ROOT, SETTINGS, log, once

FOLDER = HOME / "spirv-cross"
# What an Apple GPU lacks.
MASKS = "no_matrices,no_float64"
TESTS = ["tests/python/operators", "tests/python/language/test_decoding.py"]
# Of an entry in the cache, as disk_cache.cc writes it: two digests, and the number of SPIR-V words that follow.
HEADER = struct.Struct("<16x16xQ")


def shaders_convert(variables: dict[str, str], pytest_arguments: list[str]) -> bool:
    """The shaders are those that the tests compile on a device that is masked to resemble Apple's."""
    suite = SETTINGS["tool"]["dev"]["debian"]["suite"]
    once(
        FOLDER, "spirv-cross", suite, lambda: debian.unpack(FOLDER, suite, "amd64", ["spirv-cross"], dependencies=True)
    )
    with tempfile.TemporaryDirectory() as cache:
        pytest = [str(PYTHON), "-m", "pytest", "-q", f"-n{CORES}", f"--mask={MASKS}", *(pytest_arguments or TESTS)]
        tests = subprocess.run(pytest, cwd=ROOT, env=variables | {"ORT_VULKAN_TEST_CACHE": cache})
        with ThreadPoolExecutor(CORES) as pool:
            shaders = (entry for entry in Path(cache).glob("*.ortvk") if HEADER.unpack_from(entry.read_bytes())[0])
            converted = list(pool.map(_converts, shaders))
    log(f"{sum(converted)} of {len(converted)} shaders convert to Metal 3.0")
    return tests.returncode == 0 and bool(converted) and all(converted)


def _converts(entry: Path) -> bool:
    data = entry.read_bytes()
    (words,) = HEADER.unpack_from(data)
    libraries = FOLDER / "usr/lib/x86_64-linux-gnu"
    program: list[str | Path] = [
        libraries / "ld-linux-x86-64.so.2",
        "--library-path",
        libraries,
        FOLDER / "usr/bin/spirv-cross",
    ]
    spirv = data[HEADER.size : HEADER.size + 4 * words]
    result = subprocess.run([*program, "--msl", "--msl-version", "30000", "-"], input=spirv, capture_output=True)
    if result.returncode != 0:
        log(f"the shader {entry.stem} does not convert: {result.stderr.decode(errors='replace').strip()}")
    return result.returncode == 0
