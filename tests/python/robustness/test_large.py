"""Models and tensors past what 32 bits count. The files are sparse, so they take no room and little time to read."""

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import PROVIDER_ERRORS, Graph, Session, assert_close, normal

GIB = 1 << 30
ROW = 1024


def external(name, data_type, shape, offset):
    tensor = onnx.TensorProto(name=name, data_type=data_type, dims=shape, data_location=onnx.TensorProto.EXTERNAL)
    length = int(np.prod(shape)) * helper.tensor_dtype_to_np_dtype(data_type).itemsize
    for key, value in {"location": "weights.bin", "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def lookups(folder, tables, size):
    """The path of a model that gathers the same rows of each table, beside a file of that size without any data."""
    graph = Graph({"rows": [0, -1]})
    model = graph.model(*(graph.op("Gather", table.name, "rows") for table in tables))
    model.graph.initializer.extend(tables)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with (folder / "weights.bin").open("wb") as file:
        file.truncate(size)
    return str(folder / "model.onnx")


def check_tables(folder, rows, offsets):
    """Only the first and the last row of each table are written, which makes each table another weight."""
    tables = [external(f"table{i}", onnx.TensorProto.FLOAT, [rows, ROW], at) for i, at in enumerate(offsets)]
    path, wanted = lookups(folder, tables, offsets[-1] + 4 * rows * ROW), normal((len(tables), 2, ROW))
    with (folder / "weights.bin").open("r+b") as file:
        for offset, ends in zip(offsets, wanted, strict=True):
            for row, values in zip((0, rows - 1), ends, strict=True):
                file.seek(offset + 4 * ROW * row)
                file.write(values.tobytes())
    session = Session(path)
    assert_close(session.run(None, {"rows": np.array([0, -1])}), wanted, rtol=0, atol=0)
    assert session.report()["memory"]["weights"] == len(tables) * 4 * rows * ROW


def test_weights_that_lie_past_4_gib_in_their_file(tmp_path):
    check_tables(tmp_path, 4, [2 * GIB - 4 * ROW, 4 * GIB - 4 * ROW, 5 * GIB])


def test_more_than_4_gib_of_weights(tmp_path, pytestconfig):
    if not pytestconfig.getoption("--large"):
        pytest.skip("needs --large, and 6 GiB of memory")
    check_tables(tmp_path, GIB // 2 // (4 * ROW), [i * GIB // 2 for i in range(9)])


@pytest.mark.parametrize(
    ("data_type", "shape", "limit"),
    [
        (onnx.TensorProto.FLOAT, [GIB // 4 // ROW + 1, ROW], "1073741824 bytes"),
        (onnx.TensorProto.UINT8, [2 * GIB // ROW, ROW], "2147483647 elements"),
    ],
)
def test_a_weight_past_a_limit_is_refused_before_it_is_read(tmp_path, data_type, shape, limit):
    path = lookups(tmp_path, [external("table", data_type, shape, 0)], 2 * GIB)
    with pytest.raises(PROVIDER_ERRORS, match=f"weight 'table'.*limit is {limit}"):
        Session(path, {"debug": "minimum_limits"})


@pytest.mark.parametrize("provider", ["VulkanExecutionProvider", "VulkanHostExecutionProvider"])
def test_an_input_past_the_limit_of_elements_is_refused(provider, pytestconfig):
    if provider == "VulkanExecutionProvider" and not pytestconfig.getoption("--large"):
        pytest.skip("needs --large, since ONNX Runtime uploads the input before the provider sees it")
    graph = Graph()
    x = graph.input("x", np.int8, ["rows", "columns"])
    session = Session(graph.model(graph.op("ReduceMax", x, keepdims=0)), provider=provider)
    with pytest.raises(PROVIDER_ERRORS, match=r"2147483647|holds at most"):
        session.run(None, {"x": np.zeros((2, GIB), np.int8)})
    assert session.run(None, {"x": np.int8([[1, 7]])})[0] == 7


def test_the_far_end_of_a_tensor_of_nearly_2_to_the_31_elements(pytestconfig):
    if not pytestconfig.getoption("--large"):
        pytest.skip("needs --large, and 5 GiB of memory")
    # Some drivers' largest buffer is a little under 2 GiB.
    x = np.zeros((2 * GIB // ROW - 1, ROW), np.int8)
    x[0, :3], x[-1, -3:] = (1, 2, 3), (4, 5, 6)
    graph = Graph({"x": x, "rows": [0, -1]})
    (got,) = Session(graph.model(graph.op("Gather", "x", "rows"))).run(None, graph.feeds[0])
    assert_close(got, x[[0, -1]])
