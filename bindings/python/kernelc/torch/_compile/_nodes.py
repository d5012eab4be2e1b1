"""What kind of node a node of an FX graph is, and where the user wrote it."""

import functools
import itertools
import operator
import re
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import kernelc
from kernelc.torch._aten._lowering import SYMBOLIC, aten

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, kernelc.__file__))


def fake_of(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    fake = fake_of(node)
    return [each for each in (fake if isinstance(fake, list | tuple) else [fake]) if isinstance(each, torch.Tensor)]


def environment_of(graph: Graph) -> ShapeEnv:
    """What PyTorch knows and assumes of the graph's symbols. A lowering that tests one adds to it."""
    sizes = (size for node in graph.nodes for each in tensors_of(node) for size in each.shape)
    numbers = itertools.chain(map(fake_of, graph.nodes), sizes)
    return next((each.node.shape_env for each in numbers if isinstance(each, SYMBOLIC)), None) or ShapeEnv()


def is_item(node: Node) -> bool:
    """Whether it picks one of another node's results."""
    return node.target is operator.getitem


def is_op(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def is_view(node: Node) -> bool:
    return is_view(node.args[0]) if is_item(node) else is_op(node) and bool(node.target.is_view)


def is_mutation(node: Node) -> bool:
    return is_op(node) and bool(node.target._schema.is_mutable)


def is_write_back(node: Node) -> bool:
    """A functional graph ends with one for each input that the user's code changes."""
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def makes_sizes(node: Node) -> bool:
    """Whether its data decide a number or a size, as those of `item` and `nonzero` do."""
    return bool(node.meta.get("unbacked_bindings"))


def is_arithmetic(node: Node) -> bool:
    """Whether it gives a number that follows from the graph's symbols."""
    is_number = isinstance(fake_of(node), (*SYMBOLIC, int, float))
    return (
        is_number
        and node.op == "call_function"
        and not makes_sizes(node)
        and not is_item(node)
        and node.target is not aten._local_scalar_dense.default
    )


def place_of(node: Node) -> tuple[str, int]:
    """The innermost line outside PyTorch that led to the node. That of a gradient is its forward op's."""
    return _innermost(node.meta.get("stack_trace") or "")


@functools.lru_cache(maxsize=4096)
def _innermost(trace: str) -> tuple[str, int]:
    frames = _FRAME.findall(trace) or [("<graph>", 1)]
    file, line = ([frame for frame in frames if not frame[0].startswith(_LIBRARIES)] or frames)[-1]
    return file, int(line)
