"""DETR, Mask R-CNN and EfficientDet-D0, each for images of any size and with its selection of boxes inside."""

from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn import functional

from benchmarks import networks
from benchmarks.applications.exporting import export, kept

DETR = "facebook/detr-resnet-50"
_EXAMPLE_SIZE = 128
_FREE_SIZES = {"pixel_values": {2: "height", 3: "width"}}


class _Detr(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Any) -> Any:
        result = self.model(pixels)
        return result.logits, result.pred_boxes


def detr(pretrained: bool) -> Path:
    def write(path: Path) -> None:
        from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

        if pretrained:
            model = DetrForObjectDetection.from_pretrained(DETR, attn_implementation="eager")
        else:
            backbone = ResNetConfig(out_features=["stage4"])
            config = DetrConfig(backbone_config=backbone, num_labels=91, attn_implementation="eager")
            model = networks.randomised(DetrForObjectDetection(config))
        export(_Detr(model), networks.images(1, _EXAMPLE_SIZE), ["logits", "boxes"], _FREE_SIZES, path)

    return kept(f"detr-{'pretrained' if pretrained else 'random'}", __file__, write)


def _without_biases(module: Any) -> Any:
    """Random weights that keep a signal's size and map a blank image to zeros, so that it has no detections."""
    torch.manual_seed(0)
    for layer in module.requires_grad_(False).modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.weight.normal_(0, 1.2 * layer.weight[0].numel() ** -0.5)
            if layer.bias is not None:
                layer.bias.zero_()
    return module.eval()


class _MaskRcnn(nn.Module):  # type: ignore[misc]
    def __init__(self, size: int, proposals: int, detections: int) -> None:
        super().__init__()
        self.model = _without_biases(
            torchvision.models.detection.maskrcnn_resnet50_fpn(
                weights_backbone=None,
                min_size=size,
                max_size=size * 5 // 3,
                image_mean=[0, 0, 0],
                image_std=[1, 1, 1],
                rpn_post_nms_top_n_test=proposals,
                box_detections_per_img=detections,
            )
        )
        for block in self.model.modules():
            if isinstance(block, torchvision.models.resnet.Bottleneck):
                block.bn3.weight.mul_(0.3)
        self.model.rpn.head.bbox_pred.weight.mul_(0.1)

    def forward(self, pixels: Any) -> Any:
        (found,) = self.model([pixels[0]])
        return found["boxes"], found["labels"], found["scores"], found["masks"]


def mask_rcnn(size: int = 800, proposals: int = 1000, detections: int = 100) -> Path:
    """The model scales an image's shorter side to `size`. The defaults are torchvision's."""

    def write(path: Path) -> None:
        outputs = ["boxes", "labels", "scores", "masks"]
        free = {name: {0: "found"} for name in outputs} | {"masks": {0: "found", 2: "height", 3: "width"}}
        module = _MaskRcnn(size, proposals, detections)
        export(module, networks.images(1, _EXAMPLE_SIZE), outputs, free | _FREE_SIZES, path)

    return kept(f"maskrcnn-{size}-{proposals}-{detections}", __file__, write)


def _separable(width: int, outputs: int) -> Any:
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False), nn.Conv2d(width, outputs, 1))


