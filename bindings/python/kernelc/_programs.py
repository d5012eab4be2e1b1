"""Programs of one op, compiled once for each set of types and attributes."""

import functools
import json
import math
from typing import Any

from kernelc._elements import element_of
from kernelc._errors import ArgumentError
from kernelc._function import Function, compile

WIDE_FLOATS = ("f64", "f32", "f16", "bf16")
_Types = tuple[tuple[str, str], ...]


def tensor(rank: int, element: str, last: int | None = None) -> str:
    """A type of open sizes, but for the last if that is given."""
    return f"tensor<{'?x' * rank}{element}>" if last is None else f"tensor<{'?x' * (rank - 1)}{last}x{element}>"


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


def attributes(**values: object) -> str:
    """An op's attributes, without those that are None."""

    def spelled(name: str, value: object) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            raise ArgumentError(f"{name} is {value}, but must be finite")
        return f"{name} = {f'{value:.17e}' if isinstance(value, float) else json.dumps(value)}"

    return "{" + ", ".join(spelled(name, value) for name, value in values.items() if value is not None) + "}"


@functools.lru_cache(maxsize=256)
def compiled(source: str) -> Function:
    if '"delayed"' in source:
        raise ArgumentError(
            "scaling is 'delayed', whose history every direct call would share; use kernelc.compile"
        )
    function = compile(source)
    function._is_cached = True
    return function


def one_op(op: str, arguments: dict[str, str], results: dict[str, str], op_attributes: str) -> Function:
    """Arguments and results are types by their names."""
    return compiled(_source_of(op, tuple(arguments.items()), tuple(results.items()), op_attributes))


@functools.lru_cache(maxsize=256)  # Spelling it out takes as long as a small call.
def _source_of(op: str, argument_types: _Types, result_types: _Types, op_attributes: str) -> str:
    arguments, results = dict(argument_types), dict(result_types)
    signature = ", ".join(f"%{name}: {spelled}" for name, spelled in arguments.items())
    named_results = ", ".join(f'{spelled} {{kc.name = "{name}"}}' for name, spelled in results.items())
    operands, values = (
        ", ".join(f"%{name}" for name in names) for names in (arguments, [f"new.{name}" for name in results])
    )
    returned = ", ".join(results.values())
    return f"""func.func @{op}({signature}) -> ({named_results}) {{
  {values} = kc.{op} {operands} {op_attributes} : ({", ".join(arguments.values())}) -> ({returned})
  return {values} : {returned}
}}"""


def sparse_attention_types(q: Any, v: Any, has_bias: bool) -> dict[str, str]:
    """The types of kc.sparse_attention's operands and results, by their names."""
    element = require(q, "q", (2, 3), WIDE_FLOATS)
    rank = len(q.shape)
    require(v, "v", (rank,), (element,))
    keys, values = tensor(rank, element, q.shape[-1]), tensor(rank, element, v.shape[-1])
    sums = tensor(rank - 1, "f64" if element == "f64" else "f32")
    types = {"pattern": "!kc.sparse<?x?xi1>", "q": keys, "k": keys, "v": values, "out": values, "lse": sums}
    return types | ({"bias": sums} if has_bias else {})


def pick(types: dict[str, str], *names: str) -> dict[str, str]:
    return {name: types[name] for name in names if name in types}
