"""Ranks sentences against a query with all-MiniLM-L6-v2 on the Vulkan provider."""

import argparse
import json
import statistics
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import onnxruntime_ep_vulkan as vulkan

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
QUERY = "How can I make my neural network run faster?"
SENTENCES = [
    "Knead the dough until it is smooth, then let it rise.",
    "Running a model on the GPU speeds up inference.",
    "The night train to Vienna leaves at nine.",
    "Half precision makes deep learning models smaller and quicker.",
    "She trained all winter to run a faster marathon.",
]

Feeds = dict[str, NDArray[np.int64]]


def tokenize(texts: list[str]) -> Feeds:
    # The file's format is the same in every version of tokenizers, but the setters are not.
    settings = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_bytes())
    settings["padding"]["strategy"] = "BatchLongest"
    settings["truncation"]["max_length"] = MAX_TOKENS
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0.
        tokenizer = tokenizer.compile()
    encodings = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(each, field) for each in encodings], np.int64) for name, field in fields.items()}


def embed(session: ort.InferenceSession, feeds: Feeds) -> Any:
    """A unit vector for each text: the direction of the mean of its tokens' states."""
    sums = (session.run(None, feeds)[0] * feeds["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def milliseconds(session: ort.InferenceSession, feeds: Feeds) -> float:
    return 1e3 * statistics.median(timeit.repeat(lambda: session.run(None, feeds), number=1, repeat=5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    arguments = parser.parse_args()

    vulkan.register()
    name, options = vulkan.provider()
    device = vulkan.devices()[int(options["device_id"])]
    model = hf_hub_download(MODEL, "onnx/model.onnx")
    # Without these two settings, ONNX Runtime would quietly move what the provider cannot run to the CPU.
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(model, settings, providers=[(name, options)], enable_fallback=False)
    cpu_session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])

    feeds = tokenize([arguments.query, *arguments.sentences])
    vectors = embed(session, feeds)
    print(f"Query: {arguments.query}\n")
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], arguments.sentences, strict=True), reverse=True):
        print(f"  {score:6.3f}  {sentence}")

    time = milliseconds(session, feeds)
    expected = embed(cpu_session, feeds)
    difference = np.linalg.norm(vectors - expected) / np.linalg.norm(expected)
    note = ", a software driver: expect it to be slow" if device.type == "software" else ""
    print(f"\nDevice:     {device.name}{note}")
    print(f"Time:       {time:.2f} ms a batch (CPU provider: {milliseconds(cpu_session, feeds):.2f} ms)")
    print(f"Difference: {difference:.1e} from the CPU provider (relative L2)")


if __name__ == "__main__":
    main()
