"""ResNet, MobileNetV2, ViT and BERT, in each spelling that PyTorch's two exporters give them."""

import pytest
import small_models
from comparison import assert_model_matches_cpu, attention_dispatches


@pytest.mark.parametrize("variant", small_models.VARIANTS, ids=str)
def test_exported_model(variant, tmp_path):
    model, reference = (small_models.exported(each) for each in (variant, variant._replace(dtype="float32")))
    network = small_models.network(variant.family, variant.attention)
    feeds = [network.feeds(*size) for size in small_models.sizes(variant)]
    precisions = ["float32", "mixed"] if variant.dtype == "float32" else ["float16"]
    for precision in precisions:
        reports = assert_model_matches_cpu(model, reference, feeds, precision, tmp_path)
        layers = small_models.LAYERS if variant.attention else 0
        assert [attention_dispatches(report) for report in reports] == [layers] * len(feeds)
