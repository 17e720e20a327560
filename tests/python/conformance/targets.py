"""The operators that must run on the device."""

from pathlib import Path

TARGETS_FILE = Path(__file__).with_name("targets.tsv")


def _read():
    rows = [line.split("\t") for line in TARGETS_FILE.read_text().splitlines() if not line.startswith("#")]
    return {(domain.replace("ai.onnx", ""), name): set("".join(types).split()) for domain, name, *types in rows}


# By domain and name, the types that DirectML supports. The standard domain is the empty one.
TARGETS = _read()
