"""Gathers and scatters. The IR fails the call at an index that is out of range, or negative."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Number, Tensor, Unsupported, aten, lowers
from kernelc.torch._aten._operands import (
    axis_of,
    filled,
    integer,
    is_empty,
    is_integral,
    is_number,
    operand,
    permuted,
    same_shape,
    shaped,
    unpermuted,
    widened,
    with_an_axis,
    working_type,
)
from kernelc.torch._aten._reductions import ordered
from kernelc.torch._aten._views import part_of

_MASKS = (torch.bool, torch.uint8)
_SCATTER_KINDS = {"sum": "add", "add": "add", "mean": "add", "amax": "max", "amin": "min"}


def _from_the_start(g: Call, index: Tensor, size: Int) -> ir.Value:
    """A negative index counts from the end. One that is still negative then fails the call."""
    value = index.value.astype("i64")
    return g.b.where(value < 0, value + integer(g, size), value)


def _flat(g: Call, x: Tensor) -> ir.Value:
    return shaped(g, x.value, [math.prod(x.shape)])


def _with_known_rows(g: Call, table: ir.Value, x: Tensor) -> ir.Value:
    """A view of x whose sizes are PyTorch's symbols, so that patterns see which tables have rows of one shape."""
    return g.b.broadcast(table, g.sizes(x.shape)) if None in table.shape[1:] else table


# ---- x[indices] ----


class _Indexed:
    """Advanced indexing as one gather or scatter: the indexed axes of x are brought together and merged."""

    def __init__(self, g: Call, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in _MASKS for index in given.values()):
            raise Unsupported("how many elements a mask selects depends on the data")
        axes = list(given)
        others = [axis for axis in range(x.rank) if axis not in given]
        # Axes that are not neighbours move to the front, as in NumPy.
        self.axis = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        before, after = others[: self.axis], others[self.axis :]
        self.order = before + axes + after
        merged = math.prod(x.shape[axis] for axis in axes)
        shape = [*(x.shape[axis] for axis in before), merged, *(x.shape[axis] for axis in after)]
        self.x = shaped(g, permuted(g, x.value, self.order), shape)

        self.places = _from_the_start(g, given[axes[0]], x.shape[axes[0]])
        if len(axes) > 1:
            # An index that leaves its own axis could still land inside the merged one.
            is_inside = (self.places >= 0) & (self.places < integer(g, x.shape[axes[0]]))
            for axis in axes[1:]:
                place, size = _from_the_start(g, given[axis], x.shape[axis]), integer(g, x.shape[axis])
                is_inside = is_inside & (place >= 0) & (place < size)
                self.places = self.places * size + place
            self.places = g.b.where(is_inside, self.places, -1)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(g: Call, x: Tensor, indices: Sequence[Tensor | None]) -> ir.Value:
    indexed = _Indexed(g, x, indices)
    table = _with_known_rows(g, indexed.x, x) if len(indices) == 1 else indexed.x
    return g.b.gather(table, indexed.places, axis=indexed.axis)


def _put_under_mask(g: Call, x: Tensor, axis: int, mask: Tensor, values: Tensor, accumulate: bool) -> ir.Value:
    """`x[mask] = values`, for values that are the same for every element that the mask selects."""
    trailing = x.rank - axis - mask.rank
    if not all(same_shape([size], [1]) for size in values.shape[: max(values.rank - trailing, 0)]):
        raise Unsupported("how many elements a mask selects depends on the data")
    new = shaped(g, operand(g, values, x.dtype), values.shape[max(values.rank - trailing, 0) :])
    if accumulate:
        new = x.value | new if x.dtype == torch.bool else x.value + new
    return g.b.where(shaped(g, operand(g, mask, torch.bool), [*mask.shape, *[1] * trailing]), new, x.value)


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(
    g: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> ir.Value:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) == 1 and given[0][1].dtype in _MASKS:
        return _put_under_mask(g, x, *given[0], values, accumulate)
    indexed = _Indexed(g, x, indices)
    # The values may have more axes than their places, if those have size 1.
    surplus = max(values.rank - (indexed.x.rank - 1 + indexed.places.rank), 0)
    updates = shaped(g, operand(g, values, x.dtype), values.shape[surplus:])
    result = g.b.scatter(indexed.x, indexed.places, updates, axis=indexed.axis, kind="add" if accumulate else "set")
    return unpermuted(g, shaped(g, result, [x.shape[axis] for axis in indexed.order]), indexed.order)


