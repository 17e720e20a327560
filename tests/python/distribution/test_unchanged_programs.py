"""`install()` and `ort-vulkan run`, with programs that know nothing of this provider."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import PROVIDER, Graph, device

CPU, DIRECTML, CUDA = (f"{name}ExecutionProvider" for name in ("CPU", "Dml", "CUDA"))
X = np.arange(8, dtype=np.float32).reshape(2, 4)

PROGRAM = """
import sys, onnxruntime as ort
def provider(*_):
    return ort.InferenceSession("model.onnx", providers=ort.get_available_providers()).get_providers()[0]
"""


@pytest.fixture
def installed(model):
    vulkan.install()
    yield model
    vulkan.uninstall()


def check(session, model, provider=PROVIDER):
    assert session.get_providers()[0] == provider
    np.testing.assert_allclose(session.run(None, {"x": X})[0], model(X), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": []},
        {"providers": [DIRECTML]},
        {"providers": (CUDA, CPU)},
        {"providers": [CPU, DIRECTML]},
        {"providers": [("TensorrtExecutionProvider", {"trt_fp16_enable": True}), (CUDA, {"gpu_mem_limit": 1}), CPU]},
        {"providers": [DIRECTML, CPU], "provider_options": [{"device_id": "0"}, {}]},
        {"providers": [PROVIDER]},
    ],
)
def test_sessions_that_move(installed, capsys, recwarn, arguments):
    check(ort.InferenceSession("model.onnx", **arguments), installed)
    line = f"ort-vulkan: 'model.onnx' runs on {device().name}, and 0 nodes fall back to the CPU\n"
    assert capsys.readouterr().err == line
    assert not recwarn


def test_a_session_that_asks_for_the_cpu_moves_only_with_all(installed, capsys):
    check(ort.InferenceSession("model.onnx", providers=[CPU]), installed, CPU)
    assert "stays on CPUExecutionProvider, as the program asks (see --all)" in capsys.readouterr().err
    vulkan.install(all_sessions=True)
    check(ort.InferenceSession(Path("model.onnx").read_bytes(), None, [CPU]), installed)


def test_line_counts_the_nodes_that_fall_back(installed, capsys):
    graph = Graph({"x": X})
    scaled = graph.op("Scaler", graph.op("Neg", "x"), scale=[2.0], offset=[1.0], domain="ai.onnx.ml")
    ort.InferenceSession(graph.model(scaled).SerializeToString())
    assert capsys.readouterr().err.endswith(", and 1 node falls back to the CPU\n")


def test_list_is_changed_until_uninstall(installed):
    listed = ort.get_available_providers()
    assert listed[:2] == [PROVIDER, DIRECTML]
    assert listed[-1] == CPU
    vulkan.uninstall()
    assert DIRECTML not in ort.get_available_providers()
    check(ort.InferenceSession("model.onnx"), installed, CPU)


@pytest.mark.parametrize("name", [DIRECTML, CUDA])
def test_device_id_is_carried_over(installed, name):
    with pytest.raises(ValueError, match="99"):
        ort.InferenceSession("model.onnx", providers=[(name, {"device_id": 99})])
    vulkan.install(device_id=0)
    check(ort.InferenceSession("model.onnx", providers=[(name, {"device_id": 99})]), installed)


def test_options_of_directml_are_carried_over(installed):
    with pytest.raises(Exception, match="disable_metacommands"):
        ort.InferenceSession("model.onnx", providers=[(DIRECTML, {"disable_metacommands": "x"})], enable_fallback=0)


def test_each_session_has_its_own_report(installed):
    vulkan.install(report_path="report.json")
    for _ in range(2):
        check(ort.InferenceSession("model.onnx"), installed)
    assert len(list(Path().glob("report*.json"))) == 2


def test_set_providers_and_shared_settings(installed):
    settings = ort.SessionOptions()
    session = ort.InferenceSession("model.onnx", settings, [CPU])
    for asked, given in [(DIRECTML, PROVIDER), (CPU, CPU), (CUDA, PROVIDER)]:
        session.set_providers([asked])
        check(session, installed, given)
        check(ort.InferenceSession("model.onnx", settings, [asked]), installed, given)


@pytest.mark.parametrize("name", ["dml", "cuda"])
def test_device_names(installed, name):
    session = ort.InferenceSession("model.onnx", providers=[DIRECTML])
    binding, x = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(X, name, 0)
    y = ort.OrtValue.ortvalue_from_shape_and_type((2, 3), np.float32, name)
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", name, 0, np.float32, y.shape(), y.data_ptr())
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y.numpy(), installed(X), rtol=1e-4, atol=1e-5)

    x.update_inplace(-2 * X)
    binding.bind_output("y", name)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() != "cpu"
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], installed(-2 * X), rtol=1e-4, atol=1e-5)


def test_address_of_another_gpu_library_is_refused(installed):
    session = ort.InferenceSession("model.onnx")
    binding = session.io_binding()
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match=r"(?i)vulkan|device"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)
        session.run_with_iobinding(binding)


def test_program_that_saves_the_optimised_model(installed):
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = "optimised.onnx"
    check(ort.InferenceSession("model.onnx", settings), installed)
    assert settings.optimized_model_filepath == "optimised.onnx"
    assert [node.op_type for node in onnx.load("optimised.onnx").graph.node] == ["MatMul", "Abs"]
    check(ort.InferenceSession("optimised.onnx"), installed)


def test_runtime_still_complains_of_bad_arguments(installed):
    with pytest.raises(ValueError, match="providers"):
        ort.InferenceSession("model.onnx", providers=[DIRECTML], provider_options=[{}, {}], enable_fallback=0)


def run(source, *arguments, **variables):
    Path("program.py").write_text(PROGRAM + source)
    command = [sys.executable, "-m", "onnxruntime_ep_vulkan", "run", *arguments]
    variables |= {"VK_INSTANCE_LAYERS": ""}  # They would print among the program's lines.
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_run_passes_the_arguments_and_the_status(model, program):
    source = "print(provider(), __name__, *sys.argv[1:]); sys.exit(7)"
    result = run(source, "-o", " Report_Path = out.json", *program, "-o", "--all", "--", "-h")
    assert (result.returncode, result.stdout) == (7, f"{PROVIDER} __main__ -o --all -- -h\n"), result.stderr
    assert Path("out.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["absent.py"], "no file absent.py"),
        (["-m", "absent"], "no module absent"),
        (["-o", "precison=fp16", "program.py"], "precison"),
    ],
)
def test_run_names_what_is_wrong(model, arguments, message):
    result = run("provider()", *arguments)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers(model, method):
    source = f"""
import multiprocessing
if __name__ == "__main__":
    ort.get_available_providers()
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(*pool.map(provider, range(2)), provider())
"""
    result = run(source, "program.py")
    assert result.stdout.split() == 3 * [PROVIDER], result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_worker_forked_after_a_session_says_why_it_has_the_cpu(model):
    source = """
import multiprocessing
print(provider(), flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(provider))
"""
    result = run(source, "program.py")
    assert result.stdout.split()[0] == PROVIDER
    assert result.stdout.split()[1] != PROVIDER
    assert "forked after its parent had used the GPU" in result.stderr


def test_without_a_gpu_it_says_so_once(model):
    source = "print(ort.get_available_providers(), provider(), provider())"
    result = run(source, "program.py", ORT_VULKAN_LOADER="absent.so")
    assert result.stdout == subprocess.check_output([sys.executable, "program.py"], text=True)
    (line,) = result.stderr.splitlines()
    assert "runs as it would without Vulkan: The Vulkan loader could not be opened" in line


def test_import_installs_nothing():
    source = "import onnxruntime_ep_vulkan, onnxruntime as ort; print(ort.get_available_providers())"
    assert DIRECTML not in subprocess.check_output([sys.executable, "-c", source], text=True)
