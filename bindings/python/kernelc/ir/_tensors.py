"""Constants, sizes, slices and joins: what programs use of the tensor dialect."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelc._elements import ELEMENTS
from kernelc._errors import ArgumentError
from kernelc.ir import _literals
from kernelc.ir._emitter import types_of
from kernelc.ir._ops import Ops
from kernelc.ir._types import CATEGORIES, Element, Shape, element_name, index, tensor
from kernelc.ir._values import Key, Operand, Size, Value


class Selection(NamedTuple):
    """What a key of NumPy's basic indexing selects."""

    offsets: list[Size]
    sizes: list[Size]
    strides: list[Size]
    # Axes of the tensor that an integer indexes.
    dropped: list[int]
    # Axes of the slice that a negative step reverses.
    reversed: list[int]
    # The shape of the result, with the axes that None adds.
    shape: list[Size]


def static_shape(sizes: Sequence[Size]) -> Shape:
    return tuple(None if isinstance(size, Value) else size for size in sizes)


def are_compatible(one: Shape, other: Shape) -> bool:
    return len(one) == len(other) and all(a is None or b is None or a == b for a, b in zip(one, other, strict=True))


def signless(element: str) -> str:
    """arith takes no unsigned type."""
    return element.removeprefix("u")


class TensorOps(Ops):
    def constant(self, value: Any, element: Element = None) -> Value:
        """A tensor that holds an array, or a number at rank 0. A large one is written as its bytes."""
        array = np.asarray(value)
        name = element_name(array.dtype if element is None else element)
        type = tensor(array.shape, name)
        if array.dtype.kind == "c" and CATEGORIES[name] != "complex":
            raise ArgumentError(f"a complex value is not a value of {name}")
        if CATEGORIES[name] not in ("float", "complex") and array.size > 0:
            for extreme in (array.min(), array.max()):
                _literals.number(extreme, name)
        with np.errstate(all="ignore"):
            array = array.astype(ELEMENTS[name].dtype, copy=False).view(ELEMENTS[signless(name)].dtype)
        written = type.with_element(signless(name))
        made = self._emit(f"arith.constant {_literals.dense(array, written.element)} : {written}", written)
        return self.bitcast(made, name)

    def scalar(self, value: Operand, element: Element = None) -> Value:
        """A constant scalar of that type, or the element of a tensor of rank 0."""
        if isinstance(value, Value):
            if value.rank > 0:
                self._fail(f"only a tensor of rank 0 can become a scalar, not {value.type}")
            made = self._as_scalar(value)
            return made if element is None else made.astype(element)
        name = element_name(np.asarray(value).dtype if element is None else element)
        # arith has no unsigned or complex number.
        if CATEGORIES[name] in ("unsigned", "complex") or np.iscomplexobj(value):
            return self._as_scalar(self.constant(value, name))
        return self._scalar(value, name)

    def full(self, shape: Sequence[Size], value: Operand, element: Element = None) -> Value:
        """A tensor of that shape, with the value in every element."""
        if not isinstance(value, Value):
            return self.broadcast(self.constant(value, element), shape)
        return self.broadcast(self._as_tensor(value if element is None else value.astype(element)), shape)

    def bitcast(self, x: Value, element: Element) -> Value:
        """The same bits, as another type of the same width."""
        type = self._check(x).type.with_element(element)
        if type == x.type:
            return x
        if ELEMENTS[type.element].dtype.itemsize != ELEMENTS[x.element].dtype.itemsize or "i1" in (
            x.element,
            type.element,
        ):
            self._fail(f"bitcast: {x.element} and {type.element} differ in width")
        if "complex" in (CATEGORIES[x.element], CATEGORIES[type.element]):
            self._fail("bitcast: it doesn't take complex numbers; use real, imag and complex")
        has_unsigned = "unsigned" in (CATEGORIES[x.element], CATEGORIES[type.element])
        if has_unsigned and type.kind == "scalar":
            return self._as_scalar(self.bitcast(self._as_tensor(x), element))
        return self._emit(f"{'tensor' if has_unsigned else 'arith'}.bitcast {x.name} : {x.type} to {type}", type)

    def cast(self, x: Value, shape: Sequence[int | None]) -> Value:
        """x, with other sizes declared. A `?` that becomes a number is checked in each call."""
        type = tensor(shape, self._tensor(x, "cast").element)
        if type == x.type:
            return x
        if not are_compatible(x.shape, type.shape):
            self._fail(f"{x.type} can't have the shape of {type}")
        return self._emit(f"tensor.cast {x.name} : {x.type} to {type}", type)

    def dim(self, x: Value, axis: int) -> Value:
        """The size of an axis, as an index."""
        position = self._scalar(self._axis(self._tensor(x, "dim"), axis), "index")
        return self._emit(f"tensor.dim {x.name}, {position.name} : {x.type}", index)

    def sizes(self, x: Value) -> tuple[Size, ...]:
        """x's shape, with an index for each `?`."""
        return tuple(self._size(x, axis) for axis in range(x.rank))

    def concat(self, pieces: Sequence[Value], axis: int = 0) -> Value:
        """As `np.concatenate`."""
        if not pieces:
            self._fail("concat: it needs a piece")
        first = self._tensor(pieces[0], "concat")
        axis = self._axis(first, axis)
        shape = list(first.shape)
        for piece in pieces[1:]:
            joined = shape[axis]
            shape[axis] = None
            if self._tensor(piece, "concat").element != first.element or not are_compatible(
                piece.shape, tuple(shape)
            ):
                self._fail(f"concat: {first.type} and {piece.type} can't be joined along axis {axis}")
            added = piece.shape[axis]
            shape = [other if size is None else size for size, other in zip(shape, piece.shape, strict=True)]
            shape[axis] = None if joined is None or added is None else joined + added
        type = tensor(shape, first.element)
        return self._emit(f"tensor.concat dim({axis}) {self._names(pieces)} : ({types_of(pieces)}) -> {type}", type)

    def extract_slice(
        self, x: Value, offsets: Sequence[Size], sizes: Sequence[Size], strides: Sequence[Size] | None = None
    ) -> Value:
        """A view of x. It must lie within x, and its strides must be positive."""
        return self._extract(x, offsets, sizes, strides or [1] * x.rank, ())

    def insert_slice(
        self, x: Value, part: Value, offsets: Sequence[Size], strides: Sequence[Size] | None = None
    ) -> Value:
        """x, with `part` in place of the slice that starts at the offsets."""
        return self._insert(x, part, offsets, self.sizes(part), strides or [1] * x.rank)

    def subscript(self, x: Value, key: Key) -> Value:
        """`x[key]`, by NumPy's basic indexing. A Value in the key must lie within the axis, and not be negative."""
        selection = self._select(x, key)
        part = self._extract(x, selection.offsets, selection.sizes, selection.strides, selection.dropped)
        if selection.reversed:
            part = self.flip(part, axes=selection.reversed)
        return part if part.rank == len(selection.shape) else self.reshape(part, selection.shape)

    def update(self, x: Value, key: Key, value: Operand) -> Value:
        """What x would be after `x[key] = value`."""
        selection = self._select(x, key)
        part = self._as_tensor(value) if isinstance(value, Value) else self.constant(value, x.element)
        shape = static_shape(selection.shape)
        if part.rank < len(shape) or any(a == 1 and b != 1 for a, b in zip(part.shape, shape, strict=False)):
            part = self.broadcast(part, selection.shape)
        sizes = [size for axis, size in enumerate(selection.sizes) if axis not in selection.dropped]
        part = self.cast(part, shape)
        if len(sizes) != len(shape):
            part = self.reshape(part, sizes)
        if selection.reversed:
            part = self.flip(part, axes=selection.reversed)
        return self._insert(x, part, selection.offsets, selection.sizes, selection.strides)

    def _tensor(self, x: Value, op: str) -> Value:
        if self._check(x).type.kind != "tensor":
            self._fail(f"{op}: it takes a tensor, not {x.type}")
        return x

    def _axis(self, x: Value, axis: int) -> int:
        if not -x.rank <= axis < x.rank:
            self._fail(f"{x.type} has no axis {axis}")
        return operator.index(axis) % x.rank

    def _size(self, x: Value, axis: int) -> Size:
        size = x.shape[axis]
        return self.dim(x, axis) if size is None else size

    def _slice_text(self, x: Value, offsets: Sequence[Size], sizes: Sequence[Size], strides: Sequence[Size]) -> str:
        if not len(offsets) == len(sizes) == len(strides) == self._tensor(x, "a slice").rank:
            self._fail(f"a slice of {x.type} needs an offset, a size and a stride for each axis")
        # MLIR refuses a literal offset at the end of an axis, even that of an empty slice.
        offsets = [
            self._index(offset) if not isinstance(offset, Value) and offset == extent else offset
            for offset, extent in zip(offsets, x.shape, strict=True)
        ]
        lists = (
            ", ".join(
                self._index(each).name if isinstance(each, Value) else str(operator.index(each)) for each in part
            )
            for part in (offsets, sizes, strides)
        )
        return x.name + " ".join(f"[{text}]" for text in lists)

    def _extract(
        self,
        x: Value,
        offsets: Sequence[Size],
        sizes: Sequence[Size],
        strides: Sequence[Size],
        dropped: Sequence[int],
    ) -> Value:
        text = self._slice_text(x, offsets, sizes, strides)
        type = tensor([size for axis, size in enumerate(static_shape(sizes)) if axis not in dropped], x.element)
        return self._emit(f"tensor.extract_slice {text} : {x.type} to {type}", type)

    def _insert(
        self, x: Value, part: Value, offsets: Sequence[Size], sizes: Sequence[Size], strides: Sequence[Size]
    ) -> Value:
        if self._tensor(part, "a slice").element != x.element:
            self._fail(f"{part.type} can't be written into {x.type}")
        text = self._slice_text(x, offsets, sizes, strides)
        return self._emit(f"tensor.insert_slice {part.name} into {text} : {part.type} into {x.type}", x.type)

    def _select(self, x: Value, key: Key) -> Selection:
        items = list(key) if isinstance(key, tuple) else [key]
        ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
        unnamed = self._tensor(x, "indexing").rank - sum(
            item is not None and item is not Ellipsis for item in items
        )
        if unnamed < 0 or len(ellipses) > 1:
            self._fail(f"{key!r} has too many indices for {x.type}")
        place = ellipses[0] if ellipses else len(items)
        items[place : place + 1] = [slice(None)] * unnamed

        selection = Selection([], [], [], [], [], [])
        for item in items:
            axis = len(selection.offsets)
            if item is None:
                selection.shape.append(1)
                continue
            if isinstance(item, slice):
                offset, size, step = self._range(item, self._size(x, axis))
                if step < 0:
                    selection.reversed.append(axis - len(selection.dropped))
                selection.shape.append(size)
            else:
                offset, size, step = self._position(x, axis, item), 1, 1
                selection.dropped.append(axis)
            selection.offsets.append(offset)
            selection.sizes.append(size)
            selection.strides.append(abs(step))
        return selection

    def _position(self, x: Value, axis: int, item: Any) -> Size:
        if isinstance(item, Value) and item.rank == 0:
            return item
        if isinstance(item, bool) or not isinstance(item, int | np.integer):
            raise ArgumentError(f"{item!r} is no integer, slice, ... or None; for a tensor of indices, use gather")
        position, extent = int(item), x.shape[axis]
        if extent is not None and not -extent <= position < extent:
            self._fail(f"index {position} is out of range for axis {axis} of {x.type}")
        return position if position >= 0 else self._size(x, axis) + position

    def _range(self, item: slice, extent: Size) -> tuple[Size, Size, int]:
        """The lowest position that a slice selects, how many it selects, and its step."""
        if isinstance(item.step, Value) or item.step == 0:
            self._fail("a slice's step must be a Python integer, and not 0")
        step = 1 if item.step is None else operator.index(item.step)

        def clamped(bound: Any, default: Size) -> Size:
            """The number of elements below the bound, or for a negative step, up to it."""
            if bound is None:
                return default
            if isinstance(bound, Value):
                return self._index(bound) + 1 if step < 0 else self._index(bound)
            shifted = operator.index(bound) + (step < 0)
            return self._least(extent, shifted) if bound >= 0 else self._greatest(extent + shifted, 0)

        first, last = (item.start, item.stop) if step > 0 else (item.stop, item.start)
        low, high = clamped(first, 0), clamped(last, extent)
        length = high if first is None else self._greatest(high - low, 0)
        size = length if abs(step) == 1 else (length + (abs(step) - 1)) // abs(step)
        if step < -1:
            low = self._least(high - 1 - (size - 1) * -step, high)
        return low, size, step

    def _least(self, one: Size, other: Size) -> Size:
        if isinstance(one, Value) or isinstance(other, Value):
            return self._body.builder.minimum(one, other)
        return min(one, other)

    def _greatest(self, one: Size, other: Size) -> Size:
        if isinstance(one, Value) or isinstance(other, Value):
            return self._body.builder.maximum(one, other)
        return max(one, other)
