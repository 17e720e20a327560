"""The moves that compute each element on its own, or only rearrange elements."""

import numpy as np
from onnx import helper
from random_graph import each, fixed, is_fixed, volume
from random_operands import axis_of, has_axes, is_float, is_number, move, partner, some_axes
from random_oracle import need


@move(1)
def new_input(g):
    shape = [g.extent() for _ in range(g.choice([0, 1, 2, 2, 3, 3, 3, 4, 4, 5]))]
    return g.tensor(shape, g.any_type(), constant_chance=0.1)


@move(3)
def unary(g):
    x = g.pick()
    if is_float(x) and g.maybe():
        return g.op(g.choice(["Tanh", "Sigmoid", "Erf", "LeakyRelu"]), x, rounds=True, gain=1.2)
    return g.op(g.choice(["Neg", "Abs", "Relu", "Identity"] if is_number(x) else ["Not"]), x)


@move(6)
def binary(g):
    x = g.pick()
    operands = g.sample([x, partner(g, x)], 2)
    op = g.choice(["Add", "Add", "Sub", "Mul", "Max", "Min"] if is_number(x) else ["And", "Or", "Xor"])
    return g.op(op, *operands, gain=max(1, *(y.largest for y in operands)) if op == "Mul" else 1)


@move(1)
def compare(g):
    x = g.pick(lambda x: not x.error)
    return g.op(g.choice(["Less", "Equal", "GreaterOrEqual"]), x, partner(g, x, exact=True))


@move(2)
def where(g):
    x = g.pick()
    return g.op("Where", partner(g, x, np.dtype(bool)), x, partner(g, x))


@move(2)
def cast(g):
    x, dtype = g.pick(), g.any_type()
    need(dtype.kind not in "ib" or (not x.error and x.largest < 128))
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


