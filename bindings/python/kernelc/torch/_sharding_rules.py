"""Which axes of each op ranks may share out. DTensor gathers an operand that is split in any other way.

No rule changes which values share a scale, or how often an exact sum is rounded.
"""

from typing import Any

import torch

from kernelc.torch._sharding import Axes, sharding_rule

# The blocks that share a scale, in [m, k] times [k, n]. The scale of "tensor" needs every value, so nothing splits.
_SCALE_BLOCKS = {
    "none": {"b": 1, "m": 1, "n": 1, "k": 1},
    "mxfp8": {"b": 1, "m": 1, "n": 1, "k": 32},
    "block": {"b": 1, "m": 1, "n": 128, "k": 128},
    "auto": {"b": 1, "m": 1, "n": 128, "k": 128},
}


def _splits(scaling: str, letters: str) -> dict[str, int]:
    return {letter: block for letter, block in _SCALE_BLOCKS.get(scaling, {}).items() if letter in letters}


def _weight_axes(scaling: str, letters: str) -> tuple[str, dict[str, int]]:
    """The scales' letters and the splits, for a quantised weight. A single scale serves any part of it."""
    return ("..", {"n": 1}) if scaling == "tensor" else ("nk", _splits(scaling, letters))


@sharding_rule("matmul")
def _matmul(a: Any, accuracy: str | None, scaling: str | None, **others: object) -> Axes:
    batch = "b" * (a.ndim - 2)
    # Where an f64 product names no accuracy, `bits` or the configuration may have it rounded once.
    may_be_exact = accuracy == "exact" or (
        accuracy is None and a.tensor_meta.dtype in (torch.float64, torch.complex128)
    )
    splits = _splits(scaling or "none", batch + ("mn" if may_be_exact else "mnk"))
    return Axes({"a": batch + "mk", "b": batch + "kn"}, [batch + "mn"], splits)


@sharding_rule("fp8_linear")
def _fp8_linear(scaling: str, **others: object) -> Axes:
    return Axes({"x": "mk", "weight": "nk", "bias": "n"}, ["mn"], _splits(scaling, "mnk"), ["bias"])


@sharding_rule("quantized_linear")
def _quantized_linear(scaling: str, **others: object) -> Axes:
    scales, splits = _weight_axes(scaling, "mnk")
    return Axes({"x": "mk", "data": "nk", "scales": scales, "bias": "n"}, ["mn"], splits, ["bias"])


@sharding_rule("quantize_weight")
def _quantize_weight(scaling: str, **others: object) -> Axes:
    return Axes({"weight": "nk"}, ["nk", "nk"], _splits(scaling, "nk"))


@sharding_rule("dequantize_weight")
def _dequantize_weight(scaling: str, **others: object) -> Axes:
    scales, splits = _weight_axes(scaling, "nk")
    return Axes({"data": "nk", "scales": scales}, ["nk"], splits)


@sharding_rule("attention")
def _attention(k: Any, bias: Any = None, positions: Any = None, **others: object) -> Axes:
    # A single head of k and v serves every rank's heads of q.
    keys = "b..." if k.shape[1] == 1 else "bh.."
    operands = {
        "q": "bh..",
        "k": keys,
        "v": keys,
        "sinks": "h",
        "slopes": "h",
        "lengths": "b",
        "query_lengths": "b",
    }
    operands |= {"query_offsets": ".", "key_offsets": ".", "page_table": ".."}
    for name, operand, letters in (("bias", bias, "bh.."), ("positions", positions, "b.")):
        if operand is not None:
            own = zip(letters[len(letters) - operand.ndim :], operand.shape, strict=False)
            operands[name] = "".join("." if size == 1 else letter for letter, size in own)
    # Offsets and pages name rows of the whole tensors.
    is_ragged = any(others.get(name) is not None for name in ("query_offsets", "key_offsets", "page_table"))
    return Axes(operands, ["bh.."], {"h": 1} if is_ragged else {"b": 1, "h": 1})


def _by_heads(q: Any, results: int) -> Axes:
    """Every rank has the whole graph."""
    operands = dict.fromkeys(("q", "k", "v", "bias", "out", "lse", "gradient"), ".h") | {
        "rows": ".",
        "columns": ".",
    }
    return Axes(operands, [".h"] * results, {"h": 1} if q.ndim == 3 else {})


@sharding_rule("sparse_attention")
def _sparse_attention(q: Any, **others: object) -> Axes:
    return _by_heads(q, 2)


@sharding_rule("sparse_attention_grad")
def _sparse_attention_grad(q: Any, bias: Any, **others: object) -> Axes:
    return _by_heads(q, 3 if bias is None else 4)
