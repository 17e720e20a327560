"""Kokoro-82M, which its hub has without voices."""

import numpy as np
import onnx
from onnx import numpy_helper

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def made_up_voice(published):
    """A voice that speaks, which a random one does not.

    Training moves a layer's weights by its input times what it moves the bias by. So the layers that read a half of the
    voice give that half's usual direction away, as the product of their weights and biases.
    """
    graph = onnx.load(published).graph
    weights = {each.name: each for each in graph.initializer}
    halves = []
    for half in ("/decoder/Slice_output_0", "/encoder/Slice_output_0"):
        layers = [node.input[1:] for node in graph.node if node.op_type == "Gemm" and node.input[0] == half]
        usual = sum(numpy_helper.to_array(weights[b]) @ numpy_helper.to_array(weights[w]) for w, b in layers)
        halves.append(usual / np.linalg.norm(usual))
    return np.concatenate(halves)[None]
