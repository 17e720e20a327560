"""What Windows does differently: open files, the search for libraries, the console and the end of a process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from platform_models import AWKWARD, PRELUDE, assert_cache_serves, check, run_with_cache, small_model

import onnxruntime_ep_vulkan as vulkan
from harness import Session
from processes import last_line, run_script

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")

LOADER_IN_USE = """
import ctypes, os, sys
os.chdir(sys.argv[1])
import onnxruntime_ep_vulkan as vulkan
vulkan.register()
assert vulkan.devices()[0].id == 0
kernel, name = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(1000)
kernel.GetModuleHandleW.restype = ctypes.c_void_p
kernel.GetModuleFileNameW(ctypes.c_void_p(kernel.GetModuleHandleW("vulkan-1.dll")), name, len(name))
print(name.value)
"""
# It has a console of its own, since Ctrl-C reaches every process of a console.
PRESS_CTRL_C = """
import ctypes, signal, subprocess, sys
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # A test runner may have passed on that it is ignored.
signal.signal(signal.SIGINT, lambda *_: None)
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as process:
    assert process.stdout.read(1)
    assert ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
    process.stdout.read()
print(process.returncode)
"""
READ_THE_SCREEN = """
import ctypes, msvcrt, os, subprocess, sys
kernel = ctypes.windll.kernel32
assert kernel.SetConsoleOutputCP(437)
screen = os.open("CONOUT$", os.O_RDWR)
subprocess.run(sys.argv[1:], stdout=screen, check=True)
text, count = ctypes.create_unicode_buffer(8000), ctypes.c_ulong()
handle = ctypes.c_void_p(msvcrt.get_osfhandle(screen))
assert kernel.ReadConsoleOutputCharacterW(handle, text, len(text) - 1, 0, ctypes.byref(count))
print(ascii(text.value))
"""
COMMAND = [sys.executable, "-m", "onnxruntime_ep_vulkan"]


def in_own_console(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    settings = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace", "timeout": 300}
    result = subprocess.run(command, creationflags=subprocess.CREATE_NO_WINDOW, **settings)
    assert result.returncode == 0, result.stderr
    return result


def test_cache_lies_under_local_app_data(tmp_path):
    script = PRELUDE + "import onnxruntime as ort\n"
    script += "check(ort.InferenceSession(small_model().SerializeToString(), providers=[vulkan.provider()])); print()"
    profile = tmp_path / AWKWARD["outside the code page"]
    last_line(script, LOCALAPPDATA=str(profile))
    assert list(profile.glob("onnxruntime-ep-vulkan/*.ortvk"))


def test_damaged_entry_that_is_open_elsewhere(tmp_path):
    run_with_cache(tmp_path)
    entries = sorted(tmp_path.iterdir())
    entries[0].write_bytes(b"damaged")
    with entries[0].open("rb"):
        run_with_cache(tmp_path)
    assert (sorted(tmp_path.iterdir()), entries[0].read_bytes()) == (entries, b"damaged")
    run_with_cache(tmp_path)
    assert_cache_serves(tmp_path)


def test_report_that_is_open_elsewhere(tmp_path):
    session = Session(small_model(), {"report_path": tmp_path / "report.json"})
    with (tmp_path / "report.json").open():
        assert check(session).counts()["runs"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_loader_comes_from_the_system_folder(tmp_path):
    """Another library lies under the loader's name in the working folder, on the path and beside the plugin."""
    package = shutil.copytree(Path(vulkan.__file__).parent, tmp_path / "onnxruntime_ep_vulkan")
    for folder in (tmp_path, package):
        shutil.copy(package / "ort_vulkan_devices.dll", folder / "vulkan-1.dll")
    variables = {"PATH": f"{tmp_path};{os.environ['PATH']}", "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    # Windows searches these folders too, once an application has added them.
    script = f"import os; os.add_dll_directory({str(package)!r})" + LOADER_IN_USE
    assert Path(last_line(script, tmp_path, **variables)) == Path(os.environ["SYSTEMROOT"], "system32", "vulkan-1.dll")


@pytest.fixture
def foreign_model(tmp_path):
    model = small_model()
    model.graph.node[0].name = "слой"
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_console_with_an_old_code_page_shows_any_name(foreign_model):
    assert ascii("слой")[1:-1] in in_own_console(READ_THE_SCREEN, *COMMAND, "bench", foreign_model).stdout


def test_pipe_in_the_code_page_gets_the_rest(foreign_model):
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*COMMAND, "bench", foreign_model], env=variables, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert b"????" in result.stdout


def test_ctrl_c_stops_generate(tmp_path):
    from tiny_llama import write_folder

    folder = write_folder(tmp_path, "cpu")
    config = json.loads((folder / "genai_config.json").read_text())
    config["search"]["min_length"] = config["search"]["max_length"]
    (folder / "genai_config.json").write_text(json.dumps(config))
    result = in_own_console(PRESS_CTRL_C, *COMMAND, "generate", folder, "--prompt", "Hi")
    assert int(result.stdout) == 130
    assert "interrupted]" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("end", ["sys.exit(7)", "ctypes.windll.kernel32.ExitProcess(7)"])
def test_process_ends_while_sessions_live(end):
    """Windows kills the other threads first, and then ends the driver before the plugin and the runtime."""
    script = f"""
import ctypes, threading
from harness import on_device
sessions = [check(Session(small_model())) for _ in range(2)]
tensor = on_device(np.ones(1 << 22, np.float32))
ctypes.pythonapi.Py_IncRef(ctypes.py_object([sessions, tensor]))
ran = threading.Event()
threading.Thread(target=lambda: (check(sessions[0]), ran.set(), threading.Event().wait()), daemon=True).start()
ran.wait()
{end}
"""
    result = run_script(PRELUDE + script)
    assert result.returncode == 7, result.stderr


def test_library_outlives_its_registration():
    script = f"""
import ctypes, onnxruntime as ort
check(Session(small_model()))
ort.unregister_execution_provider_library(vulkan.get_ep_name())
print(bool(ctypes.windll.kernel32.GetModuleHandleW({Path(vulkan.get_library_path()).name!r})))
"""
    assert last_line(PRELUDE + script) == "True"
