"""Published models with their real weights."""

import onnx
import pytest
from comparison import assert_model_matches_cpu, attention_dispatches
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from benchmarks import networks
from examples.rank_sentences import MODEL, QUERY, SENTENCES, tokenize

pytestmark = pytest.mark.downloads

MINILM_LAYERS = 6
ATTENTION_LAYERS = {"microsoft/resnet-50": 0, "google/vit-base-patch16-224": 12}


@pytest.fixture(scope="module")
def minilm():
    return hf_hub_download(MODEL, "onnx/model.onnx")


@pytest.fixture(scope="module", params=ATTENTION_LAYERS)
def classifier(request, tmp_path_factory):
    network = networks.pretrained_classifier(request.param)
    path = tmp_path_factory.mktemp("classifier") / "model.onnx"
    networks.export(network.module, network.feeds(2), path, "float32", dynamic=True)
    yield path, network.feeds(1), ATTENTION_LAYERS[request.param]
    path.unlink()


def check_minilm(model, reference, precision, folder, **options):
    feeds = [tokenize([QUERY, *SENTENCES]), tokenize([" ".join(SENTENCES)])]
    reports = assert_model_matches_cpu(model, reference, feeds, precision, folder, **options)
    assert [attention_dispatches(report) for report in reports] == [MINILM_LAYERS] * len(feeds)


@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_minilm(minilm, precision, tmp_path):
    check_minilm(minilm, minilm, precision, tmp_path)


@pytest.mark.parametrize("portable", [False, True])
def test_minilm_converted_to_float16(minilm, portable, tmp_path):
    """ONNX Runtime's converter leaves casts at the boundary and around the operators that it keeps in float32."""
    converted = OnnxModel(convert_float_to_float16(onnx.load(minilm), keep_io_types=True))
    converted.topological_sort()
    onnx.save(converted.model, tmp_path / "model.onnx")
    check_minilm(tmp_path / "model.onnx", minilm, "float16", tmp_path, disable_metacommands=portable)


@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_classifier(classifier, precision, tmp_path):
    path, feeds, layers = classifier
    (report,) = assert_model_matches_cpu(path, path, [feeds], precision, tmp_path)
    assert attention_dispatches(report) == layers
