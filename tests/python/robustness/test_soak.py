"""A short form of benchmarks/soak.py, and proof that it notices a leak and a wrong result."""

import dataclasses

import pytest

from benchmarks import soak
from harness import PROVIDER


@pytest.fixture(scope="module")
def cases():
    return [soak.make_case(layer, [(2, 8, 8, 8), (5, 8, 17, 8)]) for layer in (soak.large_weights, soak.selection)]


def test_memory_is_flat(cases):
    assert soak.soak_threads(cases, threads=4, seconds=1.5, rounds=3) == []
    assert soak.soak_cycles(cases, cycles=16, rounds=2) == []


def test_a_leak_is_noticed(cases):
    kept = []

    def leak(_):
        kept.extend([soak.load(cases[0].model, PROVIDER), b"x" * (64 * soak.MIB)])
        return 1

    risen = {fault.split()[0] for fault in soak.watch("leaks", leak, warm_up=0, rounds=1)}
    assert risen >= {"resident", "device_used"}


def test_a_wrong_result_is_noticed(cases):
    wrong = dataclasses.replace(cases[1], wanted=[1.001 * y for y in cases[1].wanted])
    with pytest.raises(ArithmeticError, match="selection is wrong"):
        soak.soak_cycles([wrong], cycles=1)
