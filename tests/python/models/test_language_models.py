"""SmolLM2-135M-Instruct with its real weights, converted by the command and run through onnxruntime-genai."""

import json

import onnxruntime_genai as genai
import pytest

import decoding
from benchmarks.checks import PRECISIONS
from benchmarks.llama import without_int8_activations
from decoding import VulkanModel, assert_logits_close, cpu_model
from onnxruntime_ep_vulkan._cli import conversion, main

pytestmark = pytest.mark.downloads

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Why is the sky blue?"
ANSWER = "The sky is blue because the air scatters blue light more than red light."
TOLERANCES = {"fp32": PRECISIONS["float32"].tolerance} | dict.fromkeys(
    ["fp16", "int4"], PRECISIONS["float16"].tolerance
)


def encode(model, text):
    return genai.Tokenizer(model).encode(text).tolist()


@pytest.fixture(scope="module", params=TOLERANCES)
def models(request, tmp_path_factory):
    """The CPU provider's rounding of activations to int8, which the int4 file allows, moves logits by up to 8%."""
    folder = conversion.model_folder(MODEL, request.param)
    report = tmp_path_factory.mktemp("report") / "report.json"
    reference = cpu_model(folder, without_int8_activations(folder / "model.onnx").name)
    return VulkanModel(folder, report), reference, TOLERANCES[request.param]


@pytest.mark.parametrize("scenario", [decoding.steps, decoding.second_turn, decoding.rewinding, decoding.interleaving])
def test_logits(models, scenario):
    model, reference, tolerance = models
    texts = [encode(reference, text) for text in (QUESTION, ANSWER)]
    assert_logits_close(scenario(model, *texts), scenario(reference, *texts), tolerance)


def test_command_gives_the_cpu_providers_first_32_tokens(tmp_path, capsys):
    flags = ["--precision", "fp32", "--max-tokens", "32", "--json", "-o", f"report_path={tmp_path / 'report.json'}"]
    assert main(["generate", MODEL, "--prompt", QUESTION, *flags]) == 0
    reference = cpu_model(conversion.model_folder(MODEL, "fp32"))
    prompt = genai.Tokenizer(reference).apply_chat_template(json.dumps([{"role": "user", "content": QUESTION}]))
    assert json.loads(capsys.readouterr().out)["tokens"] == decoding.greedy(reference, encode(reference, prompt), 32)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["declined"], len(report["subgraphs"]), report["counts"]["runs"]) == ([], 1, 32)
