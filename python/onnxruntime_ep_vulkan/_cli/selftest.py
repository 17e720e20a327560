"""Check every kernel that this device can run against NumPy, and time a few layers, for a bug report."""

import argparse
import dataclasses
import json
import platform
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from .._candidates import steady_clocks, try_candidate
from .._devices import devices
from .._differences import difference
from .._library import version
from .._progress import Progress
from .._provider import resolve_options, with_debug
from .._registration import import_runtime
from .._tables import table
from .failures import describe_failure
from .model_arguments import add_option_argument

if TYPE_CHECKING:
    from .._selftest import Case

_SECONDS_EACH = 0.3
# Most of the time goes into compiling.
_THREADS = 4
# These tell one machine from another, and say nothing of a fault.
_PERSONAL_FIELDS = ("uuid", "luid", "pci_address")
_PATH = re.compile(r"(?:\b[A-Za-z]:|\\\\[^\\\s]+|(?<![\w.])~?)[\\/](?:[^\\/'\"\n:]+[\\/])+")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_option_argument(parser)
    parser.add_argument("--only", default="", metavar="NAME", help="just the kernels whose names start so, untimed")
    parser.epilog = (
        "The exit status is 1 if a kernel fails. The report holds no paths, and nothing that names the machine."
    )


def run(arguments: argparse.Namespace) -> int:
    options = resolve_options(dict(arguments.option))
    device = dataclasses.asdict(devices()[int(options["device_id"])])
    report: dict[str, Any] = {
        "version": version(),
        "onnxruntime": import_runtime().__version__,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}, Python {platform.python_version()}",
        "device": {key: value for key, value in device.items() if key not in _PERSONAL_FIELDS},
    }
    only = arguments.only.strip().lower()
    with Progress("checking") as progress:
        report["kernels"] = list(_check_all(options, only, progress))
        report["layers"] = []
        if not only:
            with steady_clocks(options):
                report["layers"] += _time_layers(options, progress)
    if not report["kernels"]:
        raise ValueError(f"no kernel's name starts with {only!r} on this device")
    print(json.dumps(report, indent=2) if arguments.json else _describe(report))
    return int(any(each["problem"] for each in (*report["kernels"], *report["layers"])))


def _check_all(options: Mapping[str, str], only: str, progress: Progress) -> Iterator[dict[str, Any]]:
    from .._selftest import cases

    pool = ThreadPoolExecutor(_THREADS)
    try:
        results = []
        for case in cases():
            if not any(each.startswith(only) or only.startswith(each) for each in case.families):
                continue
            given = {**options, **case.options}
            try:
                launches = try_candidate(case.layers.serialize(), given, case.layers.feeds).launches
            except Exception as error:
                yield {"layer": case.name, "kernel": "", "problem": _failure(error)}
                continue
            names = dict.fromkeys(name for each in launches for name in each.candidates)
            results += [
                pool.submit(_check, case, given, x) for x in names if x.startswith(case.families) and x.startswith(only)
            ]
        for number, result in enumerate(results):
            progress.text = f"checking {number + 1} of {len(results)}"
            yield result.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _check(case: "Case", options: Mapping[str, str], name: str) -> dict[str, Any]:
    result = {"layer": case.name, "kernel": name, "problem": ""}
    try:
        # Scratch memory must not still hold another candidate's right answer.
        poisoned = with_debug(options, "poison,canaries")
        trial = try_candidate(case.layers.serialize(), poisoned, case.layers.feeds, name)
    except Exception as error:
        return result | {"problem": _failure(error)}
    found = difference(trial.outputs[-1], case.expected.astype(trial.outputs[-1].dtype))
    if found.exceeds(case.tolerance):
        result["problem"] = found.mismatch or f"a relative error of {found.relative_error:.1e}"
    return result | {"spills": any(each.spills for each in trial.launches if each.candidate == name)}


def _time_layers(options: Mapping[str, str], progress: Progress) -> Iterator[dict[str, Any]]:
    from .._selftest import timed_layers

    for name, layers in timed_layers():
        progress.text = f"timing the {name}"
        try:
            trial = try_candidate(layers.serialize(), options, layers.feeds, "", _SECONDS_EACH)
        except Exception as error:
            yield {"layer": name, "kernel": "", "problem": _failure(error)}
            continue
        main = max(trial.launches, key=lambda each: each.flops)
        yield {"layer": name, "kernel": main.candidate, "problem": "", "time_us": main.time_us, "flops": main.flops}


def _failure(error: Exception) -> str:
    return _PATH.sub("", describe_failure(error).partition("\n")[0])


def _describe(report: dict[str, Any]) -> str:
    device, kernels = report["device"], report["kernels"]
    abilities = ", ".join(key.replace("_", " ") for key, value in device.items() if value is True)
    failed = [each for each in (*kernels, *report["layers"]) if each["problem"]]
    tiers = dict.fromkeys(each["kernel"].partition("/")[0] for each in kernels if each["kernel"])
    lines = [
        f"version  {report['version']}, on ONNX Runtime {report['onnxruntime']}",
        f"system   {report['system']}",
        f"device   {device['name']} ({device['type']}, {device['memory_bytes'] / 2**30:.1f} GiB, "
        f"{device['pci_vendor_id']:04x}:{device['pci_device_id']:04x})",
        f"driver   {device['driver']}, Vulkan {device['api_version']}",
        f"profile  {device['profile']}, with {abilities or 'nothing optional'}",
        f"tiers    {' '.join(tiers)}",
        f"kernels  {sum(not each['problem'] for each in kernels)} of {len(kernels)} are right, "
        f"and {sum(each.get('spills', False) for each in kernels)} spill",
    ]
    sections = ["\n".join(lines)]
    if failed:
        sections.append(
            table(["FAILED", "layer", "problem"], [[x["kernel"], x["layer"], x["problem"]] for x in failed])
        )
    if timed := [each for each in report["layers"] if each.get("time_us")]:
        rows = [
            [x["layer"], x["kernel"], f"{x['time_us']:.1f}", f"{x['flops'] / x['time_us'] / 1e6:.3f}"] for x in timed
        ]
        sections.append(table(["layer", "kernel", "us", "TFLOP/s"], rows))
    return "\n\n".join(sections)
