"""Autocast for the custom ops. `torch.library.register_autocast` won't do, since it casts to one fixed type."""

import functools
from typing import Any

import torch
from torch import Tensor

_DISPATCH_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}


def _call_narrowed(op: Any, places: tuple[int, ...], device: str, *arguments: object) -> Any:
    def narrowed(value: object) -> object:
        if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64:
            return value.to(torch.get_autocast_dtype(device))
        return value

    # No narrower complex type exists, and a real factor must keep the precision of a complex one's parts.
    if any(isinstance(value, Tensor) and value.is_complex() for value in arguments):
        places = ()
    operands = [narrowed(value) if place in places else value for place, value in enumerate(arguments)]
    with torch.autocast(device, enabled=False):
        return op(*operands)


def follow_autocast(name: str, *operands: str) -> None:
    """Under autocast, the named operands of the op take its type, unless they are f64, or one is complex."""
    op = getattr(torch.ops.kernelc, name).default
    places = tuple(place for place, argument in enumerate(op._schema.arguments) if argument.name in operands)
    for device, key in _DISPATCH_KEYS.items():
        torch.library.impl(f"kernelc::{name}", key, functools.partial(_call_narrowed, op, places, device))
