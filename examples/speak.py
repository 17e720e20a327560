"""Speaks English text into a WAV file with a Piper voice on the Vulkan provider. Needs the espeak-ng program."""

import argparse
import json
import subprocess
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download

import onnxruntime_ep_vulkan as vulkan

VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def load_voice() -> tuple[str, dict[str, Any]]:
    """The model's file and its settings."""
    return hf_hub_download(VOICES, VOICE), json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_bytes())


def to_phonemes(text: str) -> str:
    spoken = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us"], input=text, encoding="utf-8")
    return " ".join(spoken.split())


def to_feeds(phonemes: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Piper wants a pad after each phoneme, and marks at both ends."""
    table = settings["phoneme_id_map"]
    ids = [number for each in f"^{phonemes}" if each in table for number in table[each] + table["_"]] + table["$"]
    scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array(scales, np.float32)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("--output", default="speech.wav")
    arguments = parser.parse_args()

    vulkan.register()
    model, settings = load_voice()
    session = ort.InferenceSession(model, providers=[vulkan.provider()])
    samples = session.run(None, to_feeds(to_phonemes(arguments.text), settings))[0].ravel()

    rate = settings["audio"]["sample_rate"]
    with wave.open(arguments.output, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    print(f"{arguments.output}: {len(samples) / rate:.1f} s")


if __name__ == "__main__":
    main()
