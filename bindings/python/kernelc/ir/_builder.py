"""The builder of one function: its arguments, its results and its text."""

import re
from typing import Any

from kernelc._errors import ArgumentError
from kernelc._function import Function, compile
from kernelc.ir import _literals
from kernelc.ir._control import ControlFlow
from kernelc.ir._emitter import types_of
from kernelc.ir._types import Type
from kernelc.ir._values import Value

# No other value's name is like this, since those are numbers.
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")


class Builder(ControlFlow):
    """Builds a function of this name. `str(builder)` is its IR.

    With `locations`, each op has the file and line of the call that added it, and errors name those.
    """

    def __init__(self, name: str = "main", *, locations: bool = True) -> None:
        super().__init__(locations)
        self._name = name
        self._arguments: dict[str, Value] = {}
        self._parameters: list[str] = []
        self._results: list[Value] = []
        self._result_types: list[str] = []

    def argument(self, name: str, type: Type) -> Value:
        """Adds an argument after those that the function has."""
        if name in self._arguments:
            self._fail(f"there are two arguments named '{name}'")
        if not isinstance(type, Type):
            raise ArgumentError(
                f"the type of '{name}' is {type!r}: make one with ir.tensor, ir.sparse or ir.scalar"
            )
        is_plain = _IDENTIFIER.fullmatch(name)
        value = Value(self._body, f"%{name}", type) if is_plain else self._new_value(type, self._body)
        named = "" if is_plain else f" {{kc.name = {_literals.string(name)}}}"
        self._arguments[name] = value
        self._parameters.append(f"{value.name}: {type}{named}{self._location_text()}")
        return value

    def result(self, value: Value, name: str | None = None, *, alias: Value | None = None) -> None:
        """Adds a result. With `alias`, it is written over that argument. A scalar becomes a tensor of rank 0."""
        if self._block is not self._body:
            self._fail("a result can't be added inside a loop or a branch")
        attributes = [] if name is None else [f"kc.name = {_literals.string(name)}"]
        if alias is not None:
            positions = [position for position, each in enumerate(self._arguments.values()) if each is alias]
            if not positions:
                self._fail(f"alias is {alias!r}, which is not an argument")
            attributes.append(f"kc.alias = {positions[0]}")
        value = self._as_tensor(value)
        self._results.append(value)
        self._result_types.append(f"{value.type} {{{', '.join(attributes)}}}" if attributes else str(value.type))

    def __str__(self) -> str:
        name = self._name if _IDENTIFIER.fullmatch(self._name) else _literals.string(self._name)
        returned = f" {self._names(self._results)} : {types_of(self._results)}" if self._results else ""
        head = f"func.func @{name}({', '.join(self._parameters)}) -> ({', '.join(self._result_types)}) {{"
        return "\n".join([head, *self._prologue.lines, *self._body.lines, f"  return{returned}", "}", ""])

    def compile(self, **options: Any) -> Function:
        """`kernelc.compile` of the function as it now is, with those options."""
        return compile(str(self), **options)
