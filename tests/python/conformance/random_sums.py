"""The moves that combine many elements: reductions, norms, products and windows."""

import math

import numpy as np
from random_graph import fixed, is_fixed, volume
from random_operands import axis_of, has_axes, is_float, is_number, move, partner, some_axes
from random_oracle import need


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
    # The standard does not say whether padding is multiplied, which an infinite weight would show.
    w = g.tensor([*map(fixed, shape + kernel)], x.dtype, -1, 1, constant_chance=0.85, edges=[])
    bias = [g.tensor([fixed(features)], x.dtype)] if g.maybe() else []
    gain = channels // group * math.prod(kernel)
    return g.op("ConvTranspose" if transposed else "Conv", x, w, *bias, group=group, gain=gain, **attributes)


@move(3)
def pool(g):
    x = image(g)
    op = g.choice(["MaxPool", "AveragePool", "GlobalAveragePool"])
    return g.op(op, x, rounds=op != "MaxPool", **({} if op.startswith("Global") else window(g, x)))
