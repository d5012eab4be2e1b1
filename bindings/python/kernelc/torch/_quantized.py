"""Weights that are quantised once, and a linear layer's product with them.

Data and scales are held as bytes, which a module's `to(dtype)` leaves alone.
"""

from typing import Any

import torch
from torch import Tensor

from kernelc import ir
from kernelc._programs import WIDE_FLOATS, program, require, tensor
from kernelc.torch._autocast import follow_autocast
from kernelc.torch._dtensor import sharded_like
from kernelc.torch._products import RECIPES, as_rows, dequantized_argument, matmul, require_one_device, run_linear
from kernelc.torch._tangents import refuse_tangents

_SCALE_TYPES = {"f32": torch.float32, "f8E8M0FNU": torch.float8_e8m0fnu}


@program
def _quantize(builder: ir.Builder, element: str, scaling: Any) -> None:
    block = RECIPES[scaling][0] if scaling == "block" else None
    data, scales = builder.quantize(builder.argument("weight", tensor(2, element)), scaling=scaling, block=block)
    builder.result(data, "data")
    builder.result(scales, "scales")


@program
def _dequantize(builder: ir.Builder, scaling: str, element: str) -> None:
    builder.result(dequantized_argument(builder, scaling, element), "weight")


def _as_floats(data: Tensor, scales: Tensor, scaling: str) -> tuple[Tensor, Tensor]:
    scale_type = _SCALE_TYPES[RECIPES[scaling][1]]
    # A checkpoint aligns bytes to nothing, and PyTorch views only aligned ones as f32.
    aligned = scales.clone() if scales.storage_offset() % scale_type.itemsize else scales
    return data.view(torch.float8_e4m3fn), aligned.view(scale_type)


def scales_shape(weight_shape: tuple[int, ...], scaling: str) -> tuple[int, int]:
    block, scale = RECIPES[scaling]
    rows, columns = (
        (size + step - 1) // step if step else 1 for size, step in zip(weight_shape, block, strict=True)
    )
    return rows, columns * _SCALE_TYPES[scale].itemsize


@torch.library.custom_op("kernelc::quantize_weight", mutates_args=())
def _quantize_weight(weight: Tensor, scaling: str) -> tuple[Tensor, Tensor]:
    data, scales = _quantize(require(weight, "weight", (2,), WIDE_FLOATS[1:]), scaling)(weight)
    return data.view(torch.uint8), scales.view(torch.uint8)


@_quantize_weight.register_fake
def _quantize_weight_shapes(weight: Tensor, scaling: str) -> tuple[Tensor, Tensor]:
    return (
        weight.new_empty(weight.shape, dtype=torch.uint8),
        weight.new_empty(scales_shape(weight.shape, scaling), dtype=torch.uint8),
    )


def quantize_weight(weight: Tensor, scaling: str) -> tuple[Tensor, Tensor]:
    """Data and scales of a weight that is [out, in]."""
    # A later call saves them for its backward pass, which PyTorch refuses for tensors made in inference mode.
    with torch.inference_mode(False):
        data, scales = _quantize_weight(weight.detach(), scaling)
        return sharded_like(weight, data), scales


@torch.library.custom_op("kernelc::dequantize_weight", mutates_args=())
def dequantize_weight(data: Tensor, scales: Tensor, scaling: str, dtype: torch.dtype) -> Tensor:
    function = _dequantize(scaling, {torch.float16: "f16", torch.bfloat16: "bf16"}.get(dtype, "f32"))
    # A weight near the largest of its type can round up past it.
    largest = min(torch.finfo(dtype).max, torch.finfo(torch.float32).max)
    return function(*_as_floats(data, scales, scaling)).clamp_(-largest, largest).to(dtype)


@dequantize_weight.register_fake
def _dequantize_weight_shape(data: Tensor, scales: Tensor, scaling: str, dtype: torch.dtype) -> Tensor:
    return data.new_empty(data.shape, dtype=dtype)


@torch.library.custom_op("kernelc::quantized_linear", mutates_args=())
def _quantized_linear(x: Tensor, data: Tensor, scales: Tensor, bias: Tensor | None, scaling: str) -> Tensor:
    return run_linear(x, _as_floats(data, scales, scaling), bias, scaling)


@_quantized_linear.register_fake
def _quantized_linear_shape(x: Tensor, data: Tensor, scales: Tensor, bias: Tensor | None, scaling: str) -> Tensor:
    require_one_device(x=x, weight=data, scales=scales, bias=bias)
    return x.new_empty((x.shape[0], data.shape[0]))


def _keep_weight(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:3])
    ctx.scaling = inputs[4]


def _quantized_linear_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    of_x = None
    if ctx.needs_input_grad[0]:
        # This product sums along the weight's other axis, so in FP8 it would round the weight a second time.
        of_x = matmul(gradient, dequantize_weight(*ctx.saved_tensors, ctx.scaling, gradient.dtype), scaling="none")
    return of_x, None, None, gradient.sum(0) if ctx.needs_input_grad[3] else None, None


_quantized_linear.register_autograd(_quantized_linear_gradients, setup_context=_keep_weight)
follow_autocast("quantized_linear", "x", "bias")


def quantized_linear(x: Tensor, data: Tensor, scales: Tensor, bias: Tensor | None, scaling: str) -> Tensor:
    """`fp8_linear` on what `quantize_weight` gave, with gradients for x and the bias."""
    refuse_tangents(x, bias)
    return _quantized_linear(as_rows(x), data, scales, bias, scaling).reshape(*x.shape[:-1], data.shape[0])
