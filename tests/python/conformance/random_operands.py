"""What the moves that grow a random graph share: their weights, and ways to draw operands and axes."""

from random_graph import fixed


def move(weight):
    """Marks a function that adds a node or a few, and returns the new value. It is drawn in proportion to `weight`."""

    def mark(function):
        function.weight = weight
        return function

    return mark


def is_float(x):
    return x.is_float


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
