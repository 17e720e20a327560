"""A graph that grows at random. Each node runs on the CPU provider as it is added, so shapes and values are known.

An extent is a tuple with one number for each feed. Most data are small whole numbers, so that most values are exact and
can be compared exactly, also after a comparison or a cast. The others carry a bound on their rounding error.

Some graphs also have values on the edges of arithmetic. Those pass exactly through moves and float32 arithmetic. What
rounds them in any other way is a final value, which is an output with a bound for each element, and has no readers.
"""

import dataclasses
import functools
import math
import random

import numpy as np
from random_bounds import (
    DEFINITIONS,
    EDGES,
    FINITE_EDGES,
    PRODUCTS,
    ROUNDING,
    SUMS,
    function_bounds,
    has_subnormals,
    sum_bounds,
)
from random_oracle import MOST_ELEMENTS, OPSET, need, run_alone, stored, widened

from harness import BFLOAT16, Graph

FEEDS = 4
LARGEST = 2000  # float16 holds all whole numbers up to here.
LARGEST_ERROR = 0.1
# A graph draws its extents from one of these: small, in whole vectors, across tiles, or long enough to be split.
SIZES = [[1, 2, 3, 4, 6], [1, 2, 3, 5, 7], [1, 2, 4, 8, 16], [1, 3, 8, 32, 70], [1, 4, 33, 130], [1, 2, 3, 8, 2100]]
FLOATS = [
    *[[np.float32]] * 4,
    *[[np.float16], [np.float32, np.float16]] * 2,
    [BFLOAT16],
    [np.float32, BFLOAT16, np.float16],
]
# The standard does not say what these make of NaN, and the CPU provider starts MaxPool from the lowest finite number.
ONLY_FINITE = {"ReduceMax", "ReduceMin", "ArgMax", "MaxPool", "Scaler"}
NEVER_ON_EDGES = {"Softmax", "LogSoftmax", "LayerNormalization"}


def fixed(number):
    return (number,) * FEEDS


def is_fixed(extent):
    return len(set(extent)) == 1


def each(function, *extents):
    return tuple(map(function, *extents))


def volume(shape):
    return tuple(math.prod(extent[run] for extent in shape) for run in range(FEEDS))


