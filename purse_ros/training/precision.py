"""Training in bfloat16, on a GPU or a processor that has instructions for it. It nearly halves the time there."""

from typing import Any

import torch
from torch import Tensor, nn

_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # Others emulate it, more slowly than float32.


def mixed_precision(device: torch.device) -> torch.autocast:
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else _HAS_BFLOAT16
    )
    return torch.autocast(device.type, torch.bfloat16, native, cache_enabled=False)


def in_mixed_precision(network: nn.Module, *inputs: Tensor) -> Any:
    """The network's named outputs, in float32."""
    with mixed_precision(inputs[0].device):
        outputs = network(*inputs)
    return outputs._make(each.float() if isinstance(each, Tensor) else each for each in outputs)
