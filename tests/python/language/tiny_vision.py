"""The tiny Llama behind a tiny vision encoder, laid out as onnxruntime-genai expects of Gemma 3."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper
from tokenizers import Tokenizer

import tiny_llama
from harness import Graph, normal
from tiny_llama import HIDDEN, VOCABULARY

# They take the places of these letters. genai gives each image 256 tokens.
MARKS = {"X": "<start_of_image>", "Y": "<image_soft_token>", "Z": "<end_of_image>", "Q": "Ċ"}
SIDE, PATCH = 64, 4


def _save(graph, result, name, path):
    model = graph.model()
    model.graph.node.append(helper.make_node("Identity", [result], [name]))
    model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["a", "b", HIDDEN]))
    onnx.save(model, path)


def _write_encoder(path):
    graph = Graph()
    pixels = graph.input("pixel_values", np.float32, ["images", 3, SIDE, SIDE])
    patches = graph.op("Conv", pixels, normal((HIDDEN, 3, PATCH, PATCH), scale=0.3), strides=[PATCH, PATCH])
    rows = graph.op("Transpose", graph.op("Reshape", patches, [0, HIDDEN, -1]), perm=[0, 2, 1])
    _save(graph, graph.op("Gelu", rows), "image_features", path)


def _write_embedding(path):
    graph = Graph()
    op, ids = graph.op, graph.input("input_ids", np.int64, ["batch", "tokens"])
    features = op("Reshape", graph.input("image_features", np.float32, None), [-1, HIDDEN])
    places = op("Transpose", op("NonZero", op("Equal", ids, VOCABULARY.index("Y"))))
    words = op("Gather", normal((len(VOCABULARY), HIDDEN)), ids)
    _save(graph, op("ScatterND", words, places, features), "inputs_embeds", path)


def _take_embeddings(path):
    model = onnx.load(path)
    lookup = next(node for node in model.graph.node if "input_ids" in node.input)
    model.graph.initializer.remove(next(each for each in model.graph.initializer if each.name == lookup.input[0]))
    lookup.CopyFrom(helper.make_node("Identity", ["inputs_embeds"], lookup.output))
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info("inputs_embeds", TensorProto.FLOAT, ["batch", "tokens", HIDDEN])
    )
    onnx.save(model, path)


def _add_marks(path):
    described = json.loads(path.read_text(encoding="utf-8"))
    described["model"]["vocab"] = {MARKS.get(word, word): i for word, i in described["model"]["vocab"].items()}
    tokenizer = Tokenizer.from_str(json.dumps(described))
    tokenizer.add_special_tokens([mark for mark in MARKS.values() if len(mark) > 1])
    tokenizer.save(str(path))


def write_folder(folder):
    tiny_llama.write_folder(folder, "cpu")
    _write_encoder(folder / "vision.onnx")
    _write_embedding(folder / "embedding.onnx")
    _take_embeddings(folder / "model.onnx")
    _add_marks(folder / "tokenizer.json")

    steps = {
        "DecodeImage": {"color_space": "RGB"},
        "Resize": {"interpolation": "CUBIC", "width": SIDE, "height": SIDE, "keep_aspect_ratio": 0},
        "Rescale": {},
        "Normalize": {"mean": [0.5] * 3, "std": [0.5] * 3},
        "Permute3D": {"dims": [2, 0, 1]},
    }
    transforms = [{"operation": {"name": kind, "type": kind, "attrs": attrs}} for kind, attrs in steps.items()]
    (folder / "processor_config.json").write_text(
        json.dumps({"processor": {"name": "images", "transforms": transforms}})
    )

    def part(name, inputs, output):
        return {"filename": f"{name}.onnx", "inputs": {each: each for each in inputs}, "outputs": {output: output}}

    config = json.loads((folder / "genai_config.json").read_text())
    inputs = config["model"]["decoder"]["inputs"]
    del inputs["input_ids"]
    inputs["inputs_embeds"] = "inputs_embeds"
    config["model"] |= {
        "type": "gemma3",
        "vision": part("vision", ["pixel_values"], "image_features") | {"config_filename": "processor_config.json"},
        "embedding": part("embedding", ["input_ids", "image_features"], "inputs_embeds"),
    }
    (folder / "genai_config.json").write_text(json.dumps(config))
    return folder
