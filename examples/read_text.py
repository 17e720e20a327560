"""Reads the text in an image with the rapidocr package on the Vulkan provider."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime as ort
import rapidocr
from omegaconf import OmegaConf

import onnxruntime_ep_vulkan as vulkan


def reader(open_session: Callable[[str], ort.InferenceSession], **settings: Any) -> Any:
    """rapidocr knows only its own list of providers, but it takes ready sessions."""
    models = Path(rapidocr.__file__).with_name("models")
    ocr = rapidocr.RapidOCR(params={"Global.log_level": "warning", **settings})
    ocr.cfg = OmegaConf.create(ocr.cfg, flags={"allow_objects": True})
    for stage in ("Det", "Cls", "Rec"):
        ocr.cfg[stage].session = open_session(str(next(models.glob(f"*_{stage.lower()}_*.onnx"))))
    return ocr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image")
    parser.add_argument("--side", type=int, default=736, help="pixels to which a shorter side is enlarged")
    arguments = parser.parse_args()

    vulkan.register()
    settings = {"Det.limit_side_len": arguments.side}
    read = reader(lambda model: ort.InferenceSession(model, providers=[vulkan.provider()]), **settings)
    print("\n".join(read(arguments.image).txts or ()))


if __name__ == "__main__":
    main()
