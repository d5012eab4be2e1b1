"""Writes the part of docs/reference/plan-ops.md that lists the ops."""

from pathlib import Path

from pages import sentences, since_note, table, with_generated_part
from plan_schema import NO_BOUND, Attribute, Condition, File, Op, Operand, Section
from records import ROOT

PAGE = ROOT / "docs/reference/plan-ops.md"
MARKER = "<!-- All below is generated from plan/ops/ by `make reference`. -->\n"
KINDS = {
    "bool": "0 or 1",
    "integer": "integer",
    "integers": "integers",
    "real": "real",
    "expression": "fused expression",
}


def condition_text(condition: Condition) -> str:
    if condition.test == "set":
        return f"`{condition.attribute}` is set"
    return f"`{condition.attribute}` is {'' if condition.test == '==' else 'not '}`{condition.value}`"


def operand_row(role: str, operand: Operand) -> list[str]:
    conditions = " and ".join(condition_text(each) for each in operand.when if each.test != "given")
    is_optional = any(each.test == "given" for each in operand.when)
    kind = (", ".join(operand.types) or "any") if operand.kind == "TENSOR" else operand.kind.lower()
    notes = sentences("Optional" if is_optional else "", conditions and f"Only if {conditions}", operand.doc)
    return [role, f"`{operand.name}`", kind, operand.shape, notes]


def values_of(attribute: Attribute) -> str:
    if attribute.enum:
        cases = (
            f"`{case.name}`" + (f" (since ABI 1.{case.since})" if case.since else "") for case in attribute.allowed
        )
        return ", ".join(cases)
    least = f" from {attribute.least}" if attribute.least != -NO_BOUND else ""
    most = f" up to {attribute.most}" if attribute.most != NO_BOUND else ""
    return KINDS[attribute.kind] + least + most


def attribute_row(attribute: Attribute) -> list[str]:
    absent = f"`{attribute.default}`" if attribute.default else "optional" if attribute.optional else ""
    redefined = f"1 is sent only to plugins of opset {attribute.redefined} or later" if attribute.redefined else ""
    return [
        f"`{attribute.name}`",
        values_of(attribute),
        absent,
        sentences(attribute.doc, since_note(attribute.since), redefined),
    ]


def op_paragraphs(op: Op) -> list[str]:
    rows = []
    for role, operands, verb in (("input", op.inputs, "load"), ("output", op.outputs, "store")):
        rows += [operand_row(role, operand) for operand in operands.named]
        if operands.has_fused:
            rows.append([f"{role}s", "...", "", "", f"What its fused expressions {verb}"])
    rows += [["parameter", f"`{name}`", "", "", doc] for name, doc in op.parameters]
    return [
        f"### `{op.name}`",
        sentences(op.summary, since_note(op.since)) + ".",
        *table(["", "Name", "Type", "Shape", "Notes"], rows),
        *table(["Attribute", "Values", "Default", "Notes"], [attribute_row(each) for each in op.attributes]),
        op.description,
    ]


def family_folder(file: File) -> Path:
    """plan/ops/<family>, however deep in it the file lies."""
    return next((folder for folder in file.path.parents if folder.parent.name == "ops"), file.path.parent)


def generate(files: list[File]) -> str:
    sections = {family_folder(file): section for file in files for section in file.sections}
    folders = {family_folder(file) for file in files if file.ops}
    for folder in folders - sections.keys():
        sections[folder] = Section(folder.name.capitalize(), NO_BOUND, "")
    paragraphs = []
    for folder in sorted(folders, key=lambda each: (sections[each].place, each)):
        paragraphs += [f"## {sections[folder].title}", sections[folder].description]
        paragraphs += [
            text for file in files if family_folder(file) == folder for op in file.ops for text in op_paragraphs(op)
        ]
    return with_generated_part(PAGE, MARKER, paragraphs)
