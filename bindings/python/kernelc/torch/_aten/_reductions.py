"""Reductions and scans."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Number, Tensor, aten, lowers, prims
from kernelc.torch._aten._operands import (
    axis_of,
    convert,
    operand,
    positions,
    shaped,
    widened,
    with_an_axis,
    working_type,
)

Dims: TypeAlias = int | Sequence[int] | None


def axes_of(dim: Dims, rank: int) -> list[int]:
    """To PyTorch, an empty list means every axis."""
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return sorted(axis_of(each, rank) for each in dims) if rank else []


def ordered(value: ir.Value) -> ir.Value:
    """The IR's reductions, scans and sorts take no unsigned type."""
    return value.astype("i16") if value.element == "ui8" else value


def reduced(g: Call, value: ir.Value, kind: Any, axes: Sequence[int], keepdim: bool = False) -> ir.Value:
    if value.rank == 0:
        return g.b.reduce(ordered(with_an_axis(g, value)), kind=kind)
    return g.b.reduce(ordered(value), kind=kind, axes=axes, keep_dims=keepdim)


def _count(x: Tensor, axes: Sequence[int]) -> Int:
    return math.prod(x.shape[axis] for axis in axes)


def mean_of(g: Call, value: ir.Value, axes: Sequence[int], count: Number, keepdim: bool = True) -> ir.Value:
    """The sum over those axes, divided by the count."""
    is_double = "f64" in value.element
    return reduced(g, value, "sum", axes, keepdim) / operand(
        g, count, torch.float64 if is_double else torch.float32
    )


def _accumulate(
    g: Call, x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None, kind: str, of_bools: str
) -> ir.Value:
    axes = axes_of(dim, x.rank)
    if g.result.dtype == torch.bool:
        return reduced(g, operand(g, x, torch.bool), of_bools, axes, keepdim)
    return reduced(g, widened(x, g.result.dtype), kind, axes, keepdim)


lowers(aten.sum.default, aten.sum.dim_IntList)(functools.partial(_accumulate, kind="sum", of_bools="any"))
lowers(aten.prod.default, aten.prod.dim_int)(functools.partial(_accumulate, kind="prod", of_bools="all"))


@lowers(aten.mean.default, aten.mean.dim)
def mean(g: Call, x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> ir.Value:
    axes = axes_of(dim, x.rank)
    return mean_of(g, operand(g, x, working_type(g.result.dtype)), axes, _count(x, axes), keepdim)


def _select(g: Call, x: Tensor, dim: Dims = None, keepdim: bool = False, *, kind: str) -> ir.Value:
    return reduced(g, x.value, kind, axes_of(dim, x.rank), keepdim)


def _test(g: Call, x: Tensor, dim: Dims = None, keepdim: bool = False, *, kind: str) -> ir.Value:
    value = operand(g, x, torch.bool)
    # Only to these two does an empty list mean no axis.
    return value if dim in ([], ()) else reduced(g, value, kind, axes_of(dim, x.rank), keepdim)


def _extreme_and_position(
    g: Call, x: Tensor, dim: int, keepdim: bool = False, *, kind: str
) -> list[ir.Value | None]:
    kinds = kind, "arg" + kind
    return [_select(g, x, dim, keepdim, kind=each) if g.is_used(i) else None for i, each in enumerate(kinds)]


def _scan(g: Call, x: Tensor, dim: int, *, dtype: Any = None, kind: Any) -> ir.Value:
    value = widened(x, g.result.dtype)
    value = value.astype("i64") if g.result.dtype == torch.bool else ordered(value)
    return g.b.scan(value, kind=kind, axis=dim) if x.rank else value


def _running_extreme(g: Call, x: Tensor, dim: int, *, kind: Any) -> tuple[ir.Value, ir.Value]:
    value, axis = ordered(with_an_axis(g, widened(x))), axis_of(dim, x.rank)
    extremes = g.b.scan(value, kind=kind, axis=axis)
    # PyTorch names the last of equal elements, and the last NaN.
    places = positions(g, (x.shape or [1])[axis], axis, value.rank)
    indices = g.b.scan(g.b.where((value == extremes) | (value != value), places, 0), kind="max", axis=axis)
    return shaped(g, extremes, x.shape), shaped(g, indices, x.shape)


for _function, _kind, _overloads in (
    (_select, "max", (aten.amax.default, aten.max.default)),
    (_select, "min", (aten.amin.default, aten.min.default)),
    (_select, "argmax", (aten.argmax.default,)),
    (_select, "argmin", (aten.argmin.default,)),
    (_test, "any", (aten.any.default, aten.any.dim, aten.any.dims)),
    (_test, "all", (aten.all.default, aten.all.dim, aten.all.dims)),
    (_extreme_and_position, "max", (aten.max.dim,)),
    (_extreme_and_position, "min", (aten.min.dim,)),
    (_scan, "sum", (aten.cumsum.default,)),
    (_scan, "prod", (aten.cumprod.default,)),
    (_running_extreme, "max", (aten.cummax.default,)),
    (_running_extreme, "min", (aten.cummin.default,)),
):
    lowers(*_overloads)(functools.partial(_function, kind=_kind))


def moments(g: Call, value: ir.Value, axes: Sequence[int], count: Int, correction: Number = 0) -> list[ir.Value]:
    """The variance and the mean, with the reduced axes kept. Two passes lose nothing to a large mean."""
    centre = mean_of(g, value, axes, count)
    distance = value - centre
    squares = (distance * distance.conj()).real
    return [mean_of(g, squares, axes, torch.sym_max(count - correction, 0)), centre]


@lowers(aten.var_mean.correction)
def var_mean(
    g: Call, x: Tensor, dim: Dims = None, *, correction: Number = None, keepdim: bool = False
) -> list[ir.Value]:
    axes = axes_of(dim, x.rank)
    shape = (g.result if isinstance(g.result, torch.Tensor) else g.result[0]).shape
    both = moments(g, widened(x), axes, _count(x, axes), 1 if correction is None else correction)
    return [shaped(g, value, shape) for value in both]


@lowers(aten.var.correction, prims.var.default)
def var(g: Call, x: Tensor, dim: Dims = None, correction: Number = None, **_: Any) -> ir.Value:
    return var_mean(g, x, dim, correction=correction)[0]


@lowers(aten.std.correction)
def std(g: Call, x: Tensor, dim: Dims = None, *, correction: Number = None, keepdim: bool = False) -> ir.Value:
    return g.b.sqrt(var(g, x, dim, correction))


@lowers(aten.std_mean.correction)
def std_mean(g: Call, x: Tensor, dim: Dims = None, **options: Any) -> tuple[ir.Value, ir.Value]:
    variance, centre = var_mean(g, x, dim, **options)
    return g.b.sqrt(variance), centre


@lowers(aten.linalg_vector_norm.default)
def vector_norm(
    g: Call, x: Tensor, ord: Number = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> ir.Value:
    value, axes, order = widened(x, dtype), axes_of(dim, x.rank), float(ord)
    if order == 2:
        return reduced(g, value, "norm2", axes, keepdim)
    if order == 0:
        return reduced(g, convert(value, torch.bool), "sum", axes, keepdim)
    if math.isinf(order):
        return reduced(g, abs(value), "max" if order > 0 else "min", axes, keepdim)
    if order == 1:
        return reduced(g, abs(value), "sum", axes, keepdim)
    return reduced(g, abs(value) ** order, "sum", axes, keepdim) ** (1 / order)
