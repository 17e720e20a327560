"""Reads the provider's table of operators, and writes docs/operators.md: `./dev python -m tools.operators`."""

import dataclasses
import functools
import re
import subprocess
from typing import Any

from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tools.project import BUILD, ROOT

PRINTER = BUILD / "tests" / "operator_table"
DOCUMENT = ROOT / "docs" / "operators.md"
OLDEST_OPSET = 7
CONTRIB = "com.microsoft"

GROUPS = {
    "floats": ["float16", "bfloat16", "float32"],
    "integers": [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")],
}

INTRODUCTION = """\
# Operators

<!-- Generated from the table in src/ops by `./dev python -m tools.operators`. -->

The provider runs {count} operators, in every opset from {oldest} to {newest} that has them. A node with another
operator, version or type is declined and runs on the CPU provider; `report_path` in [the options](options.md) lists
each such node with the reason.

- **Versions** are the opsets in which the operator's schema appeared or changed.
- **Types** are those of the first input, or of the output if there is none, as far as the schema allows them.
  "floats" are float16, bfloat16 and float32, and "integers" the signed and unsigned types of 8 to 64 bits. float64
  needs a device that has it. float4 is declined.

## Differences from the CPU provider

The CPU provider is the oracle, except in these cases, which were compared with that of ONNX Runtime 1.32.

| Case | This provider | The CPU provider |
|---|---|---|
| The exporters' `atan2` of a DFT or an STFT, for `y = 0` | pi, and 0 at the origin | -pi, and NaN |
| Slice backwards, to an end of `INT64_MAX` | Empty | Runs to the start |
| Resize by a scale that leaves the shape as it is | Resamples | Copies |
| NonZero of a scalar | No rows | One row |
| OneHot of opset 9, with a negative index | All off | Counts from the end |
| Dropout's mask in opset 10 | All true | All false |
| ReduceMean of no floats | NaN | 0 |
| NaN in ReduceMax, ReduceMin and MaxPool | Gives NaN | May be passed over |
| NaN in ArgMax and ArgMin | Gives its place | May be passed over |
| NaN in MatMulNBits' input, with `accuracy_level=4` | Gives NaN | Gives a finite number |
| An infinity in MatMulNBits' input, with few rows | May give NaN | Gives infinities |
| NaN in TopK and Unique | One value, above infinity | Has no order |
| NaN in a key that Attention's causal rule hides | Passed over | Gives NaN |
| NaN in a query whose mask hides every key | Gives NaN | Gives zeros |
| Antialiased Resize of int8 | Keeps negative values | Clips them to 0 |
| Pow of int64 | Exact | Rounded to float64 |
| Pad by reflection beyond the axis, LRN of an even size, cubic Resize of integers | Computed | An error |

An index out of range and an integer Div or Mod by zero fail the run on both. Here only elements that are computed are
checked, so a run may pass if the result is empty or no output needs the element.
[The phase of a spectrum](libraries.md#the-phase-of-a-spectrum) gives the reason for the first row. The CPU provider of
1.30 weighs QMoE's chosen experts differently from that of 1.32, which this provider follows with every runtime.

## Control flow

An If runs inside the provider's subgraph when all the nodes of both branches do, so tensors stay on the GPU across it.
Each branch compiles when it is first taken. A condition that the GPU computes costs one more wait.

So does a Loop or a Scan, with ONNX Runtime 1.30 or newer. Turns that keep their shapes are unrolled: a fixed number, up
to 256, is part of the run's one recording, and any other number takes a few recordings. A turn that changes a shape or
computes its condition costs a submission. A sequence stays on the GPU if it is only built, at its end, and then
concatenated, also where a Loop appends to it.

Before 1.30 the runtime drives a Loop, at one submission a turn, and its carried values, captured values and scan
outputs stay on the GPU. It drives an If in the same way if that contains a Loop, or captures a value that no other node
of the subgraph makes or reads. There a Scan stays with the CPU provider, as does a Loop under
`VulkanHostExecutionProvider`.

These always stay with the CPU provider, while the nodes of their bodies run on the GPU: any other use of a sequence,
a Loop, Scan or If that has a declined node or a value other than a tensor, and opset 8's Scan with `sequence_lens`.
"""


@dataclasses.dataclass(frozen=True)
class Row:
    domain: str
    name: str
    first: int
    last: int
    inputs: int
    types: frozenset[str]

    def schemas(self) -> list[Any]:
        """The runtime's schemas that the row covers."""
        return [
            schema for schema in schemas_of(self.domain, self.name) if self.first <= schema.since_version <= self.last
        ]


@functools.cache
def table() -> list[Row]:
    printed = subprocess.run([PRINTER], capture_output=True, text=True, check=True).stdout
    fields = sorted(line.split("\t") for line in printed.splitlines())
    return [Row(d, name, int(a), int(b), int(n), frozenset(types.split())) for d, name, a, b, n, types in fields]


@functools.cache
def _all_schemas() -> list[Any]:
    return sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)


def newest_opset() -> int:
    return max(row.last for row in table() if not row.domain)


@functools.cache
def schemas_of(domain: str, name: str) -> list[Any]:
    """The runtime's schemas of an operator that a model of the oldest opset or later can use, oldest first."""
    schemas = [schema for schema in _all_schemas() if (schema.domain, schema.name) == (domain, name)]
    old = [schema for schema in schemas if not domain and schema.since_version <= OLDEST_OPSET]
    return [schema for schema in schemas if schema not in old[:-1] and not schema.deprecated]


def schema_types(schema: Any) -> set[str]:
    """The tensor types that a schema allows where a row's types apply."""
    names = {"float": "float32", "double": "float64"}
    types = re.findall(r"tensor\((\w+)\)", " ".join((schema.inputs or schema.outputs)[0].types))
    return {names.get(name, name) for name in types}


def _describe(types: set[str]) -> str:
    groups = [name for name, members in GROUPS.items() if types.issuperset(members)]
    rest = types.difference(*(GROUPS[name] for name in groups))
    return ", ".join([*groups, *sorted(rest, key=lambda name: (name.rstrip("0123456789"), len(name), name))])


def document() -> str:
    count = len({(row.domain, row.name) for row in table()})
    lines = [INTRODUCTION.format(count=count, oldest=OLDEST_OPSET, newest=newest_opset()).rstrip()]
    for domain, title in [("", "The standard domain"), (CONTRIB, f"`{CONTRIB}`")]:
        lines += ["", f"## {title}", "", "| Operator | Versions | Types |", "|---|---|---|"]
        for row in table():
            if row.domain == domain and row.schemas():
                versions = ", ".join(str(schema.since_version) for schema in row.schemas())
                types = set().union(*map(schema_types, row.schemas())) & row.types
                lines.append(f"| {row.name} | {versions} | {_describe(types)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    DOCUMENT.write_text(document())
