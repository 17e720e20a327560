"""Writes the models whose weights no model hub has, with random ones: python random_weights.py LIBRARY."""

import itertools
import sys

import torch
from torch import nn
from torch.nn.functional import interpolate, max_pool2d


def unit(inputs, outputs, *, dilation=1, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.BatchNorm2d(outputs), nn.ReLU())


def resized(x, like):
    return interpolate(x, like.shape[2:], mode="bilinear")


class Nest(nn.Module):
    """The shape of a U: down through one list of blocks, and up through the other. Gives each result on the way up."""

    def __init__(self, down, up, pools):
        super().__init__()
        self.down, self.up, self.pools = nn.ModuleList(down), nn.ModuleList(up), pools

    def forward(self, x):
        kept = []
        for level, block in enumerate(self.down):
            kept.append(x := block(max_pool2d(x, 2, ceil_mode=True) if 0 < level <= self.pools else x))
        results = [kept.pop()]
        for block, beside in zip(self.up, reversed(kept), strict=True):
            results.append(block(torch.cat([resized(results[-1], beside), beside], 1)))
        return results


class ResidualU(nn.Module):
    def __init__(self, inputs, depth, *, dilated=False):
        super().__init__()
        dilations = [2**n for n in range(depth)] if dilated else [1] * (depth - 1) + [2]
        down = [unit(16 if n else 64, 16, dilation=each) for n, each in enumerate(dilations)]
        up = [unit(32, 16 if n else 64, dilation=dilations[n]) for n in reversed(range(depth - 1))]
        self.first, self.nest = unit(inputs, 64), Nest(down, up, 0 if dilated else depth - 2)

    def forward(self, x):
        return (x := self.first(x)) + self.nest(x)[-1]


class SmallU2Net(nn.Module):
    """Qin and others, 2020."""

    def __init__(self):
        super().__init__()
        depths = 7, 6, 5, 4, 4, 4
        down = [ResidualU(64 if n else 3, depth, dilated=n > 3) for n, depth in enumerate(depths)]
        self.nest = Nest(down, [ResidualU(128, depths[n], dilated=n > 3) for n in reversed(range(5))], 5)
        self.sides, self.last = nn.ModuleList(nn.Conv2d(64, 1, 3, padding=1) for _ in depths), nn.Conv2d(6, 1, 1)

    def forward(self, x):
        sides = [resized(side(level), x) for side, level in zip(self.sides, self.nest(x), strict=True)]
        return self.last(torch.cat(sides, 1)).sigmoid()


class FaceDetector(nn.Module):
    """SCRFD's outputs: scores, boxes and landmarks, for two anchors at three strides."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(unit(3, 16, stride=2), unit(16, 32, stride=2))
        self.stages = nn.ModuleList(unit(32, 32, stride=2) for _ in range(3))
        self.heads = nn.ModuleList(nn.Conv2d(32, 2 * width, 3, padding=1) for width in (1, 4, 10))

    def forward(self, x):
        _, *levels = itertools.accumulate(self.stages, lambda x, stage: stage(x), initial=self.stem(x))
        found = [head(x).permute(0, 2, 3, 1).reshape(-1, head.out_channels // 2) for head in self.heads for x in levels]
        return *((x - 1).sigmoid() for x in found[:3]), *(x + 3 for x in found[3:6]), *(3 * x for x in found[6:])


def settle(model, size, span=1):
    """Gives the batch norms their statistics, without which a deep network's random weights leave no signal."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(interpolate(span * (2 * torch.rand(4, 3, 16, 16) - 1), size, mode="bicubic"))
    return model.eval()


def export(model, size, path, span=1, **arguments):
    torch.onnx.export(settle(model, size, span), torch.zeros(1, 3, size, size), path, dynamo=False, **arguments)


torch.manual_seed(0)
if sys.argv[1] == "rembg":
    export(SmallU2Net(), 320, "u2netp.onnx", span=2.2)
elif sys.argv[1] == "insightface":
    from torchvision.models import resnet18

    export(FaceDetector(), 256, "detector.onnx", input_names=["x"], dynamic_axes={"x": {2: "height", 3: "width"}})
    export(resnet18(num_classes=512), 112, "recogniser.onnx")
else:
    from ultralytics import YOLO

    detector = YOLO("yolo11n.yaml")
    for branch in settle(detector.model, 320).model[-1].cv3:
        nn.init.constant_(branch[-1].bias, -2)
    detector.export(format="onnx", imgsz=320, simplify=False)
