"""kc.attention in NumPy, and programs that are one kc.attention."""

import numpy as np
from runner import dynamic, normal, single_op

# In 16 bits, a GPU rounds the weights to the operands' type, and every backend rounds the result.
ERRORS = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.2e-2}

# Each is (heads, key heads, queries, keys, d, dv).
PREFILL, DECODE, SHORT_OF_KEYS = (2, 1, 150, 300, 64, 64), (4, 2, 1, 1100, 64, 64), (3, 3, 70, 33, 40, 24)


def operands(rng, element, shape, batch=1):
    heads, key_heads, queries, keys, d, dv = shape
    shapes = [(heads, queries, d), (key_heads, keys, d), (key_heads, keys, dv)]
    return [normal(rng, element, batch, *each) for each in shapes]


def _rows(x, sequence, offsets):
    """The batch of x and the rows in it that a sequence has."""
    return (
        (sequence, np.arange(x.shape[2])) if offsets is None else (0, np.arange(*offsets[sequence : sequence + 2]))
    )


def _attend_row(scores, values, sink):
    shown = scores != -np.inf
    scores = np.append(scores[shown], sink)
    if np.all(scores == -np.inf):
        return 0
    weights = np.exp(scores - scores.max())
    return weights[:-1] @ values[shown] / weights.sum()


def reference(
    q,
    k,
    v,
    causal=False,
    window=0,
    sinks=None,
    lengths=None,
    scale=None,
    query_lengths=None,
    *,
    align="last",
    softcap=None,
    bias=0.0,
    query_offsets=None,
    key_offsets=None,
    page_table=None,
):
    """One row at a time, from only the keys that it sees."""
    out = np.zeros((*q.shape[:3], v.shape[3]))
    q = q * (q.shape[3] ** -0.5 if scale is None else scale)
    if page_table is not None:
        pages = np.clip(page_table, 0, len(k) - 1)
        k, v = (x[pages].swapaxes(1, 2).reshape(len(pages), x.shape[1], -1, x.shape[3]) for x in (k, v))
    bias = np.where(bias, 0, -np.inf) if np.asarray(bias).dtype == bool else bias
    bias = np.broadcast_to(bias, (*q.shape[:3], k.shape[2]))
    for sequence in range(len(q) if query_offsets is None else len(query_offsets) - 1):
        (batch, queries), (key_batch, keys) = _rows(q, sequence, query_offsets), _rows(k, sequence, key_offsets)
        keys = keys if lengths is None else keys[: lengths[sequence]]
        queries = queries if query_lengths is None else queries[: query_lengths[sequence]]
        aligned = len(queries) if lengths is None else min(len(queries), len(keys))
        for head, row in np.ndindex(q.shape[1], aligned if causal else len(queries)):
            after_own = row + 1 + (len(keys) - aligned if align == "last" else 0)
            seen = keys[max(after_own - window, 0) if window else 0 : max(after_own, 0) if causal else None]
            own_keys, values = (x[key_batch, head * k.shape[1] // q.shape[1], seen] for x in (k, v))
            scores, added = own_keys @ q[batch, head, queries[row]], bias[batch, head, queries[row], seen]
            scores = scores if softcap is None else softcap * np.tanh(scores / softcap)
            scores = np.where(added == -np.inf, added, scores + added)
            out[batch, head, queries[row]] = _attend_row(scores, values, -np.inf if sinks is None else sinks[head])
    return out


def attention_program(element, bias_element="f32", **options):
    """The program for `reference`'s options, and the operands that it takes after v."""
    arrays = {name: value for name, value in options.items() if isinstance(value, np.ndarray)}
    attributes = [
        f'{name} = "{value}"' if isinstance(value, str) else f"{name} = {str(value).lower()}"
        for name, value in options.items()
        if name not in arrays
    ]
    attributes.append("with = [" + ", ".join(f'"{name}"' for name in arrays) + "]")
    kinds = {"b": "i1", "i": "i32", "f": bias_element}
    types = [dynamic(x.ndim, "f32" if name == "sinks" else kinds[x.dtype.kind]) for name, x in arrays.items()]
    x = dynamic(4, element)
    return single_op("kc.attention", [x, x, x, *types], [x], ", ".join(attributes)), *arrays.values()


def attend(kc, element, q, k, v, flags=(), **options):
    source, *extras = attention_program(element, **options)
    return kc.run(source, q, k, v, *extras, flags=flags)
