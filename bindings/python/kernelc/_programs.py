"""Small programs, compiled once for each set of types and attributes."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from kernelc import ir
from kernelc._elements import element_of
from kernelc._errors import ArgumentError
from kernelc._function import Function, compile

COMPLEX = ("complex<f64>", "complex<f32>")
WIDE_FLOATS = ("f64", "f32", "f16", "bf16")
Options = ParamSpec("Options")


@functools.lru_cache(maxsize=256)
def tensor(rank: int, element: str, last: int | None = None) -> ir.Type:
    """A type of open sizes, but for the last if that is given."""
    return ir.tensor([None] * rank if last is None else [None] * (rank - 1) + [last], element)


def require(array: Any, name: str, ranks: tuple[int, ...], elements: tuple[str, ...]) -> str:
    """The array's element type, if both that and its rank are allowed."""
    element = element_of(array, name)
    if element not in elements:
        raise ArgumentError(f"argument '{name}' is {element}, but must be {' or '.join(elements)}")
    if len(array.shape) not in ranks:
        raise ArgumentError(
            f"argument '{name}' has rank {len(array.shape)}, but must have rank {' or '.join(map(str, ranks))}"
        )
    return element


@functools.lru_cache(maxsize=256)
def compiled(source: str) -> Function:
    if '"delayed"' in source:
        raise ArgumentError(
            "scaling is 'delayed', whose history every direct call would share; use kernelc.compile"
        )
    function = compile(source)
    function._is_cached = True
    return function


def program(build: Callable[Concatenate[ir.Builder, Options], None]) -> Callable[Options, Function]:
    """Turns a function that fills a builder into one that gives the compiled program, which is named after it."""

    @functools.lru_cache(maxsize=256, typed=True)  # Building takes longer than a small call.
    def source_of(*options: Any, **named: Any) -> str:
        # All callers share the program, so the line of the first would mislead.
        builder = ir.Builder(build.__name__.lstrip("_").removesuffix("_program"), locations=False)
        build(builder, *options, **named)
        return str(builder)

    def compiled_for(*options: Any, **named: Any) -> Function:
        return compiled(source_of(*options, **named))

    return compiled_for


def sparse_attention_types(q: Any, v: Any) -> tuple[ir.Type, ir.Type]:
    """That of q and k, and that of v and the result."""
    element = require(q, "q", (2, 3), WIDE_FLOATS)
    rank = len(q.shape)
    require(v, "v", (rank,), (element,))
    return tensor(rank, element, q.shape[-1]), tensor(rank, element, v.shape[-1])


def _graph_arguments(builder: ir.Builder, keys: ir.Type, values: ir.Type) -> list[ir.Value]:
    types = {"pattern": ir.sparse([None, None], "i1"), "q": keys, "k": keys, "v": values}
    return [builder.argument(name, type) for name, type in types.items()]


def _sums(keys: ir.Type) -> ir.Type:
    return tensor(keys.rank - 1, "f64" if keys.element == "f64" else "f32")


@program
def sparse_attention_program(
    builder: ir.Builder, keys: ir.Type, values: ir.Type, has_bias: bool, scale: float, with_lse: bool
) -> None:
    pattern, q, k, v = _graph_arguments(builder, keys, values)
    bias = builder.argument("bias", _sums(keys)) if has_bias else None
    if with_lse:
        out, lse = builder.sparse_attention(pattern, q, k, v, bias, scale=scale, with_lse=True)
        builder.result(out, "out")
        builder.result(lse, "lse")
    else:
        builder.result(builder.sparse_attention(pattern, q, k, v, bias, scale=scale), "out")


@program
def sparse_attention_grad_program(
    builder: ir.Builder, keys: ir.Type, values: ir.Type, has_bias: bool, scale: float
) -> None:
    pattern, q, k, v = _graph_arguments(builder, keys, values)
    out, lse = builder.argument("out", values), builder.argument("lse", _sums(keys))
    gradient = builder.argument("gradient", values)
    bias = builder.argument("bias", _sums(keys)) if has_bias else None
    gradients = builder.sparse_attention_grad(
        pattern, q, k, v, out, lse, gradient, bias, scale=scale, with_bias_grad=has_bias
    )
    for name, each in zip(("q", "k", "v", "bias"), gradients, strict=False):
        builder.result(each, name)
