"""Input that is wrong or too large is refused with the node's name, and the session goes on."""

import numpy as np
import pytest

from harness import CONTRIB, PROVIDER_ERRORS, Const, Graph, Session, assert_close, integers, node_graph, normal


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def case(op_type, *inputs, message="", **attributes):
    return pytest.param(op_type, inputs, attributes, message, id=op_type)


X = zeros(2, 3)
IMAGE = zeros(1, 2, 4, 4)
NBITS = {"domain": CONTRIB, "K": 32, "N": 4, "bits": 4, "block_size": 16}
GROUPED = {"domain": CONTRIB, "outputs": 3, "num_heads": 1, "kv_num_heads": 1}
TOKEN, CACHE = zeros(1, 1, 16), zeros(1, 1, 4, 16)
FAR = 1 << 40

CASES = [
    # Indices
    case("Gather", X, [2]),
    case("GatherElements", X, [[0, 0, -3]]),
    case("GatherND", X, [[1, FAR]]),
    case("ScatterElements", X, [[0, 2, 0]], zeros(1, 3)),
    case("ScatterND", X, [[-FAR]], zeros(1, 3)),
    case("TopK", X, [4], outputs=2),
    case("CumSum", X, 2),
    case("RoiAlign", IMAGE, [[0.0, 0.0, 2.0, 2.0]], [1]),
    # Shapes
    case("Add", X, zeros(2, 4), message="broadcast"),
    case("Where", zeros(5, dtype=bool), X, X, message="broadcast"),
    case("MatMul", X, X),
    case("Gemm", X, zeros(3, 4), zeros(5)),
    case("Concat", X, zeros(2, 4), axis=0),
    case("Reshape", X, [4, -1]),
    case("Reshape", X, [-1, -1]),
    case("Reshape", X, [7]),
    case("Expand", X, [2, 5]),
    case("Squeeze", X, [0]),
    case("Slice", X, [0], [1], [0], [0]),
    case("Tile", X, [1, -1]),
    case("Pad", X, [0, 0, -5, 0]),
    case("ConstantOfShape", [-2]),
    # Sizes that overflow, or pass the limit
    case("Reshape", zeros(0), [1 << 32, 1 << 32]),
    case("Reshape", X, [6, (1 << 63) - 1, (1 << 63) - 1]),
    case("ConstantOfShape", [1 << 16, 1 << 15], message="2147483647"),
    case("ConstantOfShape", [1 << 32, 1 << 32]),
    case("Expand", X, [FAR, 2, 3], message="2147483647"),
    case("Tile", X, [1 << 62, 1 << 62]),
    case("Pad", X, [0, 0, (1 << 63) - 1, 0]),
    case("Range", 0, FAR, 1, message="2147483647"),
    case("Range", 0.0, 1e30, 1e-10),
    case("Range", 0, 5, 0),
    case("OneHot", [0], FAR, [0.0, 1.0], message="2147483647"),
    case("Resize", IMAGE, None, [1.0, 1.0, 1e30, 1e30]),
    case("MatMul", zeros(1 << 16, 1), zeros(1, 1 << 16), message="2147483647"),
    # Sequence lengths
    case("ReverseSequence", X, [1, 1, 3]),
    case("RNN", zeros(2, 1, 3), zeros(1, 4, 3), zeros(1, 4, 4), None, np.array([3], np.int32), hidden_size=4),
    case("TensorScatter", CACHE, zeros(1, 1, 2, 16), [3], opset=24, message="outside the cache"),
    case("Attention", *[CACHE] * 3, *[None] * 3, [5], opset=24, message="nonpad_kv_seqlen"),
    case("GroupQueryAttention", *[TOKEN] * 3, CACHE, CACHE, np.int32([4]), np.int32(4), message="beyond", **GROUPED),
    # Weights and scales that are too short
    case("Conv", IMAGE, zeros(3, 1, 3, 3)),
    case("Conv", IMAGE, zeros(3, 2, 3, 3), zeros(2)),
    case("Conv", IMAGE, zeros(3, 2, 2, 2), kernel_shape=[3, 3]),
    case("ConvTranspose", IMAGE, zeros(1, 2, 3, 3)),
    case("BatchNormalization", IMAGE, zeros(2), zeros(2), zeros(1), zeros(2)),
    case("InstanceNormalization", IMAGE, zeros(1), zeros(2)),
    case("LayerNormalization", X, zeros(2)),
    case("LSTM", zeros(2, 1, 3), zeros(1, 12, 3), zeros(1, 16, 4), hidden_size=4),
    case("DequantizeLinear", zeros(2, 3, dtype=np.int8), zeros(2), axis=1),
    case("DequantizeLinear", zeros(2, 8, dtype=np.int8), zeros(2, 3), axis=1, block_size=2),
    case("MatMulNBits", zeros(1, 32), Const(zeros(4, 1, 8, dtype=np.uint8)), Const(zeros(8)), **NBITS),
    case("MatMulNBits", zeros(1, 32), Const(zeros(4, 2, 8, dtype=np.uint8)), Const(zeros(7)), **NBITS),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes", "message"), CASES)
def test_error_names_the_node(op_type, inputs, attributes, message):
    # With fixed sizes, the runtime would see the fault first.
    graph, outputs = node_graph(op_type, *inputs, dynamic=True, name="culprit", **attributes)
    session = Session(graph.model(*outputs), {"debug": "canaries"}, optimize=False)
    for _ in range(2):
        with pytest.raises(PROVIDER_ERRORS, match=f"node 'culprit'.*{message}") as error:
            session.run(None, graph.feeds[0])
        assert "canary was overwritten" not in str(error.value)


def test_tensor_past_one_allocation_is_refused_and_the_session_goes_on():
    graph = Graph({"x": 3.0, "shape": [2, 2]})
    model = graph.model(graph.op("Expand", "x", "shape", name="culprit"))
    session, x = Session(model, {"debug": "minimum_limits"}), graph.feeds[0]["x"]
    assert_close(session.run(None, graph.feeds[0])[0], np.full((2, 2), x))
    for shape, limit in [([1 << 14, 1 << 15], "1073741824"), ([1 << 16, 1 << 16], "2147483647")]:
        with pytest.raises(PROVIDER_ERRORS, match=f"node 'culprit'.*limit is {limit}"):
            session.run(None, {"x": x, "shape": np.array(shape)})
    assert_close(session.run(None, {"x": x, "shape": np.array([3, 2])})[0], np.full((3, 2), x))


def test_a_bad_index_that_no_result_depends_on_is_never_read():
    graph = Graph({"x": normal((4, 3)), "rows": [2, FAR]})
    first = graph.op("Slice", graph.op("Gather", "x", "rows"), [0], [1])
    graph.assert_matches_cpu(first, expect=lambda x, rows: [x[2:3]], options={"debug": "canaries"})


def test_names_reach_neither_shaders_nor_paths(tmp_path):
    def cached_files(name, folder):
        graph = Graph({name: normal((4, 3)), "rows": integers(2, 0, 4)}, {name: normal((5, 3)), "rows": [4, 0]})
        # Each fault opens the device anew, so that its shaders are built and stored. This one never comes.
        options = {"cache_dir": tmp_path / folder, "debug": "fault=loss:1000"}
        graph.assert_matches_cpu(graph.op("Gather", name, "rows", name=name), options=options)
        return sorted(path.name for path in (tmp_path / folder).iterdir())

    # A file's name is the digest of its shader's source.
    assert cached_files('../é */ "\n#error %s', "odd") == cached_files("x", "plain") != []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["odd", "plain"]
