"""Drives onnxruntime-genai on the provider and on the CPU provider, for tiny and for published models."""

import json

import numpy as np
import onnxruntime_genai as genai

import onnxruntime_ep_vulkan as vulkan
from benchmarks.checks import checked_error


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


SCENARIOS = [steps, second_turn, rewinding, interleaving, succession]


def assert_logits_close(got, want, tolerance):
    """By the relative L2 error of each step."""
    for pair in zip(got, want, strict=True):
        checked_error(*pair, tolerance)
