"""Matrix products."""

import math
from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Number, Tensor, aten, element, lowers, static
from kernelc.torch._aten._operands import filled, is_integral, is_number, operand, shaped, widened, working_type

# A shorter sum gains nothing from FP8, and is seldom a layer: a table of rotary angles is a product with k = 1.
_LEAST_SCALED_TERMS = 16


def _options(a: Tensor) -> dict[str, Any]:
    terms = static(a.shape[-1])
    is_short = terms is not None and terms < _LEAST_SCALED_TERMS
    return {"scaling": "none"} if is_short and a.dtype.is_floating_point and a.dtype != torch.float64 else {}


def _product(g: Call, a: Tensor, b: Tensor, dtype: torch.dtype) -> ir.Value:
    if not is_integral(a.dtype):
        return g.b.gemm(a.value, b.value, element=element(dtype), **_options(a))
    # kc.gemm takes no integers. The terms are summed as they are computed, and never stored.
    left, right = (x.value.astype("i64") for x in (a, b))
    if b.rank == 1:
        return g.b.reduce(left * right, kind="sum", axes=[-1])
    terms = shaped(g, left, [*a.shape, 1]) * shaped(g, right, [*b.shape[:-2], 1, *b.shape[-2:]])
    return g.b.reduce(terms, kind="sum", axes=[-2])


@lowers(aten.mm.default, aten.bmm.default, aten.mm.dtype, aten.bmm.dtype, aten.mv.default, aten._int_mm.default)
def product(g: Call, a: Tensor, b: Tensor, out_dtype: Any = None) -> ir.Value:
    return _product(g, a, b, g.result.dtype)


@lowers(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def add_product(g: Call, c: Tensor, a: Tensor, b: Tensor, *, beta: Number = 1, alpha: Number = 1) -> ir.Value:
    dtype = g.result.dtype
    are_plain = all(not isinstance(x, (complex, *SYMBOLIC)) and math.isfinite(x) for x in (alpha, beta))
    if are_plain and not is_integral(dtype):
        addend = None if beta == 0 else filled(g, g.result.shape, c, dtype)
        return g.b.gemm(a.value, b.value, addend, alpha=alpha, beta=beta or 1, **_options(a))
    wide = torch.int64 if is_integral(dtype) else working_type(dtype)
    result = _product(g, a, b, wide) * operand(g, alpha, wide)
    # With beta 0, a NaN in c does not reach the result.
    return result if is_number(beta, 0) else result + operand(g, c, wide) * operand(g, beta, wide)


@lowers(aten.dot.default, aten.vdot.default)
def dot(g: Call, x: Tensor, y: Tensor) -> ir.Value:
    if is_integral(x.dtype):
        return _product(g, x, y, x.dtype)
    return g.b.dot(widened(x), widened(y), conj_x=g.node.target == aten.vdot.default)
