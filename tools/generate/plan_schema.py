"""The declarations in plan/ops/, as plain data. plan/ops/plan_op.td explains each field."""

import re
from dataclasses import dataclass
from pathlib import Path

from records import ROOT, Record, Records, fail

OPS_FOLDER = ROOT / "plan/ops"
CLASSES_FILE = OPS_FOLDER / "plan_op.td"
NO_BOUND = 2**63 - 1


@dataclass(frozen=True)
class Case:
    name: str
    since: int


@dataclass(frozen=True)
class EnumType:
    name: str
    cases: list[Case]


@dataclass(frozen=True)
class Attribute:
    name: str
    member: str
    kind: str
    doc: str
    default: str
    optional: bool
    since: int
    redefined: int
    least: int
    most: int
    enum: EnumType | None
    allowed: list[Case]


@dataclass(frozen=True)
class Condition:
    """`test` is "given", "set", "==" or "!="."""

    test: str
    attribute: str = ""
    value: str = ""


@dataclass(frozen=True)
class Operand:
    name: str
    kind: str
    shape: str
    doc: str
    types: list[str]
    when: list[Condition]

    @property
    def whole_shape(self) -> str | None:
        """The name in a shape of the form "[name...]"."""
        return self.shape[1:-4] if self.shape.endswith("...]") else None

    @property
    def axes(self) -> list[str] | None:
        """None if it may have any rank."""
        if not self.shape or self.whole_shape:
            return None
        return self.shape[1:-1].replace(",", " ").split()


@dataclass(frozen=True)
class Operands:
    named: list[Operand]
    has_fused: bool


@dataclass(frozen=True)
class Op:
    name: str
    struct: str
    since: int
    summary: str
    description: str
    sources: list[str]
    inputs: Operands
    outputs: Operands
    parameters: list[tuple[str, str]]  # each name, and what it is
    required_parameters: int
    attributes: list[Attribute]

    @property
    def operands(self) -> list[Operand]:
        return self.inputs.named + self.outputs.named


@dataclass(frozen=True)
class Section:
    title: str
    place: int
    description: str


@dataclass(frozen=True)
class File:
    path: Path  # relative to the repository's root, as are its includes
    includes: list[Path]
    enums: list[EnumType]
    ops: list[Op]
    sections: list[Section]


def read_enum(record: Record) -> EnumType:
    return EnumType(record.name, [Case(case["name"], case["since"]) for case in record["cases"]])


def read_attribute(record: Record) -> Attribute:
    enum = read_enum(record["type"]) if record["kind"] == "enum" else None
    only = record.get("allowed")
    least, most = record.get("least"), record.get("most")
    return Attribute(
        name=record["name"],
        member=record["member"],
        kind=record["kind"],
        doc=record["doc"],
        default=record["default"],
        optional=bool(record["optional"]),
        since=record["since"],
        redefined=record.get("redefined_in") or 0,
        least=-NO_BOUND if least is None else least,
        most=NO_BOUND if most is None else most,
        enum=enum,
        allowed=[case for case in enum.cases if not only or case.name in only] if enum else [],
    )


def read_condition(text: str) -> Condition:
    words = text.split()
    if len(words) == 3 and words[1] in ("==", "!="):
        return Condition(words[1], words[0], words[2])
    return Condition("given") if text == "given" else Condition("set", text)


def read_operands(records: list[Record]) -> Operands:
    has_fused = bool(records) and records[-1].name == "FusedOperands"
    named = [
        Operand(
            each["name"],
            each["kind"],
            each["shape"],
            each["doc"],
            each["types"],
            [*map(read_condition, each["when"])],
        )
        for each in (records[:-1] if has_fused else records)
    ]
    return Operands(named, has_fused)


def read_op(record: Record) -> Op:
    return Op(
        name=record["name"],
        struct=record.name,
        since=record["since"],
        summary=record.text("summary"),
        description=record.text("description"),
        sources=record["sources"],
        inputs=read_operands(record["inputs"]),
        outputs=read_operands(record["outputs"]),
        parameters=[(each["name"], each["doc"]) for each in record["parameters"]],
        required_parameters=sum(not each["optional"] for each in record["parameters"]),
        attributes=[read_attribute(each) for each in record["attributes"]],
    )


def faults_of(op: Op) -> list[str]:
    faults = [] if op.summary else ["it has no summary"]
    attributes = {attribute.name: attribute for attribute in op.attributes}

    def is_case(attribute: Attribute, name: str) -> bool:
        return attribute.enum is not None and any(case.name == name for case in attribute.enum.cases)

    for attribute in op.attributes:
        if attribute.enum and attribute.default and not is_case(attribute, attribute.default):
            faults.append(f"the default of '{attribute.name}' is no case of its enum")
        if attribute.since > op.since and not (attribute.default or attribute.optional):
            faults.append(f"'{attribute.name}' is newer than the op, so it needs a default or must be optional")
    for operands in (op.inputs, op.outputs):
        for operand in operands.named:
            if not operand.kind:
                faults.append("FusedOperands must stand last")
            if not re.fullmatch(r"|\[\w+\.\.\.\]|\[((\w+|\?)(, (\w+|\?))*)?\]", operand.shape):
                faults.append(f"the shape of '{operand.name}' can't be read")
            for condition in operand.when:
                if condition.test == "given":
                    if operands.has_fused:
                        faults.append(f"'{operand.name}' can't be told from a fused operand without an attribute")
                elif condition.attribute not in attributes:
                    faults.append(f"'{operand.name}' depends on '{condition.attribute}', which is no attribute")
                elif condition.value and not is_case(attributes[condition.attribute], condition.value):
                    faults.append(f"'{condition.value}' is no case of '{condition.attribute}'")
    return faults


def read_file(tblgen: str, path: Path) -> File:
    # Each file is loaded alone, because a record's location doesn't say in which folder its file lies.
    records = Records(tblgen, [path])

    def own(superclass: str) -> list[Record]:
        return [record for record in records.of_class(superclass) if record.file_name == path.name]

    file = File(
        path=path.relative_to(ROOT),
        includes=[Path(name) for name in re.findall(r'^include "(.*)"', path.read_text("utf-8"), re.MULTILINE)],
        enums=[read_enum(record) for record in own("EnumType")],
        ops=[read_op(record) for record in own("PlanOp")],
        sections=[Section(each["title"], each["place"], each.text("description")) for each in own("Section")],
    )
    for op in file.ops:
        for fault in faults_of(op):
            fail(f"{file.path}: {op.name}: {fault}")
    return file


def read_files(tblgen: str) -> list[File]:
    files = [read_file(tblgen, path) for path in sorted(OPS_FOLDER.rglob("*.td")) if path != CLASSES_FILE]
    names = [op.name for file in files for op in file.ops]
    for name in names:
        if names.count(name) > 1:
            fail(f"the plan op '{name}' is declared twice")
    return files
