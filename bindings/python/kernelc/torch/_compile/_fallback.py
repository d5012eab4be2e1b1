"""Which ops PyTorch must run, and how the user is told."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node

from kernelc._errors import ProgramError
from kernelc.torch._aten._lowering import Unsupported, aten, lowering_of, type_of
from kernelc.torch._compile._nodes import is_op, is_write_back, makes_sizes, place_of, tensors_of

# What Python's default filter needs, to show a warning once for a line.
_shown: dict[Any, Any] = {}


class FallbackWarning(UserWarning):
    """An op that kernelc lacks runs in PyTorch."""


def reason_to_refuse(node: Node, device: torch.device) -> str | None:
    """What shows without trying the node's lowering."""
    if lowering_of(node.target) is None and not is_write_back(node):
        return "kernelc lacks it"
    if makes_sizes(node):
        return "its data decide its size"
    if device.type not in ("cpu", "cuda"):
        return f"kernelc can't reach the device {device}"
    operands = [each for operand in node.all_input_nodes for each in tensors_of(operand)]
    # A tensor of rank 0 on the host is passed as a number.
    placed = tensors_of(node) + [each for each in operands if each.dim() > 0 or not each.is_cpu]
    if other := next((each.device for each in placed if each.device != device), None):
        return f"it uses {other} in a graph for {device}"
    try:
        for fake in tensors_of(node) + operands:
            type_of(fake)
    except Unsupported as problem:
        return str(problem)
    return None


def is_work_for_the_host(node: Node, device: torch.device) -> bool:
    """Whether it is no loss that Python runs the node: it checks or reads a number, or calls kernelc itself."""
    if not is_op(node):
        return not isinstance(node.target, torch._ops.HigherOrderOperator) and not tensors_of(node)
    if node.target.namespace == "kernelc" or node.target is aten._local_scalar_dense.default:
        return True
    if not node.target._schema.returns:
        return node.target.namespace == "aten" and not node.target._schema.is_mutable
    results = tensors_of(node)
    return device.type != "cpu" and bool(results) and all(each.is_cpu and each.dim() == 0 for each in results)


def describe(refused: Mapping[Node, str]) -> dict[str, tuple[str, int]]:
    """A sentence for each op and reason, with the first line that has it."""
    described: dict[str, tuple[str, int]] = {}
    for node in sorted(refused):
        described.setdefault(f"{node.target}: {refused[node]}", place_of(node))
    return described


def require_none(refused: Mapping[Node, str], why: str) -> None:
    if refused:
        lines = [f"{file}:{line}: {text}" for text, (file, line) in describe(refused).items()]
        raise ProgramError("\n".join([*lines, why]))


def announce(refused: Mapping[Node, str]) -> None:
    for text, (file, line) in describe(refused).items():
        warnings.warn_explicit(f"{text}, so PyTorch runs it", FallbackWarning, file, line, registry=_shown)
