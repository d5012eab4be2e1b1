"""Matrix products and linear layers."""

import math
from typing import Any

import torch
from torch import Tensor

import kernelc
from kernelc import ir
from kernelc._programs import COMPLEX, WIDE_FLOATS, program, require, tensor
from kernelc.torch._autocast import follow_autocast
from kernelc.torch._tangents import refuse_tangents

# For each recipe of a linear layer: the block of weights that shares a scale, and that scale's type.
RECIPES = {"tensor": ([0, 0], "f32"), "block": ([128, 128], "f32"), "mxfp8": ([1, 32], "f8E8M0FNU")}


def require_recipe(scaling: str) -> None:
    if scaling not in RECIPES:
        raise kernelc.ArgumentError(f"scaling is {scaling!r}, but must be one of {list(RECIPES)}")


def require_one_device(**operands: Tensor | None) -> None:
    """One operand on the meta device sends a real call to the op's shape function, whose result holds no values."""
    devices = {name: each.device for name, each in operands.items() if each is not None}
    if len(set(devices.values())) > 1:
        places = ", ".join(f"'{name}' is on {device}" for name, device in devices.items())
        raise kernelc.ArgumentError(f"the operands must be on one device, but {places}")


@torch.library.custom_op("kernelc::matmul", mutates_args=())
def _matmul(
    a: Tensor, b: Tensor, accuracy: str | None, fp64: str | None, scaling: str | None, bits: int | None = None
) -> Tensor:
    require(a, "a", (2, 3), WIDE_FLOATS + COMPLEX)
    return kernelc.matmul(a.detach(), b.detach(), accuracy=accuracy, bits=bits, fp64=fp64, scaling=scaling)


@_matmul.register_fake
def _matmul_shape(
    a: Tensor, b: Tensor, accuracy: str | None, fp64: str | None, scaling: str | None, bits: int | None = None
) -> Tensor:
    require_one_device(a=a, b=b)
    return a.new_empty((*a.shape[:-1], b.shape[-1]), dtype=b.dtype if b.is_complex() else a.dtype)


def _keep_factors(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _matmul_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b = ctx.saved_tensors

    def product_for(factor: Tensor, left: Tensor, right: Tensor) -> Tensor:
        product: Tensor = _matmul(left, right, *ctx.options)
        return product.real if product.is_complex() and not factor.is_complex() else product

    of_a = product_for(a, gradient, b.mH) if ctx.needs_input_grad[0] else None
    of_b = product_for(b, a.mH, gradient) if ctx.needs_input_grad[1] else None
    return of_a, of_b, None, None, None, None


_matmul.register_autograd(_matmul_gradients, setup_context=_keep_factors)
follow_autocast("matmul", "a", "b")


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    accuracy: str | None = None,
    bits: int | None = None,
    fp64: str | None = None,
    scaling: str | None = None,
) -> Tensor:
    """As `kernelc.matmul`. The gradients are products with the same options."""
    refuse_tangents(a, b)
    return _matmul(a, b, accuracy, fp64, scaling, bits)


def dequantized_argument(builder: ir.Builder, scaling: str, element: str) -> ir.Value:
    """Adds the arguments that hold a quantised weight, and gives that weight."""
    block, scale = RECIPES[scaling]
    data, scales = builder.argument("data", tensor(2, "f8E4M3FN")), builder.argument("scales", tensor(2, scale))
    return builder.dequantize(data, scales, block=block, element=element)


@program
def _linear(builder: ir.Builder, element: str, is_quantized: bool, has_bias: bool, scaling: Any) -> None:
    x = builder.argument("x", tensor(2, element))
    weight = dequantized_argument(builder, scaling, element) if is_quantized else builder.argument("weight", x.type)
    product = builder.gemm(x, weight, trans_b=True, scaling=scaling)
    builder.result(product + builder.argument("bias", tensor(1, element)) if has_bias else product)


def run_linear(x: Tensor, weight: tuple[Tensor, ...], bias: Tensor | None, scaling: str) -> Tensor:
    """`weight` has the weight itself, or its data and its scales."""
    function = _linear(require(x, "x", (2,), WIDE_FLOATS[1:]), len(weight) == 2, bias is not None, scaling)
    return function(*(each.detach() for each in (x, *weight, bias) if each is not None))


@torch.library.custom_op("kernelc::fp8_linear", mutates_args=())
def _fp8_linear(x: Tensor, weight: Tensor, bias: Tensor | None, scaling: str) -> Tensor:
    require_recipe(scaling)
    return run_linear(x, (weight,), bias, scaling)


@_fp8_linear.register_fake
def _fp8_linear_shape(x: Tensor, weight: Tensor, bias: Tensor | None, scaling: str) -> Tensor:
    require_one_device(x=x, weight=weight, bias=bias)
    return x.new_empty((x.shape[0], weight.shape[0]))


def _fp8_linear_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    of_x = _matmul(gradient, weight, None, None, ctx.scaling) if ctx.needs_input_grad[0] else None
    of_weight = _matmul(gradient.mT, x, None, None, ctx.scaling) if ctx.needs_input_grad[1] else None
    return of_x, of_weight, gradient.sum(0) if ctx.needs_input_grad[2] else None, None


def _keep_linear(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.scaling = inputs[3]


_fp8_linear.register_autograd(_fp8_linear_gradients, setup_context=_keep_linear)
follow_autocast("fp8_linear", "x", "weight", "bias")


def as_rows(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def fp8_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, scaling: str = "mxfp8") -> Tensor:
    """`torch.nn.functional.linear`, with its product and those of its gradients in FP8."""
    refuse_tangents(x, weight, bias)
    return _fp8_linear(as_rows(x), weight, bias, scaling).reshape(*x.shape[:-1], weight.shape[0])
