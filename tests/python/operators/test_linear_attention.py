"""The recurrent layers of language models: linear attention, its gates and norm, and the convolution before it."""

import numpy as np
import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import (
    CONTRIB,
    HOST_PROVIDER,
    PORTABLE,
    PROVIDER_ERRORS,
    RUNTIME,
    Const,
    Graph,
    Session,
    assert_close,
    assert_matches_cpu,
    device,
    normal,
    reference,
    uniform,
)

needs_1_32 = pytest.mark.skipif(RUNTIME < (1, 32), reason="the runtime lacks this form of the operator")


def feed(steps, *, batch=2, heads=(2, 2, 2), features=16, values=8, decays=1, rates=None, dtype=np.float32):
    """`heads` are the query's, the key's and the value's."""
    keys = normal((batch, steps, heads[1], features))
    keys /= np.linalg.norm(keys, axis=-1, keepdims=True)
    arrays = {
        "q": normal((batch, steps, heads[0] * features)),
        "k": keys.reshape(batch, steps, heads[1] * features),
        "v": normal((batch, steps, heads[2] * values)),
        "past": normal((batch, heads[2], features, values)),
        "decay": uniform((batch, steps, heads[2] * decays), -0.5, 0),
        "beta": uniform((batch, steps, rates or heads[2])),
    }
    return {name: x.astype(dtype) for name, x in arrays.items()}


def attend(graph, heads=(2, 2, 2), rule="gated_delta", past="past", **attributes):
    gates = "decay" if "gated" in rule else None, "beta" if "delta" in rule else None
    attributes |= {"q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule}
    return graph.multi("LinearAttention", 2, "q", "k", "v", past, *gates, domain=CONTRIB, **attributes)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_update_rules(rule):
    graph = Graph(feed(7), feed(1, batch=3))
    assert "delta" in graph.assert_matches_cpu(*attend(graph, rule=rule), atol=1e-4).families()


@pytest.mark.parametrize("heads", [(6, 2, 2), (2, 2, 4), (4, 1, 4)])
def test_groups_of_heads(heads):
    graph = Graph(feed(5, heads=heads))
    graph.assert_matches_cpu(*attend(graph, heads, past=None, scale=0.7), atol=1e-4)


@pytest.mark.parametrize("debug", ["", "no_subgroups"])
@pytest.mark.parametrize(("features", "values"), [(1, 1), (13, 70), (128, 5), (600, 2)])
def test_sizes_of_a_head_with_a_decay_for_each_feature(features, values, debug):
    graph = Graph(feed(3, features=features, values=values, decays=features, rates=1))
    graph.assert_matches_cpu(*attend(graph), options={"debug": debug}, atol=1e-4)


def test_long_prompts_carry_the_state_from_pass_to_pass():
    graph = Graph(*(feed(steps, batch=1, values=5) for steps in (600, 256, 257)))
    assert graph.assert_matches_cpu(*attend(graph), atol=1e-4).counts()["compiles"] == 1


def assert_chunks_match_steps(graph, outputs):
    """The error of float16 operands is judged over whole tensors, as that of any product is."""
    model = graph.model(*outputs)
    if not device().matrices:
        pytest.skip("the device has no matrices")
    chunked, stepwise = Session(model), Session(model, PORTABLE)
    for given in graph.feeds:
        for got, want in zip(chunked.run(None, given), stepwise.run(None, given), strict=True):
            assert got.shape == want.shape
            assert np.linalg.norm(np.float64(got) - want) <= 2e-3 * np.linalg.norm(np.float64(want))
        assert any(kernel.startswith("delta.staged") for kernel in chunked.kernels())


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_float16_prompts_run_in_chunks(rule):
    graph = Graph(*(feed(steps, dtype=np.float16) for steps in (32, 33, 159)))
    assert_chunks_match_steps(graph, attend(graph, rule=rule))


@pytest.mark.parametrize(
    ("heads", "features", "values"), [((6, 2, 2), 16, 8), ((2, 2, 4), 13, 70), ((1, 1, 1), 128, 32), ((2, 1, 2), 1, 1)]
)
def test_chunks_of_any_head(heads, features, values):
    graph = Graph(feed(70, heads=heads, features=features, values=values, dtype=np.float16))
    assert_chunks_match_steps(graph, attend(graph, heads))


def test_chunks_with_decays_that_forget_everything():
    given = feed(96, dtype=np.float16)
    given["decay"][:, 5], given["decay"][:, 40:64] = -np.inf, -3000
    graph = Graph(given)
    assert_chunks_match_steps(graph, attend(graph))


def test_no_steps_leave_the_state():
    graph = Graph(feed(0), feed(2))
    output, state = Session(graph.model(*attend(graph))).run(None, graph.feeds[0])
    assert output.shape == (2, 0, 16)
    assert_close(state, graph.feeds[0]["past"])


def test_a_mirrored_state_notices_a_change_to_any_head():
    graph = Graph(feed(1))
    outputs = attend(graph)
    model, given = graph.model(*outputs), graph.feeds[0]
    session = Session(model, {"mirror_caches": True}, provider=HOST_PROVIDER)
    binding = session.io_binding()
    for name, x in given.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output(outputs[0])
    binding.bind_output(outputs[1], "cpu", 0, np.float32, given["past"].shape, given["past"].ctypes.data)
    for head in (None, None, (1, 1), None, (0, 1)):
        if head:
            given["past"][head] = 0
        want = reference(model, [given])[0]
        session.run_with_iobinding(binding)
        assert_close(binding.get_outputs()[0].numpy(), want[0], atol=1e-4)
        assert_close(given["past"], want[1], atol=1e-4)
    assert "append/journaled" in session.kernels()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_one_buffer_as_past_and_present(dtype):
    graph = Graph(feed(2, dtype=dtype))
    (inputs,), (output, present) = graph.feeds, attend(graph)
    model = graph.model(output, present)
    session, state = Session(model), vulkan.to_device(inputs["past"])
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, state if name == "past" else vulkan.to_device(value))
    binding.bind_output(output)
    binding.bind_ortvalue_output(present, state)
    for _ in range(3):
        (want,) = reference(model, [inputs | {"past": state.numpy()}])
        session.run_with_iobinding(binding)
        for pair in zip(binding.copy_outputs_to_cpu(), want, strict=True):
            assert_close(*pair)
    assert "append/in-place" in session.kernels()