# ---- Gathers ----


@lowers(aten.embedding.default)
def embedding(g: Call, weight: Tensor, indices: Tensor, *_: Any, **__: Any) -> ir.Value:
    return g.b.gather(weight.value, indices.value)


@lowers(aten.index_select.default)
def index_select(g: Call, x: Tensor, dim: int, index: Tensor) -> ir.Value:
    table = _with_known_rows(g, x.value, x) if dim == 0 else x.value
    return shaped(g, g.b.gather(with_an_axis(g, table), with_an_axis(g, index.value), axis=dim))


@lowers(aten.gather.default)
def gather(g: Call, x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> ir.Value:
    if is_empty(index.shape):
        return filled(g, g.result.shape, 0, x.dtype)
    return shaped(g, g.b.gather_elements(with_an_axis(g, x.value), with_an_axis(g, index.value), axis=dim))


@lowers(aten.take.default)
def take(g: Call, x: Tensor, index: Tensor) -> ir.Value:
    return g.b.gather(_flat(g, x), _from_the_start(g, index, math.prod(x.shape)))


@lowers(aten.masked_scatter.default)
def masked_scatter(g: Call, x: Tensor, mask: Tensor, source: Tensor) -> ir.Value:
    if is_empty(source.shape):
        raise Unsupported("the source is empty")
    chosen = filled(g, g.result.shape, mask, torch.bool)
    flat = shaped(g, chosen, [math.prod(g.result.shape)])
    places = g.b.where(flat, g.b.scan(flat, kind="sum", exclusive=True), 0)
    return g.b.where(chosen, g.b.gather(_flat(g, source), shaped(g, places)), x.value)


@lowers(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(
    g: Call,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[ir.Value | None]:
    if any(map(g.is_used, (1, 2, 3))):
        raise Unsupported("its gradient's tables are needed")
    b, count, dtype = g.b, indices.shape[0], working_type(weight.dtype)
    bags, width = g.result[0].shape
    # A row's bag is the number of later bags that start at it or before. An extra bag takes the rows to leave out.
    starts = b.scatter(filled(g, [count + 1], 0, torch.int64), offsets.value[1:], b.constant(1, "i64"), kind="add")
    bag = part_of(g, b.scan(starts, kind="sum"), [count], 0, 0)
    bag = b.where(indices.value == padding_idx, integer(g, bags), bag)
    rows = b.gather(weight.value, indices.value).astype(dtype)
    if per_sample_weights is not None:
        rows = rows * shaped(g, widened(per_sample_weights), [count, 1])
    is_mean, is_max = mode == 1, mode == 2
    start = filled(g, [bags + 1, width], -math.inf if is_max else 0, dtype)
    result = b.scatter(start, bag, rows, kind="max" if is_max else "add")
    if is_mean or is_max:
        sizes = b.scatter(filled(g, [bags + 1, 1], 0, torch.int64), bag, b.constant(1, "i64"), kind="add")
        result = b.where(sizes == 0, 0, result if is_max else result / sizes.astype(dtype))
    return [part_of(g, result, [bags, width], 0, 0), None, None, None]


# ---- Scatters ----


def _combined(
    g: Call, scatter: Any, x: ir.Value, index: ir.Value, updates: ir.Value, axis: int, how: str, include_self: bool
) -> ir.Value:
    """What PyTorch's `reduce` argument asks of a scatter. "set" stands for none."""
    if how == "set":
        result: ir.Value = scatter(x, index, updates, axis=axis)
        return result
    if how not in _SCATTER_KINDS:
        raise Unsupported(f"kernelc's scatters have no '{how}'")
    dtype, kind = g.result.dtype, _SCATTER_KINDS[how]
    if how == "mean" or dtype == torch.uint8:
        x, updates = (ordered(each.astype(working_type(dtype))) for each in (x, updates))
    if not include_self:
        # Any one of an element's updates is a neutral start for their extreme.
        x = scatter(x, index, g.b.constant(0, x.element) if kind == "add" else updates, axis=axis)
    combined: ir.Value = scatter(x, index, updates, axis=axis, kind=kind)
    if how != "mean":
        return combined
    counts: ir.Value = g.b.full(g.b.sizes(x), int(include_self), "i64")
    counts = g.b.maximum(scatter(counts, index, g.b.constant(1, "i64"), axis=axis, kind="add"), 1)
    return (
        combined.astype(dtype).astype("i64") // counts
        if is_integral(dtype)
        else combined / counts.astype(x.element)
    )


def _scatter_slices(
    g: Call, x: Tensor, dim: int, index: ir.Value, updates: ir.Value, how: str = "set", include_self: bool = True
) -> ir.Value:
    target, places = with_an_axis(g, x.value), with_an_axis(g, index)
    if 0 < updates.rank < target.rank:
        raise Unsupported("the source has fewer axes than the tensor")
    return shaped(g, _combined(g, g.b.scatter, target, places, updates, axis_of(dim, x.rank), how, include_self))


@lowers(aten.index_copy.default)
def index_copy(g: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> ir.Value:
    return _scatter_slices(g, x, dim, index.value, source.value)


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(g: Call, x: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> ir.Value:
    places = _from_the_start(g, index, (x.shape or [1])[dim])
    return _scatter_slices(g, x, dim, places, filled(g, [], value, x.dtype))


@lowers(aten.index_add.default)
def index_add(g: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1) -> ir.Value:
    updates = source.value
    if not is_number(alpha, 1):
        updates = (widened(source) * operand(g, alpha, working_type(x.dtype))).astype(x.dtype)
    return _scatter_slices(g, x, dim, index.value, updates, "sum")


@lowers(aten.index_reduce.default)
def index_reduce(
    g: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> ir.Value:
    return _scatter_slices(g, x, dim, index.value, source.value, reduce, include_self)


@lowers(aten.put.default)
def put(g: Call, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> ir.Value:
    places = shaped(g, _from_the_start(g, index, math.prod(x.shape)), [math.prod(index.shape)])
    return shaped(g, g.b.scatter(_flat(g, x), places, _flat(g, source), kind="add" if accumulate else "set"))


@lowers(
    aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce, aten.scatter_reduce.two
)
def scatter(
    g: Call,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number,
    reduce: str = "set",
    include_self: bool = True,
) -> ir.Value:
    if is_empty(index.shape):
        return x.value
    axis, shape, whole = axis_of(dim, x.rank), index.shape or (1,), with_an_axis(g, x.value)
    updates = filled(g, [], src, x.dtype) if not isinstance(src, Tensor) else src.value
    # The index may be shorter than the source along any axis, and than x along the others.
    if updates.rank > 0 and not same_shape(src.shape, shape):
        updates = part_of(g, updates, shape, 0, 0)
    reach = [*shape[:axis], (x.shape or (1,))[axis], *shape[axis + 1 :]]
    is_whole = same_shape(reach, x.shape or (1,))
    part = whole if is_whole else part_of(g, whole, reach, 0, 0)
    part = _combined(
        g, g.b.scatter_elements, part, with_an_axis(g, index.value), updates, axis, reduce, include_self
    )
    return shaped(g, part if is_whole else g.b.insert_slice(whole, part.astype(x.dtype), [0] * whole.rank))


@lowers(aten.scatter_add.default)
def scatter_add(g: Call, x: Tensor, dim: int, index: Tensor, src: Tensor) -> ir.Value:
    return scatter(g, x, dim, index, src, "sum")


@lowers(aten.repeat_interleave.Tensor)
def repeat_interleave(g: Call, repeats: Tensor, *, output_size: Int | None = None) -> ir.Value:
    """Each position of `repeats`, as often as it says."""
    if output_size is None:
        raise Unsupported("the result's size depends on the data")
    b = g.b
    ends = b.scan(repeats.value.astype("i64"), kind="sum")
    # Counts that are negative, or whose sum is not the given size, must fail the call.
    is_valid = (repeats.value >= 0) & (b.reduce(repeats.value.astype("i64"), kind="sum") == integer(g, output_size))
    marks = filled(g, [output_size + 1], 0, torch.int64)
    marks = b.scatter(marks, b.where(is_valid, ends, -1), b.constant(1, "i64"), kind="add")
    return part_of(g, b.scan(marks, kind="sum"), [output_size], 0, 0)
