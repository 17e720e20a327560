"""The arguments of every subcommand that runs a model: its file, the provider's options and the inputs."""

import argparse
import collections
import contextlib
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._measure import Feeds
from .decoder_sizes import USUAL_TOKENS, DecoderFile, ModelInput, decoder_step, is_windowed

# The first fragment found in a free dimension's name gives its size, or else the whole name does; any other is 1.
_USUAL_SIZES = {"batch": 1, "seq": USUAL_TOKENS, "token": USUAL_TOKENS, "channel": 3, "height": 224, "width": 224}
_USUAL_LETTERS = {"c": 3, "h": 224, "w": 224}
_FLOAT_TYPES = {"float": "float32", "double": "float64", "float16": "float16", "bfloat16": "float32"}
_WHOLE_TYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
_NUMPY_TYPES = _FLOAT_TYPES | {name: name for name in _WHOLE_TYPES}
_SMALLEST_VOCABULARY = 100
_SAVING_ADVICE = "write one with numpy.savez(path, input_name=array)"


def add_model_arguments(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "model", nargs="?" if optional else None, type=_parse_path, help="an ONNX file, or an onnxruntime-genai folder"
    )
    add_option_argument(parser)
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_parse_shape,
        metavar="NAME=SIZES",
        help="an input's shape (pixels=8,3,224,224) or a free dimension's size (batch_size=8); repeatable",
    )
    parser.add_argument(
        "--inputs", type=_parse_path, metavar="FILE.npz", help="arrays by input name; the rest are made up"
    )


def add_option_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--option",
        action="append",
        default=[],
        type=_parse_option,
        metavar="KEY=VALUE",
        help="a provider option, such as precision=fp16 or device_id=1; repeatable",
    )


