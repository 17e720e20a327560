"""Reads what Mesa's compilers say of a pipeline: their statistics, and their machine code."""

import dataclasses
import json
import re
from pathlib import Path

# Each driver's name for a figure.
_REGISTERS = ("VGPRs", "Max live registers", "Registers used", "GPRs", "Number of GPRs")
_SPILLS = ("Spilled VGPRs", "Spills", "STP Count", "Spills to memory")
_SCRATCH = ("Scratch size", "Scratch Memory Size", "Scratch", "SLM size")

# In the listings of RADV, ANV, Turnip and NVK. Apple's driver gives none.
_ARITHMETIC = {
    "matrix": re.compile(r"\bv_wmma_|\bdpas\b|\b[hi]mma\b"),
    "dot4": re.compile(r"\bv_dot4|\bdp4a|\bidp4"),
    "float16": re.compile(r"\bv_(pk_)?fmac?_f16|\bv_(dual_)?dot2\w*_f16|\bmad \(\d+\) +\S+:hf |\bmad\.f16|\bhfma"),
    "float32": re.compile(
        r"\bv_(dual_)?(fmac?|ma[cd])_f32|\bv_(fma|mad)_mix|\bmad \(\d+\) +\S+:f |\bmad\.f32|\bffma\b"
    ),
    "int32": re.compile(r"\bv_(mad|mul)_[iu]32_[iu]24|\bv_mul_lo_u32|\bv_mad_u64"),
}
_SCRATCH_ACCESS = re.compile(r"\b(scratch|buffer)_(load|store)|\.ss\[a0|\bbti\(253\)|\b(ldp|stp)\.|\b(ld|st)\.local")
_LABEL = re.compile(r"(?:block\S* \d+ )?(BB\d+|[Ll]\d+)[: ]")
_BRANCH = re.compile(r"\b(?:s_c?branch\w*|while|bra\w*|br|jump)\b.*?\b(BB\d+|[Ll]\d+)\b")


@dataclasses.dataclass(frozen=True)
class Findings:
    registers: int
    """What the driver allocates, but on Intel the most that are live, in units of 32 bytes."""
    spills: int
    scratch_in_loops: int
    """Instructions. Without a listing, all of the scratch memory's bytes."""
    arithmetic: str = ""
    """The kind that does the loops' work. The inner loop is the shortest that has half of it."""
    share: float | None = None
    """Of the inner loop's instructions, those of that kind."""


def read(pipeline: Path) -> Findings:
    """Takes the path of a pipeline's files, less their extension."""
    statistics = json.loads(pipeline.with_suffix(".json").read_text())
    registers, spills, scratch = (
        next((statistics[name] for name in names if name in statistics), 0) for names in (_REGISTERS, _SPILLS, _SCRATCH)
    )
    return _with_listing(Findings(registers, spills, scratch), pipeline.with_suffix(".txt").read_text(errors="replace"))


def _with_listing(findings: Findings, listing: str) -> Findings:
    lines = [line for line in listing.splitlines() if line.strip()]
    if not lines:
        return findings
    loops = _loops(lines)
    looped = [lines[number] for number in set().union(*loops)]
    if findings.spills or findings.scratch_in_loops:  # GCN reaches other memory with the same instructions.
        findings = dataclasses.replace(findings, scratch_in_loops=_count(_SCRATCH_ACCESS, looped))
    counts = {kind: _count(pattern, looped) for kind, pattern in _ARITHMETIC.items()}
    kind = next((kind for kind in ("matrix", "dot4") if counts[kind]), max(counts, key=counts.__getitem__))
    pattern = _ARITHMETIC[kind]
    if not (total := counts[kind]):
        return findings
    bodies = ([line for line in lines[loop.start : loop.stop] if not _LABEL.match(line)] for loop in loops)
    inner = min((body for body in bodies if 2 * _count(pattern, body) >= total), key=len, default=looped)
    return dataclasses.replace(findings, arithmetic=kind, share=_count(pattern, inner) / len(inner))


def _loops(lines: list[str]) -> list[range]:
    """From each label to each later branch to it."""
    labels, loops = {}, []
    for number, line in enumerate(lines):
        if label := _LABEL.match(line):
            labels[label[1]] = number
        elif (branch := _BRANCH.search(line)) and branch[1] in labels:
            loops.append(range(labels[branch[1]], number + 1))
    return loops


def _count(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(1 for line in lines if pattern.search(line))
