"""What the layers and ops need of DTensor, which a build of PyTorch without `torch.distributed` lacks."""

import torch
from torch import Tensor


def is_dtensor(value: Tensor) -> bool:
    return torch.distributed.is_available() and isinstance(value, torch.distributed.tensor.DTensor)


def local_part(value: Tensor) -> Tensor:
    return value._local_tensor if is_dtensor(value) else value


def replicated_like(other: Tensor, value: Tensor) -> Tensor:
    """Lets a tensor that every rank holds whole be an operand beside `other`."""
    if is_dtensor(other) and not is_dtensor(value):
        return torch.distributed.tensor.DTensor.from_local(value, other.device_mesh)
    return value


def sharded_like(other: Tensor, value: Tensor) -> Tensor:
    return value.redistribute(placements=other.placements) if is_dtensor(other) else value
