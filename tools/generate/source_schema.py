"""Reads the ops that programs write from the .td files of ir/ops/. ir/dialect/op.td describes their records."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from records import ROOT, Record, Records

FOLDER = ROOT / "ir/ops"
# How MLIR's summaries of types are shortened.
TYPE_WORDS = (
    (r"(\d+)-bit signless integer", r"i\1"),
    (r"(\d+)-bit float", r"f\1"),
    (r"bfloat16", "bf16"),
    (r"^(variadic of )?(ranked )?", ""),
    (r" of any type values| type| values|,$", ""),
    (r" or (?=.* or )", ", "),
    (r"non-0-ranked.tensor", "tensor with an axis or more,"),
)


@dataclass(frozen=True)
class Case:
    spelling: str
    doc: str
    since: int


@dataclass(frozen=True)
class ElementRule:
    element: str
    subject: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Operand:
    """An operand or a result."""

    name: str
    doc: str
    type: str
    # "tensor", "sparse", "index" or "any".
    kind: str
    is_optional: bool
    is_variadic: bool
    gives_shape: bool
    element_rules: tuple[ElementRule, ...]


@dataclass(frozen=True)
class Attribute:
    name: str
    doc: str
    kind: str
    demand: str
    cases: tuple[Case, ...]
    is_required: bool
    # As a program would spell it, without quotes.
    default: str | None
    # The option of the compiler that gives its default, if one does.
    option: str | None
    since: int


@dataclass(frozen=True)
class Op:
    name: str
    family: str
    summary: str
    description: str
    since: int
    operands: tuple[Operand, ...]
    attributes: tuple[Attribute, ...]
    results: tuple[Operand, ...]


def unwrapped(argument: Record) -> tuple[Record, str, list[Record]]:
    """The constraint, the description and the decorators of what may be an `Arg` or a `Res`."""
    if argument.is_a("OpVariable"):
        return argument["constraint"], " ".join(argument.text("summary").split()), argument["decorators"]
    return argument, "", []


def read_operand(name: str, argument: Record) -> Operand:
    constraint, doc, decorators = unwrapped(argument)
    is_optional, is_variadic = constraint.is_a("Optional"), constraint.is_a("Variadic")
    base: Record = constraint["baseType"] if is_optional or is_variadic else constraint
    summary = base.text("summary")
    for pattern, replacement in TYPE_WORDS:
        summary = re.sub(pattern, replacement, summary)
    kind = (
        "tensor" if base.is_a("ShapedContainerType") else {"KC_Sparse": "sparse", "Index": "index"}.get(base.name)
    )
    rules = tuple(
        ElementRule(each["element"], each["subject"], tuple(each["values"]))
        for each in decorators
        if each.is_a("KC_Element")
    )
    gives_shape = any(each.name == "KC_GivesShape" for each in decorators)
    return Operand(name, doc, summary, kind or "any", is_optional, is_variadic, gives_shape, rules)


def read_attribute(name: str, argument: Record) -> Attribute:
    constraint, doc, decorators = unwrapped(argument)
    base = constraint
    while base["baseAttr"]:
        base = base["baseAttr"]
    cases = tuple(Case(each["spelling"], each.text("summary"), each["since"]) for each in base.get("cases") or [])
    since = max((each["since"] for each in decorators if each.is_a("KC_Since")), default=0)
    is_required = not constraint["isOptional"]
    default, option = constraint.get("written"), constraint.get("option")
    return Attribute(name, doc, base["kind"], base.text("summary"), cases, is_required, default, option, since)


def read_op(record: Record, family: str) -> Op:
    arguments = record["arguments"].arguments
    is_attribute = {name: unwrapped(argument)[0].is_a("Attr") for argument, name in arguments}
    return Op(
        record["opName"],
        family,
        record.text("summary"),
        record.text("description"),
        record["since"],
        tuple(read_operand(name, argument) for argument, name in arguments if not is_attribute[name]),
        tuple(read_attribute(name, argument) for argument, name in arguments if is_attribute[name]),
        tuple(read_operand(name, result) for result, name in record["results"].arguments),
    )


def read_ops(tblgen: str, include_dirs: Sequence[Path]) -> list[Op]:
    """By family, with the core first, and then by name."""

    def ops_of(file: Path) -> list[Op]:
        # One file at a time, as the C++ is generated, so that the names in two files can't collide.
        records = Records(tblgen, [file], include_dirs).of_class("Op")
        return [
            read_op(each, file.relative_to(FOLDER).parts[0])
            for each in records
            if each["opDialect"]["name"] == "kc"
        ]

    with ThreadPoolExecutor(4) as pool:
        ops = [op for found in pool.map(ops_of, FOLDER.rglob("*.td")) for op in found]
    return sorted(ops, key=lambda op: (op.family != "core", op.family, op.name))
