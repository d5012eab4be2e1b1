"""The ops of an expert layer. They stay literal, and the compiler's patterns then find the layer as a whole."""

import math

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Number, Tensor, Unsupported, aten, lowers
from kernelc.torch._aten._operands import filled, operand, shaped, widened


@lowers(aten._grouped_mm.default, "transformers.grouped_mm_fallback.default")
def grouped_mm(
    g: Call,
    rows: Tensor,
    weights: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> ir.Value:
    if bias is not None:
        raise Unsupported("it has a bias")
    if offs is None:
        return g.b.gemm(rows.value, weights.value, element=g.result.dtype)
    if (rows.rank, weights.rank) != (2, 3):
        raise Unsupported("its groups are not groups of rows")
    offsets = g.b.pad(offs.value, low=[1], high=[0])
    return g.b.grouped_gemm(rows.value, weights.value, offsets, element=g.result.dtype)


@lowers(aten.histc.default)
def histc(g: Call, x: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> ir.Value:
    if not isinstance(min, int | float) or not isinstance(max, int | float) or not isinstance(bins, int):
        raise Unsupported("its bins are known only at run time")
    if not (min < max and math.isfinite(min) and math.isfinite(max)):
        raise Unsupported("it is given no range")
    if x.dtype.is_floating_point and x.dtype.itemsize < 4:
        raise Unsupported("PyTorch's devices round the bins of 16-bit floats differently")
    b = g.b
    dtype = x.dtype if x.dtype.is_floating_point else torch.int64
    value = shaped(g, widened(x, dtype), [math.prod(x.shape)])
    low, high = operand(g, min, dtype), operand(g, max, dtype)
    scaled = (value - low) * bins
    place = (scaled / (high - low)).astype("i64") if dtype.is_floating_point else scaled // (high - low)
    is_counted = (value >= low) & (value <= high)
    place = b.minimum(b.maximum(place, 0), bins - 1)
    return b.scatter(filled(g, [bins], 0, torch.int64), place, is_counted.astype("i64"), kind="add")
