"""Tells the types of files from their content with the magika package on the Vulkan provider."""

import argparse
from collections.abc import Callable
from typing import Any

import magika
import onnxruntime as ort

import onnxruntime_ep_vulkan as vulkan


def identifier(open_session: Callable[[str], ort.InferenceSession]) -> Any:
    """magika has no setting for the provider, so this overrides the method that opens its session."""

    class Identifier(magika.Magika):  # type: ignore[misc]
        def _init_onnx_session(self) -> ort.InferenceSession:
            return open_session(str(self._model_path))

    return Identifier()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()

    vulkan.register()
    identify = identifier(lambda model: ort.InferenceSession(model, providers=[vulkan.provider()]))
    for result in identify.identify_paths(arguments.files):
        print(f"{result.path}: {result.output.description if result.ok else result.status}")


if __name__ == "__main__":
    main()
