"""The moves that grow a random graph. Each adds a node or a few, and returns the new value."""

import math

import numpy as np
from onnx import helper
from random_graph import FEEDS, RandomGraph, Unfit, each, fixed, is_fixed, need, volume

MOVES = []


def move(weight):
    return lambda function: MOVES.extend([function] * weight) or function


def is_float(x):
    return x.dtype.kind == "f"


def is_number(x):
    return x.dtype.kind != "b"


def has_axes(x):
    return x.rank > 0


def axis_of(g, x):
    return g.randrange(-x.rank, x.rank)


def some_axes(g, x):
    return [axis - x.rank * g.maybe(0.3) for axis in g.sample(range(x.rank), g.randint(1, min(x.rank, 3)))]


def broadcasts(x, y):
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for a, b in pairs for m, n in zip(a, b, strict=True))


def partner(g, x, dtype=None, exact=False):
    """An old or a new value that broadcasts with x."""
    dtype = x.dtype if dtype is None else dtype
    old = [y for y in g.values if y.dtype == dtype and broadcasts(x, y) and not (exact and y.error)]
    if old and g.maybe(0.55):
        return g.choice(old)
    shape = [g.extent() if n == fixed(1) else fixed(1) if g.maybe(0.3) else n for n in x.shape]
    if g.maybe(0.1):  # An axis that broadcasts on some runs only.
        shape = [tuple(g.choice([1, size]) for size in n) for n in shape]
    return g.tensor(shape[g.randint(0, x.rank) * g.maybe() :], dtype)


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
    need(dtype.kind == "f" or (not x.error and x.largest < 128))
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


@move(5)
def reduce(g):
    x = g.pick(lambda x: has_axes(x) and is_number(x))
    axes, keepdims = some_axes(g, x), int(g.maybe(0.6))
    op = g.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ArgMax", "CumSum"])
    terms = volume([x.shape[axis] for axis in axes])
    # The CPU provider does not count negative axes from the end of an empty tensor.
    axes = axes if all(volume(x.shape)) else [axis % x.rank for axis in axes]
    if op == "CumSum":
        return g.op(op, x, g.tensor([], np.int64, axes[0], axes[0]), reverse=g.randrange(2), gain=max(terms))
    need(op == "ReduceSum" or all(terms))
    if op == "ArgMax":
        need(not x.error)
        return g.op(op, x, axis=axes[0], keepdims=keepdims)
    need(op != "ReduceMean" or is_float(x))
    gain = max(terms) if op == "ReduceSum" else 1
    return g.op(op, x, g.numbers(axes), keepdims=keepdims, gain=gain, rounds=op == "ReduceMean")


@move(3)
def softmax(g):
    x = g.pick(lambda x: has_axes(x) and is_float(x))
    axis = g.choice([-1, axis_of(g, x)])
    if g.maybe(0.7):
        return g.op(g.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=axis, rounds=True, gain=2)
    need(all(x.shape[axis]) and x.dtype == np.float32)
    axes = g.numbers([axis % x.rank])
    e = g.op("Exp", g.op("Sub", x, g.op("ReduceMax", x, axes)), rounds=True)
    g.values += [e] * g.maybe(0.3)
    return g.op("Div", e, g.op("ReduceSum", e, axes, gain=max(x.shape[axis])))


@move(3)
def norm(g):
    x = g.pick(lambda x: has_axes(x) and is_float(x) and x.largest <= 16)
    if g.maybe(0.4):
        axis = axis_of(g, x)
        scale, bias = (g.tensor(x.shape[axis:], x.dtype, -2, 2, constant_chance=0.8) for _ in range(2))
        return g.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=1.0, rounds=True, gain=8)
    axes = [axis % x.rank for axis in g.choice([[-1], some_axes(g, x)])]
    need(x.dtype == np.float32 and all(volume([x.shape[axis] for axis in axes])))
    centred = g.op("Sub", x, g.op("ReduceMean", x, g.numbers(axes), rounds=True)) if g.maybe() else x
    variance = g.op("ReduceMean", g.op("Mul", centred, centred, gain=centred.largest), g.numbers(axes), rounds=True)
    spread = g.op("Sqrt", g.op("Add", variance, g.tensor([], x.dtype, 1, 1, constant_chance=1)), rounds=True)
    g.values += [y for y in (centred, variance, spread) if g.maybe(0.2)]
    return g.op("Div", centred, spread, gain=math.sqrt(centred.largest) + 1)


def multiply(g, a, b):
    return g.op("MatMul", a, b, gain=max(a.shape[-1]) * max(a.largest, b.largest))


@move(5)
def matmul(g):
    x = g.pick(lambda x: has_axes(x) and is_number(x))
    need(all(volume(x.shape)) or x.rank == 2)  # The CPU provider leaves some empty sums unwritten.
    if x.rank > 1 and g.maybe(0.2):
        swapped = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        return multiply(g, *g.sample([x, swapped], 2))
    batch = [g.choice([n, n, fixed(1)]) for n in x.shape[:-2]] if g.maybe() else []
    if g.maybe(0.7):
        shape = [*batch, x.shape[-1], g.extent()] if g.maybe(0.9) else x.shape[-1:]
        need(all(x.shape[-1]) or len(shape) == 2)
        return multiply(g, x, g.tensor(shape, x.dtype, -2, 2, constant_chance=0.7))
    return multiply(g, g.tensor([*batch, g.extent(), x.shape[-min(x.rank, 2)]], x.dtype, -2, 2), x)


