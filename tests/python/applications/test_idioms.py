"""Exporters' spellings that applications depend on."""

import numpy as np

from harness import Graph


def test_the_phase_of_zero_is_zero():
    graph = Graph({"y": [[0.0], [1.0], [np.nan]], "x": [0.0, 2.0]})
    phase = graph.op("Atan", graph.op("Div", "y", "x"))
    graph.assert_matches_cpu(phase, expect=lambda y, x: [np.arctan2(y, x)])