def _same(a, b):
    return np.array_equal(a, b, equal_nan=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: list
    error: float = 0
    bounds: list | None = None  # Of a final value, for each run.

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
    def is_float(self):
        return self.dtype.name in ROUNDING

    @functools.cached_property
    def largest(self):
        return np.max([np.abs(array.astype(np.float64)).max(initial=0) for array in self.arrays])

    @functools.cached_property
    def on_edges(self):
        if self.error or not self.is_float:
            return False
        return not (self.largest <= LARGEST and all(np.all(x == np.rint(x)) for x in map(widened, self.arrays)))


class RandomGraph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.graph = Graph(*[{}] * FEEDS, opset=OPSET)
        self.values = []  # Those that later nodes may read.
        self.declines = False
        self._data = np.random.RandomState(seed)
        self._sizes = self.choice(SIZES)
        self._recency = self.choice([0.5, 0.8, 0.95])
        self._floats = self.choice(FLOATS)
        self._edge_chance = self.choice([0, 0, 0, 0.2, 0.6])
        self.rounds_products = self.maybe(0.3)  # Whether it runs with precision=fp16.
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

    def source(self, arrays, *, constant_chance, unnamed_chance=0.08):
        """A constant, if the arrays allow it and chance has it, and otherwise an input."""
        if all(_same(widened(array), widened(arrays[0])) for array in arrays) and self.maybe(constant_chance):
            return Value(self.graph.constant(arrays[0]), arrays)
        value = Value(f"x{len(self.graph.feeds[0])}", arrays)
        shape = [n[0] if is_fixed(n) else "n" + "_".join(map(str, n)) for n in value.shape]
        self.graph.input(value.name, value.dtype, [None if self.maybe(unnamed_chance) else n for n in shape])
        for feed, array in zip(self.graph.feeds, arrays, strict=True):
            feed[value.name] = array
        return value

    def tensor(self, shape, dtype, low=-4, high=4, *, constant_chance=0.5, edges=None):
        """Whole numbers from `low` to `high`, mixed with the `edges`. By default, chance decides on those."""
        need(max(volume(shape)) <= MOST_ELEMENTS)
        low, high = (0, 1) if dtype == np.bool_ else (low, high)
        shapes = [[extent[run] for extent in shape] for run in range(FEEDS)]
        arrays = [np.asarray(self._data.randint(low, high + 1, sizes)) for sizes in shapes]
        if edges is None and np.dtype(dtype).name in ROUNDING and low < high and self.maybe(self._edge_chance):
            edges = self.choice([EDGES, FINITE_EDGES, self.sample(EDGES, 2)])
        if edges:
            share = self.choice([0.02, 0.3, 1])
            arrays = [np.where(self._data.rand(*x.shape) < share, self._data.choice(edges, x.shape), x) for x in arrays]
        arrays = [array.astype(dtype) for array in arrays]
        if all(map(is_fixed, shape)) and self.maybe(constant_chance):
            return self.source(arrays[:1] * FEEDS, constant_chance=1)
        return self.source(arrays, constant_chance=0)

    def numbers(self, items, **chances):
        """An int64 list of numbers and extents."""
        items = [fixed(item) if isinstance(item, int) else item for item in items]
        arrays = [np.int64([item[run] for item in items]) for run in range(FEEDS)]
        return self.source(arrays, constant_chance=0.93, **chances)

    def pick(self, fits=lambda value: True):
        """A value, most often a recent one."""
        fitting = [value for value in self.values if fits(value)]
        need(fitting)
        return fitting[-1] if self.maybe(self._recency) else self.choice(fitting)

    def multi(self, op_type, count, *inputs, rounds=False, gain=1, definition=None, bound=None, **attributes):
        """Adds a node. It `rounds` unless whole operands give exact results, and multiplies errors by `gain`.

        With a `bound` on each element's error, its results are final.
        """
        given = [x for x in inputs if x and op_type != "Shape"]
        on_edges = any(x.on_edges for x in given)
        need(not any(x.bounds or (x.error and (on_edges or bound)) for x in given))
        if on_edges:
            need(op_type not in NEVER_ON_EDGES)
            need(op_type not in ONLY_FINITE or all(np.isfinite(x.largest) for x in given))
            definition = definition or DEFINITIONS.get(op_type)
        operands = [x and x.arrays for x in inputs]
        results = []
        for exact in run_alone(op_type, count, operands, attributes, definition):
            y = Value("", stored(exact, op_type, operands, attributes))
            need(all(array.ndim == y.rank <= 6 and array.size <= MOST_ELEMENTS for array in y.arrays))
            if bound:
                accuracy = {"bounds": [bound] * FEEDS}
            elif not on_edges:
                accuracy = {"error": self._error(op_type, given, y, rounds, gain)}
            elif op_type in SUMS:
                halves = self.rounds_products
                accuracy = {"bounds": sum_bounds(op_type, operands, attributes, y.arrays, rounds_operands=halves)}
            else:
                accuracy = {"bounds": function_bounds(op_type, y.arrays) if rounds else None}
            # A reader that is fused with the node would see what storing it rounds away.
            lossy = op_type != "Cast" and not all(map(_same, map(widened, y.arrays), exact))
            if not any(accuracy.values()):
                need(not has_subnormals(exact))
                accuracy = {"bounds": [0] * FEEDS if lossy else None}
            results.append(dataclasses.replace(y, **accuracy))
        names = self.graph.multi(op_type, count, *(x and x.name for x in inputs), **attributes)
        return [dataclasses.replace(y, name=name) for name, y in zip(names, results, strict=True)]

    def _error(self, op_type, inputs, y, rounds, gain):
        need(y.largest <= LARGEST)
        halved = self.rounds_products and op_type in PRODUCTS
        inherited = gain * sum(x.error + halved * ROUNDING["float16"] * x.largest for x in inputs if x.error)
        error = inherited + ROUNDING[y.dtype.name] * max(y.largest, 1) if rounds or inherited else 0
        need(error <= LARGEST_ERROR)
        return error

    def op(self, op_type, *inputs, **settings):
        return self.multi(op_type, 1, *inputs, **settings)[0]
