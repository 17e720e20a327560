"""Drives onnxruntime-genai on the provider and on the CPU provider, for tiny and for published models."""

import json

import numpy as np
import onnxruntime_genai as genai

import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import PRECISIONS, checked_error


def cpu_model(folder, filename="model.onnx"):
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"filename": filename}}}))
    config.clear_providers()
    return genai.Model(config)


class VulkanModel(genai.Model):
    """With CPU fallback off, the barrier checker and poisoned scratch memory on, and a report."""

    def __init__(self, folder, report_path):
        options = {"debug": "check_barriers,poison", "cache_dir": "", "report_path": report_path}
        super().__init__(vulkan.genai_config(folder, cpu_fallback=False, **options))
        self._report_path = report_path

    def report(self):
        return json.loads(self._report_path.read_text())


def start(model, prompt, context=96, **search):
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=context, do_sample=False, **search)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(np.array(prompt, np.int32))
    return generator


def greedy(model, prompt, count, **search):
    """The next tokens, which go on past the end of a reply."""
    generator, tokens = start(model, prompt, len(prompt) + count + 1, **search), []
    for _ in range(count):
        tokens.append(int(generator.get_logits().argmax()))
        generator.append_tokens(tokens[-1:])
    return tokens


def feed(generator, tokens):
    generator.append_tokens(np.array(tokens, np.int32))
    return generator.get_logits()


# Each scenario returns the logits that it saw, from a model, a prompt, and at least twelve more tokens.


def steps(model, prompt, more, **search):
    generator = start(model, prompt, **search)
    return [generator.get_logits(), *(feed(generator, [token]) for token in more)]


def second_turn(model, prompt, more):
    generator = start(model, prompt)
    return [feed(generator, tokens) for tokens in (more[:1], more[1:2], more[2:9], more[9:10])]


def rewinding(model, prompt, more):
    generator, logits = start(model, prompt), []
    # Into the reply, to the length that the last step began at, into the prompt, and to nothing.
    for length, first in ((len(prompt) + 1, 0), (len(prompt) + 3, 3), (2, 6), (0, 9)):
        logits += [feed(generator, [token]) for token in more[first : first + 3]]
        generator.rewind_to(length)
    return [*logits, feed(generator, more[:5]), feed(generator, more[5:6])]


def interleaving(model, prompt, more):
    """Equal lengths and sizes, so that only their memory tells the generators apart."""
    generators = [start(model, prompt), start(model, prompt[::-1])]
    return [feed(generators[which], [token]) for which, token in zip((0, 1, 0, 1, 1, 0, 0, 1), more, strict=False)]


def succession(model, prompt, more):
    """Each generator may be given the memory of the one before."""
    return [logits for tokens in (prompt, prompt[::-1]) for logits in steps(model, tokens, more[:2])]


def batch(model, prompt, more):
    generator, logits = start(model, [prompt, more[: len(prompt)]], batch_size=2), []
    for token in more[:3]:
        logits.append(generator.get_logits())
        generator.set_logits(np.where(np.arange(logits[0].shape[2]) == token, 1, 0 * logits[0]))
        generator.generate_next_token()
    return logits


SCENARIOS = [steps, second_turn, rewinding, interleaving, succession, batch]


def counts_of_steps(model, prompt, more):
    """What the report's counts grow by in the steps after the first two."""
    generator = start(model, prompt)
    for token in more[:2]:
        feed(generator, [token])
    before = model.report()["counts"]
    for token in more[2:]:
        feed(generator, [token])
    return {name: count - before[name] for name, count in model.report()["counts"].items() if count != before[name]}


def ragged_prompts(count, words):
    random = np.random.default_rng(0)
    return [random.integers(0, words, 1 + 4 * i).tolist() for i in random.permutation(count)]


def serve(model, prompts):
    """Each prompt's reply from genai's engine. Half the requests arrive while the others decode."""
    engine, replies, waiting = genai.Engine(model), {}, list(prompts)
    events = engine.create_event_buffer(len(prompts))
    while waiting or engine.has_pending_requests():
        for _ in range(min(len(waiting), 1 if replies else len(prompts) // 2 + 1)):
            request, prompt = engine.create_request(), waiting.pop(0)
            options = genai.TurnOptions(request)
            options.set_do_sample(False)
            options.set_max_generated_tokens(8 + len(prompt) % 7)
            request.begin_turn(np.array(prompt, np.int32), options)
            replies[request] = []
        for event in engine.run(events):
            assert not int(event.flags) & int(genai.EngineEventFlags.FAILED), event.error_code
            if int(event.flags) & int(genai.EngineEventFlags.TOKEN):
                replies[event.request].append(event.token)
    return list(replies.values())


def assert_greedy(reference, prompts, replies):
    """Each token is the reference's likeliest, or as near to it as float16's error."""
    assert sum(map(len, replies)) > 4 * len(prompts)
    for prompt, reply in zip(prompts, replies, strict=True):
        generator = start(reference, prompt)
        for token in reply:
            logits = generator.get_logits().ravel()
            assert logits[token] >= logits.max() - PRECISIONS["float16"].tolerance * logits.std()
            generator.append_tokens([token])


def assert_logits_close(got, want, tolerance):
    """By the relative L2 error of each step."""
    for pair in zip(got, want, strict=True):
        checked_error(*pair, tolerance)
