"""kernelc's ops as PyTorch custom ops, under `torch.ops.kernelc`.

They work with autograd, autocast, DTensor and `torch.compile`.
"""

import torch

from kernelc.torch._attention import attention, sparse_attention
from kernelc.torch._convert import convert_to_fp8
from kernelc.torch._modules import Fp8Linear, FrozenFp8Linear
from kernelc.torch._products import fp8_linear, matmul
from kernelc.torch._wide_weights import WideWeightsWarning

if torch.distributed.is_available():
    from kernelc.torch import _sharding_rules  # noqa: F401

__all__ = [
    "Fp8Linear",
    "FrozenFp8Linear",
    "WideWeightsWarning",
    "attention",
    "convert_to_fp8",
    "fp8_linear",
    "matmul",
    "sparse_attention",
]
