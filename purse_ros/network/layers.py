"""What our networks share: layers, storage, and the device that they run on."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]


class Network(nn.Module):
    def to_safetensors(self, metadata: dict[str, str] | None = None) -> bytes:
        """Kernels are stored in half precision, which halves the file; they are computed with in float32."""
        state = {
            name: (value.half() if value.ndim > 1 else value) for name, value in self.state_dict().items()
        }
        return safetensors.torch.save(
            {name: value.cpu().contiguous() for name, value in state.items()}, metadata
        )

    def deploy(self, data: bytes, device: torch.device) -> None:
        """Load weights for inference only, with each normalisation folded into the convolution before it."""
        self.load_state_dict(safetensors.torch.load(data))
        self.eval().requires_grad_(False)
        for module in list(self.modules()):
            for (first, conv), (second, norm) in pairwise(list(module.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                    setattr(module, second, nn.Identity())
        self.to(device)


def choose_device(name: str | None) -> torch.device:
    """`None` or "auto" is CUDA where there is one, and the CPU otherwise."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    known = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in known and f"{name}:0" not in known:
        raise ValueError(f"device {name!r} is not available here. Use auto or {' or '.join(known)}.")
    return torch.device(str(name))


@contextmanager
def true_float32() -> Iterator[None]:
    """cuDNN would otherwise round to TF32, which is not the arithmetic that was calibrated."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
