"""Large matrix products through oneDNN, which on AMD processors with AVX-512 is twice as quick
as MKL. Without that it is slower.
"""

from typing import Any

import torch
from torch import Tensor

WIDE = 192  # below this, a call costs more than it saves
QUICKER = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def wide_bmm(a: Tensor, b: Tensor) -> Any:
    """A rewrite of `bmm` for a traced step."""
    suited = QUICKER and a.is_cpu and a.dtype == torch.float32
    return _bmm(a, b) if suited and min(*a.shape[1:], b.shape[2]) >= WIDE else NotImplemented


@torch.library.custom_op("tracewm::bmm", mutates_args=())
def _bmm(a: Tensor, b: Tensor) -> Tensor:
    linear = torch.ops.mkldnn._linear_pointwise
    return torch.stack([linear(x, y.T, None, "none", [], "") for x, y in zip(a, b, strict=True)])


@_bmm.register_fake
def _(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty(*a.shape[:2], b.shape[2])
