"""RNN, GRU, LSTM and DynamicQuantizeLSTM."""

import numpy as np
import pytest

from harness import CONTRIB, FUSED, PROVIDER_ERRORS, Graph, Session, integers, normal, reference, uniform

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def weights(op, directions, hidden, dtype=np.float32):
    columns = GATES[op] * hidden
    shapes = (columns, FEATURES), (columns, hidden), (2 * columns,)
    return [normal((directions, *shape), dtype, scale=hidden**-0.5) for shape in shapes]


def layer(graph, op, *inputs, **attributes):
    return graph.multi(op, 3 if op == "LSTM" else 2, *inputs, **attributes)


def feed(steps, lengths, directions, hidden):
    h, c = normal((2, directions, len(lengths), hidden))
    return {"x": normal((steps, len(lengths), FEATURES)), "lengths": np.int32(lengths), "h": h, "c": c}


@pytest.mark.parametrize(
    ("op", "direction", "attributes"),
    [
        ("RNN", "bidirectional", {"clip": 0.7}),
        ("GRU", "bidirectional", {}),
        ("GRU", "reverse", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", "bidirectional", {"clip": 0.7}),
        ("LSTM", "forward", {"input_forget": 1}),
    ],
)
def test_every_input(op, direction, attributes):
    directions = 2 if direction == "bidirectional" else 1
    graph = Graph(feed(5, [5, 2, 0], directions, 6), feed(3, [1, 3, 2, 2, 3], directions, 6))
    extra = ("c", normal((directions, 18))) if op == "LSTM" else ()
    inputs = "x", *weights(op, directions, 6), "lengths", "h", *extra
    session = graph.assert_matches_cpu(*layer(graph, op, *inputs, hidden_size=6, direction=direction, **attributes))
    assert session.counts()["compiles"] == 1


@pytest.mark.parametrize("debug", ["", "no_subgroups"])
def test_a_wide_layer_takes_one_dispatch_a_step(debug):
    graph = Graph({"x": normal((2, 1, FEATURES))}, {"x": normal((4, 35, FEATURES))})
    outputs = layer(graph, "LSTM", "x", *weights("LSTM", 2, 132)[:2], hidden_size=132, direction="bidirectional")
    session = graph.assert_matches_cpu(*outputs, options={"debug": debug})
    assert sum(dispatch["kernel"].startswith("recurrence") for dispatch in session.dispatches()) == 1 + 4


@pytest.mark.parametrize(
    ("op", "hidden", "dtype", "debug"),
    [("LSTM", 128, np.float16, ""), ("GRU", 37, np.float32, "no_subgroups,minimum_limits")],
)
def test_a_narrow_layer_takes_many_steps_in_a_dispatch(op, hidden, dtype, debug):
    graph = Graph({"x": normal((131, 2, FEATURES), dtype), "lengths": np.int32([131, 70])})
    inputs = "x", *weights(op, 2, hidden, dtype), "lengths"
    outputs = layer(graph, op, *inputs, hidden_size=hidden, direction="bidirectional")
    session = graph.assert_matches_cpu(*outputs, options={"debug": f"{debug},canaries"})
    assert sum(kernel.startswith("recurrence.resident") for kernel in session.kernels()) == 3


def test_a_new_length_needs_no_new_shader():
    graph = Graph({"x": normal((7, 1, FEATURES))}, {"x": normal((9, 1, FEATURES))})
    session = Session(graph.model(*layer(graph, "GRU", "x", *weights("GRU", 1, 8), hidden_size=8)))
    session.run(None, graph.feeds[0])
    before = session.counts()
    session.run(None, graph.feeds[1])
    assert [session.counts()[key] for key in ("compiles", "pipelines")] == [1, before["pipelines"]]


@pytest.mark.parametrize(
    ("op", "activations", "alphas", "betas"),
    [
        ("LSTM", ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"], [0.3, 0.1, 0.8], [0.4, 2.0]),
        ("GRU", ["Softplus", "Affine", "ThresholdedRelu", "Relu"], [0.2, 0.1], [0.3]),
        ("RNN", ["Tanh", "LeakyRelu"], [0.3], [0.0]),
    ],
)
def test_activations(op, activations, alphas, betas):
    graph = Graph({"x": normal((3, 2, FEATURES), scale=0.5)})
    attributes = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    outputs = layer(graph, op, "x", *weights(op, 2, 4), hidden_size=4, direction="bidirectional", **attributes)
    graph.assert_matches_cpu(*outputs)


@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_batch_first_layout(op):
    """The CPU provider has only the other layout."""
    given, constants = feed(4, [4, 1, 3], 2, 6), weights(op, 2, 6)

    def build(values, layout):
        graph = Graph(values)
        states = ("h", "c") if op == "LSTM" else ("h",)
        settings = {"hidden_size": 6, "direction": "bidirectional", "layout": layout}
        return graph, layer(graph, op, "x", *constants, "lengths", *states, **settings)

    graph, outputs = build(given, 0)
    y, *last = reference(graph.model(*outputs), [given])[0]
    graph, outputs = build({k: v if k == "lengths" else v.swapaxes(0, 1).copy() for k, v in given.items()}, 1)
    graph.assert_matches_cpu(*outputs, expect=lambda **_: [y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in last)])


def test_float16_with_an_epilogue():
    graph = Graph({"x": normal((20, 3, FEATURES), np.float16)})
    y = graph.op("RNN", "x", *weights("RNN", 1, 16, np.float16), hidden_size=16)
    session = graph.assert_matches_cpu(graph.op("Relu", y), options=FUSED)
    assert "Relu" in session.dispatches()[-1]["ops"]
    assert session.dispatches()[-1]["kernel"].startswith("recurrence")


def test_float64_with_fed_weights():
    def expect(x, w, r, b):
        states = [np.zeros((2, 4))]
        for row in x:
            states.append(np.tanh(row @ w[0].T + states[-1] @ r[0].T + b[0, :4] + b[0, 4:]))
        return [np.array(states[1:])[:, None], states[-1][None]]

    graph = Graph(
        dict(zip("xwrb", [normal((3, 2, FEATURES), np.float64), *weights("RNN", 1, 4, np.float64)], strict=True))
    )
    graph.assert_matches_cpu(*layer(graph, "RNN", *"xwrb", hidden_size=4), expect=expect)


def test_no_steps_and_no_rows():
    graph = Graph(*({"x": normal((steps, rows, FEATURES))} for steps, rows in ((0, 2), (3, 0))))
    outputs = layer(graph, "GRU", "x", *weights("GRU", 1, 4), hidden_size=4)
    shapes = lambda x: [(len(x), 1, x.shape[1], 4), (1, x.shape[1], 4)]  # noqa: E731
    graph.assert_matches_cpu(*outputs, expect=lambda x: [np.zeros(shape, np.float32) for shape in shapes(x)])


def test_bad_inputs():
    graph = Graph(feed(2, [1, 2], 1, 4), feed(3, [1], 1, 4))
    session = Session(graph.model(*layer(graph, "RNN", "x", *weights("RNN", 1, 4), "lengths", "h", hidden_size=4)))
    good = graph.feeds[0]
    for lengths in ([1, 3], [-1, 1], [1]):
        with pytest.raises(PROVIDER_ERRORS, match="sequence_lens"):
            session.run(None, good | {"lengths": np.int32(lengths)})
    with pytest.raises(PROVIDER_ERRORS, match="initial state"):
        session.run(None, good | {"h": normal((1, 3, 4))})


@pytest.mark.parametrize(("dtype", "per_column"), [(np.int8, True), (np.uint8, False)])
def test_dynamic_quantize_lstm(dtype, per_column):
    zero = 0 if dtype == np.int8 else 64
    w, r = (integers((2, rows, 32), zero - 60, zero + 60, dtype) for rows in (FEATURES, 8))
    shape = (2, 32) if per_column else (2,)
    scaling = [x for _ in "wr" for x in (uniform(shape, 0.005, 0.01), np.full(shape, zero, dtype))]
    graph = Graph(feed(4, [4, 2, 3], 2, 8))
    lengths = "lengths" if per_column else None
    inputs = "x", w, r, normal((2, 64)), lengths, "h", "c", normal((2, 24)), *scaling
    settings = {"domain": CONTRIB, "hidden_size": 8, "direction": "bidirectional"}
    graph.assert_matches_cpu(*graph.multi("DynamicQuantizeLSTM", 3, *inputs, **settings))
