"""Tensors that are made from numbers, or that keep only another's shape."""

from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Number, Tensor, Unsupported, aten, lowers, prims
from kernelc.torch._aten._operands import filled, integer, is_integral, is_number, operand, positions


def _result_of(g: Call, value: Tensor | Number) -> ir.Value:
    return filled(g, g.result.shape, value, g.result.dtype)


@lowers(
    aten.zeros.default,
    aten.zeros_like.default,
    aten.new_zeros.default,
    aten.zero.default,
    aten.empty.memory_format,
    aten.empty_like.default,
    aten.empty_permuted.default,
    aten.new_empty.default,
)
def zeros(g: Call, *_: Any, **__: Any) -> ir.Value:
    return _result_of(g, 0)


@lowers(aten.empty_strided.default, aten.new_empty_strided.default)
def empty_strided(g: Call, *_: Any, **__: Any) -> ir.Value:
    if not torch._prims_common.is_non_overlapping_and_dense_or_false(g.result):
        raise Unsupported("its strides leave gaps, or put several elements in one place")
    return _result_of(g, 0)


@lowers(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def ones(g: Call, *_: Any, **__: Any) -> ir.Value:
    return _result_of(g, 1)


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor)
def full(g: Call, like: Any, value: Tensor | Number, **_: Any) -> ir.Value:
    return _result_of(g, value)


@lowers(aten.new_full.default)
def new_full(g: Call, like: Tensor, size: Any, value: Number, **_: Any) -> ir.Value:
    return _result_of(g, value)


@lowers(aten.scalar_tensor.default)
def scalar_tensor(g: Call, value: Number, **_: Any) -> ir.Value:
    return _result_of(g, value)


@lowers(aten.copy.default)
def copy(g: Call, x: Tensor, src: Tensor | Number, non_blocking: bool = False) -> ir.Value:
    return _result_of(g, src)


@lowers(aten.arange.start_step, aten.arange.start)
def arange(g: Call, start: Number, end: Number, step: Number = 1, **_: Any) -> ir.Value:
    are_whole = all(isinstance(each, int | torch.SymInt) for each in (start, step))
    dtype = torch.int64 if are_whole or is_integral(g.result.dtype) else torch.float64
    value = positions(g, g.result.shape[0]).astype(dtype)
    if not is_number(step, 1):
        value = value * operand(g, step, dtype)
    return value if is_number(start, 0) else value + operand(g, start, dtype)


@lowers(aten.arange.default)
def arange_from_zero(g: Call, end: Number, **_: Any) -> ir.Value:
    return arange(g, 0, end)


@lowers(prims.iota.default)
def iota(g: Call, length: Int, *, start: Int, step: Int, **_: Any) -> ir.Value:
    return arange(g, start, None, step)


def _distance_above_diagonal(g: Call, x: Tensor) -> ir.Value:
    return positions(g, x.shape[-1], 1, 2) - positions(g, x.shape[-2], 0, 2)


@lowers(aten.tril.default)
def tril(g: Call, x: Tensor, diagonal: Int = 0) -> ir.Value:
    return g.b.where(_distance_above_diagonal(g, x) <= integer(g, diagonal), x.value, operand(g, 0, x.dtype))


@lowers(aten.triu.default)
def triu(g: Call, x: Tensor, diagonal: Int = 0) -> ir.Value:
    return g.b.where(_distance_above_diagonal(g, x) >= integer(g, diagonal), x.value, operand(g, 0, x.dtype))


@lowers(aten.native_dropout.default)
def dropout(g: Call, x: Tensor, p: Number, train: bool | None) -> tuple[ir.Value, ir.Value]:
    if train is not False and not is_number(p, 0):
        raise Unsupported("random numbers are left to PyTorch")
    return x.value, filled(g, x.shape, True, torch.bool)
