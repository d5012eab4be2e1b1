"""Adds an op of the kc dialect, given what its .td file declares. The compiler works out the results' shapes."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from kernelc import _native
from kernelc._errors import ArgumentError, ProgramError
from kernelc.ir import _literals
from kernelc.ir._emitter import Emitter, types_of
from kernelc.ir._types import (
    Element,
    Kind,
    Shape,
    Type,
    element_name,
    of_unknown_rank,
    parse_shaped,
    part_element,
    tensor,
)
from kernelc.ir._values import Size, Value

# A tensor whose shape it is, or the sizes. A size of -1 is left for the op to work out.
ShapeLike: TypeAlias = Value | Sequence[Size]

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"bool": bool, "int": operator.index, "real": float}


class OperandSpec(NamedTuple):
    name: str
    # An "index" may be a Python integer, and a "number" any number, which takes the first operand's element type.
    # One that is "listed" is optional, and is named in the attribute `with` if it is given.
    form: Literal["value", "index", "number", "values", "shape", "listed"]
    is_optional: bool = False


class AttributeSpec(NamedTuple):
    name: str
    kind: str
    default: object = None


class ElementRule(NamedTuple):
    """A KC_Element of ir/dialect/attributes.td."""

    element: str
    subject: str = ""
    values: tuple[str, ...] = ()


class ResultSpec(NamedTuple):
    # None stands for the first operand's.
    kind: Kind | None
    rules: tuple[ElementRule, ...] = ()


class OpSpec(NamedTuple):
    name: str
    operands: tuple[OperandSpec, ...]
    attributes: tuple[AttributeSpec, ...]
    results: tuple[ResultSpec, ...]


_ON_NUMBERS_TOO = ("kc.real", "kc.imag", "kc.complex", "kc.conj", "kc.complex_math")
_WITH = AttributeSpec("with", "strings")


@functools.lru_cache(maxsize=4096)
def _infer(op: str, operands: tuple[Type, ...], attributes: str, results: tuple[str, ...]) -> tuple[Type, ...]:
    return tuple(map(parse_shaped, _native.infer_types(op, list(map(str, operands)), attributes, results)))


def _attributes_text(specs: Sequence[AttributeSpec], values: Sequence[object]) -> str:
    entries = []
    for spec, value in zip(specs, values, strict=True):
        if value is None:
            continue
        if spec.kind in _CONVERSIONS:
            try:
                value = _CONVERSIONS[spec.kind](value)
            except (TypeError, ValueError):
                wanted = "an integer" if spec.kind == "int" else "a number"
                raise ArgumentError(f"{spec.name} is {value!r}, but must be {wanted}") from None
        if spec.default is None or value != spec.default:
            entries.append(f"{spec.name} = {_literals.attribute(spec.name, value)}")
    return "{" + ", ".join(entries) + "}"


def _default_element(op: OpSpec, result: ResultSpec, operands: Sequence[Value], given: dict[str, Any]) -> str:
    for rule in result.rules:
        subject = given.get(rule.subject)
        if rule.subject and (subject.element if isinstance(subject, Value) else subject) not in rule.values:
            continue
        if rule.element.startswith("part of "):
            return part_element(given[rule.element.removeprefix("part of ")].element)
        if rule.element not in given:
            return rule.element
        if isinstance(source := given[rule.element], Value):
            return source.element
    if operands and operands[0].element != "index":
        return operands[0].element
    raise ArgumentError(f"{op.name}: no operand gives the result's element type, so it needs element=")


class DeclaredOps(Emitter):
    def _add(
        self, op: OpSpec, operands: Sequence[Any], attributes: Sequence[object], elements: Sequence[Element]
    ) -> tuple[Value, ...]:
        """Adds the op with one result for each of `elements`, in which None stands for the default."""
        values, shape = self._operands(op, operands)
        # An element-wise op of numbers gives a number, and the compiler infers only the types of tensors.
        if op.name in _ON_NUMBERS_TOO and any(value.type.kind == "scalar" for value in values):
            tensors = self._add(op, [*map(self._as_tensor, values), None][: len(operands)], attributes, elements)
            return tuple(map(self._as_scalar, tensors))
        names = self._names(values)
        given = {spec.name: operand for spec, operand in zip(op.operands, operands, strict=True)}
        listed = [spec.name for spec in op.operands if spec.form == "listed" and given[spec.name] is not None]
        written = _attributes_text((*op.attributes, _WITH), (*attributes, listed or None))
        for spec, value in zip(op.attributes, attributes, strict=True):
            given[spec.name] = spec.default if value is None else value

        wanted = []
        for result, element in zip(op.results, elements, strict=False):
            element = _default_element(op, result, values, given) if element is None else element_name(element)
            kind = result.kind or ("sparse" if values and values[0].type.kind == "sparse" else "tensor")
            wanted.append(of_unknown_rank(kind, element) if shape is None else str(tensor(shape, element)))
        try:
            types = _infer(op.name, tuple(value.type for value in values), written, tuple(wanted))
        except ProgramError as error:
            self._fail(str(error))

        text = " ".join(part for part in (op.name, names, written) if part not in ("", "{}"))
        results = str(types[0]) if len(types) == 1 else f"({', '.join(map(str, types))})"
        return self._emit_several(f"{text} : ({types_of(values)}) -> {results}", types)

    def _operands(self, op: OpSpec, operands: Sequence[Any]) -> tuple[list[Value], Shape | None]:
        """Also gives the result's shape, if the caller has named its sizes."""
        values: list[Value] = []
        shape = None
        for spec, operand in zip(op.operands, operands, strict=True):
            if operand is None and spec.is_optional:
                continue
            if spec.form == "index":
                values.append(self._index(operand))
            elif spec.form == "values":
                values += map(self._check, operand)
            elif spec.form == "number" and values and not isinstance(operand, Value):
                values.append(self._body.builder.constant(operand, values[0].element))
            elif spec.form == "shape" and not isinstance(operand, Value):
                shape = tuple(None if isinstance(size, Value) or size == -1 else size for size in operand)
                values += [self._index(size) for size in operand if isinstance(size, Value)]
            else:
                values.append(self._check(operand))
        return values, shape
