"""Sorting and searching."""

import functools
import math
from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Int, Number, Tensor, Unsupported, aten, lowers, static
from kernelc.torch._aten._operands import (
    axis_of,
    filled,
    integer,
    is_empty,
    operand,
    shaped,
    with_an_axis,
    working_type,
)
from kernelc.torch._aten._reductions import axes_of, ordered, reduced
from kernelc.torch._aten._views import part_of


def _keys(g: Call, x: Tensor) -> ir.Value:
    return ordered(with_an_axis(g, x.value))


@lowers(aten.sort.default, aten.sort.stable)
def sort(g: Call, x: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = None) -> list[ir.Value]:
    return [shaped(g, each, x.shape) for each in g.b.sort(_keys(g, x), axis=dim, descending=descending)]


@lowers(aten.topk.default)
def topk(g: Call, x: Tensor, k: Int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[ir.Value]:
    known = static(k) if x.rank else 1
    results = g.b.top_k(_keys(g, x), g.size(k) if known is None else None, k=known, axis=dim, largest=largest)
    return [shaped(g, each, g.result[0].shape) for each in results]


@lowers(aten.kthvalue.default)
def kthvalue(g: Call, x: Tensor, k: Int, dim: int = -1, keepdim: bool = False) -> list[ir.Value]:
    axis = axis_of(dim, x.rank)
    shape = [1 if each == axis else size for each, size in enumerate(x.shape or [1])]
    results = g.b.sort(_keys(g, x), axis=axis)
    return [shaped(g, part_of(g, each, shape, axis, k - 1), g.result[0].shape) for each in results]


@lowers(aten.median.dim)
def median(g: Call, x: Tensor, dim: int, keepdim: bool = False) -> list[ir.Value]:
    """The lower of the two middle elements, or the first NaN."""
    axis = axis_of(dim, x.rank)
    middle = kthvalue(g, x, ((x.shape or [1])[axis] + 1) // 2, dim)
    if not x.dtype.is_floating_point:
        return middle
    kinds, axes = ("max", "argmax"), axes_of(dim, x.rank)
    greatest = [reduced(g, x.value, kind, axes, keepdim) for kind in kinds]
    return [g.b.where(g.b.isnan(greatest[0]), *pair) for pair in zip(greatest, middle, strict=True)]


@lowers(aten.median.default)
def median_of_all(g: Call, x: Tensor) -> ir.Value:
    if is_empty(x.shape):
        raise Unsupported("it has no elements")
    count = math.prod(x.shape)
    values = g.b.sort(ordered(shaped(g, x.value, [count])))[0]
    middle, last = (values[g.size(place)] for place in ((count - 1) // 2, count - 1))
    return g.b.where(last != last, last, middle)


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    g: Call,
    sequence: Tensor,
    x: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> ir.Value:
    """A binary search, with a step for each bit of the length."""
    if isinstance(x, SYMBOLIC):
        raise Unsupported("the number to look for is dynamic")
    dtype = torch.result_type(sequence.fake, x.fake if isinstance(x, Tensor) else x)
    table, wanted = (operand(g, each, dtype).astype(working_type(dtype)) for each in (sequence, x))
    if sorter is not None:
        table = g.b.gather_elements(table, sorter.value, axis=-1)
    gather = g.b.gather if sequence.rank == 1 else g.b.gather_elements
    length, known = integer(g, sequence.shape[-1]), static(sequence.shape[-1])

    def advanced(passed: ir.Value, step: ir.Operand) -> ir.Value:
        more = g.b.minimum(passed + step, length)
        entry = gather(table, more - 1, axis=-1)
        return g.b.where(entry > wanted if right or side == "right" else entry >= wanted, passed, more)

    passed = filled(g, g.result.shape, 0, torch.int64)
    if known is not None:
        return functools.reduce(advanced, [1 << bit for bit in reversed(range(known.bit_length()))], passed)
    bits = 64 - g.b.leading_zeros(length)
    return g.b.for_loop(bits, lambda turn, passed: advanced(passed, 1 << (bits - 1 - turn.astype("i64"))), passed)


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(g: Call, x: Tensor | Number, boundaries: Tensor, **options: Any) -> ir.Value:
    return searchsorted(g, boundaries, x, **options)
