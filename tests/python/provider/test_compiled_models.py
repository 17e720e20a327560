"""EPContext models, as `ModelCompiler` and `ep.context_enable` write them."""

import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper
from provider_models import on_cpu

from harness import (
    CONTRIB,
    NEW_DEVICE,
    PROVIDER,
    PROVIDER_ERRORS,
    RUNTIME,
    Graph,
    Session,
    assert_close,
    assert_model_matches_cpu,
    both_providers,
    device,
    ep_devices,
    normal,
    reference,
)
from processes import last_line

LOAD = """
import json, sys, numpy as np, onnxruntime as ort, onnxruntime_ep_vulkan as vulkan
vulkan.register()
options = {"cache_dir": "", "report_path": "report.json"}
session = ort.InferenceSession(sys.argv[1], providers=[vulkan.provider(**options)], enable_fallback=0)
np.save("y.npy", session.run(None, {"x": np.load("x.npy")})[0])
del session
print(json.load(open("report.json"))["counts"]["shaders"])
"""


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(*batches):
    graph = Graph(*({"x": normal((batch, 8, 10, 10))} for batch in batches))
    hidden = graph.op("Relu", graph.op("Conv", "x", normal((16, 8, 3, 3), scale=0.1), normal(16), pads=[1] * 4))
    pooled = graph.op("Flatten", graph.op("GlobalAveragePool", hidden))
    return graph, graph.model(graph.op("Softmax", graph.op("Gemm", pooled, normal((16, 5)), alpha=0.5)))


def compile_model(model, options=None, **settings):
    """Writes compiled.onnx, and returns the session that did."""
    config = {"ep.context_enable": "1", "ep.context_file_path": "compiled.onnx"}
    return Session(model, options, config=config | settings.pop("config", {}), **settings)


def saved_ops():
    return [node.op_type for node in onnx.load("compiled.onnx").graph.node]


def same_bits(first, second, feed):
    pairs = zip(first.run(None, feed), second.run(None, feed), strict=True)
    return all(a.tobytes() == b.tobytes() for a, b in pairs)


def test_another_process_compiles_no_shader_and_gives_the_same_bits():
    graph, model = network(2)
    onnx.save(model, "model.onnx")
    np.save("x.npy", graph.feeds[0]["x"])
    assert int(last_line(LOAD, "model.onnx")) > 0
    want = np.load("y.npy")

    settings = ort.SessionOptions()
    settings.add_provider_for_devices(ep_devices()[:1], {})
    ort.ModelCompiler(settings, "model.onnx").compile_to_file("compiled.onnx")
    assert saved_ops() == ["EPContext"]
    assert int(last_line(LOAD, "compiled.onnx")) == 0
    assert np.load("y.npy").tobytes() == want.tobytes()


def test_compiled_to_bytes():
    graph, model = network(1)
    settings = ort.SessionOptions()
    settings.add_provider_for_devices(ep_devices()[:1], {})
    compiled = ort.ModelCompiler(settings, model.SerializeToString(), embed_compiled_data_into_model=True)
    assert same_bits(Session(compiled.compile_to_bytes()), Session(model), graph.feeds[0])


@both_providers
def test_free_sizes_stay_free(provider):
    graph, model = network(1, 3)
    writer = compile_model(model, provider=provider)
    loaded = Session("compiled.onnx", provider=provider)
    for feed, want in zip(graph.feeds, reference(model, graph.feeds), strict=True):
        assert_close(loaded.run(None, feed)[0], want[0])
        assert same_bits(writer, loaded, feed)


@pytest.mark.parametrize("mask", ["no_matrices", "no_int64", "no_subgroups"])
def test_another_device_compiles_again(mask):
    graph, model = network(2)
    compile_model(model)
    loaded = Session("compiled.onnx", {"debug": f"{NEW_DEVICE['debug']},{mask}"})
    assert_close(loaded.run(None, graph.feeds[0])[0], reference(model, graph.feeds)[0][0])


def test_options_that_change_results_stay_on():
    if not device().matrices:
        pytest.skip("precision=fp16 changes nothing without matrices")
    graph = Graph({"x": normal((64, 64))})
    model = graph.model(graph.op("MatMul", "x", normal((64, 64))))
    writer = compile_model(model, {"precision": "fp16"})
    assert not same_bits(writer, Session(model), graph.feeds[0])
    assert same_bits(writer, Session("compiled.onnx"), graph.feeds[0])


@pytest.mark.skipif("not device().matrices or device().profile not in ('Hopper', 'software')")
def test_tf32_stays_on():
    graph, emulated = Graph({"x": normal((64, 64))}), {"debug": "emulated_bfloat16"}
    model = graph.model(graph.op("MatMul", "x", normal((64, 64))))
    writer = compile_model(model, emulated | {"precision": "tf32"})
    assert not same_bits(writer, Session(model, emulated), graph.feeds[0])
    assert same_bits(writer, Session("compiled.onnx", emulated), graph.feeds[0])


def test_weights_in_a_file_of_their_own(tmp_path):
    graph = Graph({"x": normal((2, 256))})
    model = graph.model(graph.op("MatMul", "x", normal((256, 512))))
    config = {"ep.context_model_external_initializers_file_name": "weights.bin"}
    writer = compile_model(model, config=config)
    assert (tmp_path / "weights.bin").stat().st_size >= 4 * 256 * 512 > (tmp_path / "compiled.onnx").stat().st_size
    assert same_bits(writer, Session("compiled.onnx"), graph.feeds[0])


