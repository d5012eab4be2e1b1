"""Dense and sparse attention."""

from typing import Any

import torch
from torch import Tensor

import kernelc
from kernelc._direct import default_scale
from kernelc._libraries import plain
from kernelc._programs import sparse_attention_grad_program, sparse_attention_program, sparse_attention_types
from kernelc._sparse import Sparse, as_sparse, per_edge
from kernelc.torch._autocast import follow_autocast
from kernelc.torch._dtensor import replicated_like
from kernelc.torch._products import require_one_device
from kernelc.torch._tangents import refuse_tangents


def _detached(*tensors: Tensor | None) -> list[Tensor]:
    return [each.detach() for each in tensors if each is not None]


@torch.library.custom_op("kernelc::attention", mutates_args=())
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None,
    lengths: Tensor | None,
    scale: float | None,
    causal: bool,
    window: int | None,
    query_lengths: Tensor | None = None,
    align: str = "last",
    softcap: float | None = None,
    bias: Tensor | None = None,
    slopes: Tensor | None = None,
    positions: Tensor | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    page_table: Tensor | None = None,
) -> Tensor:
    sinks, bias, slopes = (None if each is None else each.detach() for each in (sinks, bias, slopes))
    return kernelc.attention(
        *_detached(q, k, v),
        scale=scale,
        causal=causal,
        window=window,
        align=align,
        softcap=softcap,
        bias=bias,
        slopes=slopes,
        positions=positions,
        sinks=sinks,
        lengths=lengths,
        query_lengths=query_lengths,
        query_offsets=query_offsets,
        key_offsets=key_offsets,
        page_table=page_table,
    )


@_attention.register_fake
def _attention_shape(q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None, *options: object) -> Tensor:
    require_one_device(q=q, k=k, v=v, sinks=sinks)
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


# Sinks and a bias join the scores, which are f32 whatever q is.
follow_autocast("attention", "q", "k", "v")


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    align: str = "last",
    softcap: float | None = None,
    bias: Tensor | None = None,
    slopes: Tensor | None = None,
    positions: Tensor | None = None,
    sinks: Tensor | None = None,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    page_table: Tensor | None = None,
) -> Tensor:
    """As `kernelc.attention`. It has no gradient, and a backward pass through it raises."""
    refuse_tangents(q, k, v, sinks, bias, slopes)
    scores = align, softcap, bias, slopes, positions
    sequences = query_offsets, key_offsets, page_table
    return _attention(q, k, v, sinks, lengths, scale, causal, window, query_lengths, *scores, *sequences)


def _as_scores(bias: Tensor | None, q: Tensor) -> Tensor | None:
    """The kernels take a bias in the type of their sums. Autocast, or a 16-bit model, gives a narrower one."""
    if bias is None or not bias.is_floating_point():
        return bias
    return bias.to(torch.promote_types(bias.dtype, torch.promote_types(q.dtype, torch.float32)))


@torch.library.custom_op("kernelc::sparse_attention", mutates_args=())
def _sparse_attention(
    rows: Tensor,
    columns: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    compressed: bool,
    scale: float,
) -> tuple[Tensor, Tensor]:
    function = sparse_attention_program(*sparse_attention_types(q, v), bias is not None, scale, True)
    out, lse = function(
        Sparse((len(q), len(k)), rows.contiguous(), columns.contiguous(), None, compressed),
        *_detached(q, k, v, _as_scores(bias, q)),
    )
    return out, lse


@_sparse_attention.register_fake
def _sparse_attention_shapes(
    rows: Tensor, columns: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, *options: object
) -> tuple[Tensor, Tensor]:
    require_one_device(q=q, k=k, v=v, bias=bias)
    sums = torch.promote_types(q.dtype, torch.float32)
    return q.new_empty((*q.shape[:-1], v.shape[-1])), q.new_empty(q.shape[:-1], dtype=sums)


@torch.library.custom_op("kernelc::sparse_attention_grad", mutates_args=())
def _sparse_attention_grad(
    rows: Tensor,
    columns: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    out: Tensor,
    lse: Tensor,
    gradient: Tensor,
    compressed: bool,
    scale: float,
) -> list[Tensor]:
    function = sparse_attention_grad_program(*sparse_attention_types(q, v), bias is not None, scale)
    pattern = Sparse((len(q), len(k)), rows.contiguous(), columns.contiguous(), None, compressed)
    gradients = function(pattern, *_detached(q, k, v, out, lse, gradient, _as_scores(bias, q)))
    return [each.to(operand.dtype) for each, operand in zip(gradients, _detached(q, k, v, bias), strict=True)]


@_sparse_attention_grad.register_fake
def _sparse_attention_grad_shapes(
    rows: Tensor, columns: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, *rest: object
) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in (q, k, v, bias) if each is not None]


def _keep_sparse(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:6], *output)
    ctx.mark_non_differentiable(output[1])
    ctx.options = inputs[6:]


def _sparse_gradients(ctx: Any, gradient: Tensor, _of_lse: Tensor) -> tuple[Tensor | None, ...]:
    of_q, of_k, of_v, *of_bias = _sparse_attention_grad(*ctx.saved_tensors, gradient, *ctx.options)
    return None, None, of_q, of_k, of_v, of_bias[0] if of_bias else None, None, None


_sparse_attention.register_autograd(_sparse_gradients, setup_context=_keep_sparse)
follow_autocast("sparse_attention", "q", "k", "v")


def _as_indices(indices: Any, q: Tensor) -> Tensor:
    """SciPy's are copied, since the backward pass reads them and autograd can't see a change to an array."""
    if isinstance(indices, Tensor):
        return indices
    return torch.as_tensor(plain(indices, "pattern").copy(), device=q.device)


def _edges(pattern: Any, q: Tensor, k: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, bool, Tensor | None]:
    matrix = as_sparse(pattern, "pattern", (q.shape[0], k.shape[0]))
    if tuple(matrix.shape) != (q.shape[0], k.shape[0]):
        raise kernelc.ArgumentError(
            f"argument 'pattern' is {matrix.shape}, but q has {q.shape[0]} rows and k {k.shape[0]}"
        )
    rows, columns = (replicated_like(q, _as_indices(each, q)) for each in (matrix.rows, matrix.columns))
    # Autograd sees this selection, so each gradient goes back to the entry that its bias came with.
    return rows, columns, matrix.compressed, per_edge(matrix, bias, "bias")


# Which entries of a library's matrix are edges depends on its values.
_edges_eagerly = torch.compiler.disable(_edges)


def sparse_attention(
    pattern: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """As `kernelc.sparse_attention`, with gradients for q, k, v and the bias.

    `torch.compile` can't trace PyTorch's sparse tensors, so give it an edge_index or a `kernelc.Sparse`.
    """
    refuse_tangents(q, k, v, bias)
    is_traceable = isinstance(pattern, Sparse) or getattr(pattern, "layout", None) == torch.strided
    rows, columns, compressed, bias = (_edges if is_traceable else _edges_eagerly)(pattern, q, k, bias)
    return _sparse_attention(rows, columns, q, k, v, bias, compressed, default_scale(q, scale))[0]
