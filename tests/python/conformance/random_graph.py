"""A graph that grows at random. Each node runs on the CPU provider as it is added, so shapes and values are known.

An extent is a tuple with one number for each feed. The data are small whole numbers, so that most values are exact and
can be compared exactly, also after a comparison or a cast. The others carry a bound on their rounding error.
"""

import dataclasses
import math
import random

import numpy as np
import onnxruntime as ort

from harness import Graph

FEEDS = 4
MOST_ELEMENTS = 40_000
LARGEST = 2000  # float16 holds all whole numbers up to here.
LARGEST_ERROR = 0.1
BROADCASTING = {"Add", "Sub", "Mul", "Max", "Min", "And", "Or", "Xor", "Less", "Equal", "GreaterOrEqual", "Where"}
ROUNDING = {"float16": 2e-3, "float32": 2e-5}
# A graph draws its extents from one of these: small, in whole vectors, across tiles, or long enough to be split.
SIZES = [[1, 2, 3, 4, 6], [1, 2, 3, 5, 7], [1, 2, 4, 8, 16], [1, 3, 8, 32, 70], [1, 4, 33, 130], [1, 2, 3, 8, 2100]]


class Unfit(Exception):
    """The node that was drawn does not suit its operands."""


def need(condition):
    if not condition:
        raise Unfit


def fixed(number):
    return (number,) * FEEDS


def is_fixed(extent):
    return len(set(extent)) == 1


def each(function, *extents):
    return tuple(map(function, *extents))


def volume(shape):
    return tuple(math.prod(extent[run] for extent in shape) for run in range(FEEDS))


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: list
    error: float = 0

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def shape(self):
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def largest(self):
        return max(np.abs(array.astype(np.float64)).max(initial=0) for array in self.arrays)


def _result_size(op_type, arrays, attributes):
    """Of the operators whose result can be far larger than their operands, so that it is never computed."""
    match op_type, arrays:
        case "Gather", [x, indices]:
            return x.size // max(x.shape[attributes.get("axis", 0)], 1) * indices.size
        case "Tile", [x, repeats]:
            return x.size * math.prod(repeats.tolist())
        case "Expand", [x, shape]:
            return math.prod(np.broadcast_shapes(x.shape, shape.tolist()))
        case "MatMul", [a, b] if min(a.ndim, b.ndim) > 1:
            return math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
    return math.prod(np.broadcast_shapes(*(x.shape for x in arrays))) if op_type in BROADCASTING else 0


def _run_alone(op_type, inputs, count, attributes):
    feeds = [{x.name: x.arrays[run] for x in inputs if x} for run in range(FEEDS)]
    try:
        sizes = [_result_size(op_type, [x.arrays[run] for x in inputs if x], attributes) for run in range(FEEDS)]
    except ValueError as error:
        raise Unfit from error
    need(max(sizes) <= MOST_ELEMENTS)
    graph = Graph(*feeds)
    model = graph.model(*graph.multi(op_type, count, *(x and x.name for x in inputs), **attributes))
    # The operands' names must not meet the outputs'.
    for index in range(count):
        model.graph.node[0].output[index] = model.graph.output[index].name = f"result{index}"
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return list(zip(*(session.run(None, feed) for feed in feeds), strict=True))
    except Exception as error:
        raise Unfit from error


class RandomGraph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.graph = Graph(*[{}] * FEEDS)
        self.values = []  # Those that later nodes may read.
        self.declines = False
        self._data = np.random.RandomState(seed)
        self._sizes = self.choice(SIZES)
        self._recency = self.choice([0.5, 0.8, 0.95])
        self._floats = self.choice([[np.float32], [np.float32], [np.float16], [np.float32, np.float16]])
        sizes = [*self._sizes, 0] if self.maybe(0.4) else self._sizes
        self._symbols = [tuple(self.choices(sizes, k=FEEDS)) for _ in range(self.choice([0, 1, 2, 3]))]

    def maybe(self, chance=0.5):
        return self.random() < chance

    def extent(self):
        if self._symbols and self.maybe(0.4):
            return self.choice(self._symbols)
        return fixed(0 if self.maybe(0.01) else self.choice(self._sizes))

    def float_type(self):
        return np.dtype(self.choice(self._floats))

    def any_type(self):
        return self.float_type() if self.maybe(0.7) else np.dtype(self.choice([np.int32, np.int64, np.int8, bool]))

    def source(self, arrays, *, constant_chance):
        """A constant, if the arrays allow it and chance has it, and otherwise an input."""
        if all(np.array_equal(array, arrays[0]) for array in arrays) and self.maybe(constant_chance):
            return Value(self.graph.constant(arrays[0]), arrays)
        value = Value(f"x{len(self.graph.feeds[0])}", arrays)
        shape = [n[0] if is_fixed(n) else "n" + "_".join(map(str, n)) for n in value.shape]
        self.graph.input(value.name, value.dtype, [None if self.maybe(0.08) else n for n in shape])
        for feed, array in zip(self.graph.feeds, arrays, strict=True):
            feed[value.name] = array
        return value

    def tensor(self, shape, dtype, low=-4, high=4, *, constant_chance=0.5):
        """Whole numbers from `low` to `high`."""
        need(max(volume(shape)) <= MOST_ELEMENTS)
        low, high = (0, 1) if dtype == np.bool_ else (low, high)
        shapes = [[extent[run] for extent in shape] for run in range(FEEDS)]
        arrays = [np.asarray(self._data.randint(low, high + 1, sizes)).astype(dtype) for sizes in shapes]
        if all(map(is_fixed, shape)) and self.maybe(constant_chance):
            return self.source(arrays[:1] * FEEDS, constant_chance=1)
        return self.source(arrays, constant_chance=0)

    def numbers(self, items):
        """An int64 list of numbers and extents."""
        items = [fixed(item) if isinstance(item, int) else item for item in items]
        return self.source([np.int64([item[run] for item in items]) for run in range(FEEDS)], constant_chance=0.93)

    def pick(self, fits=lambda value: True):
        """A value, most often a recent one."""
        fitting = [value for value in self.values if fits(value)]
        need(fitting)
        return fitting[-1] if self.maybe(self._recency) else self.choice(fitting)

    def multi(self, op_type, count, *inputs, rounds=False, gain=1, **attributes):
        """Adds a node. It `rounds` unless whole operands give exact results, and multiplies errors by `gain`."""
        results = [Value("", list(arrays)) for arrays in _run_alone(op_type, inputs, count, attributes)]
        inherited = 0 if op_type == "Shape" else gain * sum(x.error for x in inputs if x)
        errors = []
        for y in results:
            need(all(array.ndim == y.rank <= 6 and array.size <= MOST_ELEMENTS for array in y.arrays))
            need(y.largest <= LARGEST)
            errors.append(inherited + ROUNDING[y.dtype.name] * max(y.largest, 1) if rounds or inherited else 0)
            need(errors[-1] <= LARGEST_ERROR)
        names = self.graph.multi(op_type, count, *(x and x.name for x in inputs), **attributes)
        return [Value(name, y.arrays, error) for name, y, error in zip(names, results, errors, strict=True)]

    def op(self, op_type, *inputs, **settings):
        return self.multi(op_type, 1, *inputs, **settings)[0]
