"""What lowerings of every topic do to their operands: conversions, axes and shapes, by PyTorch's rules."""

import math
from collections.abc import Sequence

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kernelc import ir
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Int, Number, Tensor, Unsupported, element, static


def working_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which a result of this type is computed. The IR has no arithmetic on bools."""
    if dtype.is_floating_point and dtype.itemsize < 4:
        return torch.float32
    return torch.int8 if dtype == torch.bool else dtype


def is_integral(dtype: torch.dtype) -> bool:
    """Bools count as integers."""
    return not (dtype.is_floating_point or dtype.is_complex)


def convert(value: ir.Value, dtype: torch.dtype) -> ir.Value:
    """As `Tensor.to(dtype)`."""
    target = element(dtype)
    if value.element == target:
        return value
    if dtype.is_floating_point and dtype.itemsize == 1:
        raise Unsupported("kernelc's conversion to FP8 saturates, and PyTorch's need not")
    if not dtype.is_complex and dtype != torch.bool:
        value = value.real
    # A negative float wraps around, where the IR's own conversion would saturate.
    if dtype in (torch.uint8, torch.int8, torch.int16) and value.element.startswith(("f", "bf")):
        value = value.astype("i64")
    return value.astype(target)


def operand(g: Call, x: Tensor | Number, dtype: torch.dtype) -> ir.Value:
    """A tensor or a number, converted to that type. A number becomes a scalar."""
    if isinstance(x, Tensor):
        return convert(x.value, dtype)
    if isinstance(x, SYMBOLIC):
        return convert(g.evaluate(x), dtype)
    if dtype == torch.bool:
        return g.number(bool(x), dtype)
    if dtype.is_complex:
        return g.number(complex(x), dtype)
    if dtype.is_floating_point:
        return g.number(x.real, dtype)
    if not math.isfinite(x.real):
        raise Unsupported(f"{x} is no integer")
    limits = torch.iinfo(dtype)
    return g.number((int(x.real) - limits.min) % 2**limits.bits + limits.min, dtype)


def widened(x: Tensor, dtype: torch.dtype | None = None) -> ir.Value:
    """x, rounded to that type if one is given, and then in its working type."""
    dtype = dtype or x.dtype
    return convert(convert(x.value, dtype), working_type(dtype))


def filled(g: Call, shape: Sequence[Int], x: Tensor | Number, dtype: torch.dtype) -> ir.Value:
    """A tensor or a number, converted to that type and broadcast to that shape."""
    value = operand(g, x, dtype)
    if isinstance(x, Tensor) and same_shape(x.shape, shape):
        return value
    return g.b.full(g.sizes(shape), value)


def is_number(x: Number, value: float) -> bool:
    """Whether an argument is that number in every call."""
    return not isinstance(x, (Tensor, *SYMBOLIC)) and x == value


def same_size(one: Int, other: Int) -> bool:
    """Whether the two are equal in every call. It adds no guard."""
    return bool(statically_known_true(one == other))


def same_shape(one: Sequence[Int], other: Sequence[Int]) -> bool:
    return len(one) == len(other) and all(map(same_size, one, other))


def is_empty(shape: Sequence[Int]) -> bool:
    return any(static(size) == 0 for size in shape)


def axis_of(dim: int, rank: int) -> int:
    """PyTorch lets an op name an axis of a tensor of rank 0."""
    return int(dim) % max(rank, 1)


def with_an_axis(g: Call, value: ir.Value) -> ir.Value:
    return value if value.rank > 0 else g.b.reshape(value, [1])


def shaped(g: Call, value: ir.Value, shape: Sequence[Int] | None = None) -> ir.Value:
    """The value in a shape, by default the result's. If the two have one rank, they must be equal already."""
    shape = g.result.shape if shape is None else shape
    return value if value.rank == len(shape) else g.b.reshape(value, g.sizes(shape))


def permuted(g: Call, value: ir.Value, order: Sequence[int]) -> ir.Value:
    return value if list(order) == sorted(order) else g.b.transpose(value, perm=order)


def unpermuted(g: Call, value: ir.Value, order: Sequence[int]) -> ir.Value:
    """Undoes `permuted`."""
    return permuted(g, value, sorted(range(len(order)), key=order.__getitem__))


def order_ending_in(axes: Sequence[int], rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes] + list(axes)


def positions(g: Call, size: Int, axis: int = 0, rank: int = 1) -> ir.Value:
    """0, 1, 2 and so on along one axis, as i64. The other axes have size 1."""
    return g.b.iota([g.size(size) if each == axis else 1 for each in range(rank)], axis=axis, element="i64")


def integer(g: Call, number: Int) -> ir.Value:
    """A size, to take part in arithmetic on indices."""
    return g.number(number, torch.int64)
