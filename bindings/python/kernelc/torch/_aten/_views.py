"""Views, joins and pads, and the functional forms of writing to a view.

A value has no strides, so a view and its copy are one thing here.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, statically_known_true

from kernelc import ir
from kernelc.torch._aten._lowering import (
    Call,
    Int,
    Number,
    Tensor,
    Unsupported,
    aten,
    element,
    lowers,
    prims,
    static,
)
from kernelc.torch._aten._operands import (
    axis_of,
    filled,
    integer,
    is_empty,
    operand,
    order_ending_in,
    permuted,
    positions,
    same_shape,
    shaped,
    unpermuted,
)


@lowers(
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.lift_fresh.default,
    aten.lift_fresh_copy.default,
)
def identity(g: Call, x: Tensor, **_: Any) -> ir.Value:
    return x.value


@lowers(
    aten.view.default,
    aten._unsafe_view.default,
    aten._reshape_alias.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
def reshape(g: Call, x: Tensor, *_: Any) -> ir.Value:
    return x.value if same_shape(x.shape, g.result.shape) else g.b.reshape(x.value, g.sizes(g.result.shape))


@lowers(aten.expand.default)
def expand(g: Call, x: Tensor, *_: Any, **__: Any) -> ir.Value:
    return filled(g, g.result.shape, x, x.dtype)


@lowers(prims.broadcast_in_dim.default)
def broadcast_in_dim(g: Call, x: Tensor, shape: Sequence[Int], axes: Sequence[int]) -> ir.Value:
    sizes = dict(zip(axes, x.shape, strict=True))
    return g.b.broadcast(shaped(g, x.value, [sizes.get(axis, 1) for axis in range(len(shape))]), g.sizes(shape))


@lowers(aten.permute.default)
def permute(g: Call, x: Tensor, dims: Sequence[int]) -> ir.Value:
    return permuted(g, x.value, [axis_of(dim, x.rank) for dim in dims])


@lowers(aten.transpose.int, aten.t.default)
def transpose(g: Call, x: Tensor, dim0: int = 0, dim1: int = -1) -> ir.Value:
    one, other = axis_of(dim0, x.rank), axis_of(dim1, x.rank)
    return permuted(g, x.value, [{one: other, other: one}.get(axis, axis) for axis in range(x.rank)])


@lowers(aten.view.dtype)
def reinterpret(g: Call, x: Tensor, dtype: torch.dtype) -> ir.Value:
    return g.b.bitcast(x.value, element(dtype))


@lowers(aten.view_as_real.default)
def view_as_real(g: Call, x: Tensor) -> ir.Value:
    return g.b.concat([shaped(g, part, [*x.shape, 1]) for part in (x.value.real, x.value.imag)], -1)


@lowers(aten.view_as_complex.default)
def view_as_complex(g: Call, x: Tensor) -> ir.Value:
    return g.b.complex(x.value[..., 0], x.value[..., 1])


# ---- Slices ----


def _along(axis: int, rank: int, value: ir.Size, others: int) -> list[ir.Size]:
    return [value if each == axis else others for each in range(rank)]


def part_of(g: Call, value: ir.Value, shape: Sequence[Int], axis: int, start: Int, step: Int = 1) -> ir.Value:
    """The slice of that shape, which starts at 0 along the other axes."""
    offsets, strides = _along(axis, value.rank, g.size(start), 0), _along(axis, value.rank, g.size(step), 1)
    return g.b.extract_slice(value, offsets, g.sizes(shape), strides)


def _with_part(g: Call, value: ir.Value, part: ir.Value, axis: int, start: Int, step: Int = 1) -> ir.Value:
    offsets, strides = _along(axis, value.rank, g.size(start), 0), _along(axis, value.rank, g.size(step), 1)
    return g.b.insert_slice(value, part, offsets, strides)


def _position(index: Int, size: Int) -> Int:
    """PyTorch has already tested the sign, so testing it again adds no guard."""
    try:
        return index + size if index < 0 else index
    except GuardOnDataDependentSymNode:
        raise Unsupported("the data decide whether its index is negative") from None


def _slice_start(start: Int | None, size: Int) -> Int:
    return (
        0 if start is None or static(start) == 0 else torch.sym_min(torch.sym_max(_position(start, size), 0), size)
    )


def _resized(shape: Sequence[Int], axis: int, size: Int) -> list[Int]:
    return [*shape[:axis], size, *shape[axis + 1 :]]


@lowers(aten.slice.Tensor)
def take_slice(g: Call, x: Tensor, dim: int = 0, start: Int = None, end: Int = None, step: Int = 1) -> ir.Value:
    if same_shape(x.shape, g.result.shape):
        return x.value
    axis = axis_of(dim, x.rank)
    return part_of(g, x.value, g.result.shape, axis, _slice_start(start, x.shape[axis]), step)


@lowers(aten.slice_scatter.default)
def slice_scatter(
    g: Call, x: Tensor, src: Tensor, dim: int = 0, start: Int = None, end: Int = None, step: Int = 1
) -> ir.Value:
    axis, part = axis_of(dim, x.rank), operand(g, src, x.dtype)
    if same_shape(x.shape, src.shape):
        return part
    return _with_part(g, x.value, part, axis, _slice_start(start, x.shape[axis]), step)


@lowers(aten.select.int)
def select(g: Call, x: Tensor, dim: int, index: Int) -> ir.Value:
    axis = axis_of(dim, x.rank)
    return x.value[(*[slice(None)] * axis, g.size(_position(index, x.shape[axis])))]


@lowers(aten.select_scatter.default)
def select_scatter(g: Call, x: Tensor, src: Tensor, dim: int, index: Int) -> ir.Value:
    axis = axis_of(dim, x.rank)
    part = shaped(g, operand(g, src, x.dtype), _resized(x.shape, axis, 1))
    return _with_part(g, x.value, part, axis, _position(index, x.shape[axis]))


@lowers(
    aten.split.Tensor,
    aten.split_with_sizes.default,
    aten.unsafe_split.Tensor,
    aten.unsafe_split_with_sizes.default,
)
def split(g: Call, x: Tensor, sizes: Any, dim: int = 0) -> list[ir.Value]:
    axis, start, pieces = axis_of(dim, x.rank), 0, []
    for piece in g.result:
        pieces.append(part_of(g, x.value, piece.shape, axis, start))
        start = start + piece.shape[axis]
    return pieces


@lowers(aten.unbind.int)
def unbind(g: Call, x: Tensor, dim: int = 0) -> list[ir.Value]:
    return [select(g, x, dim, index) for index in range(len(g.result))]


class _Diagonal:
    """With its two axes last and merged, a diagonal is a slice whose step is one more than a row."""

    def __init__(self, g: Call, x: Tensor, offset: int, dim1: int, dim2: int) -> None:
        self.order = order_ending_in([axis_of(dim1, x.rank), axis_of(dim2, x.rank)], x.rank)
        *outer, rows, columns = self.shape = [x.shape[axis] for axis in self.order]
        self.merged = shaped(g, permuted(g, x.value, self.order), [*outer, rows * columns])
        self.place = len(outer), torch.sym_min(max(offset, 0) + max(-offset, 0) * columns, rows * columns)
        self.step = columns + 1


@lowers(aten.diagonal.default)
def diagonal(g: Call, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> ir.Value:
    line = _Diagonal(g, x, offset, dim1, dim2)
    return part_of(g, line.merged, g.result.shape, *line.place, line.step)


@lowers(aten.diagonal_scatter.default)
def diagonal_scatter(g: Call, x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> ir.Value:
    line = _Diagonal(g, x, offset, dim1, dim2)
    merged = _with_part(g, line.merged, operand(g, src, x.dtype), *line.place, line.step)
    return unpermuted(g, shaped(g, merged, line.shape), line.order)


@lowers(aten.unfold.default)
def unfold(g: Call, x: Tensor, dimension: int, size: Int, step: Int) -> ir.Value:
    if x.rank == 0:
        return filled(g, g.result.shape, x, x.dtype)
    axis = axis_of(dimension, x.rank)
    places = positions(g, g.result.shape[axis], 0, 2) * integer(g, step) + positions(g, size, 1, 2)
    return permuted(g, g.b.gather(x.value, places, axis=axis), order_ending_in([axis + 1], x.rank + 1))


class _Storage:
    """x's elements in the order in which PyTorch stores them, and the places there of a view with given strides."""

    def __init__(self, g: Call, x: Tensor, size: Sequence[Int], stride: Sequence[Int], offset: Int | None) -> None:
        # Axes of size 1 have any stride, and stay first.
        order: list[int] = []
        count = 1
        left = [axis for axis in range(x.rank) if static(x.shape[axis]) != 1]
        while axes := [axis for axis in left if statically_known_true(x.fake.stride(axis) == count)]:
            order.insert(0, axes[0])
            left.remove(axes[0])
            count = count * x.shape[axes[0]]
        first = 0 if offset is None else offset - x.fake.storage_offset()
        last = first + sum((each - 1) * step for each, step in zip(size, stride, strict=True))
        if left or not (first >= 0 and last < count):
            raise Unsupported("the view may reach memory that is no part of its operand")
        self.order = order_ending_in(order, x.rank)
        self.elements = shaped(g, permuted(g, x.value, self.order), [count])
        self.places = filled(g, [], first, torch.int64)
        for axis, (each, step) in enumerate(zip(size, stride, strict=True)):
            self.places = self.places + positions(g, each, axis, len(size)) * integer(g, step)


