"""Two networks of one layout: a narrow one finds objects in a frame, and a wide one keypoints in a crop."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from purse_ros.networks.layers import Network, add_upsampled, conv_norm

_IMAGENET = {"mean": (123.675, 116.28, 103.53), "deviation": (58.395, 57.12, 57.375)}
_SURFACE_ROWS = 4 * 5  # of an object's head: the mask, the coordinates and their spread, for 2×2 cells


class Widths(NamedTuple):
    """Channels. A pair is those of a stage's output, and those inside its blocks."""

    stem: tuple[int, int]
    fine: tuple[int, int]
    coarse: tuple[int, int]
    context: tuple[int, int]
    top: tuple[int, int]
    middle: int

    @classmethod
    def of(cls, state: Mapping[str, Tensor], prefix: str) -> "Widths":
        blocks = ("backbone.layer1.0", "backbone.layer2.0", "backbone.layer3.0", "context", "top")
        pairs: list = [tuple(state[f"{prefix}{block}.conv2.weight"].shape[:2]) for block in blocks]
        return cls._make([*pairs, len(state[f"{prefix}middle.0.weight"])])


WIDE = Widths((64, 64), (128, 128), (256, 256), (192, 192), (128, 128), 192)  # ResNet-18's
NARROW = Widths((48, 32), (96, 64), (160, 112), (128, 96), (96, 64), 128)


class CropOutput(NamedTuple):
    heatmaps: Tensor  # (B,K,h,w) logits
    presence: Tensor  # (B,objects) logits: is that object the one that the crop frames?
    mask: Tensor  # (B,h,w) logits: does the cell show the object?
    coordinates: Tensor  # (B,3,h,w) the surface point in each cell, from the centre, in half diameters
    log_spread: Tensor  # (B,h,w) the log of that point's expected error
    votes: Tensor  # (B,K,2,h,w) the direction from each cell to each keypoint


class FrameOutput(NamedTuple):
    classes: Tensor  # (B,objects+1,h,w) logits; the last class is "none of them"
    boxes: Tensor  # (B,3,h,w) from the cell to its object's centre in BOX_UNITs, and log(side / BOX_UNIT)


class Features(NamedTuple):
    coarse: Tensor  # the backbone's, at stride 16
    context: Tensor  # at stride 32
    top: Tensor  # the decoder's, at stride 8


class _Block(nn.Module):
    """ResNet's basic block, with the parameter names of the published weights."""

    def __init__(self, inputs: int, outputs: int, inside: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, inside, 3, stride)
        self.conv2, self.bn2 = conv_norm(inside, outputs, 3)
        self.downsample = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (y + self.downsample(x)).relu_()


class Backbone(nn.Module):
    """ResNet-18's layout up to stride 16. Its stem and first stage keep the weights that they start with."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        stem, fine, coarse = widths[:3]
        self.conv1, self.bn1 = conv_norm(3, stem[0], 7, 2)
        self.layer1 = nn.Sequential(_Block(stem[0], *stem), _Block(stem[0], *stem))
        self.layer2 = nn.Sequential(_Block(stem[0], *fine, 2), _Block(fine[0], *fine))
        self.layer3 = nn.Sequential(_Block(fine[0], *coarse, 2), _Block(coarse[0], *coarse))
        for name, values in _IMAGENET.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        for frozen in (self.conv1, self.bn1, self.layer1):
            frozen.requires_grad_(False)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.bn1.eval()
        self.layer1.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B,H,W,3) uint8 RGB to features at strides 8 and 16."""
        # Whole rows at a time, since ONNX Runtime is ten times slower on an axis of three.
        mean, deviation = (each.repeat(images.shape[2]) for each in (self.mean, self.deviation))
        x = ((images.flatten(2).to(mean.dtype) - mean) / deviation).view(images.shape).permute(0, 3, 1, 2)
        x = self.layer1(functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1))
        fine = self.layer2(x)
        return fine, self.layer3(fine)


