"""Generate text with a language model, or chat with it."""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .._genai import CONFIG_FILE, import_genai, read_config, read_json
from .._genai_config import genai_config
from .._progress import Progress
from .._provider import resolve_options
from .conversation import ContextFullError, Conversation, Reply
from .conversion import DEFAULT_PRECISION, TARGETS, model_folder
from .failures import INTERRUPTED
from .model_arguments import add_option_argument
from .pictures import Pictures, read_image

_Number = TypeVar("_Number", int, float)

# genai allocates the whole cache at once, and a model's own limit can mean many gigabytes.
_USUAL_CONTEXT = 4096
_STOPS = {
    "end": "",
    "max_tokens": "; stopped at --max-tokens",
    "context": "; stopped at the context limit",
    "interrupt": "; interrupted",
}


def _number(kind: Callable[[str], _Number], meaning: str, valid: Callable[[float], bool]) -> Callable[[str], _Number]:
    def parse(text: str) -> _Number:
        with contextlib.suppress(ValueError):
            if valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {meaning}")

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = _number(int, "a positive whole number", lambda n: 0 < n < 2**31)
    parser.add_argument("model", help="an onnxruntime-genai folder, or a Hugging Face name or folder to convert")
    parser.add_argument("--prompt", metavar="TEXT", help="answer this and exit; without it, chat a line at a time")
    parser.add_argument(
        "--image",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="show a vision model this; may be repeated",
    )
    parser.add_argument("--max-tokens", type=count, metavar="N", help="the longest reply (default: the context)")
    parser.add_argument(
        "--context", type=count, metavar="N", help=f"tokens that the cache holds (default: about {_USUAL_CONTEXT})"
    )
    framing = parser.add_mutually_exclusive_group()
    framing.add_argument("--system", metavar="TEXT", help="the system message")
    framing.add_argument("--raw", action="store_true", help="continue the text, without the chat template")
    parser.add_argument(
        "--precision",
        type=lambda text: text.strip().lower(),
        choices=TARGETS,
        help=f"what a Hugging Face model is converted to (default: {DEFAULT_PRECISION})",
    )
    add_option_argument(parser)

    add = parser.add_argument_group("sampling", "The defaults are the model's. The first three turn sampling on.")
    add.add_argument(
        "--temperature",
        type=_number(float, "zero or a positive number", lambda t: 0 <= t < math.inf),
        metavar="T",
        help="0 is greedy",
    )
    add.add_argument("--top-k", type=count, metavar="K", help="sample from the K likeliest tokens")
    add.add_argument(
        "--top-p",
        type=_number(float, "above 0 and at most 1", lambda p: 0 < p <= 1),
        metavar="P",
        help="sample from the likeliest tokens that add up to P",
    )
    add.add_argument(
        "--repetition-penalty",
        type=_number(float, "a positive number", lambda r: 0 < r < math.inf),
        metavar="R",
        help="above 1 discourages repeats",
    )
    add.add_argument(
        "--seed",
        type=_number(int, "a whole number from 0 to 2147483647", lambda n: 0 <= n < 2**31),
        metavar="N",
        help="makes sampling repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        conversation = _open(arguments)
        if arguments.prompt is None:
            return _chat(conversation, arguments)
        return INTERRUPTED if _answer(conversation, arguments.prompt, arguments).stop == "interrupt" else 0
    except ContextFullError as error:
        raise ValueError(f"{error}; see --context") from error


def _open(arguments: argparse.Namespace) -> Conversation:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    genai = import_genai()
    options = dict(arguments.option)
    if keywords := options.keys() & {"cpu_fallback", "folder"}:
        raise ValueError(f"{min(keywords)} is an argument of genai_config(), not a provider option")
    images = [read_image(path) for path in arguments.image]
    resolve_options(options)  # A missing device should not come to light after a download.
    folder = model_folder(arguments.model, arguments.precision)
    config, whole = genai_config(folder, cpu_fallback=True, **options), read_config(folder)
    described = whole["model"]
    if "dynamic_batching" in whole.get("engine", {}):
        raise ValueError(f"{arguments.model} has a paged cache, which only genai's Engine drives: use genai_config()")
    if arguments.image and "vision" not in described:
        raise ValueError(f"--image needs a model with a vision encoder, and {folder / CONFIG_FILE} names none")
    if "encoder" in described:
        raise ValueError(f"{arguments.model} has an encoder, and this command only continues text: use genai_config()")
    if missing := [key for key in ("context_length", "vocab_size") if key not in described]:
        raise ValueError(f"{folder / CONFIG_FILE} gives no {missing[0]}")
    with Progress("loading"):
        model = genai.Model(config)

    templated = not arguments.raw and _has_chat_template(folder)
    if arguments.system is not None and not templated:
        raise ValueError(f"--system needs a chat template, and {arguments.model} has none")
    limit = described["context_length"]
    if arguments.context and arguments.context > limit:
        raise ValueError(f"--context {arguments.context} is more than the model's limit of {limit}")

    search = _search_options(arguments, described["vocab_size"])
    pictures = Pictures(model, images) if images else None
    conversation = Conversation(model, search, templated=templated, system=arguments.system, pictures=pictures)
    prompt_tokens = 0 if arguments.prompt is None else len(conversation.encode(arguments.prompt))
    conversation.start(arguments.context or min(limit, prompt_tokens + max(arguments.max_tokens or 0, _USUAL_CONTEXT)))
    return conversation


def _has_chat_template(folder: Path) -> bool:
    settings = folder / "tokenizer_config.json"
    return any(folder.glob("chat_template.*")) or (
        settings.is_file() and bool(read_json(settings).get("chat_template"))
    )


def _search_options(arguments: argparse.Namespace, vocabulary: int) -> dict[str, Any]:
    top_k = arguments.top_k and min(arguments.top_k, vocabulary)
    sampling = {"temperature": arguments.temperature, "top_k": top_k, "top_p": arguments.top_p}
    if arguments.temperature == 0:
        sampling = {"do_sample": False}
    elif any(sampling.values()):
        sampling["do_sample"] = True
    search = sampling | {"repetition_penalty": arguments.repetition_penalty, "random_seed": arguments.seed}
    return {name: value for name, value in search.items() if value is not None}


def _chat(conversation: Conversation, arguments: argparse.Namespace) -> int:
    interactive = sys.stdin.isatty()
    if interactive:
        print("Ctrl-C stops a reply, and Ctrl-D leaves.", file=sys.stderr)
    while True:
        if interactive:
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return 0
        turn = line.removeprefix("\ufeff").rstrip("\r\n")  # A file of turns may begin with a byte-order mark.
        if not turn.strip():
            continue
        stop = _answer(conversation, turn, arguments).stop
        if stop == "context":
            return 0
        if stop == "interrupt" and not interactive:
            return INTERRUPTED


def _answer(conversation: Conversation, text: str, arguments: argparse.Namespace) -> Reply:
    def write(piece: str) -> None:
        progress.end()
        if not arguments.json:
            print(piece, end="", flush=True)

    with Progress("compiling and reading the prompt") as progress:
        reply = conversation.reply(text, arguments.max_tokens, write)
    print(json.dumps(dataclasses.asdict(reply)) if arguments.json else "", flush=True)
    rate = "" if reply.tokens_per_second is None else f" at {reply.tokens_per_second:.1f} tokens/s"
    prompt = f", after a prompt of {reply.prompt_tokens} in {reply.first_token_seconds:.2f} s"
    print(
        f"[{len(reply.tokens)} tokens{rate}{prompt if reply.first_token_seconds else ''}{_STOPS[reply.stop]}]",
        file=sys.stderr,
    )
    return reply
