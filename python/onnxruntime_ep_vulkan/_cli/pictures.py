"""The images that a vision model is shown in its first turn."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._genai import EXTRA_ADVICE, import_genai

# What genai's processor looks for in the prompt, by the type of model. For others the chat template knows.
_MARKS = {
    **dict.fromkeys(
        ("qwen2_5_vl", "qwen3_vl", "qwen3_5", "qwen3_5_moe"), "<|vision_start|><|image_pad|><|vision_end|>"
    ),
    **dict.fromkeys(("phi3v", "phi4mm"), "<|image_{}|>\n"),
    "gemma3": "<start_of_image>",
    "lfm2_vl": "<image>",
    "mistral3": "[IMG]",
}


def read_image(path: Path) -> bytes:
    """As an upright PNG in RGB. genai's own decoder ends the process on most other files."""
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise ImportError(f"--image needs Pillow: {EXTRA_ADVICE}") from error

    encoded = io.BytesIO()
    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image).convert("RGB").save(encoded, "PNG", compress_level=0)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"--image {path} cannot be read: {error}") from error
    return encoded.getvalue()


class Pictures:
    def __init__(self, model: Any, images: Sequence[bytes]) -> None:
        self._images, self._count = import_genai().Images.open_bytes(*images), len(images)
        self._processor, self._mark = model.create_multimodal_processor(), _MARKS.get(model.type)

    def before(self, text: str, *, templated: bool) -> str | list[dict[str, str]]:
        """A message that has the images and then the text, unless the text places them itself."""
        if self._mark is None:
            return (
                [*({"type": "image"} for _ in range(self._count)), {"type": "text", "text": text}]
                if templated
                else text
            )
        marks = [self._mark.format(number + 1) for number in range(self._count)]
        return text if marks[0].strip() in text else "".join(marks) + text

    def inputs(self, prompt: str) -> Any:
        """The model's inputs, `input_ids` among them."""
        return self._processor(prompt, images=self._images)