@lowers(aten.as_strided.default)
def as_strided(
    g: Call, x: Tensor, size: Sequence[Int], stride: Sequence[Int], storage_offset: Int | None = None
) -> ir.Value:
    if is_empty(size):
        return filled(g, size, 0, x.dtype)
    # Often it only gives other strides to axes of size 1.
    if (
        same_shape(x.shape, size)
        and same_shape([x.fake.storage_offset()], [g.result.storage_offset()])
        and all(
            static(n) == 1 or same_shape([a], [b]) for n, a, b in zip(size, stride, x.fake.stride(), strict=True)
        )
    ):
        return x.value
    storage = _Storage(g, x, size, stride, storage_offset)
    return g.b.gather(storage.elements, storage.places)


@lowers(aten.as_strided_scatter.default)
def as_strided_scatter(
    g: Call, x: Tensor, src: Tensor, size: Sequence[Int], stride: Sequence[Int], storage_offset: Int | None = None
) -> ir.Value:
    if is_empty(size):
        return x.value
    storage = _Storage(g, x, size, stride, storage_offset)
    elements = g.b.scatter(storage.elements, storage.places, operand(g, src, x.dtype))
    return unpermuted(g, shaped(g, elements, [x.shape[axis] for axis in storage.order]), storage.order)


# ---- Joins, repeats and pads ----


