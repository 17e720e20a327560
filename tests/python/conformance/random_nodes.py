"""Grows a seed's random graph, move by move."""

import numpy as np
import random_edges
import random_maps
import random_sums
from random_graph import FEEDS, RandomGraph, volume
from random_maps import new_input
from random_operands import has_axes, move
from random_oracle import Unfit

from harness import BFLOAT16


@move(1)
def data_dependent_shape(g):
    x = g.pick(lambda x: has_axes(x) and x.dtype != BFLOAT16)  # Compress does not take it.
    axis = g.randrange(x.rank)
    return g.op("Compress", x, g.op("Not", g.tensor([x.shape[axis]], np.dtype(bool))), axis=axis)


@move(1)
def declined(g):
    x = g.pick(lambda x: x.dtype == np.float32 and has_axes(x) and all(volume(x.shape)))
    y = g.op("Scaler", x, scale=[-1.0], offset=[1.0], domain="ai.onnx.ml")
    g.declines = True
    return y


# The order is part of what a seed means.
_FUNCTIONS = [each for module in (random_maps, random_sums, random_edges) for each in vars(module).values()]
_FUNCTIONS += [data_dependent_shape, declined]
MOVES = [function for function in _FUNCTIONS for _ in range(getattr(function, "weight", 0))]


@np.errstate(all="ignore")
def random_graph(seed):
    """Gives the graph and its outputs: the last value, the final ones, and some of the others."""
    g = RandomGraph(seed)
    size = g.randint(3, 20)
    # A graph that draws from only some of the moves has longer runs of related nodes.
    narrowness = g.choice([0.2, 0.5, 0.75])
    left_out = {function for function in dict.fromkeys(MOVES) if g.maybe(narrowness)}
    moves = [function for function in MOVES if function not in left_out] or MOVES
    finals = []
    for attempt in range(300):
        try:
            y = (g.choice(moves) if g.values and attempt % 40 else new_input)(g)
            # Most graphs would soon be empty otherwise.
            if sum(map(bool, volume(y.shape))) > FEEDS // 4 or g.maybe(0.2):
                g.values.append(y)
        except Unfit:
            pass
        finals += [y for y in g.values if y.bounds]
        g.values = [y for y in g.values if not y.bounds]
        if len(g.values) + len(finals) > size:
            break
    share = g.choice([0, 0, 0.1, 0.4])
    read = {name for node in g.graph.body().node for name in node.input}
    outputs = [y for y in g.values if y.name not in read or y is g.values[-1] or g.maybe(share)]
    return g, list({y.name: y for y in outputs + finals}.values())
