"""Writes the part of docs/reference/ops.md that lists the ops."""

import itertools
import re

from pages import sentences, since_note, table, with_generated_part
from records import ROOT
from source_schema import Attribute, Op, Operand

PAGE = ROOT / "docs/reference/ops.md"
MARKER = "<!-- All below is generated from ir/ops/ by `make reference`. -->\n"
# A rule names an element type, or else an operand.
ELEMENT = r"(b?f|u?i)\d\w*"


def element_note(result: Operand) -> str:
    choices = [
        (f"`{rule.element}`" if re.fullmatch(ELEMENT, rule.element) else f"that of `{rule.element}`")
        + (f" if `{rule.subject}` is " + " or ".join(f"`{each}`" for each in rule.values) if rule.subject else "")
        for rule in result.element_rules
    ]
    return f"The builder's element type is {', else '.join(choices)}" if choices else ""


def operand_row(role: str, operand: Operand) -> list[str]:
    count = "Optional" if operand.is_optional else "Any number" if operand.is_variadic else ""
    return [role, f"`{operand.name}`", operand.type, sentences(count, operand.doc, element_note(operand))]


def attribute_row(attribute: Attribute) -> list[str]:
    values = ", ".join(f'`"{case.spelling}"`' for case in attribute.cases) if attribute.kind == "enum" else ""
    default = attribute.default and (f'`"{attribute.default}"`' if values else f"`{attribute.default}`")
    return [
        f"`{attribute.name}`",
        values or attribute.demand,
        "required" if attribute.is_required else f"`{attribute.option}`" if attribute.option else default or "",
        sentences(attribute.doc, since_note(attribute.since)),
    ]


def case_table(attribute: Attribute) -> list[str]:
    rows = [[f'`"{case.spelling}"`', sentences(case.doc, since_note(case.since))] for case in attribute.cases]
    return table([f"`{attribute.name}`", "Meaning"], rows) if any(meaning for _, meaning in rows) else []


def op_paragraphs(op: Op, shared: list[Attribute]) -> list[str]:
    rows = [operand_row("operand", each) for each in op.operands] + [
        operand_row("result", each) for each in op.results
    ]
    own = [each for each in op.attributes if all(each.cases != other.cases for other in shared)]
    return [
        f"### `kc.{op.name}`",
        sentences(op.summary, since_note(op.since)) + ".",
        op.description,
        *table(["", "Name", "Type", "Notes"], rows),
        *table(["Attribute", "Values", "Default", "Notes"], [attribute_row(each) for each in op.attributes]),
        *(text for attribute in own for text in case_table(attribute)),
    ]


def shared_enums(ops: list[Op]) -> list[Attribute]:
    """One attribute for each enum that ops of several families have."""
    users = [(op.family, attribute) for op in ops for attribute in op.attributes if attribute.cases]
    shared = {
        one.cases: one
        for family, one in users
        for other, two in users
        if one.cases == two.cases and family != other
    }
    return list(shared.values())


def generate(ops: list[Op]) -> str:
    families = {family: list(members) for family, members in itertools.groupby(ops, lambda op: op.family)}
    index = [
        [f"[{family.capitalize()}](#{family})", ", ".join(f"[`{op.name}`](#kc{op.name})" for op in members)]
        for family, members in families.items()
    ]
    shared = shared_enums(ops)
    paragraphs = table(["Family", "Ops"], index)
    for family, members in families.items():
        paragraphs += [f"## {family.capitalize()}", *(text for op in members for text in op_paragraphs(op, shared))]
    paragraphs += ["## Attributes that families share", *(text for each in shared for text in case_table(each))]
    return with_generated_part(PAGE, MARKER, paragraphs)
