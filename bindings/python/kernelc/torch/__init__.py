"""kernelc's ops as PyTorch custom ops, under `torch.ops.kernelc`. They work with autograd and `torch.compile`."""

from kernelc.torch._attention import attention, sparse_attention
from kernelc.torch._modules import Fp8Linear, FrozenFp8Linear, convert_to_fp8
from kernelc.torch._products import fp8_linear, matmul

__all__ = [
    "Fp8Linear",
    "FrozenFp8Linear",
    "attention",
    "convert_to_fp8",
    "fp8_linear",
    "matmul",
    "sparse_attention",
]
