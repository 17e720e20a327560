"""The latency of models that no kernel was tuned on, in float16 beside PyTorch. They are never profiled."""

import argparse
from collections.abc import Iterator, Mapping

from benchmarks import latency
from benchmarks.catalogue import ModelFile
from benchmarks.latency import Result
from benchmarks.peer_process import Outcome, PeerProcess


def _as_latency(arguments: argparse.Namespace) -> argparse.Namespace:
    peers = [peer for peer in arguments.peers if peer in ("cuda", "compile")]
    changes = {"rows": arguments.held_out_rows, "types": ["float16"], "peers": peers, "profile": None}
    return argparse.Namespace(**vars(arguments) | changes)


def model_files(arguments: argparse.Namespace) -> list[ModelFile]:
    return latency.model_files(_as_latency(arguments))


def start_compiling(arguments: argparse.Namespace) -> dict[str, PeerProcess]:
    return latency.start_compiling(_as_latency(arguments))


def run(arguments: argparse.Namespace, compiled: Mapping[str, Outcome]) -> Iterator[Result]:
    return latency.run(_as_latency(arguments), compiled)


def describe(results: list[Result], arguments: argparse.Namespace) -> str:
    return latency.describe(results, _as_latency(arguments), "Held-out models")
