"""One network with two uses: finding objects in a frame, and finding keypoints in a crop."""

from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from purse_ros.network.layers import Network, add_upsampled, conv_norm

STRIDE = 4
CELL_OFFSET = 2  # Output cell i describes input pixel STRIDE * i + CELL_OFFSET.
BOX_UNIT = 32.0  # pixels
_WIDTH = 128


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


class _Block(nn.Module):
    """ResNet's basic block, with the parameter names of the published weights."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_norm(outputs, outputs, 3)
        self.downsample = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (y + self.downsample(x)).relu_()


class Backbone(nn.Module):
    """ResNet-18 up to stride 16. Its stem and first stage keep their pretrained weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(3, 64, 7, 2)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128, 2), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256, 2), _Block(256, 256))
        for frozen in (self.conv1, self.bn1, self.layer1):
            frozen.requires_grad_(False)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.bn1.eval()
        self.layer1.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B,H,W,3) uint8 RGB to features at strides 8 and 16."""
        mean = torch.tensor([123.675, 116.28, 103.53], device=images.device)  # ImageNet's statistics
        deviation = torch.tensor([58.395, 57.12, 57.375], device=images.device)
        x = ((images - mean) / deviation).permute(0, 3, 1, 2)
        x = self.layer1(functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu_())
        fine = self.layer2(x)
        return fine, self.layer3(fine)


class PoseNetwork(Network):
    """A shared backbone and decoder. The decoder is told which object it looks at, or that it searches."""

    def __init__(self, objects: int, keypoints: int) -> None:
        super().__init__()
        self.objects, self.keypoints = objects, keypoints
        self.backbone = Backbone()
        self.context = _Block(256, 192, 2)
        self.from_context = conv_norm(192, 256, 1)
        self.task = nn.Parameter(torch.zeros(objects + 1, 256, 1, 1))
        self.middle = conv_norm(256, 192, 3)
        self.from_middle = conv_norm(192, _WIDTH, 1)
        self.from_fine = conv_norm(128, _WIDTH, 1)
        self.top = _Block(_WIDTH, _WIDTH)
        # Heads work at stride 8 and give 2×2 cells each.
        self.crop_head = nn.Parameter(0.01 * torch.randn(objects, 4 * (3 * keypoints + 5), _WIDTH))
        self.crop_bias = nn.Parameter(torch.zeros(objects, 4 * (3 * keypoints + 5), 1))
        self.frame_head = nn.Conv2d(_WIDTH, 4 * (objects + 4), 1)
        self.presence_head = nn.Linear(192, objects)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_safetensors(cls, data: bytes, device: torch.device) -> "PoseNetwork":
        """For inference. The weights say how many objects and keypoints there are."""
        objects, outputs, _ = safetensors.torch.load(data)["crop_bias"].shape
        network = cls(objects, (outputs // 4 - 5) // 3)
        network.deploy(data, device)
        return network

    def features(self, images: Tensor, tasks: Tensor) -> tuple[Tensor, Tensor]:
        """Decoder and context features. A task is an object's index, or `objects` to search a frame."""
        fine, coarse = self.backbone(images)
        context = self.context(coarse)
        x = add_upsampled(coarse + self.task[tasks], self.from_context(context)).relu_()
        x = self.from_middle(self.middle(x).relu_())
        return self.top(add_upsampled(self.from_fine(fine), x).relu_()), context

    def read_crops(self, features: Tensor, context: Tensor, objects: Tensor) -> CropOutput:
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

    def read_frames(self, features: Tensor) -> FrameOutput:
        maps = functional.pixel_shuffle(self.frame_head(features), 2)
        return FrameOutput(maps[:, 3:], maps[:, :3])
