"""Detectors, on images of two sizes with detections and on one with none."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from applications.checked import CheckedSession
from benchmarks.applications import detectors
from benchmarks.networks import images

COCO_STOP_SIGN = 13


def street(width, height, *, sign):
    image = Image.new("RGB", (width, height), "skyblue")
    if sign:
        draw, x, y = ImageDraw.Draw(image), width // 2, height // 2 - 12
        draw.rectangle((x - 3, y, x + 3, height), "gray")
        draw.regular_polygon((x, y, 50), 8, fill="firebrick", outline="white", width=3)
        draw.text((x, y), "STOP", "white", ImageFont.load_default(30), anchor="mm", stroke_width=1)
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


@pytest.mark.downloads
def test_detr():
    session = CheckedSession(detectors.detr(True), tolerance=1e-3)

    def confident_labels(feeds):
        weights = np.exp(session.run(None, feeds)[0][0])
        return np.nonzero((weights / weights.sum(-1, keepdims=True))[:, :-1] > 0.9)[1].tolist()

    assert confident_labels(street(200, 160, sign=True)) == [COCO_STOP_SIGN]
    assert confident_labels(street(100, 130, sign=False)) == []
    assert session.counts()["compiles"] == 1


def check_detections(session, sizes):
    compiles = []
    for height, width in sizes:
        pixels = np.ascontiguousarray(images(1, 256)["pixel_values"][..., :height, :width])
        assert len(session.run(None, {"pixel_values": pixels})[0]) > 1
        compiles.append(session.counts()["compiles"])
    assert compiles[0] == compiles[1]
    assert len(session.run(None, {"pixel_values": np.zeros_like(pixels)})[0]) == 0


def test_efficientdet():
    check_detections(CheckedSession(detectors.efficientdet(), tolerance=1e-3), [(256, 256), (128, 256)])


def test_mask_rcnn():
    model = detectors.mask_rcnn(size=96, proposals=20, detections=4)
    session = CheckedSession(model, tolerance=1e-3)
    check_detections(session, [(100, 120), (128, 90)])
