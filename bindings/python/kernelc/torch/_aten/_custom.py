"""kernelc's own custom ops, so that a converted model is still one call."""

from typing import Any

import torch

from kernelc import ir
from kernelc.torch import _products
from kernelc.torch._aten._lowering import Call, Tensor, Unsupported, lowers


@lowers(torch.ops.kernelc.matmul.default)
def matmul(g: Call, a: Tensor, b: Tensor, accuracy: Any, fp64: Any, scaling: Any, bits: Any = None) -> ir.Value:
    if scaling == "delayed":
        raise Unsupported("a direct call keeps no history")
    return g.b.gemm(a.value, b.value, accuracy=accuracy, bits=bits, fp64=fp64, scaling=scaling)


@lowers(torch.ops.kernelc.fp8_linear.default)
def fp8_linear(g: Call, x: Tensor, weight: Tensor, bias: Tensor | None, scaling: Any) -> ir.Value:
    _products.require_recipe(scaling)
    product = g.b.gemm(x.value, weight.value, trans_b=True, scaling=scaling)
    return product if bias is None else product + bias.value