def test_equal_and_folded_weights_keep_their_places():
    """The runtime merges equal initializers as it loads the compiled model."""
    graph = Graph({"x": normal((2, 3))})
    scale = normal(3)
    folded = graph.op("Neg", normal(3))
    model = graph.model(graph.op("Sub", graph.op("Mul", graph.op("Add", "x", scale), scale.copy()), folded))
    compile_model(model, optimize=False)
    assert_close(Session("compiled.onnx").run(None, graph.feeds[0])[0], reference(model, graph.feeds)[0][0])


def assert_compiled_matches_cpu(graph, *outputs, **settings):
    model = graph.model(*outputs)
    compile_model(model, fallback=True)
    wanted = iter(reference(model, graph.feeds))
    return assert_model_matches_cpu("compiled.onnx", *graph.feeds, expect=lambda **_: next(wanted), **settings)


def test_nodes_of_the_cpu_stay_between_the_compiled_ones():
    graph = Graph({"x": normal((2, 80))})
    assert_compiled_matches_cpu(graph, graph.op("Exp", on_cpu(graph, graph.op("Neg", "x"))), fallback=True)
    assert saved_ops() == ["EPContext", "Scaler", "EPContext"]


def test_both_branches_of_an_if():
    graph = Graph(*({"x": normal((2, 80)), "flag": flag} for flag in (True, False)))
    hidden, shared = graph.op("Tanh", "x"), graph.constant(normal((80, 80), scale=0.1))
    (chosen,) = graph.branch(
        "flag",
        lambda g: [g.op("MatMul", hidden, shared)],
        lambda g: [g.op("Clip", g.op("Mul", hidden, normal(80)), -np.inf, 0.5)],
    )
    assert_compiled_matches_cpu(graph, graph.op("Relu", chosen))


def looping(*, own_weight, whole=True):
    graph = Graph(*({"x": normal(80), "trips": n} for n in (3, 0)))
    captured, body = graph.op("Neg", "x"), graph.child()
    body.input("turn", np.int64, [])
    go_on, total = body.input("go_on", bool, []), body.input("total", np.float32, [80])
    weight = (body if own_weight else graph).constant(normal(80))
    scaled = body.op("Mul", total if whole else on_cpu(body, total), weight)
    step = body.body(go_on, body.op("Add", scaled, captured))
    return graph, graph.op("Abs", graph.op("Loop", "trips", True, "x", body=step))


@pytest.mark.skipif(RUNTIME < (1, 32), reason="older runtimes lose the type of a value that only a body reads")
@pytest.mark.parametrize("own_weight", [False, True])
def test_body_of_a_loop(own_weight):
    assert_compiled_matches_cpu(*looping(own_weight=own_weight))


@pytest.mark.skipif(RUNTIME < (1, 32), reason="older runtimes do not check")
def test_body_that_the_runtime_cannot_save_says_what_to_do():
    with pytest.raises(PROVIDER_ERRORS, match="Move them to the main graph"):
        assert_compiled_matches_cpu(*looping(own_weight=True, whole=False), fallback=True)


def test_compiling_twice_is_refused():
    compile_model(network(1)[1])
    with pytest.raises(PROVIDER_ERRORS, match=r"compiled already|already compiled"):
        compile_model("compiled.onnx", config={"ep.context_file_path": "again.onnx"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-1], "it is damaged"),
        (lambda content: content[:40] + bytes([content[40] ^ 1]) + content[41:], "it is damaged"),
        (lambda content: content[:10], "it is cut short"),
        (lambda content: b"", "this provider did not write it"),
        (lambda content: content[:8] + b"\2" + content[9:], "format version 2, and this release reads only 1: upgrade"),
    ],
)
def test_spoiled_content_is_named(spoil, message):
    compile_model(network(1)[1])
    model = onnx.load("compiled.onnx")
    (content,) = (each for each in model.graph.node[0].attribute if each.name == "ep_cache_context")
    content.s = spoil(content.s)
    with pytest.raises(PROVIDER_ERRORS, match=message):
        Session(model)


def test_saving_the_optimised_model_says_what_to_do():
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = "optimised.onnx"
    with pytest.raises(PROVIDER_ERRORS, match="save an EPContext model"):
        ort.InferenceSession(network(1)[1].SerializeToString(), settings, providers=[PROVIDER], enable_fallback=0)


def test_version_1_stays_readable():
    """As the first release with the format wrote it. Never write these bytes anew."""
    text = Path(__file__).with_name("context_version_1.json").read_bytes().strip()
    blobs = struct.pack("<2f4q2f", 0.5, 1, 0, 1, 0, 0, 10, 20)
    digest = bytes.fromhex("a00da9048f8055a873aa1e6bde89ce0e")
    content = b"ORTVKCTX" + struct.pack("<I", 1) + digest + struct.pack("<Q", len(text)) + text + blobs
    graph = Graph(*({"x": np.float32([[2, 4]] * rows), "flag": rows == 1} for rows in (1, 2)))
    attributes = {"source": PROVIDER, "embed_mode": 1, "main_context": 1, "ep_cache_context": content}
    model = graph.model(
        y := graph.op("EPContext", "x", np.float32([[1, 2], [3, 4]]), "flag", domain=CONTRIB, **attributes)
    )
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, TensorProto.FLOAT, [None, None]))
    session = Session(model)
    assert [session.run(None, feed)[0].tolist() for feed in graph.feeds] == [[[17, 30]], [[7, 7, 7], [10, 10, 10]]]