@move(2)
def attention(g):
    q = g.pick(lambda x: x.rank > 1 and is_float(x) and all(volume(x.shape)))
    batch, keys = [g.choice([n, n, fixed(1)]) for n in q.shape[:-2]], g.extent()
    need(all(keys))
    scores = multiply(g, q, g.tensor([*batch, q.shape[-1], keys], q.dtype, -1, 1, constant_chance=0.1))
    masked = g.op("Add", scores, partner(g, scores)) if g.maybe() else scores
    weights = g.op("Softmax", masked, rounds=True, gain=2)
    g.values += [y for y in (scores, weights) if g.maybe(0.15)]
    v = g.tensor([*batch, weights.shape[-1], g.choice([q.shape[-1], g.extent()])], q.dtype, -2, 2, constant_chance=0.1)
    return g.op("MatMul", weights, v, gain=8)


def window(g, x):
    kernel = [g.choice([1, 2, 3, 3]) for _ in x.shape[2:]]
    pads = [g.randrange(size) for size in kernel * 2]
    dilations = [2 if g.maybe(0.15) else 1 for _ in kernel]
    for axis, extent in enumerate(x.shape[2:]):
        need(min(extent) >= max((kernel[axis] - 1) * dilations[axis] + 1 - pads[axis], dilations[axis]))
    return {
        "kernel_shape": kernel,
        "pads": pads,
        "dilations": dilations,
        "strides": g.choices([1, 1, 2], k=len(kernel)),
    }


def is_image(x):
    return 3 <= x.rank <= 5 and is_float(x) and all(volume(x.shape[1:]))


def image(g):
    if not any(map(is_image, g.values)):
        extents = [g.extent() for _ in range(g.choice([1, 2, 2, 2, 3]))]
        shape = [g.choice([fixed(1), g.extent()]), fixed(g.choice([1, 3, 4, 8, 16])), *extents]
        g.values.append(g.tensor(shape, g.float_type(), constant_chance=0))
    return g.pick(is_image)


@move(6)
def convolution(g):
    x = image(g)
    need(is_fixed(x.shape[1]))
    channels, attributes = x.shape[1][0], window(g, x)
    group = g.choice([1, 1, channels, math.gcd(channels, 2)])
    features, kernel = group * g.choice([1, 2, 3, 8]), attributes["kernel_shape"]
    transposed = g.maybe(0.2)
    shape = [channels, features // group] if transposed else [features, channels // group]
    w = g.tensor([*map(fixed, shape + kernel)], x.dtype, -1, 1, constant_chance=0.85)
    bias = [g.tensor([fixed(features)], x.dtype)] if g.maybe() else []
    gain = channels // group * math.prod(kernel)
    return g.op("ConvTranspose" if transposed else "Conv", x, w, *bias, group=group, gain=gain, **attributes)


@move(3)
def pool(g):
    x = image(g)
    op = g.choice(["MaxPool", "AveragePool", "GlobalAveragePool"])
    return g.op(op, x, rounds=op != "MaxPool", **({} if op.startswith("Global") else window(g, x)))


@move(1)
def data_dependent_shape(g):
    x = g.pick(has_axes)
    axis = g.randrange(x.rank)
    return g.op("Compress", x, g.op("Not", g.tensor([x.shape[axis]], np.dtype(bool))), axis=axis)


@move(1)
def declined(g):
    x = g.pick(lambda x: x.dtype == np.float32 and has_axes(x) and all(volume(x.shape)))
    y = g.op("Scaler", x, scale=[-1.0], offset=[1.0], domain="ai.onnx.ml")
    g.declines = True
    return y


def random_graph(seed):
    """Gives the graph and its outputs: the last value, and some of the others."""
    g = RandomGraph(seed)
    size = g.randint(3, 20)
    # A graph that draws from only some of the moves has longer runs of related nodes.
    narrowness = g.choice([0.2, 0.5, 0.75])
    left_out = {function for function in dict.fromkeys(MOVES) if g.maybe(narrowness)}
    moves = [function for function in MOVES if function not in left_out] or MOVES
    for attempt in range(300):
        try:
            y = (g.choice(moves) if g.values and attempt % 40 else new_input)(g)
        except Unfit:
            continue
        # Most graphs would soon be empty otherwise.
        if sum(map(bool, volume(y.shape))) > FEEDS // 4 or g.maybe(0.2):
            g.values.append(y)
        if len(g.values) > size:
            break
    share = g.choice([0, 0, 0.1, 0.4])
    read = {name for node in g.graph.body().node for name in node.input}
    outputs = [y for y in g.values if y.name not in read or y is g.values[-1] or g.maybe(share)]
    return g, list({y.name: y for y in outputs}.values())