def _parse_path(text: str) -> Path:
    """A shell leaves the tilde in --inputs=~/x.npz."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises for a name that only looks like a user's.


def _parse_pair(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (key and separator):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return key, value


def _parse_option(text: str) -> tuple[str, str]:
    key, value = _parse_pair(text)
    return key.strip().lower(), value


def _parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, value = _parse_pair(text)
    listed = value.strip().strip("[]()").lower().replace("x", ",")
    sizes = listed.removesuffix(",").split(",") if listed else []
    if not all(size.strip().isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{value!r} is not a list of sizes like 8,3,224,224")
    return name.strip(), tuple(map(int, sizes))


def describe_feeds(inputs: Sequence[ModelInput], feeds: Feeds) -> dict[str, dict[str, Any]]:
    halved = {each.name for each in inputs if _element(each) == "bfloat16"}
    return {
        name: {"type": "bfloat16" if name in halved else x.dtype.name, "shape": x.shape} for name, x in feeds.items()
    }


def input_lines(described: Mapping[str, dict[str, Any]]) -> list[str]:
    return [f"input    {name}: {each['type']} {list(each['shape'])}" for name, each in described.items()]


def load_arrays(path: Path | None) -> Feeds:
    if path is None:
        return {}
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not an .npz file, or only the start of one; {_SAVING_ADVICE}")
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
    except Exception as error:  # Those of zipfile, zlib and NumPy's header parser have no narrower base.
        raise ValueError(f"{path} is damaged, or holds more than plain arrays ({error}); {_SAVING_ADVICE}") from error
    if others := [name for name, each in arrays.items() if not isinstance(each, np.ndarray)]:
        raise ValueError(f"{path} holds {others[0]}, which is not an array; {_SAVING_ADVICE}")
    return arrays


def free_dimensions(inputs: Sequence[ModelInput]) -> set[str]:
    return {size for each in inputs for size in each.shape if isinstance(size, str)}


def make_feeds(
    inputs: Sequence[ModelInput], shapes: Mapping[str, tuple[int, ...]], given: Feeds, file: DecoderFile | None = None
) -> Feeds:
    """The given arrays, and a made-up one for each other input. A free dimension has one size throughout."""
    by_name = {each.name: each for each in inputs}
    free = sorted(free_dimensions(inputs))
    if unknown := sorted((shapes.keys() - by_name.keys() - set(free)) | (given.keys() - by_name.keys())):
        raise ValueError(
            f"the model has nothing named {', '.join(unknown)}; "
            f"its inputs are {', '.join(by_name) or 'none'} and its free dimensions {', '.join(free) or 'none'}"
        )

    for name, array in given.items():
        element = _element(by_name[name])
        if element in _NUMPY_TYPES and array.dtype != _NUMPY_TYPES[element]:
            wanted = "bfloat16, to be given as float32" if element == "bfloat16" else _NUMPY_TYPES[element]
            raise ValueError(f"{name} is given as {array.dtype}, but the model takes {wanted}")

    sizes: dict[str, int] = {}

    def bind(dimension: str, size: int) -> None:
        if sizes.setdefault(dimension, size) != size:
            raise ValueError(f"{dimension} is given as both {sizes[dimension]} and {size}")

    for name, shape in [*shapes.items(), *((name, array.shape) for name, array in given.items())]:
        # An empty list also stands for an unknown rank.
        declared = (by_name[name].shape or list(shape)) if name in by_name else [name]
        if len(declared) != len(shape) or any(
            isinstance(d, int) and d != s for d, s in zip(declared, shape, strict=True)
        ):
            raise ValueError(f"{list(shape)} does not fit {name}, which has the shape {declared}")
        # Some exporters give all free axes one name, such as "?", which then says nothing about their sizes.
        named = {(each, size) for each, size in zip(declared, shape, strict=True) if isinstance(each, str)}
        sizes_of = collections.Counter(dimension for dimension, _ in named)
        for dimension, size in sorted(named):
            if sizes_of[dimension] == 1 and (dimension != "?" or name == "?"):
                bind(dimension, size)

    file = file or DecoderFile()
    step = decoder_step(inputs, sizes, file)
    sizes = step.sizes | sizes

    def size_of(dimension: int | str | None) -> int:
        if not isinstance(dimension, str):
            return 1 if dimension is None else dimension
        usual = (size for part, size in _USUAL_SIZES.items() if part in dimension.lower())
        return sizes.get(dimension, next(usual, _USUAL_LETTERS.get(dimension.lower(), 1)))

    random = np.random.default_rng(0)
    return {
        name: given[name]
        if name in given
        else _made_up(each, shapes.get(name, tuple(map(size_of, each.shape))), random, step.cached_tokens, file)
        for name, each in by_name.items()
    }


@contextlib.contextmanager
def noting_made_up(inputs: Sequence[ModelInput], feeds: Feeds, given: Feeds) -> Iterator[None]:
    """For a first run, whose failure may be the fault of inputs that the user has not seen."""
    try:
        yield
    except Exception as error:
        if made_up := [each for each in inputs if each.name not in given]:
            axes = (axis for each in made_up for axis in zip(each.shape, feeds[each.name].shape, strict=False))
            sizes = ", ".join(dict.fromkeys(f"{name}={size}" for name, size in axes if isinstance(name, str)))
            error.add_note(f"Inputs were made up{sizes and f', with {sizes}'}: see --shape and --inputs.")
        raise


def _element(model_input: ModelInput) -> str:
    return model_input.type.removeprefix("tensor(").removesuffix(")")


def _made_up(
    model_input: ModelInput, shape: tuple[int, ...], random: np.random.Generator, cached_tokens: int, file: DecoderFile
) -> NDArray[Any]:
    """Values that a model is likely to accept, going by the input's name."""
    element = _element(model_input)
    if element not in _NUMPY_TYPES:
        raise ValueError(f"cannot make up {model_input.name}, a {model_input.type}: pass it with --inputs")
    name = model_input.name.lower()
    values: NDArray[Any]
    if "mask" in name:
        values = np.ones(shape)
    elif element in _FLOAT_TYPES:
        values = random.standard_normal(shape)
        if is_windowed(model_input):
            values[..., cached_tokens:, :] = 0  # Each provider may keep or clear the rows that are not in use.
    elif "position" in name and shape:
        values = np.broadcast_to(cached_tokens + np.arange(shape[-1]), shape)
    elif "input_ids" in name:
        values = random.integers(0, min(_SMALLEST_VOCABULARY, file.vocabulary() or _SMALLEST_VOCABULARY), shape)
    elif element == "uint8":
        values = random.integers(0, _SMALLEST_VOCABULARY, shape)
    else:
        values = np.zeros(shape)
    return np.array(values, dtype=_NUMPY_TYPES[element], order="C")
