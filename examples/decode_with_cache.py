"""Continues a text greedily, with a key/value cache that never leaves the GPU.

FOLDER comes from onnxruntime-genai's model builder; genai itself is not used.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from tokenizers import Tokenizer

import onnxruntime_ep_vulkan as vulkan


class Decoder:
    """One sequence of up to `capacity` tokens. To rewind, lower `length`."""

    def __init__(self, session: Any, config: dict[str, Any], capacity: int, device_id: int = 0) -> None:
        self.length = 0
        self.cache: dict[str, Any] = {}
        self._session, self._binding = session, session.io_binding()
        self._inputs = {each.name: each for each in session.get_inputs()}
        self._mask = np.ones((1, capacity), np.int64)
        shape = (1, config["num_key_value_heads"], capacity, config["head_size"])
        for name, past in self._inputs.items():
            if name.startswith("past_key_values."):
                dtype = np.float16 if past.type == "tensor(float16)" else np.float32
                value = vulkan.empty(shape, dtype, device_id)
                # One value as past and present: GroupQueryAttention appends to it in place.
                self._binding.bind_ortvalue_input(name, value)
                self._binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
                self.cache[name] = value

    def feed(self, tokens: Sequence[int]) -> NDArray[Any]:
        """Appends the tokens, and returns the logits of the one after them."""
        total = self.length + len(tokens)
        if total > self._mask.size:
            raise ValueError(f"{total} tokens do not fit a cache of {self._mask.size}")
        self._binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self._binding.bind_cpu_input("attention_mask", self._mask[:, :total])
        if "position_ids" in self._inputs:
            self._binding.bind_cpu_input("position_ids", np.arange(self.length, total, dtype=np.int64)[None])
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        self.length = total
        logits: NDArray[Any] = self._binding.get_outputs_as_ortvaluevector()[len(self.cache)].numpy()[0, -1]
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("text", nargs="?", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=32)
    arguments = parser.parse_args()

    config = json.loads((arguments.folder / "genai_config.json").read_text())["model"]["decoder"]
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0.
        tokenizer = tokenizer.compile()
    vulkan.register()
    session = ort.InferenceSession(arguments.folder / config["filename"], providers=[vulkan.provider(device_id=0)])

    tokens = tokenizer.encode(arguments.text).ids
    decoder = Decoder(session, config, len(tokens) + arguments.tokens)
    for _ in range(arguments.tokens):
        tokens.append(int(decoder.feed(tokens[decoder.length :]).argmax()))
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