class _Trunk(nn.Module):
    """A backbone, and a decoder back to stride 8. The heads on it give 2×2 cells each."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        fine, coarse, context, top = (pair[0] for pair in widths[1:5])
        self.backbone = Backbone(widths)
        self.context = _Block(coarse, *widths.context, 2)
        self.from_context = conv_norm(context, coarse, 1)
        self.middle = conv_norm(coarse, widths.middle, 3)
        self.from_middle = conv_norm(widths.middle, top, 1)
        self.from_fine = conv_norm(fine, top, 1)
        self.top = _Block(top, *widths.top)

    def features(self, images: Tensor, task: Tensor | None = None) -> Features:
        """`task` tells the decoder what it looks at."""
        fine, coarse = self.backbone(images)
        context = self.context(coarse)
        x = add_upsampled(coarse if task is None else coarse + task, self.from_context(context)).relu_()
        x = self.from_middle(self.middle(x).relu_())
        return Features(coarse, context, self.top(add_upsampled(self.from_fine(fine), x).relu_()))


class Detector(_Trunk):
    def __init__(self, objects: int, widths: Widths) -> None:
        super().__init__(widths)
        self.frame_head = nn.Conv2d(widths.top[0], 4 * (objects + 4), 1)

    def forward(self, images: Tensor) -> FrameOutput:
        return self.read(self.features(images).top)

    def read(self, features: Tensor) -> FrameOutput:
        maps = functional.pixel_shuffle(self.frame_head(features), 2)
        return FrameOutput(maps[:, 3:], maps[:, :3])


class PoseNetwork(_Trunk, Network):
    """The keypoint network. It holds the detector, so that the two are trained and stored together."""

    def __init__(self, objects: int, keypoints: int, detector: Widths = NARROW) -> None:
        super().__init__(WIDE)
        self.objects, self.keypoints, self.detector = objects, keypoints, Detector(objects, detector)
        self.task = nn.Parameter(torch.zeros(objects, WIDE.coarse[0], 1, 1))
        self.crop_head = nn.Parameter(0.01 * torch.randn(objects, 4 * (3 * keypoints + 5), WIDE.top[0]))
        self.crop_bias = nn.Parameter(torch.zeros(objects, 4 * (3 * keypoints + 5), 1))
        self.presence_head = nn.Linear(WIDE.context[0], objects)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "PoseNetwork":
        objects, outputs, _ = state["crop_bias"].shape
        network = cls(objects, (outputs // 4 - 5) // 3, Widths.of(state, "detector."))
        network.load_state_dict(state)
        return network

    @torch.no_grad()
    def inherit(self, state: Mapping[str, Tensor], slots: Sequence[int | None]) -> None:
        """Take another network's weights. `slots` has each object's place there, or `None` for one that is new."""
        own, known = self.state_dict(), len(state["task"])
        for name, value in state.items():
            if name == "task" or name.startswith(("crop_", "presence_head")):
                for index, slot in enumerate(slots):
                    if slot is not None:
                        own[name][index] = value[slot]
                    else:  # It starts as their average, in all but the keypoints, which are its own.
                        shared = slice(_SURFACE_ROWS) if name.startswith("crop_") else ...
                        own[name][index, shared] = value.float().mean(0)[shared]
            elif "frame_head" in name:
                # Its channels are the box, each object and the background. A new object starts as any of the old.
                rows = value.float().unflatten(0, (known + 4, 4))
                classes = [rows[3:-1].mean(0) if slot is None else rows[3 + slot] for slot in slots]
                own[name].copy_(torch.cat([*rows[:3], *classes, rows[-1]]))
            else:
                own[name].copy_(value)

    def forward(self, crops: Tensor, objects: Tensor) -> CropOutput:
        """(B,S,S,3) uint8, and the index of the object that each is asked about."""
        _, context, features = self.features(crops, self.task[objects])
        maps = torch.baddbmm(self.crop_bias[objects], self.crop_head[objects], features.flatten(2))
        maps = functional.pixel_shuffle(maps.unflatten(2, features.shape[2:]), 2)
        presence = self.presence_head(context[..., 1:-1, 1:-1].mean((2, 3)))
        mask, coordinates, spread, heatmaps, votes = maps.split(
            [1, 3, 1, self.keypoints, 2 * self.keypoints], 1
        )
        # Scaling the logits lets the heatmaps sharpen early in training.
        return CropOutput(
            3 * heatmaps, presence, mask[:, 0], coordinates, spread[:, 0], votes.unflatten(1, (-1, 2))
        )