class _Blend(nn.Module):  # type: ignore[misc]
    """A node of a BiFPN: the weighted mean of its inputs, convolved."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.linspace(0.5, 1.5, count))
        self.convolve = nn.Sequential(nn.SiLU(), _separable(width, width), nn.BatchNorm2d(width))

    def forward(self, *inputs: Any) -> Any:
        weights = self.weights.relu()
        return self.convolve(sum(x * weights[i] for i, x in enumerate(inputs)) / (weights.sum() + 1e-4))


class _EfficientDet(nn.Module):  # type: ignore[misc]
    """An image's sides must be multiples of 128."""

    WIDTH, LEVELS, ROUNDS, ANCHORS, CLASSES, CANDIDATES, DETECTIONS, THRESHOLD = 64, 5, 3, 9, 90, 1000, 100, 0.3

    def __init__(self) -> None:
        super().__init__()
        width = self.WIDTH
        stages = torchvision.models.efficientnet_b0().features
        self.stages = nn.ModuleList([stages[:4], stages[4:6], stages[6:8]])
        self.sideways = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in (40, 112, 320))
        counts = [2] * (self.LEVELS - 1) + [3] * (self.LEVELS - 2) + [2]
        self.blends = nn.ModuleList(_Blend(width, count) for count in counts * self.ROUNDS)
        self.classify, self.regress = (
            nn.Sequential(
                *(layer for _ in range(3) for layer in (_separable(width, width), nn.SiLU())),
                _separable(width, self.ANCHORS * outputs),
            )
            for outputs in (self.CLASSES, 4)
        )
        shapes = [(2 ** (n / 3) * ratio, 2 ** (n / 3) / ratio) for n in range(3) for ratio in (0.7, 1, 1.4)]
        self.register_buffer("anchor_sizes", 4 * torch.tensor(shapes))

    def pyramid(self, x: Any) -> list[Any]:
        levels = []
        for stage, sideways in zip(self.stages, self.sideways, strict=True):
            x = stage(x)
            levels.append(sideways(x))
        while len(levels) < self.LEVELS:
            levels.append(functional.max_pool2d(levels[-1], 3, 2, 1))
        blends = iter(self.blends)
        for _ in range(self.ROUNDS):
            before = list(levels)
            for n in reversed(range(self.LEVELS - 1)):
                levels[n] = next(blends)(levels[n], functional.interpolate(levels[n + 1], scale_factor=2.0))
            for n in range(1, self.LEVELS):
                skip = [before[n]] if n < self.LEVELS - 1 else []
                levels[n] = next(blends)(*skip, levels[n], functional.max_pool2d(levels[n - 1], 3, 2, 1))
        return levels

    def boxes(self, level: Any, stride: int) -> Any:
        offsets = self.regress(level)[0].permute(1, 2, 0).reshape(-1, self.ANCHORS, 4)
        rows, columns = torch.meshgrid(torch.arange(level.shape[2]), torch.arange(level.shape[3]), indexing="ij")
        centres = torch.stack([columns, rows], -1).reshape(-1, 1, 2) + 0.5 + offsets[..., :2] * self.anchor_sizes
        halves = offsets[..., 2:].exp() * self.anchor_sizes / 2
        return stride * torch.cat([centres - halves, centres + halves], -1).reshape(-1, 4)

    def forward(self, pixels: Any) -> Any:
        levels = self.pyramid(pixels)
        logits, places = torch.cat([self.classify(x).permute(0, 2, 3, 1).flatten() for x in levels]).topk(
            self.CANDIDATES
        )
        boxes = torch.cat([self.boxes(x, 8 << n) for n, x in enumerate(levels)])[places // self.CLASSES]
        likely = logits.sigmoid() > self.THRESHOLD
        boxes, labels, scores = boxes[likely], (places % self.CLASSES)[likely], logits.sigmoid()[likely]
        # Moving each class far from the others lets one suppression serve them all.
        best = torchvision.ops.nms(boxes + 4096.0 * labels[:, None], scores, 0.5)[: self.DETECTIONS]
        return boxes[best], labels[best], scores[best]


def efficientdet() -> Path:
    def write(path: Path) -> None:
        module = _without_biases(_EfficientDet())
        feeds = networks.images(1, 2 * _EXAMPLE_SIZE)

        def rescale(layer: Any, _: Any, output: Any) -> Any:
            # SiLU scales with its input only where that is large. A small signal would vanish or explode.
            is_feature = output.shape[-1] > 1 and layer not in (module.classify[-1][-1], module.regress[-1][-1])
            gain = (10 if is_feature else 0.3) / output.std()
            layer.weight.mul_(gain)
            return output * gain

        hooks = [x.register_forward_hook(rescale) for x in module.modules() if isinstance(x, nn.Conv2d)]
        level = module.pyramid(torch.from_numpy(feeds["pixel_values"]))[0]
        module.classify(level), module.regress(level)
        for hook in hooks:
            hook.remove()
        module.classify[-1][-1].bias.fill_(-1.2)
        outputs = ["boxes", "labels", "scores"]
        export(module, feeds, outputs, {name: {0: "found"} for name in outputs} | _FREE_SIZES, path)

    return kept("efficientdet", __file__, write)
