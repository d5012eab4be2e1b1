"""The forward ops that `scaled_dot_product_attention` becomes, on the CPU and on CUDA, and kernelc's own."""

import math
from typing import Any, Literal

import torch

from kernelc import ir
from kernelc._direct import build_attention
from kernelc.torch import _attention  # noqa: F401  (it declares kernelc::attention)
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Number, Tensor, Unsupported, aten, lowers, static

_LARGEST_HEAD = 256

Align = Literal["last", "first"]


def _written_out(
    g: Call, q: Tensor, k: Tensor, v: Tensor, bias: ir.Value | None, align: Align | None, scale: Number
) -> ir.Value:
    """For what kc.attention doesn't take: f64, larger heads, and a scale that each call decides."""
    b = g.b
    working = torch.promote_types(q.dtype, torch.float32)
    sums = g.number(0.0, working).element
    batch, heads, queries, size = q.shape
    key_heads, keys = k.shape[1:3]

    def repeated(x: Tensor) -> ir.Value:
        if key_heads == heads:
            return x.value.astype(sums)
        spread = b.broadcast(x.value[:, :, None], g.sizes((batch, key_heads, heads // key_heads, *x.shape[2:])))
        return b.reshape(spread, g.sizes((batch, heads, *x.shape[2:]))).astype(sums)

    scores = b.gemm(q.value.astype(sums), repeated(k), trans_b=True)
    scores *= g.number(1 / torch.sym_sqrt(torch.sym_max(size, 1)) if scale is None else scale, working)
    if bias is not None:
        scores = b.where(bias, scores, -math.inf) if bias.element == "i1" else scores + bias.astype(sums)
    if align is not None:
        query, key = (b.iota(g.sizes((queries, keys)), axis=axis, element="i64") for axis in (0, 1))
        shift = g.number(keys - queries if align == "last" else 0, torch.int64)
        scores = b.where(key <= query + shift, scores, -math.inf)
    return b.gemm(b.softmax(scores), repeated(v))


def _attend(
    g: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: Number,
    align: Align | None,
    scale: Number,
) -> ir.Value:
    """`align` is None unless the attention is causal."""
    if dropout != 0:
        raise Unsupported("kernelc's attention has no dropout")
    if not q.rank == k.rank == v.rank == 4 or q.shape[0] != k.shape[0] or k.shape[:2] != v.shape[:2]:
        raise Unsupported("kernelc's attention takes operands of rank 4, and broadcasts no batch")
    bias = None if mask is None else mask.value
    # A comparison of a SymInt guards the graph on its outcome.
    fits = q.shape[-1] <= _LARGEST_HEAD and v.shape[-1] <= _LARGEST_HEAD
    if not fits or q.dtype == torch.float64 or isinstance(scale, torch.SymFloat):
        return _written_out(g, q, k, v, bias, align, scale)
    if bias is not None and bias.element == "f64":
        bias = bias.astype("f32")
    # Both alignments are then the same, and every plugin has this one.
    if align is None or static(k.shape[2] - q.shape[2]) == 0:
        return g.b.attention(q.value, k.value, v.value, bias=bias, scale=scale, causal=align is not None)
    return g.b.attention(q.value, k.value, v.value, bias=bias, scale=scale, causal=True, align=align)


def _alone(g: Call, out: ir.Value) -> list[ir.Value | None]:
    """The other results, such as the log-sum-exp, serve the backward pass."""
    others = range(1, len(g.result))
    if any(map(g.is_used, others)):
        raise Unsupported("kernelc's attention gives no log-sum-exp, which a backward pass needs")
    return [out, *(None for _ in others)]


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def flash_for_cpu(
    g: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: Number = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: Number = None,
) -> Any:
    return _alone(g, _attend(g, query, key, value, attn_mask, dropout_p, "first" if is_causal else None, scale))


@lowers(aten._scaled_dot_product_flash_attention.default)
def flash(
    g: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: Number = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Number = None,
) -> Any:
    """This op alone aligns to the last key: `causal_lower_right` calls it, and `is_causal` only for a square."""
    return _alone(g, _attend(g, query, key, value, None, dropout_p, "last" if is_causal else None, scale))


@lowers(aten._scaled_dot_product_efficient_attention.default, aten._scaled_dot_product_cudnn_attention.default)
def efficient(
    g: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: Number = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Number = None,
) -> Any:
    return _alone(g, _attend(g, query, key, value, attn_bias, dropout_p, "first" if is_causal else None, scale))


@lowers(aten._scaled_dot_product_fused_attention_overrideable.default)
def overrideable(
    g: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    dropout_p: Number = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Number = None,
) -> Any:
    return _alone(g, _attend(g, query, key, value, attn_bias, dropout_p, "first" if is_causal else None, scale))


@lowers(aten.scaled_dot_product_attention.default)
def whole(
    g: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: Number = 0.0,
    is_causal: bool = False,
    *,
    scale: Number = None,
    enable_gqa: bool = False,
) -> ir.Value:
    """`torch.export` can leave the op as the user called it."""
    return _attend(g, query, key, value, attn_mask, dropout_p, "first" if is_causal else None, scale)


@lowers(torch.ops.kernelc.attention.default)
def own(g: Call, *arguments: Any, **named: Any) -> ir.Value:
    names = (argument.name for argument in torch.ops.kernelc.attention.default._schema.arguments)
    given = dict(zip(names, arguments, strict=False)) | named
    if any(isinstance(value, SYMBOLIC) for value in given.values()):
        raise Unsupported("an attention's scale, window and soft cap must be the same in every call")
    return build_attention(g.b, **{name: x.value if isinstance(x, Tensor) else x for name, x in given.items()})
