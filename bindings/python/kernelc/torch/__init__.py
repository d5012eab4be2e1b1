"""The backend "kernelc" of `torch.compile`, `export`, and kernelc's ops as custom ops under `torch.ops.kernelc`.

Those work with autograd, autocast, DTensor and `torch.compile`.
"""

import torch

from kernelc.torch._attention import attention, sparse_attention
from kernelc.torch._compile import FallbackWarning, export, register
from kernelc.torch._convert import convert_to_fp8
from kernelc.torch._modules import Fp8Linear, FrozenFp8Linear
from kernelc.torch._products import fp8_linear, matmul
from kernelc.torch._wide_weights import WideWeightsWarning

if torch.distributed.is_available():
    from kernelc.torch import _sharding_rules  # noqa: F401

register()

__all__ = [
    "FallbackWarning",
    "Fp8Linear",
    "FrozenFp8Linear",
    "WideWeightsWarning",
    "attention",
    "convert_to_fp8",
    "export",
    "fp8_linear",
    "matmul",
    "sparse_attention",
]
