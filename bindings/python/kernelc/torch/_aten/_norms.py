"""Softmax and the norms. Those that the IR has stay whole."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Number, Tensor, aten, lowers
from kernelc.torch._aten._operands import (
    axis_of,
    filled,
    is_empty,
    operand,
    order_ending_in,
    permuted,
    shaped,
    unpermuted,
    widened,
    with_an_axis,
    working_type,
)
from kernelc.torch._aten._reductions import axes_of, mean_of, moments, reduced

Results = list[ir.Value | None]


@lowers(aten._softmax.default, aten._safe_softmax.default)
def softmax(g: Call, x: Tensor, dim: int, *_: Any, **__: Any) -> ir.Value:
    value = with_an_axis(g, operand(g, x, g.result.dtype))
    order = order_ending_in([axis_of(dim, x.rank)], value.rank)
    weights = g.b.softmax(permuted(g, value, order), nan_if_masked=g.node.target == aten._softmax.default)
    return shaped(g, unpermuted(g, weights, order))


@lowers(aten._log_softmax.default)
def log_softmax(g: Call, x: Tensor, dim: int, half_to_float: bool) -> ir.Value:
    value, axes = widened(x), axes_of(dim, x.rank)
    shifted = value - reduced(g, value, "max", axes, True)
    return shifted - g.b.log(reduced(g, g.b.exp(shifted), "sum", axes, True))


def _inverse_deviation(g: Call, variance: ir.Value, eps: Number) -> ir.Value:
    dtype = torch.float64 if variance.element == "f64" else torch.float32
    return g.b.rsqrt(variance + operand(g, eps, dtype))


class _Rows:
    """A norm over the last axes of x, as one over the rows of a tensor in which those axes are merged."""

    def __init__(self, g: Call, x: Tensor, normalized_shape: Sequence[Int]) -> None:
        self.g, self.dtype = g, x.dtype
        self.length = math.prod(x.shape[x.rank - len(normalized_shape) :])
        self.x = shaped(g, x.value, [*x.shape[: x.rank - len(normalized_shape)], self.length])

    def parameter(self, given: Tensor | None, default: float) -> ir.Value:
        if given is None:
            return filled(self.g, [self.length], default, self.dtype)
        return shaped(self.g, given.value, [self.length])


@lowers(aten.native_layer_norm.default)
def layer_norm(
    g: Call, x: Tensor, normalized_shape: Sequence[Int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Results:
    rows = _Rows(g, x, normalized_shape)
    result = shaped(g, g.b.layer_norm(rows.x, rows.parameter(weight, 1), rows.parameter(bias, 0), eps=eps), x.shape)
    if not (g.is_used(1) or g.is_used(2)):
        return [result, None, None]
    variance, mean = moments(g, rows.x.astype(working_type(x.dtype)), [-1], rows.length)
    if is_empty([rows.length]):
        mean = filled(g, g.result[1].shape, 0, x.dtype)
    return [result, *(shaped(g, each, g.result[1].shape) for each in (mean, _inverse_deviation(g, variance, eps)))]


@lowers(aten._fused_rms_norm.default)
def rms_norm(
    g: Call, x: Tensor, normalized_shape: Sequence[Int], weight: Tensor | None, eps: float | None
) -> Results:
    rows, dtype = _Rows(g, x, normalized_shape), working_type(x.dtype)
    eps = torch.finfo(dtype).eps if eps is None else eps
    result = shaped(g, g.b.rms_norm(rows.x, rows.parameter(weight, 1), eps=eps), x.shape)
    if not g.is_used(1):
        return [result, None]
    value = rows.x.astype(dtype)
    return [
        result,
        shaped(g, _inverse_deviation(g, mean_of(g, value * value, [-1], rows.length), eps), g.result[1].shape),
    ]


@lowers(aten.native_group_norm.default)
def group_norm(
    g: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    n: Int,
    c: Int,
    pixels: Int,
    groups: int,
    eps: float,
) -> Results:
    # Only the channels' axis is split, so x is read in place in any layout.
    dtype, channels = working_type(x.dtype), [groups, x.shape[1] // groups]
    value = shaped(g, widened(x), [x.shape[0], *channels, *x.shape[2:]])
    variance, mean = moments(g, value, range(2, value.rank), channels[1] * math.prod(x.shape[2:]))
    scale = inverse = _inverse_deviation(g, variance, eps)
    per_channel = [*channels, *[1] * (x.rank - 2)]
    if weight is not None:
        scale = scale * shaped(g, operand(g, weight, dtype), per_channel)
    result = (value - mean) * scale
    if bias is not None:
        result = result + shaped(g, operand(g, bias, dtype), per_channel)
    return [shaped(g, each, fake.shape) for each, fake in zip((result, mean, inverse), g.result, strict=True)]


@lowers(aten._native_batch_norm_legit_no_training.default)
def batch_norm(
    g: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> Results:
    """Each channel's scale and shift come first, so that the work on x is one multiply and one add."""
    dtype = working_type(x.dtype)
    centre = operand(g, mean, dtype)
    scale = inverse = _inverse_deviation(g, operand(g, variance, dtype), eps)
    if weight is not None:
        scale = scale * operand(g, weight, dtype)
    shift = -(centre * scale) if bias is None else operand(g, bias, dtype) - centre * scale
    result = widened(x) * _per_channel(g, scale, x) + _per_channel(g, shift, x)
    # The statistics that it saves are empty on some devices.
    saved = [
        filled(g, fake.shape, 0, fake.dtype) if is_empty(fake.shape) else each
        for each, fake in zip((centre, inverse), g.result[1:3], strict=True)
    ]
    return [result, *saved]


def _per_channel(g: Call, vector: ir.Value, x: Tensor) -> ir.Value:
    return shaped(g, vector, [x.shape[1], *[1] * (x.rank - 2)])


def _by_the_batch(g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> list[ir.Value]:
    """The result, and each channel's mean, inverse deviation and unbiased variance."""
    dtype, value, count = working_type(x.dtype), widened(x), math.prod([x.shape[0], *x.shape[2:]])
    variance, mean = (shaped(g, each, [x.shape[1]]) for each in moments(g, value, [0, *range(2, x.rank)], count))
    scale = inverse = _inverse_deviation(g, variance, eps)
    if weight is not None:
        scale = scale * operand(g, weight, dtype)
    result = (value - _per_channel(g, mean, x)) * _per_channel(g, scale, x)
    if bias is not None:
        result = result + _per_channel(g, operand(g, bias, dtype), x)
    return [result, mean, inverse, variance * operand(g, count, dtype) / operand(g, count - 1, dtype)]


@lowers(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_history(
    g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, training: bool, momentum: float, eps: float
) -> list[ir.Value]:
    return _by_the_batch(g, x, weight, bias, eps)[:3]


@lowers(aten._native_batch_norm_legit_functional.default)
def batch_norm_with_history(
    g: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> Results:
    """Its last two results are the new running statistics."""
    if not training:
        results = batch_norm(g, x, weight, bias, running_mean, running_variance, momentum, eps)
        return [*results, running_mean.value, running_variance.value]
    result, mean, inverse, variance = _by_the_batch(g, x, weight, bias, eps)
    dtype = working_type(x.dtype)
    updated = [
        operand(g, old, dtype) * operand(g, 1 - momentum, dtype) + new * operand(g, momentum, dtype)
        for old, new in ((running_mean, mean), (running_variance, variance))
    ]
    return [result, mean, inverse, *updated]
