"""Prints what the compilers of GPUs that are not there make of each kernel. Nothing executes, and nothing is timed.

It fails if a kernel reaches scratch memory inside a loop, if on AMD or Intel arithmetic is less than 70% of the inner
loop of a large float product without matrices, or if a product of bytes does without the device's dot products.
"""

import argparse
import fnmatch
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tools.project import CORES, log
from tools.vendors import devices

LEAST_SHARE = 0.7
LARGE_FLOPS = 2e9
ROW = "{:12} {:9} {:13} {:36} {:>9} {:>6} {:>8}  {:11} {}"


def main(arguments: list[str], variables: dict[str, str]) -> bool:
    chosen = _parse(arguments)
    devices.install()
    print(ROW.format("device", "profile", "model", "kernel", "registers", "spills", "in loops", "inner loop", ""))
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(CORES) as pool:

        def examine(name: str) -> tuple[list[dict[str, Any]], int]:
            folder = (chosen.keep or Path(temporary)).resolve() / name
            folder.mkdir(parents=True, exist_ok=True)
            command = ["-m", "tools.vendors.compile", json.dumps(dict(chosen.option)), *chosen.models]
            result = devices.run_python(devices.GPUS[name], folder, variables, command)
            return list(map(json.loads, result.stdout.splitlines())), result.returncode

        count = failures = 0
        for name, (kernels, status) in zip(chosen.devices, pool.map(examine, chosen.devices), strict=True):
            for kernel in kernels:
                fault = fault_of(kernel, devices.GPUS[name].driver)
                print(_row(name, kernel, fault), *[kernel["pipeline"]] * bool(chosen.keep), flush=True)
                failures += bool(fault)
            if status != 0:
                log(f"{name} ended with the status {status}")
            count, failures = count + len(kernels), failures + (status != 0)
    log(f"{count} kernels on {len(chosen.devices)} devices, and {failures} failures")
    return failures == 0


def fault_of(kernel: dict[str, Any], driver: str) -> str:
    """Empty if all is well."""
    if kernel["scratch_in_loops"]:
        return "SPILLS"
    if not kernel["kernel"].startswith("gemm") or kernel["kernel"].endswith("merge") or kernel["share"] is None:
        return ""
    if kernel["model"].endswith(".i8") and kernel["dot_products"] and kernel["arithmetic"] not in ("dot4", "matrix"):
        return "NO DOT PRODUCTS"
    is_judged = driver in ("radeon", "intel") and kernel["flops"] >= LARGE_FLOPS and "float" in kernel["arithmetic"]
    return "LITTLE ARITHMETIC" if is_judged and kernel["share"] < LEAST_SHARE else ""


def _row(device: str, kernel: dict[str, Any], fault: str) -> str:
    inner = "" if kernel["share"] is None else f"{kernel['share']:.0%} {kernel['arithmetic']}"
    figures = (kernel[key] for key in ("kernel", "registers", "spills", "scratch_in_loops"))
    return ROW.format(device, kernel["profile"], Path(kernel["model"]).name, *figures, inner, fault)


def _parse(arguments: list[str]) -> argparse.Namespace:
    def named(patterns: str) -> list[str]:
        found = [fnmatch.filter(devices.GPUS, pattern) for pattern in patterns.split(",")]
        if not all(found):
            raise argparse.ArgumentTypeError(f"the devices are {', '.join(devices.GPUS)}")
        return [name for names in found for name in names]

    def pair(text: str) -> tuple[str, str]:
        key, value = text.split("=", 1)
        return key, value

    def model(text: str) -> str:
        return str(Path(text).resolve()) if Path(text).is_file() else text

    parser = argparse.ArgumentParser("./dev vendors", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("models", nargs="*", type=model, default=["*"], help="patterns of names in tools/vendors/models.py, or files")
    add("--devices", type=named, default="*", help=f"patterns with commas between, of: {' '.join(devices.GPUS)}")
    add("-o", dest="option", type=pair, action="append", default=[], metavar="KEY=VALUE", help="a provider option")
    add(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keeps each pipeline's SPIR-V and machine code, and prints its number",
    )
    return parser.parse_args(arguments)
