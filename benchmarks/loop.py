"""Times a Loop of 200 small turns, each one step of a recurrent layer, beside the CPU provider."""

import functools

import numpy as np
from onnx import numpy_helper, parser

from benchmarks.checks import PRECISIONS, checked_error, cpu_session
from onnxruntime_ep_vulkan._measure import measure, open_session

TURNS, WIDTH = 200, 256
_TEXT = """
<ir_version: 10, opset_import: ["" : 20]>
model (float[{turns}, {width}] rows, float[{width}] start) => (float[{width}] last)
<bool yes = {{1}}, int64 zero = {{0}}> {{
    shape = Shape(rows)
    turns = Gather(shape, zero)
    last = Loop(turns, yes, start) <body = step (int64 i, bool go, float[{width}] state)
        => (bool on, float[{width}] new) {{
        on = Identity(go)
        mixed = MatMul(state, weight)
        row = Gather(rows, i)
        sum = Add(mixed, row)
        new = Tanh(sum)
    }}>
}}
"""


def main() -> None:
    random = np.random.default_rng(0)
    weight = random.standard_normal((WIDTH, WIDTH), np.float32) * WIDTH**-0.5 / 2
    feeds = {"rows": random.standard_normal((TURNS, WIDTH), np.float32), "start": np.zeros(WIDTH, np.float32)}
    for kind, turns in (("fixed", TURNS), ("free", "length")):
        model = parser.parse_model(_TEXT.format(turns=turns, width=WIDTH))
        model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
        sessions = (
            open_session(model.SerializeToString(), {}, cpu_fallback=False),
            cpu_session(model.SerializeToString()),
        )
        ours, theirs = (functools.partial(session.run, None, feeds) for session in sessions)
        checked_error(ours()[0], theirs()[0], PRECISIONS["float32"].tolerance)
        print(f"a {kind} count: {measure(ours, 0.5).median_ms:.3f} ms, CPU {measure(theirs, 0.5).median_ms:.3f}")


if __name__ == "__main__":
    main()
