"""`debug=canaries` leaves results alone, and notices a write past a scratch tensor, a workspace or an output."""

import re

import pytest

from harness import PROVIDER_ERRORS, Graph, Session, both_providers, integers, normal


@both_providers
def test_every_written_tensor_is_watched(provider):
    # So many updates need a workspace, of an int32 for each element.
    graph = Graph({"x": integers(5, 1, 9, "int8"), "at": integers(2000, 0, 5), "y": normal((3, 7))})
    scattered = graph.op("ScatterElements", "x", "at", integers(2000, 1, 9, "int8"), name="scatter")
    outputs = scattered, graph.op("ReduceMax", graph.op("Exp", "y", name="exp"), [1], name="max")
    graph.assert_matches_cpu(*outputs, options={"fusion": "none", "debug": "canaries"}, provider=provider)

    noticed = set()
    for tensor in range(4):
        options = {"fusion": "none", "debug": f"canaries,shorten={tensor}"}
        with pytest.raises(PROVIDER_ERRORS, match="canary was overwritten") as error:
            Session(graph.model(*outputs), options, provider=provider).run(None, graph.feeds[0])
        byte, node = re.search(r"at byte (\d+) .*? of node '(\w+)'", str(error.value)).groups()
        noticed.add((node, int(byte) + 1))
    assert noticed == {("scatter", 5), ("scatter", 20), ("exp", 84), ("max", 12)}
