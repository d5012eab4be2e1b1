"""Builds programs in kernelc's IR. docs/guide/builder.md is its guide."""

from kernelc.ir._builder import Builder
from kernelc.ir._types import Element, Type, index, scalar, sparse, tensor
from kernelc.ir._values import Number, Operand, Size, Value

__all__ = [
    "Builder",
    "Element",
    "Number",
    "Operand",
    "Size",
    "Type",
    "Value",
    "index",
    "scalar",
    "sparse",
    "tensor",
]