@move(5)
def transpose(g):
    x = g.pick(lambda x: x.rank > 1)
    return g.op("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def factors(g, extent):
    divisors = [fixed(d) for d in range(2, 17) if all(n % d == 0 for n in extent)]
    divisors += [n for x in g.values for n in x.shape if all(each(lambda a, b: b and a % b == 0, extent, n))]
    if not divisors or g.maybe(0.3):
        return [extent]
    divisor = g.choice(divisors)
    return g.sample([divisor, each(lambda a, b: a // b, extent, divisor)], 2)


def shape_tensor(g, x, shape):
    """The extents as a list that is given, or put together from x's shape as exporters do."""
    if not shape or g.maybe(0.3):
        return g.numbers(shape)

    def part(extent):
        if extent in x.shape and (not is_fixed(extent) or g.maybe()):
            return g.op("Gather", g.op("Shape", x), g.numbers([x.shape.index(extent)]))
        for axis in range(x.rank - 1):
            if extent == volume(x.shape[axis : axis + 2]):
                return g.op("ReduceProd", g.op("Shape", x, start=axis, end=axis + 2))
        return g.numbers([extent])

    return g.op("Concat", *map(part, shape), axis=0)


@move(7)
def reshape(g):
    x = g.pick()
    old, shape = g.sample(x.shape, x.rank) if g.maybe(0.3) else x.shape, []
    while old:
        run = g.randint(1, 3)
        for extent in factors(g, volume(old[:run])):
            shape += factors(g, extent) if g.maybe(0.3) else [extent]
        old = old[run:]
    if g.maybe(0.2):
        shape.insert(g.randint(0, len(shape)), fixed(1))
    if shape and all(volume(shape)) and g.maybe():
        shape[max(range(len(shape)), key=lambda axis: not is_fixed(shape[axis]))] = fixed(-1)
    return g.op("Reshape", x, shape_tensor(g, x, shape), allowzero=1)


@move(2)
def change_rank(g):
    x = g.pick()
    ones = [axis for axis, extent in enumerate(x.shape) if extent == fixed(1)]
    if ones and g.maybe():
        return g.op("Squeeze", x, g.numbers([g.choice(ones)]))
    if g.maybe():
        return g.op("Unsqueeze", x, g.numbers([g.randint(-x.rank - 1, x.rank)]))
    return g.op("Flatten", x, axis=g.randint(0, x.rank))


@move(5)
def slice_(g):
    x = g.pick(has_axes)
    axes, bounds = some_axes(g, x), []
    for axis in axes:
        half = each(lambda n: n // 2, x.shape[axis])
        low, high = g.choice([0, 0, 1, 2, -2, -3, half]), g.choice([2**63 - 1, 2**31, -1, 3, x.shape[axis]])
        step = g.choice([1, 1, 1, 2, 3, -1, -2])
        bounds.append((low, high, step) if step > 0 else (high, g.choice([low, -(2**63)]), step))
        need(step > 0 or all(x.shape[axis]))  # The CPU provider reads out of bounds here.
    starts, ends, steps = zip(*bounds, strict=True)
    return g.op("Slice", x, *map(g.numbers, (starts, ends, axes, steps)))


@move(2)
def split(g):
    x = g.pick(has_axes)
    axis = axis_of(g, x)
    first = each(g.choice([lambda n: n // 2, lambda n: min(n, 1)]), x.shape[axis])
    parts = g.multi("Split", 2, x, g.numbers([first, each(lambda n, m: n - m, x.shape[axis], first)]), axis=axis)
    g.values.append(parts.pop(g.randrange(2)))
    return parts[0]


@move(3)
def pad(g):
    x = g.pick(lambda x: has_axes(x) and is_number(x))
    axes, mode = some_axes(g, x), g.choice(["constant", "constant", "edge", "reflect", "wrap"])
    # The CPU provider is right only for pads that are shorter than the axis, and are not mixed with cuts.
    need(mode == "constant" or all(volume(x.shape)))
    room = [min(x.shape[axis]) - 1 for axis in axes * 2]
    if mode == "constant":
        pads = [g.randint(-1 if n > 1 and all(volume(x.shape)) else 0, 2) for n in room]
    else:
        pads = [g.randint(0, min(n, 3)) for n in room]
    return g.op("Pad", x, g.numbers(pads), g.tensor([], x.dtype) if g.maybe() else None, g.numbers(axes), mode=mode)


@move(4)
def concat(g):
    x = g.pick(has_axes)
    axis = g.randrange(x.rank)

    def fits(y):
        return (
            y.dtype == x.dtype
            and y.rank == x.rank
            and all(i == axis or y.shape[i] == x.shape[i] for i in range(x.rank))
        )

    def part():
        return g.pick(fits) if g.maybe() else g.tensor([*x.shape[:axis], g.extent(), *x.shape[axis + 1 :]], x.dtype)

    parts = [x, *(part() for _ in range(g.randint(1, 3)))]
    return g.op("Concat", *g.sample(parts, len(parts)), axis=axis)


@move(2)
def repeat(g):
    x = g.pick()
    if x.rank and g.maybe():
        return g.op("Tile", x, g.numbers([g.extent() if g.maybe(0.15) else g.choice([1, 1, 2, 3]) for _ in x.shape]))
    shape = [g.extent() if n == fixed(1) else g.choice([n, fixed(1)]) for n in [fixed(1)] * g.maybe() + x.shape]
    return g.op("Expand", x, shape_tensor(g, x, shape))


@move(3)
def gather(g):
    x = g.pick(has_axes)
    axis, dtype = g.randrange(x.rank), g.choice([np.int32, np.int64])
    size = min(x.shape[axis])
    need(size)
    if g.maybe(0.7):
        indices = g.tensor([g.extent() for _ in range(g.randint(0, 2))], dtype, -size, size - 1)
        return g.op("Gather", x, indices, axis=axis)
    indices = g.tensor([*x.shape[:axis], g.extent(), *x.shape[axis + 1 :]], dtype, -size, size - 1)
    return g.op("GatherElements", x, indices, axis=axis)


@move(1)
def positions(g):
    x = g.pick(has_axes)
    if g.maybe():
        return g.op("Trilu", x, g.tensor([], np.int64, -2, 2), upper=g.randrange(2))
    length = g.op("Gather", g.op("Shape", x), g.tensor([], np.int64, -1, -1))
    steps = g.op("Range", g.tensor([], np.int64, 0, 0), length, g.tensor([], np.int64, 1, 1))
    return g.op("Add", x, g.op("Cast", steps, to=helper.np_dtype_to_tensor_dtype(x.dtype)))
