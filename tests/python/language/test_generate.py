"""ort-vulkan generate."""

import codecs
import importlib.util
import io
import json
import re
import signal
import subprocess
import sys

import pytest
from tokenizers import Tokenizer

import decoding
from onnxruntime_ep_vulkan._cli import conversion, main
from onnxruntime_ep_vulkan._cli.conversation import Conversation
from tiny_llama import END, VOCABULARY, write_folder

QUESTION = f"u:Hi{END}a:"


@pytest.fixture(scope="module")
def folder(tiny):
    return tiny("cpu")


@pytest.fixture(scope="module")
def continued(folder):
    """Gives the CPU provider's greedy continuation of a text, up to the end of the reply."""
    tokenizer, model = Tokenizer.from_file(str(folder / "tokenizer.json")), decoding.cpu_model(folder)

    def run(text, count):
        tokens = decoding.greedy(model, tokenizer.encode(text).ids, count)
        return tokenizer.decode(tokens, skip_special_tokens=False).partition(END)[0]

    return run


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(conversion, "_download", lambda name: pytest.fail(f"{name} would be downloaded"))


@pytest.fixture
def generate(capsys):
    def run(*arguments, status=0):
        assert main(["generate", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_prompt(folder, continued, generate, tmp_path):
    output = generate(folder, "--prompt", "Hi", "--max-tokens", 8, "-o", f"report_path={tmp_path / 'report.json'}")
    assert output.out == continued(QUESTION, 8) + "\n"
    assert re.search(r"\[8 tokens at [\d.]+ tokens/s, after a prompt of 7 in .*--max-tokens\]", output.err)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["declined"], report["counts"]["runs"]) == ([], 8)


@pytest.mark.parametrize(("flags", "text"), [(["--raw"], "Hi"), (["--system", "Be"], f"s:Be{END}{QUESTION}")])
def test_framing(folder, continued, generate, flags, text):
    assert generate(folder, "--prompt", "Hi", "--max-tokens", 5, *flags).out == continued(text, 5) + "\n"


def test_end_of_reply(continued, generate, tmp_path):
    text = continued(QUESTION, 6)
    folder = write_folder(tmp_path, "cpu", end=text[-1].replace(" ", "Ġ"))
    reply = json.loads(generate(folder, "--prompt", "Hi", "--json").out)
    assert (reply["text"], reply["stop"]) == (text[: text.index(text[-1])], "end")


def test_context_limit(folder, continued, generate):
    output = generate(folder, "--prompt", "Hi", "--context", 11)
    assert output.out == continued(QUESTION, 4) + "\n"
    assert "stopped at the context limit" in output.err
    assert "7 tokens leave no room" in generate(folder, "--prompt", "Hi", "--context", 7, status=1).err


def test_sampling(folder, continued, generate):
    def text(*flags):
        return generate(folder, "--prompt", "Hi", "--max-tokens", 8, *flags).out[:-1]

    sampled = ["--temperature", 2, "--top-p", 0.95, "--top-k", 1000, "--repetition-penalty", 1.1, "--seed"]
    assert text(*sampled, 1) == text(*sampled, 1) != text(*sampled, 2)
    assert text("--temperature", 0, "--top-k", 40) == continued(QUESTION, 8)


def test_chat_keeps_its_cache(folder, continued, generate, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hi\n\nMore\n"))
    first, second = map(json.loads, generate(folder, "--max-tokens", 4, "--json").out.splitlines())
    assert first["text"] == continued(QUESTION, 4)
    assert second["text"] == continued(f"{QUESTION}{first['text']}{END}u:More{END}a:", 4)
    assert second["prompt_tokens"] == len("_$u:More$a:")


def test_conversation_goes_on_after_an_interrupt(folder, continued, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    conversation = Conversation(decoding.VulkanModel(folder, tmp_path / "report"), {}, templated=True, system=None)
    conversation.start(64)
    first = conversation.reply("Hi", None, interrupt)
    assert (first.text, first.stop) == (continued(QUESTION, 1), "interrupt")
    assert conversation.reply("Go", 4, len).text == continued(f"{QUESTION}{first.text}{END}u:Go{END}a:", 4)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_streams_and_stops_on_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.delenv("VK_INSTANCE_LAYERS", raising=False)  # The layers announce themselves on stdout.
    folder = write_folder(tmp_path, "cpu")
    config = json.loads((folder / "genai_config.json").read_text())
    config["search"]["min_length"] = config["search"]["max_length"]
    (folder / "genai_config.json").write_text(json.dumps(config))
    command = [sys.executable, "-m", "onnxruntime_ep_vulkan", "generate", folder, "--prompt", "Hi"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes) as process:
        assert process.stdout.read(1).decode().replace(" ", "Ġ") in VOCABULARY
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1].decode()
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert "interrupted]" in errors


def test_converted_model_is_reused(continued, generate):
    write_folder(conversion.cache_folder() / "owner--name-fp32", "cpu")
    output = generate("owner/name", "--precision", "fp32", "--prompt", "Hi", "--max-tokens", 3)
    assert output.out == continued(QUESTION, 3) + "\n"


def test_precision_as_typed_and_without_effect(folder, continued, generate):
    output = generate(folder, "--precision", " FP16", "--prompt", "Hi", "--max-tokens", 3)
    assert output.out == continued(QUESTION, 3) + "\n"
    assert "--precision has no effect" in output.err


def test_files_with_byte_order_marks(continued, generate, tmp_path):
    for path in write_folder(tmp_path, "cpu").glob("*.json"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())
    assert generate(tmp_path, "--prompt", "Hi", "--max-tokens", 3).out == continued(QUESTION, 3) + "\n"


def test_a_checkpoint_is_converted_again_only_when_it_changes(generate, tmp_path, monkeypatch):
    source, converted = tmp_path / "my model", []
    source.mkdir()
    (source / "config.json").write_text("{}")
    assert "no weights to convert" in generate(source, status=1).err
    monkeypatch.setattr(conversion, "_require_converter", lambda _: None)
    monkeypatch.setattr(conversion, "convert", lambda _, to, *__, **___: converted.append(write_folder(to, "cpu")))
    for weights in ("old", None, "newer"):
        if weights:
            (source / "model.safetensors").write_text(weights)
        generate(source, "--prompt", "Hi", "--max-tokens", 1)
    assert [folder.exists() for folder in converted] == [False, True]


def test_missing_converter_is_named(generate, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "torch" else name)
    assert re.search(r"needs torch: pip install .*\[generate\]", generate("owner/name", status=1).err)


def test_failed_conversion_leaves_nothing(tmp_path, monkeypatch):
    builder = tmp_path / "site/onnxruntime_genai/models/builder.py"
    builder.parent.mkdir(parents=True)
    (builder.parents[1] / "__init__.py").touch()
    builder.write_text("print('Reading layer 0'); raise SystemExit('not supported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    shown = []
    with pytest.raises(RuntimeError, match="not supported"):
        conversion.convert(tmp_path, tmp_path / "cache/model", "int4", on_step=shown.append)
    assert (shown, list((tmp_path / "cache").iterdir())) == (["Reading layer 0"], [])


def test_bad_input(folder, generate, tmp_path):
    assert "neither a folder nor" in generate(tmp_path / "absent", status=1).err
    assert "genai_config.json" in generate(tmp_path, status=1).err
    assert "not a provider option" in generate(folder, "-o", "cpu_fallback=false", status=1).err
    assert "is a file" in generate(folder / "model.onnx", status=1).err
    assert "the model's limit" in generate(folder, "--context", 5000, status=1).err
    assert "empty" in generate(folder, "--raw", "--prompt", "", status=1).err
    (tmp_path / "genai_config.json").write_text("{")
    assert "not valid JSON" in generate(tmp_path, status=1).err


@pytest.mark.parametrize("flag", ["--max-tokens=0", "--temperature=nan", "--top-p=1.5", "--top-k=x", "--seed=-1"])
def test_bad_flag(folder, flag, capsys):
    with pytest.raises(SystemExit):
        main(["generate", str(folder), flag])
    assert f"{flag.split('=')[1]!r} is not" in capsys.readouterr().err


def test_a_paged_model_is_refused(generate, tmp_path):
    path = write_folder(tmp_path, "cpu") / "genai_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"engine": {"dynamic_batching": {"block_size": 16}}}))
    assert "only genai's Engine drives" in generate(tmp_path, "--prompt", "Hi", status=1).err
