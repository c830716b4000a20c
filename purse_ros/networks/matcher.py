"""A small network that compares a crop with a template of the mesh at a guessed pose.

For each cell of the template it says where that surface point is in the crop, and how surely. It is told nothing else
of the object, so one matcher serves any mesh.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from purse_ros.networks.grid import STRIDE
from purse_ros.networks.layers import Network, add_upsampled, conv_norm

REACH = 3  # cells each way, within which features are compared
_WINDOW = 2 * REACH + 1


class Matches(NamedTuple):
    flow: Tensor  # (B,2,h,w) pixels, from the template to the crop
    whiteners: Tensor  # (B,3,h,w) a, b, c: [[a, b], [0, c]] takes the flow's error to deviations
    visible: Tensor  # (B,h,w) logits: does the crop show that point nearby?
    presence: Tensor  # (B,) logits: does the crop show the object at about this pose?
    similarities: tuple[Tensor, Tensor]  # (B,_WINDOW²,·,·) at STRIDE and at twice that


def _layers(*widths: int, stride: int = 1) -> nn.Sequential:
    """3×3 convolutions through these widths. The first has the stride."""
    return nn.Sequential(
        *(
            conv_norm(widths[i], widths[i + 1], 3, 1 if i else stride).append(nn.ReLU(inplace=True))
            for i in range(len(widths) - 1)
        )
    )


class _Encoder(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layers(channels, 16, stride=2), _layers(16, 32, 32, 32, stride=2))
        self.coarse = _layers(32, 48, 48, stride=2)
        self.fine_key, self.coarse_key = conv_norm(32, 32, 1), conv_norm(48, 32, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        fine = self.fine(images.permute(0, 3, 1, 2))
        coarse = self.coarse(fine)
        return fine, coarse, self.fine_key(fine), self.coarse_key(coarse)


def _similarities(first: Tensor, second: Tensor) -> Tensor:
    """(B,C,h,w) twice to (B,_WINDOW²,h,w): each cell of the first against the second's cells around it."""
    count, channels, height, width = first.shape
    wide = width + 2 * REACH
    padded = functional.pad(second.permute(0, 2, 3, 1), (0, 0, REACH, REACH, REACH, REACH))
    rows, columns, steps = (torch.arange(size, device=first.device) for size in (height, width, _WINDOW))
    bands = padded.index_select(1, (rows[:, None] + steps).flatten()).view(count, height, -1, channels)
    products = first.permute(0, 2, 3, 1) @ bands.transpose(2, 3)  # (B,h,w,_WINDOW * wide)
    near = (columns[:, None, None] + steps[:, None] * wide + steps).flatten(1)
    return products.gather(3, near.expand(count, height, -1, -1)).permute(0, 3, 1, 2) * channels**-0.5


class Matcher(Network):
    def __init__(self) -> None:
        super().__init__()
        # Stored weights know the template's encoder by the name `sketch`.
        self.crop, self.sketch = _Encoder(3), _Encoder(8)
        self.from_fine = conv_norm(_WINDOW**2 + 64, 48, 1)
        self.from_coarse = conv_norm(_WINDOW**2 + 96, 64, 1)
        self.down = conv_norm(48, 64, 3, 2)
        self.middle = _layers(64, 64)
        self.context = _layers(64, 96, 96, 96, stride=2)
        self.from_context, self.from_whole = conv_norm(96, 64, 1), nn.Linear(96, 64)
        self.up = _layers(64, 64).append(conv_norm(64, 48, 1))
        self.top = _layers(48, 32)
        self.cell_head, self.presence_head = nn.Conv2d(32, 6, 1), nn.Linear(96, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, crops: Tensor, templates: Tensor) -> Matches:
        """(B,S,S,3) uint8 against (n·B,S,S,8): template i is compared with crop i mod B."""
        repeats, dtype = len(templates) // len(crops), self.cell_head.weight.dtype
        seen = self.crop((crops.to(dtype) - 115) / 60)
        seen = seen if repeats == 1 else [torch.cat([part] * repeats) for part in seen]
        drawn = self.sketch(templates.to(dtype))
        near, far = _similarities(drawn[2], seen[2]), _similarities(drawn[3], seen[3])
        fine = self.from_fine(torch.cat([near, drawn[0], seen[0]], 1)).relu_()
        coarse = self.from_coarse(torch.cat([far, drawn[1], seen[1]], 1)) + self.down(fine)
        coarse = self.middle(coarse.relu_())
        context = self.context(coarse)
        whole = context.mean((2, 3))
        coarse = add_upsampled(coarse, self.from_context(context) + self.from_whole(whole)[..., None, None])
        cells = self.cell_head(self.top(add_upsampled(fine, self.up(coarse.relu_())).relu_()))
        a, c = (cells[:, 2:4].clamp(-3, 2.5) - 1.2).exp().unbind(1)
        whiteners = torch.stack([a, cells[:, 4] * c, c], 1)
        return Matches(
            STRIDE * cells[:, :2], whiteners, cells[:, 5], self.presence_head(whole)[:, 0], (near, far)
        )
