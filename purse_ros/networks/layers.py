"""What our networks share: layers and storage."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TypeVar

import safetensors.torch
from torch import Tensor, nn
from torch.nn import functional

_Network = TypeVar("_Network", bound="Network")


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]


class Network(nn.Module):
    def to_safetensors(self, metadata: dict[str, str] | None = None) -> bytes:
        """Kernels are stored in half precision, which halves the file."""
        state = {
            name: (value.half() if value.ndim > 1 else value) for name, value in self.state_dict().items()
        }
        return safetensors.torch.save(
            {name: value.cpu().contiguous() for name, value in state.items()}, metadata
        )

    @classmethod
    def from_state(cls: type[_Network], state: Mapping[str, Tensor]) -> _Network:
        network = cls()
        network.load_state_dict(state)
        return network

    @classmethod
    def from_safetensors(cls: type[_Network], data: bytes) -> _Network:
        """For inference only, with each normalisation folded into the convolution before it."""
        network = cls.from_state(safetensors.torch.load(data)).eval().requires_grad_(False)
        for module in list(network.modules()):
            for (first, conv), (second, norm) in pairwise(list(module.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                    setattr(module, second, nn.Identity())
        return network
