"""An integrated GPU with 512 MiB of its own."""

import json

from stand_ins import run_on

GIB = 1 << 30
SCRIPT = """
import json, resource, sys
from pathlib import Path
import numpy as np, onnx
import onnxruntime_ep_vulkan as vulkan
from harness import *

vulkan.register()
folder, layers, side = Path(sys.argv[1]), 64, 2048
graph = Graph({"x": integers((1, side), 0, 100, np.float32)})
y = "x"
for layer in range(layers):
    y = graph.op("MatMul", y, f"w{layer}")
model = graph.model(y)
with (folder / "weights").open("wb") as file:
    for layer in range(layers):
        weight = onnx.TensorProto(name=f"w{layer}", data_type=1, dims=[side, side], data_location=1)
        for key, value in {"location": "weights", "offset": file.tell(), "length": 4 * side * side}.items():
            weight.external_data.add(key=key, value=str(value))
        model.graph.initializer.append(weight)
        np.roll(np.eye(side, dtype=np.float32), layer + 1, 1).tofile(file)
(folder / "model.onnx").write_bytes(model.SerializeToString())

def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

assert_matches_cpu("Neg", normal(3))
before = resident()
session = Session(str(folder / "model.onnx"))
print("loaded", flush=True)
for _ in range(2):
    assert_close(session.run(None, graph.feeds[0])[0], np.roll(graph.feeds[0]["x"], layers * (layers + 1) // 2, 1))
facts = {"type": device().type, "offered": device().memory_bytes, "grown": resident() - before}
print(json.dumps(facts | session.report()["memory"]))
"""


def test_a_model_of_twice_that_size_is_held_once_and_runs_without_copies(tmp_path):
    result = run_on("apu", SCRIPT, tmp_path)
    assert result.returncode == 0, result.stderr
    loading, _, running = result.stdout.partition("loaded")
    facts = json.loads(running.splitlines()[-1])
    assert (facts["type"], facts["offered"], facts["weights"]) == ("integrated", 4.5 * GIB, GIB)
    assert facts["grown"] < 1.3 * GIB
    # The host cannot map the device's own part, so the weights that went there were copied.
    assert "copy" in loading
    assert "copy" not in running
