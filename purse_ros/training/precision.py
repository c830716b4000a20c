"""Training in bfloat16, on processors that have instructions for it. It nearly halves the time there."""

from typing import Any

import torch
from torch import Tensor, nn

_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # Others emulate it, more slowly than float32.


def mixed_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, _HAS_BFLOAT16)


def in_mixed_precision(network: nn.Module, *inputs: Tensor) -> Any:
    """The network's named outputs, in float32."""
    with mixed_precision():
        outputs = network(*inputs)
    return outputs._make(each.float() if isinstance(each, Tensor) else each for each in outputs)
