"""Writes kernelc/ir/_ops.py: a typed method of the Python builder for each op, and what the op declares."""

import dataclasses
import keyword
import textwrap
from collections.abc import Iterable

from source_schema import Attribute, Op, Operand

HEAD = '''"""The builder's methods for kc ops. Generated from ir/ops/ by tools/generate/source_ops.py."""

from collections.abc import Sequence
from typing import Any, Literal, overload

from kernelc.ir._declared import AttributeSpec, DeclaredOps, ElementRule, OperandSpec, OpSpec, ResultSpec, ShapeLike
from kernelc.ir._types import Element
from kernelc.ir._values import Operand, Size, Value

'''
OPERAND_TYPES = {
    "value": "Value",
    "index": "Size",
    "number": "Operand",
    "values": "Sequence[Value]",
    "shape": "ShapeLike",
    "listed": "Value",
}
ATTRIBUTE_TYPES = {"bool": "bool", "int": "int", "real": "float", "ints": "Sequence[int]", "text": "str"}


def python_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name


def tuple_of(items: Iterable[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items).rstrip() + ")"


def form_of(op: Op, operand: Operand) -> str:
    if operand.gives_shape:
        return "shape"
    if operand.kind == "listed":
        return "listed"
    if operand.is_variadic:
        return "values"
    if operand.kind == "any" and operand != op.operands[0]:
        return "number"
    return "index" if operand.kind == "index" else "value"


def default_of(attribute: Attribute) -> object:
    if attribute.default is None:
        return None
    if attribute.kind == "bool":
        return attribute.default == "true"
    return {"int": int, "real": float}.get(attribute.kind, str)(attribute.default)


def spec(op: Op) -> str:
    operands = (f"OperandSpec({each.name!r}, {form_of(op, each)!r}, {each.is_optional})" for each in op.operands)
    attributes = (f"AttributeSpec({each.name!r}, {each.kind!r}, {default_of(each)!r})" for each in op.attributes)
    results = []
    for result in op.results:
        rules = (
            f"ElementRule({each.element!r}, {each.subject!r}, {each.values!r})" for each in result.element_rules
        )
        results.append(f"ResultSpec({None if result.kind == 'any' else result.kind!r}, {tuple_of(rules)})")
    fields = (repr(f"kc.{op.name}"), tuple_of(operands), tuple_of(attributes), tuple_of(results))
    return f"_{op.name.upper()} = OpSpec(\n" + "".join(f"    {field},\n" for field in fields) + ")\n"


def operand_parameter(op: Op, operand: Operand) -> str:
    form = form_of(op, operand)
    absent = " | None = None" if operand.is_optional else " = ()" if form == "values" else ""
    return f"{python_name(operand.name)}: {OPERAND_TYPES[form]}{absent}"


def attribute_parameter(attribute: Attribute) -> str:
    if attribute.kind == "enum":
        annotation = f"Literal[{', '.join(repr(case.spelling) for case in attribute.cases)}]"
    else:
        annotation = ATTRIBUTE_TYPES.get(attribute.kind, "Any")
    absent = " | None = None" if attribute.default is None else f" = {default_of(attribute)!r}"
    return f"{python_name(attribute.name)}: {annotation}{'' if attribute.is_required else absent}"


def element_parameter(op: Op, result: Operand) -> str:
    return "element" if len(op.results) == 1 else f"{result.name}_element"


def docstring(op: Op) -> str:
    notes = [(python_name(each.name), each.doc) for each in op.operands]
    notes += [(python_name(each.name), each.doc) for each in op.attributes]
    notes += [(f"-> {each.name}", each.doc) for each in op.results]
    parts = (
        f"`kc.{op.name}`: {op.summary}.",
        op.description,
        "\n".join(f"{name}: {doc}" for name, doc in notes if doc),
    )
    text = "\n\n".join(part for part in parts if part).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""\n'


def signature(op: Op, flags: list[str], returned: str) -> str:
    parameters = [
        "self",
        *(operand_parameter(op, each) for each in op.operands if each.kind != "listed"),
        "*",
        *(operand_parameter(op, each) for each in op.operands if each.kind == "listed"),
        *map(attribute_parameter, op.attributes),
        *(f"{element_parameter(op, each)}: Element = None" for each in op.results),
        *flags,
    ]
    return f"def {python_name(op.name)}(\n" + "".join(f"    {each},\n" for each in parameters) + f") -> {returned}:"


def returned_type(count: int) -> str:
    return {0: "None", 1: "Value"}.get(count, f"tuple[{', '.join(['Value'] * count)}]")


def results_of(op: Op, count: int) -> str:
    """The statements that add the op with its first `count` results, and return those."""
    operands = tuple_of(python_name(each.name) for each in op.operands)
    attributes = tuple_of(python_name(each.name) for each in op.attributes)
    elements = tuple_of(element_parameter(op, each) for each in op.results[:count])
    returned = ", ".join(f"results[{position}]" for position in range(count))
    call = f"self._add(_{op.name.upper()}, {operands}, {attributes}, {elements})\n"
    return f"results = {call}return {returned}\n" if count else call


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def method(op: Op) -> str:
    count = len(op.results)
    if count == 0 or not (last := op.results[-1]).is_optional:
        return signature(op, [], returned_type(count)) + "\n" + indented(docstring(op) + results_of(op, count))
    flag, fewer, more = f"with_{last.name}", returned_type(count - 1), returned_type(count)
    body = f"{docstring(op)}if {flag}:\n{indented(results_of(op, count))}{results_of(op, count - 1)}"
    return (
        f"@overload\n{signature(op, [f'{flag}: Literal[False] = False'], fewer)} ...\n"
        f"@overload\n{signature(op, [f'{flag}: Literal[True]'], more)} ...\n"
        f"@overload\n{signature(op, [f'{flag}: bool'], f'{fewer} | {more}')} ...\n"
        f"{signature(op, [f'{flag}: bool = False'], f'{fewer} | {more}')}\n{indented(body)}"
    )


def with_listed_operands(op: Op) -> Op:
    """An optional operand for each name that `with` may list, in place of that attribute and the variadic one."""
    names = [case for each in op.attributes if each.name == "with" for case in each.cases]
    if not names:
        return op
    listed = [Operand(case.spelling, case.doc, "", "listed", True, False, False, ()) for case in names]
    attributes = tuple(each for each in op.attributes if each.name != "with")
    return dataclasses.replace(op, operands=(*op.operands[:-1], *listed), attributes=attributes)


def generate(declared: list[Op]) -> str:
    ops = [with_listed_operands(op) for op in declared]
    return HEAD + "".join(map(spec, ops)) + "\n\nclass Ops(DeclaredOps):\n" + indented("\n".join(map(method, ops)))
