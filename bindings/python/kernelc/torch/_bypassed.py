"""Finds layers that are never called, because a module above them multiplies by their weight itself.

nn.MultiheadAttention does that with `out_proj`, and Mamba with `dt_proj`. No input is at hand to run a model on, so
this reads the bytecode of each `forward`, and of the methods that it names.
"""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType

from torch import nn

_METADATA = {"dtype", "device", "shape", "size", "ndim", "requires_grad"}


def _attribute_chains(code: CodeType) -> Iterator[list[str]]:
    """`self.mlp.fc.weight` gives ["mlp", "fc", "weight"]."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG" and chain:
            yield chain
            chain = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _attribute_chains(constant)


@functools.cache
def _uses(kind: type) -> tuple[set[str], set[str]]:
    """The attributes whose weight's values a class reads, and those that it may call."""
    read: set[str] = set()
    called: set[str] = set()
    methods, seen = ["forward"], {"forward"}
    for method in methods:
        definitions = [vars(base).get(method) for base in kind.__mro__ if base is not nn.Module]
        for function in filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, definitions))):
            for chain in _attribute_chains(function.__code__):
                for name, following, last in zip(chain, [*chain[1:], ""], [*chain[2:], "", ""], strict=False):
                    if following == "weight" and last not in _METADATA:
                        read.add(name)
                    elif following in ("", "forward", "__call__"):
                        called.add(name)
                methods += set(chain) - seen
                seen.update(chain)
    return read, called


def is_bypassed(model: nn.Module, name: str) -> bool:
    path = name.split(".")
    kinds: list[type] = [type(model.get_submodule(".".join(path[:depth]))) for depth in range(len(path))]
    above = [_uses(kind) for kind in kinds]
    return any(path[-1] in read for read, _ in above) and not any(path[-1] in called for _, called in above)
