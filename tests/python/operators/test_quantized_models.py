"""Small models as ONNX Runtime's quantiser writes them."""

import onnx
import pytest
from onnxruntime import quantization

from harness import Graph, assert_model_matches_cpu, normal


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter(feeds)

    def get_next(self):
        return next(self._feeds, None)


def save(graph, output, shape, path):
    model = graph.model(output)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"
    onnx.save(model, path)
    return path


def operators(model):
    return {node.op_type for node in model.graph.node}


@pytest.mark.parametrize(("form", "expected"), [("QOperator", "QLinearConv"), ("QDQ", "Conv")])
def test_static(form, expected, tmp_path):
    graph = Graph({"x": normal((3, 3, 8, 8))})
    first = graph.op("Relu", graph.op("Conv", "x", normal((8, 3, 3, 3), scale=0.3), normal(8), pads=[1] * 4))
    second = graph.op("Conv", first, normal((8, 1, 3, 3), scale=0.3), group=8, pads=[1] * 4)
    pooled = graph.op("MaxPool", graph.op("Add", first, second), kernel_shape=[2, 2], strides=[2, 2])
    features = graph.op("Flatten", graph.op("GlobalAveragePool", pooled))
    source = save(graph, graph.op("Gemm", features, normal((8, 6)), normal(6)), [3, 6], tmp_path / "float.onnx")
    settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(
        source, tmp_path / "q.onnx", Samples(graph.feeds), quantization.QuantFormat[form], **settings
    )
    model = onnx.load(tmp_path / "q.onnx")
    assert {expected, "QuantizeLinear"} <= operators(model)
    # A sum that lies beside a tie may round the other way, and so move the output by one of its levels.
    scale = next(node.input[1] for node in model.graph.node if node.output[0] == model.graph.output[0].name)
    level = next(onnx.numpy_helper.to_array(x) for x in model.graph.initializer if x.name == scale)
    assert_model_matches_cpu(model, *graph.feeds, atol=float(level))


def test_dynamic(tmp_path):
    graph = Graph({"x": normal((2, 4, 9))})
    convolved = graph.op("Conv", "x", normal((6, 4, 3), scale=0.3), normal(6))
    states = graph.op("LSTM", convolved, normal((1, 32, 7), scale=0.3), normal((1, 32, 8), scale=0.3), hidden_size=8)
    y = graph.op("Add", graph.op("MatMul", states, normal((8, 5))), normal(5))
    source = save(graph, y, [2, 1, 6, 5], tmp_path / "float.onnx")
    quantization.quantize_dynamic(source, tmp_path / "q.onnx", weight_type=quantization.QuantType.QUInt8)
    model = onnx.load(tmp_path / "q.onnx")
    assert {"ConvInteger", "DynamicQuantizeLSTM", "DynamicQuantizeLinear", "MatMulInteger"} <= operators(model)
    assert_model_matches_cpu(model, *graph.feeds)
