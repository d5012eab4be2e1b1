"""Calls that need no IR."""

import operator
from typing import Any

from kernelc import ir
from kernelc._arguments import integer_type
from kernelc._programs import (
    COMPLEX,
    WIDE_FLOATS,
    program,
    require,
    sparse_attention_program,
    sparse_attention_types,
    tensor,
)
from kernelc._sparse import as_sparse, per_edge

FP8 = ("f8E4M3FN", "f8E5M2")
# The types that may meet in a product.
_PARTNERS = {each: group for group in (FP8, ("f64", "complex<f64>"), ("f32", "complex<f32>")) for each in group}


@program
def _gemm(builder: ir.Builder, /, rank: int, left: str, right: str, **options: Any) -> None:
    a, b = builder.argument("a", tensor(rank, left)), builder.argument("b", tensor(rank, right))
    builder.result(builder.gemm(a, b, **options), "out")


def matmul(
    a: Any,
    b: Any,
    *,
    accuracy: str | None = None,
    bits: int | None = None,
    fp64: str | None = None,
    scaling: str | None = None,
    out: Any = None,
) -> Any:
    """a @ b, for two matrices or two batches of them. The options are kc.gemm's. FP8 factors give float32.

    A complex factor may meet a real one of the same precision.
    """
    element = require(a, "a", (2, 3), WIDE_FLOATS + FP8 + COMPLEX)
    rank = len(a.shape)
    other = require(b, "b", (rank,), _PARTNERS.get(element, (element,)))
    bits = None if bits is None else operator.index(bits)
    return _gemm(rank, element, other, accuracy=accuracy, bits=bits, fp64=fp64, scaling=scaling)(a, b, out=out)


def _index_type(array: Any, name: str) -> str:
    """The call converts integers of any other width."""
    is_foreign = integer_type(array) not in (None, "int32", "int64")
    return "i64" if is_foreign else require(array, name, (1,), ("i32", "i64"))


@program
def _attention(
    builder: ir.Builder, /, keys: ir.Type, values: ir.Type, vectors: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """`vectors` has the name and the element type of each optional operand that is given."""
    q, k, v = builder.argument("q", keys), builder.argument("k", keys), builder.argument("v", values)
    options |= {name: builder.argument(name, tensor(1, element)) for name, element in vectors}
    builder.result(builder.attention(q, k, v, **options), "out")


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    sinks: Any = None,
    lengths: Any = None,
    query_lengths: Any = None,
    scaling: str | None = None,
    out: Any = None,
) -> Any:
    """softmax(scale · q kᵀ) v, over [batch, heads, tokens, size]. The options are kc.attention's."""
    element = require(q, "q", (4,), WIDE_FLOATS[1:])
    require(v, "v", (4,), (element,))
    keys, values = tensor(4, element, q.shape[-1]), tensor(4, element, v.shape[-1])
    optional = {"sinks": sinks, "lengths": lengths, "query_lengths": query_lengths}
    given = {name: array for name, array in optional.items() if array is not None}
    vectors = tuple(
        (name, require(array, name, (1,), WIDE_FLOATS[1:]) if name == "sinks" else _index_type(array, name))
        for name, array in given.items()
    )
    function = _attention(
        keys,
        values,
        vectors,
        scale=None if scale is None else float(scale),
        causal=bool(causal),
        window=None if window is None else operator.index(window),
        scaling=scaling,
    )
    return function(q, k, v, *given.values(), out=out)


def default_scale(q: Any, scale: float | None) -> float:
    return float(max(q.shape[-1], 1) ** -0.5 if scale is None else scale)


def sparse_attention(
    pattern: Any, q: Any, k: Any, v: Any, *, scale: float | None = None, bias: Any = None, out: Any = None
) -> Any:
    """Attention of each row of q to the rows of k and v that the pattern's row names.

    q, k and v are [nodes, size] or [nodes, heads, size]. `scale` is 1/√size by default. `bias` is added to the
    scores, and has a value for each entry, in the pattern's order, and for each head.
    """
    keys, values = sparse_attention_types(q, v)
    require(k, "k", (len(q.shape),), WIDE_FLOATS)
    pattern = as_sparse(pattern, "pattern", (q.shape[0], k.shape[0]))
    function = sparse_attention_program(keys, values, bias is not None, default_scale(q, scale), False)
    return function(pattern, q, k, v, *([] if bias is None else [per_edge(pattern, bias, "bias")]), out=out)
