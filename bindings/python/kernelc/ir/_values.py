"""Values, and their operators."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Union

import numpy as np

from kernelc._errors import ProgramError
from kernelc.ir._types import CATEGORIES, Element, Shape, Type

if TYPE_CHECKING:
    from kernelc.ir._builder import Builder

Number: TypeAlias = bool | int | float | complex | np.generic
Operand: TypeAlias = Union["Value", Number]
# A size or an offset: a number, or an integer scalar.
Size: TypeAlias = Union["Value", int]
Index: TypeAlias = Size | slice | EllipsisType | None
Key: TypeAlias = Index | tuple[Index, ...]


@dataclass(eq=False)
class Block:
    """The ops of a function, or of a region. Its values can be used only while it is open."""

    builder: "Builder"
    indent: str
    lines: list[str] = field(default_factory=list)
    is_open: bool = True


def _operator(method: str) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        result: Value = getattr(self.block.builder, method)(self, other)
        return result

    return apply


def _reflected(method: str) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        result: Value = getattr(self.block.builder, method)(other, self)
        return result

    return apply


class Value:
    """An argument, or the result of an op. Its operators add ops to its builder, and mean what NumPy's do."""

    __slots__ = ("block", "name", "type")
    # So a NumPy scalar on the left leaves the operator to this class.
    __array_ufunc__ = None

    def __init__(self, block: Block, name: str, type: Type) -> None:
        self.block = block
        self.name = name
        self.type = type

    def __repr__(self) -> str:
        return f"<kernelc.ir.Value {self.name}: {self.type}>"

    def __bool__(self) -> NoReturn:
        raise ProgramError(f"{self!r} is known only at run time, so Python can't test it: use if_else or where")

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} can't be iterated over: use for_loop")

    def __hash__(self) -> int:
        return id(self)

    @property
    def shape(self) -> Shape:
        """As its type declares it. `Builder.sizes` also gives the sizes that are known only at run time."""
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def element(self) -> str:
        return self.type.element

    @property
    def T(self) -> "Value":
        return self.block.builder.transpose(self)

    @property
    def real(self) -> "Value":
        return self.block.builder.real(self) if CATEGORIES[self.element] == "complex" else self

    @property
    def imag(self) -> "Value":
        builder = self.block.builder
        if CATEGORIES[self.element] == "complex":
            return builder.imag(self)
        return builder.full(builder.sizes(self), 0, self.element)

    def conj(self) -> "Value":
        return self.block.builder.conj(self) if CATEGORIES[self.element] == "complex" else self

    def astype(self, element: Element) -> "Value":
        return self.block.builder.convert(self, element)

    def __getitem__(self, key: Key) -> "Value":
        return self.block.builder.subscript(self, key)

    def __matmul__(self, other: "Value") -> "Value":
        return self.block.builder.gemm(self, other)

    def __neg__(self) -> "Value":
        return self.block.builder.negative(self)

    def __abs__(self) -> "Value":
        return self.block.builder.abs(self)

    def __invert__(self) -> "Value":
        return self.block.builder.invert(self)

    def __eq__(self, other: Any) -> "Value":  # type: ignore[override]
        return self.block.builder.equal(self, other) if isinstance(other, Value | Number) else NotImplemented

    def __ne__(self, other: Any) -> "Value":  # type: ignore[override]
        return self.block.builder.not_equal(self, other) if isinstance(other, Value | Number) else NotImplemented

    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _operator("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _operator("right_shift"), _reflected("right_shift")
