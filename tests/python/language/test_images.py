"""ort-vulkan generate --image."""

import io
import json

import numpy as np
import onnxruntime_genai as genai
import pytest
import tiny_vision
from PIL import ExifTags, Image

import decoding
from harness import integers
from onnxruntime_ep_vulkan._cli import main
from onnxruntime_ep_vulkan._cli.pictures import read_image
from tiny_llama import END

MARK = tiny_vision.MARKS["X"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tiny_vision.write_folder(tmp_path_factory.mktemp("vision"))
    for name in ("one.png", "twö images.BMP"):
        Image.fromarray(integers((20, 30, 3), 0, 256, np.uint8)).save(folder / name)
    return folder


def on_cpu(folder, prompt, images):
    model = decoding.cpu_model(folder)
    parameters = genai.GeneratorParams(model)
    generator = genai.Generator(model, parameters)
    shown = genai.Images.open_bytes(*map(read_image, images)) if images else None
    generator.set_inputs(model.create_multimodal_processor()(prompt, images=shown))
    for _ in range(6):
        generator.generate_next_token()
    return generator.get_sequence(0)[-6:].tolist()


def replies(capsys, *arguments):
    assert main(["generate", *map(str, arguments), "--max-tokens=6", "--json"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_every_part_runs_on_the_provider(folder, tmp_path, capsys):
    images, found = [folder / "one.png", folder / "twö images.BMP"], set()
    for shown in ([], images[:1], images[1:], images):
        flags = [f"--image={path}" for path in shown]
        (reply,) = replies(capsys, folder, "--prompt=Hi", *flags, "-o", f"report_path={tmp_path / 'report.json'}")
        assert reply["tokens"] == on_cpu(folder, f"u:{MARK * len(shown)}Hi{END}a:", shown)
        found.add(reply["text"])
    assert len(found) > 2
    for name in ("report.json", "report.vision.json", "report.embedding.json"):
        report = json.loads((tmp_path / name).read_text())
        assert report["declined"] == []
        assert report["counts"]["runs"] > 0


def test_a_chat_keeps_the_image_where_the_first_turn_put_it(folder, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"a{MARK}b\nmore\n"))
    first, second = replies(capsys, folder, "--image", folder / "one.png")
    prompt = f"u:a{MARK}b{END}a:{first['text']}{END}u:more{END}a:"
    assert second["tokens"] == on_cpu(folder, prompt, [folder / "one.png"])


def test_a_photograph_is_turned_upright(tmp_path):
    pixels, tags = integers((4, 6, 3), 0, 256, np.uint8), Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels).save(tmp_path / "turned.webp", lossless=True, exif=tags)
    np.testing.assert_array_equal(Image.open(io.BytesIO(read_image(tmp_path / "turned.webp"))), np.rot90(pixels, -1))


def test_errors(folder, tiny, tmp_path, capsys):
    (tmp_path / "empty.png").touch()
    for model, image, message in [
        (folder, tmp_path / "absent.png", "absent.png cannot be read"),
        (folder, folder / "genai_config.json", "genai_config.json cannot be read"),
        (folder, tmp_path / "empty.png", "empty.png"),
        (tiny("cpu"), folder / "one.png", "needs a model with a vision encoder"),
    ]:
        assert main(["generate", str(model), "--prompt=Hi", f"--image={image}"]) != 0
        assert message in capsys.readouterr().err
