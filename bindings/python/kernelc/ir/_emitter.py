"""The base of the builder: it names values, and writes each op into the current block with its location."""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, NoReturn, cast

from kernelc._errors import ArgumentError, ProgramError
from kernelc.ir import _literals
from kernelc.ir._types import Type, index
from kernelc.ir._values import Block, Number, Size, Value

if TYPE_CHECKING:
    from kernelc.ir._builder import Builder


def types_of(values: Sequence[Value]) -> str:
    return ", ".join([str(value.type) for value in values])


class Emitter:
    def __init__(self, locations: bool) -> None:
        self._has_locations = locations
        self._given_location: tuple[str, int, int] | None = None
        self._numbers = itertools.count()
        # Constant scalars come first in the function, so that every region can share them.
        self._prologue = Block(cast("Builder", self), "  ")
        self._scalars: dict[tuple[str, str], Value] = {}
        self._body = self._block = Block(self._prologue.builder, "  ")

    @contextlib.contextmanager
    def location(self, file: str, line: int, column: int = 1) -> Iterator[None]:
        """Ops that are added inside it get this location, in place of the line that called the builder."""
        outer, self._given_location = self._given_location, (file, line, column)
        try:
            yield
        finally:
            self._given_location = outer

    def _location(self) -> tuple[str, int, int] | None:
        if self._given_location or not self._has_locations:
            return self._given_location
        frame: FrameType = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_lineno, 1

    def _location_text(self) -> str:
        location = self._location()
        return f" loc({_literals.string(location[0])}:{location[1]}:{location[2]})" if location else ""

    def _fail(self, message: str) -> NoReturn:
        location = self._location()
        raise ProgramError(f"{location[0]}:{location[1]}: {message}" if location else message) from None

    def _check(self, value: Value) -> Value:
        if not isinstance(value, Value):
            raise ArgumentError(f"an operand is a {type(value).__name__}, not a Value: use Builder.constant")
        if value.block.builder is not self._body.builder:
            self._fail(f"{value!r} belongs to another builder")
        if not value.block.is_open:
            self._fail(f"{value!r} was made in a loop or a branch that has ended: return it from there")
        return value

    def _names(self, values: Sequence[Value]) -> str:
        return ", ".join([self._check(value).name for value in values])

    def _new_value(self, type: Type, block: Block) -> Value:
        return Value(block, f"%{next(self._numbers)}", type)

    def _emit(self, text: str, type: Type) -> Value:
        """`text` is all that follows the `=`."""
        value = self._new_value(type, self._block)
        self._block.lines.append(f"{self._block.indent}{value.name} = {text}{self._location_text()}")
        return value

    def _emit_several(self, text: str, types: Sequence[Type]) -> tuple[Value, ...]:
        values = tuple(self._new_value(type, self._block) for type in types)
        defined = f"{self._names(values)} = " if values else ""
        self._block.lines.append(f"{self._block.indent}{defined}{text}{self._location_text()}")
        return values

    def _scalar(self, number: Number, element: str) -> Value:
        key = _literals.number(number, element), element
        if key not in self._scalars:
            value = self._scalars[key] = self._new_value(Type("scalar", (), element), self._prologue)
            typed = key[0] if element == "i1" else f"{key[0]} : {element}"
            self._prologue.lines.append(f"  {value.name} = arith.constant {typed}")
        return self._scalars[key]

    def _index(self, size: Size) -> Value:
        """An index, from a number, an integer scalar or an integer tensor of rank 0."""
        if not isinstance(size, Value):
            return self._scalar(size, "index")
        if size.rank > 0 or size.element not in ("index", "i64", "i32", "i16", "i8"):
            self._fail(f"a size, an offset or a count must be one signed integer, not {size.type}")
        size = self._as_scalar(size)
        return (
            size
            if size.type == index
            else self._emit(f"arith.index_cast {size.name} : {size.type} to index", index)
        )

    def _as_scalar(self, x: Value) -> Value:
        if self._check(x).type.kind == "scalar":
            return x
        return self._emit(f"tensor.extract {x.name}[] : {x.type}", Type("scalar", (), x.element))

    def _as_tensor(self, x: Value) -> Value:
        if self._check(x).type.kind != "scalar":
            return x
        if x.type == index:
            x = self._emit(f"arith.index_cast {x.name} : index to i64", Type("scalar", (), "i64"))
        type = Type("tensor", (), x.element)
        return self._emit(f"tensor.from_elements {x.name} : {type}", type)
