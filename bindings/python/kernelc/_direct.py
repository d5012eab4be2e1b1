"""Calls that need no IR."""

import math
import operator
from typing import Any

from kernelc import ir
from kernelc._arguments import integer_type
from kernelc._errors import ArgumentError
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


def _optional_type(array: Any, name: str) -> ir.Type:
    """That of one of attention's operands. The call converts integers of any other width."""
    if name in ("sinks", "slopes"):
        return tensor(1, require(array, name, (1,), WIDE_FLOATS[1:]))
    if name == "bias":
        element = require(array, name, (0, 1, 2, 3, 4), ("i1", *WIDE_FLOATS[1:]))
        return tensor(len(array.shape), element)
    rank = 2 if name in ("page_table", "positions") else 1
    is_foreign = integer_type(array) not in (None, "int32", "int64")
    return tensor(rank, "i64" if is_foreign else require(array, name, (rank,), ("i32", "i64")))


def _own_keys(b: ir.Builder, q: ir.Value, places: ir.Value, options: dict[str, Any]) -> ir.Value:
    """Each query's own key, as kc.attention finds it for sequences that are not packed."""

    def count(name: str, size: ir.Value) -> ir.Value:
        return options[name].astype("i64")[:, None] if name in options else size.astype("i64")

    own = b.iota([1, b.dim(q, 2)], axis=1, element="i64")
    if options.get("align") == "first":
        return own
    shift = count("lengths", places) - count("query_lengths", b.dim(q, 2))
    return own + (b.maximum(shift, 0) if "lengths" in options else shift)


def _with_alibi(b: ir.Builder, q: ir.Value, k: ir.Value, options: dict[str, Any]) -> ir.Value:
    """The bias. The compiler computes ALiBi's part of it for each score, and stores none."""
    places = b.dim(k, 2) * b.dim(options["page_table"], 1) if "page_table" in options else b.dim(k, 2)
    own = options.pop("positions").astype("i64") if "positions" in options else _own_keys(b, q, places, options)
    distances = abs(b.iota([places], element="i64") - own[:, None, :, None]).astype("f32")
    alibi: ir.Value = distances * -options.pop("slopes").astype("f32")[:, None, None]
    if "bias" not in options:
        return alibi
    shape = [b.dim(q, 0), b.dim(q, 1), b.dim(q, 2), places]
    alibi, bias = b.broadcast(alibi, shape), b.broadcast(options["bias"], shape)
    return b.where(bias, alibi, -math.inf) if bias.element == "i1" else alibi + bias.astype("f32")


def build_attention(b: ir.Builder, q: ir.Value, k: ir.Value, v: ir.Value, **options: Any) -> ir.Value:
    """`attention` as IR, with values for its arrays."""
    options = {name: value for name, value in options.items() if value is not None}
    if "slopes" not in options and "positions" in options:
        raise ArgumentError("argument 'positions' serves only 'slopes', which is not given")
    if "slopes" in options:
        if "positions" not in options and options.keys() & {"query_offsets", "key_offsets"}:
            raise ArgumentError("argument 'slopes' needs 'positions', since the sequences are packed")
        options["bias"] = _with_alibi(b, q, k, options)
    return b.attention(q, k, v, **options)


@program
def _attention(
    builder: ir.Builder,
    /,
    keys: ir.Type,
    values: ir.Type,
    optional: tuple[tuple[str, ir.Type], ...],
    **options: Any,
) -> None:
    """`optional` has the name and the type of each optional operand that is given."""
    q, k, v = builder.argument("q", keys), builder.argument("k", keys), builder.argument("v", values)
    options |= {name: builder.argument(name, type) for name, type in optional}
    builder.result(build_attention(builder, q, k, v, **options), "out")


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    align: str = "last",
    softcap: float | None = None,
    bias: Any = None,
    slopes: Any = None,
    positions: Any = None,
    sinks: Any = None,
    lengths: Any = None,
    query_lengths: Any = None,
    query_offsets: Any = None,
    key_offsets: Any = None,
    page_table: Any = None,
    scaling: str | None = None,
    out: Any = None,
) -> Any:
    """softmax(scale · q kᵀ + bias) v, over [batch, heads, tokens, size]. The options are kc.attention's.

    `slopes` is ALiBi: a head's slope, times the distance of a key from the query's own, is taken off the score.
    `positions`, which is [batch, queries], gives the place of each query's own key. Packed sequences need it.
    """
    element = require(q, "q", (4,), WIDE_FLOATS[1:])
    require(v, "v", (4,), (element,))
    optional = {
        "sinks": sinks,
        "lengths": lengths,
        "query_lengths": query_lengths,
        "query_offsets": query_offsets,
        "key_offsets": key_offsets,
        "page_table": page_table,
        "bias": bias,
        "slopes": slopes,
        "positions": positions,
    }
    given = {name: array for name, array in optional.items() if array is not None}
    function = _attention(
        tensor(4, element, q.shape[-1]),
        tensor(4, element, v.shape[-1]),
        tuple((name, _optional_type(array, name)) for name, array in given.items()),
        scale=None if scale is None else float(scale),
        causal=bool(causal),
        window=None if window is None else operator.index(window),
        align=align,
        softcap=None if softcap is None else float(softcap),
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
