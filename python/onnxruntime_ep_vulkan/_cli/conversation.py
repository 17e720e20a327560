"""A conversation with an onnxruntime-genai model, whose cache is kept from turn to turn."""

import dataclasses
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from .._genai import import_genai
from .pictures import Pictures

Stop = Literal["end", "max_tokens", "context", "interrupt"]


class ContextFullError(ValueError):
    """The text leaves no room for a reply."""


@dataclasses.dataclass
class Reply:
    text: str = ""
    tokens: list[int] = dataclasses.field(default_factory=list)
    stop: Stop = "max_tokens"
    prompt_tokens: int = 0
    """Those that were not in the cache already."""
    first_token_seconds: float = 0.0
    tokens_per_second: float | None = None
    """After the first token."""


class Conversation:
    def __init__(
        self,
        model: Any,
        search: Mapping[str, object],
        *,
        templated: bool,
        system: str | None,
        pictures: Pictures | None = None,
    ) -> None:
        """`search` holds genai's search options. Without `templated`, the turns are joined as plain text."""
        genai = import_genai()
        self._tokenizer = genai.Tokenizer(model)
        self._model, self._search, self._templated = model, search, templated
        self._pictures = pictures
        self._messages: list[dict[str, Any]] = [] if system is None else [{"role": "system", "content": system}]
        self._generator: Any = None
        self._context = 0

    def encode(self, text: str) -> list[int]:
        """The tokens of the conversation so far, followed by this turn."""
        return self._prepare(text)[0]

    def _turn(self, text: str) -> dict[str, Any]:
        is_first = all(each["role"] == "system" for each in self._messages)
        content = self._pictures.before(text, templated=self._templated) if self._pictures and is_first else text
        return {"role": "user", "content": content}

    def _prepare(self, text: str) -> tuple[list[int], Any]:
        """Those tokens, and if there are images all of the model's inputs."""
        messages = [*self._messages, self._turn(text)]
        if self._templated:
            # A template spells out the special tokens that it wants.
            self._tokenizer.update_options(add_special_tokens="false")
            whole = self._tokenizer.apply_chat_template(json.dumps(messages))
        else:
            whole = "".join(each["content"] for each in messages)
        if self._pictures is None:
            return list(map(int, self._tokenizer.encode(whole))), None
        inputs = self._pictures.inputs(whole)
        return inputs["input_ids"].as_numpy()[0].tolist(), inputs

    def start(self, context: int) -> None:
        """Makes an empty cache for that many tokens."""
        genai = import_genai()
        parameters = genai.GeneratorParams(self._model)
        parameters.set_search_options(**self._search, max_length=context, num_beams=1, batch_size=1)
        self._generator = None  # The old cache goes before the new one comes.
        self._generator, self._context = genai.Generator(self._model, parameters), context

    def reply(self, text: str, max_tokens: int | None, write: Callable[[str], object]) -> Reply:
        """Passes the answer to `write` piece by piece. Ctrl-C ends it early, and the conversation can go on."""
        prompt, inputs = self._prepare(text)
        if not prompt:
            raise ValueError("the prompt is empty")
        if len(prompt) >= self._context:
            raise ContextFullError(f"{len(prompt)} tokens leave no room for a reply in a context of {self._context}")
        reply = Reply()
        try:
            self._generate(prompt, inputs, max_tokens, write, reply)
        except KeyboardInterrupt:
            reply.stop = "interrupt"
        self._messages += [self._turn(text), {"role": "assistant", "content": reply.text}]
        return reply

    def _generate(
        self, prompt: list[int], inputs: Any, max_tokens: int | None, write: Callable[[str], object], reply: Reply
    ) -> None:
        start = time.perf_counter()
        if inputs is None:
            unseen = prompt[self._keep_prefix(prompt) :]
            reply.prompt_tokens = len(unseen)
            self._generator.append_tokens(unseen)
        else:  # genai takes images only into an empty cache.
            if self._generator.token_count():
                self.start(self._context)
            reply.prompt_tokens = len(prompt)
            self._generator.set_inputs(inputs)
        stream, ends = self._tokenizer.create_stream(), set(map(int, self._tokenizer.eos_token_ids))
        while max_tokens is None or len(reply.tokens) < max_tokens:
            self._generator.generate_next_token()
            token, seconds = int(self._generator.get_next_tokens()[0]), time.perf_counter() - start
            if reply.tokens:
                reply.tokens_per_second = len(reply.tokens) / (seconds - reply.first_token_seconds)
            else:
                reply.first_token_seconds = seconds
            if token in ends:
                reply.stop = "end"
                return
            piece = stream.decode(token)
            reply.tokens.append(token)
            reply.text += piece
            write(piece)
            if self._generator.is_done():
                reply.stop = "context" if len(prompt) + len(reply.tokens) >= self._context else "end"
                return

    def _keep_prefix(self, prompt: list[int]) -> int:
        """Rewinds the cache to what it shares with the prompt, and returns that length.

        A template may rewrite earlier turns, and a reply need not tokenize as it was generated.
        """
        held = self._generator.get_sequence(0).tolist() if self._generator.token_count() else []
        if not held:
            return 0
        # The newest token has not been through the model, and the prompt's last one has to go through it for logits.
        limit = min(len(held), len(prompt)) - 1
        shared = next((i for i in range(limit) if held[i] != prompt[i]), limit)
        try:
            self._generator.rewind_to(shared)
        except RuntimeError:  # Recurrent state and sliding caches cannot go back.
            self.start(self._context)
            return 0
        return shared
