"""Loop, which is unrolled. Before ONNX Runtime 1.30 the runtime drives it, while its tensors stay on the device."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper
from provider_models import declined_ops, on_cpu, partition_sizes

from harness import (
    HOST_PROVIDER,
    PASSES_CAPTURES,
    PROVIDER_ERRORS,
    Graph,
    Session,
    assert_close,
    both_providers,
    normal,
    on_device,
    reference,
)

unrolled = pytest.mark.skipif(not PASSES_CAPTURES, reason="an older runtime drives the loop itself")


def loop_body(graph, shape, prefix=""):
    body = graph.child()
    inputs = ("turn", np.int64, []), ("go_on", bool, []), ("total", np.float32, shape)
    return body, *(body.input(prefix + name, dtype, dimensions) for name, dtype, dimensions in inputs)


def counted(*trips, shape=(80,)):
    return Graph(*({"x": normal(shape), "trips": n} for n in trips))


def growing(graph, shape):
    """Appends a row in each turn, as Mask R-CNN pastes its masks."""
    body, turn, go_on, total = loop_body(graph, [None, *shape[1:]])
    row = body.op("Mul", "x", body.op("Cast", turn, to=TensorProto.FLOAT))
    return graph.op("Loop", "trips", True, "x", body=body.body(go_on, body.op("Concat", total, row, axis=0)))


def cost_of_run(session, feed):
    before = session.counts()
    session.run(None, feed)
    return {name: count - before[name] for name, count in session.counts().items()}


@pytest.mark.parametrize("condition", [True, None])
def test_body_reads_outer_values_and_constants(condition):
    graph = counted(3, 0, 1, -1)
    captured, weight = graph.op("Neg", "x"), graph.constant(normal(80))
    body, _, go_on, total = loop_body(graph, [80])
    step = body.body(go_on, body.op("Add", body.op("Mul", total, weight), captured))
    looped = graph.op("Loop", "trips", condition, "x", body=step)
    session = graph.assert_matches_cpu(graph.op("Add", looped, captured))
    assert partition_sizes(session) == ([3] if PASSES_CAPTURES else [1, 1, 2])
    assert declined_ops(session) == []


def test_trip_count_that_the_device_computes_and_a_constant_start():
    graph = Graph(*({"x": normal((n, 9))} for n in (4, 0, 2)))
    trips = graph.op("Gather", graph.op("Shape", "x"), 0)
    body, turn, go_on, total = loop_body(graph, [9])
    step = body.body(body.op("Identity", go_on), body.op("Add", total, body.op("Gather", "x", turn)))
    graph.assert_matches_cpu(graph.op("Loop", trips, True, normal(9), body=step))


def test_condition_only():
    graph = Graph(*({"x": np.float32([start, 2])} for start in (1, 500, 40)))
    body, _, _, total = loop_body(graph, [2])

    def is_small(g, x):
        return g.op("Less", g.op("ReduceSum", x, keepdims=0), 100.0)

    doubled = body.op("Add", total, total)
    step = body.body(is_small(body, doubled), doubled)
    graph.assert_matches_cpu(graph.op("Loop", None, is_small(graph, "x"), "x", body=step))


@pytest.mark.parametrize("shape", [(3,), (0, 2), (5, 300)])
def test_scan_outputs(shape):
    graph = counted(3, 0, 1, shape=shape)
    body, turn, go_on, total = loop_body(graph, shape)
    new = body.op("Add", total, "x")
    scanned = body.op("Neg", new), body.op("Less", new, 0.0), body.op("Identity", turn)
    outputs = graph.multi("Loop", 4, "trips", True, "x", body=body.body(go_on, new, *scanned))
    graph.assert_matches_cpu(*outputs, graph.op("Not", outputs[2]))


def test_scan_output_that_changes_shape_raises():
    graph = counted(2, shape=(2, 3))
    body, _, go_on, total = loop_body(graph, [None, None])
    new = body.op("Transpose", total)
    outputs = graph.multi("Loop", 2, "trips", True, "x", body=body.body(go_on, new, body.op("Neg", new)))
    with pytest.raises(PROVIDER_ERRORS, match=r"scan output has the shape \[2, 3\] in turn 1, but \[3, 2\]"):
        Session(graph.model(*outputs)).run(None, graph.feeds[0])


@pytest.mark.parametrize("swapped", [False, True])
def test_carried_values_that_pass_through(swapped):
    graph = counted(3, 0, 2)
    body, _, go_on, first = loop_body(graph, [80])
    second, total = body.input("second", np.float32, [80]), body.input("sum", np.float32, [80])
    passed = (body.op("Identity", second), body.op("Identity", first)) if swapped else (first, second)
    step = body.body(go_on, *passed, body.op("Sub", body.op("Mul", total, first), second))
    graph.assert_matches_cpu(*graph.multi("Loop", 3, "trips", True, "x", graph.op("Exp", "x"), "x", body=step))


@both_providers
def test_an_if_a_growing_value_a_computed_condition_and_a_scan_output(provider):
    graph = Graph({"x": np.float32([1, 2])}, {"x": np.float32([40, 50])})
    weight = graph.constant([1.5, 2.0])
    body, turn, _, total = loop_body(graph, [None])
    last = body.op("Slice", total, [-2], [2**62])
    (new,) = body.branch(
        body.op("Less", turn, 2), lambda g: [g.op("Mul", last, weight)], lambda g: [g.op("Add", last, last)]
    )
    go_on = body.op("Less", body.op("ReduceSum", new, keepdims=0), 100.0)
    step = body.body(go_on, body.op("Concat", total, new, axis=0), body.op("Neg", new))
    on_host = provider == HOST_PROVIDER and not PASSES_CAPTURES
    outputs = graph.multi("Loop", 2, 20, True, "x", body=step)
    session = graph.assert_matches_cpu(*outputs, fallback=on_host, provider=provider)
    assert declined_ops(session) == (["Loop"] if on_host else [])


def test_loop_inside_an_if_inside_a_loop():
    graph = counted(4, 0, 1)
    weight = graph.constant(normal(80))
    outer, turn, go_on, total = loop_body(graph, [80])

    def then(g):
        inner, _, again, part = loop_body(g, [80], "inner_")
        return [g.op("Loop", turn, True, total, body=inner.body(again, inner.op("Sum", part, weight, total, "x")))]

    chosen = outer.branch(outer.op("Less", turn, 3), then, lambda g: [g.op("Tanh", total)])
    session = graph.assert_matches_cpu(graph.op("Loop", "trips", True, "x", body=outer.body(go_on, *chosen)))
    assert declined_ops(session) == []


def test_between_nodes_on_the_cpu():
    graph = counted(3, 0)
    start, captured = on_cpu(graph, "x"), on_cpu(graph, graph.op("Neg", "x"))
    body, _, go_on, total = loop_body(graph, [80])
    new = body.op("Mul", total, captured)
    outputs = graph.multi("Loop", 2, "trips", True, start, body=body.body(go_on, new, body.op("Neg", new)))
    session = graph.assert_matches_cpu(on_cpu(graph, outputs[0]), outputs[1], fallback=True)
    assert declined_ops(session) == ["Scaler"] * 3


def test_body_with_a_declined_node_stays_on_the_cpu():
    graph = counted(3, 0)
    body, _, go_on, total = loop_body(graph, [80])
    step = body.body(go_on, on_cpu(body, body.op("Add", total, "x")))
    session = graph.assert_matches_cpu(graph.op("Loop", "trips", True, "x", body=step), fallback=True)
    assert declined_ops(session) == ["Loop", "Scaler"]


def test_carried_sequence_that_no_turn_appends_to_stays_on_the_cpu():
    graph = counted(3, 0)
    body, _, go_on, total = loop_body(graph, [80])
    step = body.body(go_on, body.op("Add", total, "x"))
    for values in step.input, step.output:
        values.append(helper.make_tensor_sequence_value_info("parts", TensorProto.FLOAT, [80]))
    looped, parts = graph.multi("Loop", 2, "trips", True, "x", graph.op("SequenceConstruct", "x"), body=step)
    session = graph.assert_matches_cpu(looped, graph.op("ConcatFromSequence", parts, axis=0), fallback=True)
    assert "Loop" in declined_ops(session)


def test_bound_state_is_updated_in_place():
    graph = counted(3)
    body, _, go_on, total = loop_body(graph, [80])
    looped = graph.op("Loop", "trips", True, "x", body=body.body(go_on, body.op("Add", total, "x")))
    session = Session(graph.model(looped))
    binding, state = session.io_binding(), on_device(graph.feeds[0]["x"])
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output(looped, state)
    for trips in (3, 0, 1):
        binding.bind_cpu_input("trips", np.array(trips))
        session.run_with_iobinding(binding)
    assert_close(state.numpy(), 8 * graph.feeds[0]["x"])


def test_repeated_run_costs_one_submission_a_turn_and_no_recording():
    graph = counted(20, 0, 20, shape=(1, 80))
    session = graph.assert_matches_cpu(growing(graph, (1, 80)))
    cost = cost_of_run(session, graph.feeds[0])
    assert (cost["submissions"], cost["compiles"], cost["plans"], cost["recordings"]) == (20, 0, 0, 0)


def recurrent(graph, trips):
    weight = graph.constant(normal((80, 80), scale=0.1))
    body, turn, go_on, total = loop_body(graph, [80])
    new = body.op("Tanh", body.op("Sum", body.op("MatMul", total, weight), body.op("Gather", "rows", turn)))
    return graph.multi(
        "Loop", 2, trips, True, "x", body=body.body(body.op("Identity", go_on), new, body.op("Neg", new))
    )


@unrolled
def test_fixed_number_of_turns_is_one_recording():
    graph = Graph({"x": normal(80), "rows": normal((200, 80))})
    session = graph.assert_matches_cpu(*recurrent(graph, 200))
    assert session.counts()["compiles"] == 1
    assert cost_of_run(session, graph.feeds[0])["submissions"] == 1


@unrolled
def test_a_few_programs_serve_every_number_of_turns():
    graph = Graph(*({"x": normal(80), "rows": normal((n, 80))} for n in (1, 2, 3, 7, 15, 14, 12, 8, 4, 0)))
    outputs = recurrent(graph, graph.op("Gather", graph.op("Shape", "rows"), 0))
    session = graph.assert_matches_cpu(*outputs)
    for n in (5, 6, 9, 10, 11, 13):
        feed = {"x": normal(80), "rows": normal((n, 80))}
        assert cost_of_run(session, feed)["compiles"] == 0
        assert cost_of_run(session, feed)["submissions"] <= n.bit_count()
        for pair in zip(session.run(None, feed), reference(graph.model(*outputs), [feed])[0], strict=True):
            assert_close(*pair)


@pytest.mark.parametrize("trips", [700, "trips"])
def test_more_turns_than_one_segment_takes(trips):
    graph = Graph({"x": np.int64([1, 2]), "trips": 700})
    body = graph.child()
    turn, go_on = body.input("turn", np.int64, []), body.input("go_on", bool, [])
    total, last = body.input("total", np.int64, [2]), body.input("last", np.int64, [])
    step = body.body(go_on, body.op("Add", total, last), body.op("Identity", turn), body.op("Neg", total))
    graph.assert_matches_cpu(*graph.multi("Loop", 3, trips, True, "x", -1, body=step))


@pytest.mark.parametrize("trips", [0, 1, 5, "trips"])
@pytest.mark.parametrize("stop", [False, "third", "never"])
def test_ways_to_stop(trips, stop):
    graph = Graph(*({"x": normal(80), "trips": n, "start": go} for n, go in ((6, True), (2, True), (6, False))))
    body, turn, _, total = loop_body(graph, [80])
    go_on = body.op("Less", turn, 2) if stop == "third" else body.op("Identity", stop == "never")
    step = body.body(go_on, body.op("Add", total, "x"), body.op("Neg", total))
    graph.assert_matches_cpu(*graph.multi("Loop", 2, trips, "start" if trips == 1 else True, "x", body=step))


@pytest.mark.parametrize("trips", [3, "trips"])
@pytest.mark.parametrize("inner_trips", [2, "trips"])
def test_scan_outputs_of_a_loop_inside_a_loop(trips, inner_trips):
    graph = counted(3, 5, 1, shape=(4,))
    outer, turn, go_on, total = loop_body(graph, [4])
    inner, inner_turn, again, part = loop_body(outer, [4], "inner_")
    place = inner.op("Cast", inner.op("Add", inner.op("Mul", turn, 10), inner_turn), to=TensorProto.FLOAT)
    step = inner.body(again, inner.op("Add", part, place), inner.op("Mul", part, "x"))
    results = outer.multi("Loop", 2, inner_trips, True, total, body=step)
    graph.assert_matches_cpu(*graph.multi("Loop", 2, trips, True, "x", body=outer.body(go_on, *results)))


def test_body_whose_shapes_the_device_computes():
    graph = counted(5, 1, 0, shape=(12,))
    body, _, go_on, total = loop_body(graph, [12])
    count = body.op("Cast", body.op("Size", body.op("NonZero", body.op("Less", total, 0.0))), to=TensorProto.FLOAT)
    step = body.body(go_on, body.op("Sub", body.op("Div", count, 4.0), total), count)
    graph.assert_matches_cpu(*graph.multi("Loop", 2, "trips", True, "x", body=step))


@pytest.mark.parametrize("trips", [6, "trips"])
def test_each_turn_draws_its_own_random_numbers(trips):
    graph = counted(6)
    body, _, go_on, total = loop_body(graph, [80])
    step = body.body(go_on, body.op("Neg", total), body.op("RandomUniformLike", total))
    session = Session(graph.model(graph.multi("Loop", 2, trips, True, "x", body=step)[1]))
    drawn = np.concatenate([session.run(None, graph.feeds[0])[0] for _ in range(2)])
    assert len(np.unique(drawn, axis=0)) == 12


def test_many_small_turns_leave_the_scratch_memory_of_the_rest():
    graph = Graph({"x": normal(80), "large": normal((1500, 1500))})
    body, _, go_on, total = loop_body(graph, [80])
    step = body.body(go_on, body.op("CumSum", body.op("Softmax", total), 0))
    peak = graph.op("ReduceMax", graph.op("CumSum", "large", 0), keepdims=0)
    session = graph.assert_matches_cpu(graph.op("Loop", 40, True, graph.op("Div", "x", peak), body=step))
    assert session.report()["memory"]["scratch"] > 8 << 20
    session.run(None, graph.feeds[0])
    assert cost_of_run(session, graph.feeds[0])["recordings"] == 0


def test_large_growing_value_reuses_its_blocks():
    """Each value is past 32 MiB, so it needs a block of its own from the driver."""
    graph, width = Graph({"x": np.int64([[7]]), "trips": 2}, {"x": np.int64([[7]]), "trips": 6}), 1 << 18
    body = graph.child()
    _, go_on = body.input("turn", np.int64, []), body.input("go_on", bool, [])
    grown = body.op("Pad", body.input("total", np.int64, [None, width]), [0, 0, 1, 0])
    looped = graph.op("Loop", "trips", True, graph.op("Expand", "x", [20, width]), body=body.body(go_on, grown))
    session = Session(graph.model(graph.op("Shape", looped)))
    session.run(None, graph.feeds[0])
    few, many = (cost_of_run(session, feed)["allocations"] for feed in graph.feeds)
    assert many <= few + 1


def test_body_that_walks_a_table_of_sizes_does_not_compile_for_each_row():
    tables = [[2, 9], [1, 4], [3, 30], [5, 8]], [[4, 7], [2, 50]]
    graph = Graph(*({"x": normal(80), "table": table, "trips": len(table)} for table in tables))
    body, turn, go_on, total = loop_body(graph, [None])
    start, end = body.multi("Split", 2, body.op("Gather", "table", turn), num_outputs=2)
    step = body.body(go_on, body.op("Concat", total, body.op("Slice", "x", start, end), axis=0))
    session = graph.assert_matches_cpu(graph.op("Loop", "trips", True, "x", body=step))
    # Unrolled, it has a program for what comes before, the first turn, the other turns, and what comes after.
    assert session.counts()["compiles"] == (4 if PASSES_CAPTURES else 1)
    with pytest.raises(PROVIDER_ERRORS, match="out of range"):
        session.run(None, graph.feeds[1] | {"trips": np.array(3)})


def test_growing_value_fits_a_memory_limit_that_has_no_room_to_spare():
    shape = (1, 1 << 16)
    graph = counted(8, shape=shape)
    rows = 1 + 8 + 9 + 9  # The input, the values of the last two turns, and the output.
    graph.assert_matches_cpu(growing(graph, shape), options={"memory_limit": (rows + 1) * 4 * shape[1]})


def test_error_in_the_body_names_the_node_and_leaves_the_session_usable():
    graph = counted(5, 1_000_000_000, shape=(5, 3))
    body, turn, go_on, total = loop_body(graph, [3])
    step = body.body(go_on, body.op("Add", total, body.op("Gather", "x", turn, name="pick")))
    model = graph.model(graph.op("Loop", "trips", True, normal(3), body=step))
    session = Session(model)
    with pytest.raises(PROVIDER_ERRORS, match=r"'pick'.*out of range"):
        session.run(None, graph.feeds[1])
    assert_close(session.run(None, graph.feeds[0])[0], reference(model, graph.feeds[:1])[0][0])


def test_terminate_stops_an_endless_loop():
    graph = counted(2, 2**62)
    body, _, go_on, total = loop_body(graph, [80])
    looped = graph.op("Loop", "trips", True, "x", body=body.body(go_on, body.op("Neg", total)))
    session, options = Session(graph.model(looped)), ort.RunOptions()
    session.run(None, graph.feeds[0])
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(PROVIDER_ERRORS, match="terminate"):
        session.run(None, graph.feeds[1], options)
    assert_close(session.run(None, graph.feeds[0])[0], graph.feeds[0]["x"])
    assert session.counts()["recordings"] <= session.counts()["plans"], "turns piled up in the queue"


def test_threads():
    graph = counted(*range(12), shape=(1, 80))
    model = graph.model(growing(graph, (1, 80)))
    session = Session(model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), graph.feeds))
    for (got,), (want,) in zip(results, reference(model, graph.feeds), strict=True):
        assert_close(got, want)
