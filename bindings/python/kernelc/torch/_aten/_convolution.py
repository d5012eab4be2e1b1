"""Convolution and pooling."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Tensor, Unsupported, aten, lowers, static

Ints = Sequence[Int]
_SUMS = {torch.float64: "f64", torch.float32: "f32", torch.float16: "f32", torch.bfloat16: "f32"}


def _sum_type(x: Tensor) -> str:
    if x.dtype not in _SUMS:
        raise Unsupported(f"kernelc convolves and averages only real floats, not {x.dtype}")
    return _SUMS[x.dtype]


def _each(numbers: Ints | Int, rank: int) -> list[int]:
    """One for each spatial axis. Kernels are compiled for them, so a symbolic one gets a guard."""
    listed = [int(number) for number in (numbers if isinstance(numbers, Sequence) else [numbers])]
    return listed * rank if len(listed) == 1 else listed


@lowers(aten.convolution.default, aten._convolution.default)
def convolution(
    g: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: Int,
    *_library_flags: bool,
) -> ir.Value:
    sums, rank = _sum_type(x), x.rank - 2
    before = _each(padding, rank)
    added = _each(output_padding, rank) if transposed else [0] * rank
    y = g.b.conv(
        x.value,
        g.b.cast(weight.value, [int(size) for size in weight.shape]),
        strides=_each(stride, rank),
        padding=before,
        padding_after=[size - more for size, more in zip(before, added, strict=True)] if any(added) else None,
        dilations=_each(dilation, rank),
        groups=int(groups),
        transposed=transposed,
        element=None if bias is None else sums,
    )
    if bias is None:
        return y
    filters = y.shape[1]
    assert filters is not None
    # Broadcast before it is widened, so that the epilogue widens it and no launch of its own does.
    return y + g.b.broadcast(g.b.reshape(bias.value, [filters] + [1] * rank), y).astype(sums)


def _pool(g: Call, x: Tensor, window: list[int], **attributes: Any) -> ir.Value:
    """x may lack the batch."""
    if x.rank == len(window) + 2:
        return g.b.pool(x.value, window=window, **attributes)
    return g.b.pool(x.value[None], window=window, **attributes)[0]


class _Axis(NamedTuple):
    """The windows along one spatial axis. Both are [positions, taps]."""

    places: ir.Value
    is_inside: ir.Value


class _Windows:
    """Every window's taps, as [leading axes..., positions, taps, positions, taps...].

    The reductions that read it gather as they go, so it is never stored.
    """

    def __init__(self, g: Call, x: Tensor, axes: Sequence[_Axis]) -> None:
        self.b = g.b
        first = x.rank - len(axes)
        self.taps = list(range(first + 1, first + 2 * len(axes), 2))
        self.values = x.value
        insides: list[ir.Value] = []
        places: list[ir.Value] = []
        for number, (axis, size) in enumerate(zip(axes, x.shape[first:], strict=True)):
            clamped = g.b.where(axis.is_inside, axis.places, 0)
            self.values = g.b.gather(self.values, clamped, axis=first + 2 * number)
            later = (slice(None), slice(None)) + (None,) * (2 * (len(axes) - 1 - number))
            insides.append(axis.is_inside[later])
            places = [place * g.number(size, torch.int64) for place in places] + [clamped[later]]
        self.is_inside = reduce(lambda one, other: one & other, insides)
        # In x's flattened spatial axes.
        self.places = reduce(lambda one, other: one + other, places)

    def fold(self, terms: ir.Value, kind: Any, outside: float, keep_dims: bool = False) -> ir.Value:
        return self.b.reduce(
            self.b.where(self.is_inside, terms, outside), kind=kind, axes=self.taps, keep_dims=keep_dims
        )

    def maximum(self, dtype: torch.dtype, keep_dims: bool = False) -> ir.Value:
        least = -torch.inf if dtype.is_floating_point else torch.iinfo(dtype).min
        return self.fold(self.values, "max", least, keep_dims)

    def place_of_maximum(self, dtype: torch.dtype) -> ir.Value:
        """PyTorch takes the last NaN, or else the first greatest tap."""
        nowhere = torch.iinfo(torch.int64).max
        keys = self.b.where(self.values == self.maximum(dtype, keep_dims=True), self.places, nowhere)
        key = self.fold(self.b.where(self.values != self.values, ~self.places, keys), "min", nowhere)
        return self.b.where(key < 0, ~key, key)


def _grid(g: Call, positions: Int, taps: Int) -> tuple[ir.Value, ir.Value]:
    shape = g.sizes([positions, taps])
    return g.b.iota(shape, axis=0, element="i64"), g.b.iota(shape, axis=1, element="i64")


@lowers(aten.max_pool2d_with_indices.default, aten.max_pool3d_with_indices.default)
def max_pool(
    g: Call,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = (),
    padding: Ints | Int = 0,
    dilation: Ints | Int = 1,
    ceil_mode: bool = False,
) -> tuple[ir.Value, ir.Value | None]:
    rank = 2 if g.node.target is aten.max_pool2d_with_indices.default else 3
    window, strides = _each(kernel_size, rank), _each(stride or kernel_size, rank)
    before, dilations = _each(padding, rank), _each(dilation, rank)

    def windows() -> _Windows:
        axes = []
        for axis in range(-rank, 0):
            position, tap = _grid(g, g.result[0].shape[axis], window[axis])
            places = position * strides[axis] + tap * dilations[axis] - before[axis]
            axes.append(_Axis(places, (places >= 0) & (places < g.number(x.shape[axis], torch.int64))))
        return _Windows(g, x, axes)

    if x.dtype in _SUMS:
        sliding = {"strides": strides, "padding": before, "dilations": dilations, "ceil_mode": ceil_mode}
        values = _pool(g, x, window, kind="max", **sliding)
    else:
        values = windows().maximum(x.dtype)
    return values, windows().place_of_maximum(x.dtype) if g.is_used(1) else None


@lowers(aten.avg_pool2d.default, aten.avg_pool3d.default)
def avg_pool(
    g: Call,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = (),
    padding: Ints | Int = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ir.Value:
    rank = 2 if g.node.target is aten.avg_pool2d.default else 3
    pooled = _pool(
        g,
        x,
        _each(kernel_size, rank),
        kind="average" if divisor_override is None else "sum",
        strides=_each(stride or kernel_size, rank),
        padding=_each(padding, rank),
        ceil_mode=ceil_mode,
        count_padding=count_include_pad,
        element=_sum_type(x),
    )
    return pooled if divisor_override is None else pooled / float(divisor_override)


def _even_window(x: Tensor, output_size: Ints) -> list[int] | None:
    """The window of an adaptive pooling whose windows tile x."""
    window = []
    for size, count in zip(map(static, x.shape[-len(output_size) :]), map(static, output_size), strict=True):
        if not size or not count or size % count != 0:
            return None
        window.append(size // count)
    return window


def _adaptive_windows(g: Call, x: Tensor, output_size: Ints) -> _Windows:
    """Window p runs from p * size / count, rounded down, to (p + 1) * size / count, rounded up."""
    axes = []
    for size, count in zip(x.shape[-len(output_size) :], output_size, strict=True):
        if static(count) == 0:
            raise Unsupported("it pools into no positions")
        position, tap = _grid(g, count, size // count + 2)
        total, parts = g.number(size, torch.int64), g.number(count, torch.int64)
        places = position * total // parts + tap
        axes.append(_Axis(places, places * parts < (position + 1) * total))
    return _Windows(g, x, axes)


@lowers(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_avg_pool(g: Call, x: Tensor, output_size: Ints) -> ir.Value:
    sums = _sum_type(x)
    if all(static(count) == 1 for count in output_size):
        axes = list(range(-len(output_size), 0))
        total = g.b.reduce(x.value, kind="sum", axes=axes, keep_dims=True, element=sums)
        return total / g.number(math.prod(x.shape[axes[0] :]), torch.int64).astype(sums)
    if window := _even_window(x, output_size):
        return _pool(g, x, window, kind="average", strides=window)
    windows = _adaptive_windows(g, x, output_size)
    counts = g.b.reduce(windows.is_inside, kind="sum", axes=list(range(1, windows.is_inside.rank, 2)))
    return windows.fold(windows.values.astype(sums), "sum", 0) / counts.astype(sums)


@lowers(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def adaptive_max_pool(g: Call, x: Tensor, output_size: Ints) -> tuple[ir.Value, ir.Value | None]:
    windows = _adaptive_windows(g, x, output_size)
    window = _even_window(x, output_size) if x.dtype in _SUMS else None
    values = _pool(g, x, window, kind="max", strides=window) if window else windows.maximum(x.dtype)
    return values, windows.place_of_maximum(x.dtype) if g.is_used(1) else None
