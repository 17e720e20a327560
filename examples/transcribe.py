"""Transcribes up to 30 s of English speech with whisper, whose caches never leave the GPU.

FOLDER comes from: optimum-cli export onnx --model openai/whisper-tiny FOLDER
"""

import argparse
import itertools
import wave
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
RATE = 16000
MOST_TOKENS = 440


class Stage:
    """A session whose outputs stay on the device, but for the logits."""

    def __init__(self, session: Any) -> None:
        self._session, self._binding = session, session.io_binding()
        self._inputs = {each.name for each in session.get_inputs()}
        self._outputs = [each.name for each in session.get_outputs()]

    def bind(self, values: dict[str, Any]) -> None:
        """Each input keeps its value until it gets another."""
        for name in values.keys() & self._inputs:
            self._binding.bind_ortvalue_input(name, values[name])

    def run(self) -> dict[str, Any]:
        """The outputs, with each cache under the name by which the next step takes it."""
        for name in self._outputs:
            if name == "logits":
                self._binding.bind_output(name)
            else:
                vulkan.bind_output(self._binding, name)
        self._session.run_with_iobinding(self._binding)
        names = (name.replace("present", "past_key_values") for name in self._outputs)
        return dict(zip(names, self._binding.get_outputs(), strict=True))


def decode(first: Any, cached: Any, states: Any, prompt: Sequence[int]) -> Iterator[int]:
    """Yields the likeliest tokens without end. `states` is the encoder's output, as an OrtValue."""
    stage, later = Stage(first), Stage(cached)
    values, tokens = {"encoder_hidden_states": states}, list(prompt)
    while True:
        stage.bind(values | {"input_ids": ort.OrtValue.ortvalue_from_numpy(np.array([tokens], np.int64))})
        stage, values = later, stage.run()
        tokens = [int(values["logits"].numpy()[0, -1].argmax())]
        yield tokens[0]


def read_samples(path: str) -> Any:
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise SystemExit(f"{path} does not have 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        places = np.arange(0, len(frames), file.getframerate() / RATE)
    return np.interp(places, np.arange(len(frames)), frames.mean(axis=1) / 32768)


def main() -> None:
    from transformers import WhisperProcessor

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("audio", metavar="WAV")
    arguments = parser.parse_args()

    processor = WhisperProcessor.from_pretrained(arguments.folder)
    encoder, first, cached = (
        ort.InferenceSession(arguments.folder / f"{part}_model.onnx", providers=[vulkan.provider()])
        for part in ("encoder", "decoder", "decoder_with_past")
    )
    features = processor(read_samples(arguments.audio), sampling_rate=RATE, return_tensors="np").input_features
    stage = Stage(encoder)
    stage.bind({"input_features": vulkan.to_device(features)})
    tokens = decode(first, cached, stage.run()["last_hidden_state"], processor.tokenizer.convert_tokens_to_ids(PROMPT))
    spoken = itertools.takewhile(lambda token: token != processor.tokenizer.eos_token_id, tokens)
    print(processor.decode(list(itertools.islice(spoken, MOST_TOKENS)), skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