@lowers(aten.cat.default)
def cat(g: Call, tensors: Sequence[Tensor], dim: int = 0) -> ir.Value:
    # An empty vector may be joined with a tensor of any rank.
    pieces = [operand(g, x, g.result.dtype) for x in tensors if not is_empty(x.shape)]
    if not pieces:
        return filled(g, g.result.shape, 0, g.result.dtype)
    return pieces[0] if len(pieces) == 1 else g.b.concat(pieces, dim)


@lowers(aten.repeat.default)
def repeat(g: Call, x: Tensor, repeats: Sequence[Int]) -> ir.Value:
    spread: list[Int] = []
    repeated: list[Int] = []
    for size, count in zip([*[1] * (len(repeats) - x.rank), *x.shape], repeats, strict=True):
        # A tensor has at most 8 axes, so those that would have size 1 are left out.
        for own, whole in ((1, count), (size, size)):
            if static(whole) != 1:
                spread.append(own)
                repeated.append(whole)
    value = g.b.broadcast(g.b.reshape(x.value, g.sizes(spread)), g.sizes(repeated))
    return g.b.reshape(value, g.sizes(g.result.shape))


@lowers(aten.flip.default)
def flip(g: Call, x: Tensor, dims: Sequence[int]) -> ir.Value:
    return g.b.flip(x.value, axes=[axis_of(dim, x.rank) for dim in dims]) if dims and x.rank else x.value


