"""Forward-mode differentiation, in which PyTorch would silently take a custom op's derivative as zero."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def refuse_tangents(*inputs: Tensor | None) -> None:
    if torch.compiler.is_compiling():
        return
    if any(each is not None and forward_ad.unpack_dual(each).tangent is not None for each in inputs):
        raise NotImplementedError("kernelc's ops have no forward-mode derivatives; use backward()")