def test_heads_that_form_no_groups_are_named():
    graph = Graph(feed(2, heads=(4, 3, 4)))
    with pytest.raises(PROVIDER_ERRORS, match="4 query, 3 key and 4 value heads"):
        Session(graph.model(*attend(graph, (4, 3, 4)))).run(None, graph.feeds[0])


@pytest.mark.parametrize("tokens", [(2, 5), (10,)])
@pytest.mark.parametrize(
    ("gate", "decays", "is_packed"), [("none", (), False), ("softplus", (), True), ("sigmoid", (16,), False)]
)
@needs_1_32
def test_gated_delta_net(tokens, gate, decays, is_packed):
    operands = [normal((*tokens, *head)) for head in ((2, 16), (2, 16), (4, 8))]
    if is_packed:
        operands = [np.concatenate([x.reshape(*tokens, -1) for x in operands], axis=-1), None, None]
    gates = None, uniform((*tokens, 4, *decays), -1, 0), normal((*tokens, 4)), normal((2, 4, 8, 16))
    weights = () if gate == "none" else (Const(normal(4)), Const(normal((4, *decays))))
    attributes = {"gate_activation": gate, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    assert_matches_cpu("GatedDeltaNet", *operands, *gates, *weights, outputs=2, domain=CONTRIB, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gate(dtype):
    a, b = normal((2, 2, 3, 4), dtype, scale=10)
    assert_matches_cpu("LinearAttentionGate", a, Const(normal(4)), Const(normal(4)), b, outputs=2, domain=CONTRIB)


@pytest.mark.parametrize(("activation", "dtype"), [("silu", np.float16), ("sigmoid", np.float32)])
@needs_1_32
def test_gated_norm(activation, dtype):
    x, gate = normal((2, 2, 3, 96), dtype)
    scale = Const(normal(32, dtype))
    assert_matches_cpu("GatedRMSNorm", x, scale, gate, activation=activation, dynamic=True, domain=CONTRIB)


@pytest.mark.parametrize("length", [1, 2, 9])
@pytest.mark.parametrize(("channels_last", "dilation", "has_past"), [(0, 1, True), (0, 2, False), (1, 3, True)])
def test_causal_convolution(length, channels_last, dilation, has_past):
    x, past = (normal((2, n, 3, 4) if channels_last else (2, 12, n)) for n in (length, 3 * dilation))
    inputs = x, Const(normal((12, 1, 4))), *((Const(normal(12)), past) if has_past else ())
    attributes = {"channels_last": channels_last, "dilation": dilation, "activation": "silu" if has_past else "none"}
    assert_matches_cpu("CausalConvWithState", *inputs, outputs=2, domain=CONTRIB, **attributes)