@lowers(aten.roll.default)
def roll(g: Call, x: Tensor, shifts: Sequence[Int], dims: Sequence[int] = ()) -> ir.Value:
    if is_empty(x.shape) or x.rank == 0:
        return x.value
    shape = x.shape if dims else [math.prod(x.shape)]
    value = shaped(g, x.value, shape)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        axis, known = axis_of(dim, value.rank), static(shift)
        if known is not None:
            value = g.b.roll(value, shifts=[known], axes=[axis])
        else:
            places = (positions(g, shape[axis]) - integer(g, shift)) % integer(g, shape[axis])
            value = g.b.gather(value, places, axis=axis)
    return shaped(g, value)


def _amounts(pad: Sequence[Int], rank: int) -> tuple[list[Int], list[Int]]:
    """What comes before and after each axis. PyTorch lists pairs, from the last axis to the first."""
    unpadded = [0] * (rank - len(pad) // 2)
    return [*unpadded, *pad[-2::-2]], [*unpadded, *pad[::-2]]


def _are_static(amounts: Sequence[Int]) -> bool:
    return None not in map(static, amounts)


@lowers(aten.constant_pad_nd.default)
def constant_pad(g: Call, x: Tensor, pad: Sequence[Int], value: Number = 0) -> ir.Value:
    low, high = _amounts(pad, x.rank)
    if not pad:
        return x.value
    if _are_static(pad):
        return g.b.pad(x.value, operand(g, value, x.dtype), low=list(map(int, low)), high=list(map(int, high)))
    cropped = [torch.sym_max(-amount, 0) for amount in low]
    kept = [
        size - first + torch.sym_min(after, 0) for size, first, after in zip(x.shape, cropped, high, strict=True)
    ]
    part = g.b.extract_slice(x.value, g.sizes(cropped), g.sizes(kept))
    offsets = g.sizes(torch.sym_max(amount, 0) for amount in low)
    return g.b.insert_slice(filled(g, g.result.shape, value, x.dtype), part, offsets)


def _pad_with_own_elements(g: Call, x: Tensor, pad: Sequence[Int], *, mode: Literal["edge", "reflect"]) -> ir.Value:
    low, high = _amounts(pad, x.rank)
    if _are_static(pad):
        return g.b.pad(x.value, low=list(map(int, low)), high=list(map(int, high)), mode=mode)
    value = x.value
    for axis in range(x.rank - len(pad) // 2, x.rank):
        places, last = positions(g, g.result.shape[axis]) - integer(g, low[axis]), integer(g, x.shape[axis] - 1)
        places = g.b.minimum(g.b.maximum(places, 0), last) if mode == "edge" else last - abs(last - abs(places))
        value = g.b.gather(value, places, axis=axis)
    return value


lowers(aten.reflection_pad1d.default, aten.reflection_pad2d.default, aten.reflection_pad3d.default)(
    functools.partial(_pad_with_own_elements, mode="reflect")
)
lowers(aten.replication_pad1d.default, aten.replication_pad2d.default, aten.replication_pad3d.default)(
    functools.partial(_pad_with_own_elements, mode="edge")
)
