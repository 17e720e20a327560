"""The moves that look for lost digits: cancellation, ties, infinities and NaN, and what `precision=fp16` must spare."""

import numpy as np
from random_bounds import FINITE_EDGES, ROUNDING
from random_graph import FEEDS, Value, fixed, volume
from random_operands import is_float, move, partner
from random_oracle import need


def is_exact_float(x):
    return is_float(x) and not x.error


def scalar(g, x, choices):
    return g.source([np.array(g.choice(choices)).astype(x.dtype)] * FEEDS, constant_chance=0.8)


@move(2)
def cancellation(g):
    """Steps that would undo each other, or change places, in exact arithmetic."""
    x = g.pick(is_exact_float)
    c = scalar(g, x, FINITE_EDGES) if g.maybe(0.7) else partner(g, x, exact=True)
    first, second = g.choice([("Add", "Sub"), ("Sub", "Add"), ("Mul", "Sub"), ("Mul", "Mul"), ("Add", "Add")])
    y = g.op(first, *g.sample([x, c], 2))
    return g.op(second, y, g.choice([c, x, y, scalar(g, x, FINITE_EDGES)]))


@move(2)
def function(g):
    x = g.pick(lambda x: x.on_edges)
    if g.maybe(0.3):
        return g.op(g.choice(["Floor", "Ceil", "Round", "IsNaN", "IsInf"]), x)
    if g.maybe(0.2):
        return g.op("Div", x, g.tensor(x.shape[-1:], x.dtype, edges=FINITE_EDGES), rounds=True)
    return g.op(g.choice(["Log", "Log", "Exp", "Sqrt", "Sin", "Cos"]), x, rounds=True)


def resize(g, x, sizes, **settings):
    # The runtime refuses a list of sizes that has no declared length.
    return g.op("Resize", x, None, None, g.numbers(sizes, unnamed_chance=0), **settings)


@move(1)
def nearest_resize(g):
    shape = [fixed(1), g.extent(), fixed(g.randint(1, 64)), tuple(g.choices(range(1, 65), k=FEEDS))]
    x = g.pick(lambda x: x.rank == 4) if g.maybe(0.3) else g.tensor(shape, g.float_type(), -99, 99)
    need(is_float(x) and all(volume(x.shape)))
    sizes = [*x.shape[:2], *(tuple(g.choices(range(1, 65), k=FEEDS)) if g.maybe() else g.randint(1, 64) for _ in "hw")]
    modes = {
        "coordinate_transformation_mode": g.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        "nearest_mode": g.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    return resize(g, x, sizes, **(modes if g.maybe() else {}))


@move(1)
def antialiased_bytes(g):
    shape = [fixed(1), fixed(g.randint(1, 3)), *(fixed(g.randint(4, 48)) for _ in "hw")]
    x = g.tensor(shape, np.uint8, 0, 255, edges=[0, 255])
    sizes = [*shape[:2], *(g.randint(2, 48) for _ in "hw")]
    # The CPU provider's weights are fixed-point, so that a tie may fall the other way in each of the two passes.
    return resize(g, x, sizes, mode=g.choice(["linear", "cubic"]), antialias=1, bound=2)


def _attend(q, k, v, mask):
    scores = q @ np.swapaxes(k, -1, -2) / np.sqrt(q.shape[-1]) + mask
    hidden = np.all(scores == -np.inf, -1, keepdims=True)
    weights = np.exp(scores - np.where(hidden, 0, scores.max(-1, keepdims=True)))
    return weights / np.where(hidden, 1, weights.sum(-1, keepdims=True)) @ v


@move(1)
def masked_attention(g):
    batch, queries, keys = [g.extent(), fixed(g.randint(1, 2))], g.extent(), g.extent()
    dtype, features = g.float_type(), fixed(g.choice([4, 8, 16, 32]))
    need(all(volume([*batch, queries, keys])) and max(volume([*batch, queries, keys])) < 200_000)
    q = g.tensor([*batch, queries, features], dtype, -2, 2, edges=g.choice([[], [0] * 9 + [np.nan]]))
    k, v = (g.tensor([*batch, keys, features], dtype, -2, 2, edges=[]) for _ in "kv")
    mask = g.tensor([queries, keys], dtype, edges=g.choice([[], [-np.inf], [-np.inf] * 30 + [np.nan]]))
    bound = 4 * max(ROUNDING[dtype.name], g.rounds_products * ROUNDING["float16"])
    return g.op("Attention", q, k, v, mask, definition=_attend, bound=bound)


@move(1)
def shared_weight(g):
    """One branch of an If multiplies by a weight, and the other picks its rows."""
    rows, depth, width = g.extent(), g.choice([8, 16, 64]), g.choice([16, 33, 64])
    weight = g.tensor([fixed(depth), fixed(width)], np.float32, constant_chance=1, edges=[0.1, -1 / 3, 2049, 30001])
    x = g.tensor([rows, fixed(depth)], np.float32, edges=[])
    ids = g.tensor([rows], np.int64, 0, depth - 1)
    multiplies = g.source([np.array(g.maybe()) for _ in range(FEEDS)], constant_chance=0)
    outer, bodies, results = g.graph, [], []
    for op, operands in ("MatMul", (x, weight)), ("Gather", (weight, ids)):
        g.graph = outer.child()
        try:
            results.append(g.op(op, *operands))
            bodies.append(g.graph.body(results[-1].name))
        finally:
            g.graph = outer
    taken = [results[not condition] for condition in multiplies.arrays]
    name = outer.op("If", multiplies.name, then_branch=bodies[0], else_branch=bodies[1])
    arrays = [y.arrays[run] for run, y in enumerate(taken)]
    return Value(name, arrays, bounds=[y.bounds[run] if y.bounds else 0 for run, y in enumerate(taken)])
