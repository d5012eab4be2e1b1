"""Writes the C++ of plan ops: a header of structs for each .td file, their schemas, and the list of all ops."""

import re
from pathlib import Path

from plan_schema import CLASSES_FILE, NO_BOUND, Attribute, EnumType, File, Op, Operand, Operands
from records import ROOT, fail

NAMESPACE = "kernelc::plan::ops"
# A Launch has these already.
LAUNCH_MEMBERS = {
    "size",
    "op",
    "inputs",
    "outputs",
    "parameters",
    "scratch",
    "counters",
    "stream",
    "variant",
    "sizes",
}
CXX_TYPES = {"bool": "bool", "integer": "int64_t", "real": "double", "integers": "std::vector<int64_t>"}
TESTS = {"given": "kGiven", "set": "kSet", "==": "kEquals", "!=": "kDiffers"}


def header_of(path: Path) -> Path:
    return path.with_suffix(".gen.hpp")


def constant(name: str) -> str:
    return "k" + "".join(word.capitalize() for word in re.split(r"[._]", name))


def indented(lines: list[str]) -> list[str]:
    return ["  " + line if line else "" for line in lines]


def in_namespace(origin: str, includes: list[str], lines: list[str]) -> str:
    head = [f"// Generated from {origin}.", *includes, "", f"namespace {NAMESPACE} {{", ""]
    return "\n".join([*head, *lines, f"}}  // namespace {NAMESPACE}", ""])


def sides_of(op: Op) -> list[tuple[str, Operands]]:
    return [("input", op.inputs), ("output", op.outputs)]


def members_of(op: Op) -> list[Attribute]:
    return [attribute for attribute in op.attributes if attribute.kind != "expression"]


# ---- Headers ----


def enum_lines(enum: EnumType) -> list[str]:
    return [f"enum class {enum.name} {{ {', '.join(constant(case.name) for case in enum.cases)} }};", ""]


def value_type(attribute: Attribute) -> str:
    return attribute.enum.name if attribute.enum else CXX_TYPES[attribute.kind]


def member_line(attribute: Attribute) -> str:
    kind = value_type(attribute)
    return f"{f'std::optional<{kind}>' if attribute.optional else kind} {attribute.member}{{}};"


def size_sources(op: Op) -> dict[str, tuple[Operand, int | None]]:
    """For each named size, the operand and the axis that give it. A whole shape has no axis."""
    sources: dict[str, tuple[Operand, int | None]] = {}
    for operand in sorted(op.operands, key=lambda each: bool(each.when)):
        named: list[tuple[int | None, str]] = [*enumerate(operand.axes or [])]
        for axis, name in [(None, operand.whole_shape)] if operand.whole_shape else named:
            if not name.isidentifier() or name in sources:
                continue
            if operand.when:
                fail(f"{op.name}: only an optional operand has the size '{name}', so write ? in its place")
            sources[name] = (operand, axis)
    return sources


def launch_lines(op: Op) -> list[str]:
    names = [operand.name for operand in op.operands] + [name for name, _ in op.parameters]
    for name in names:
        if name in LAUNCH_MEMBERS or names.count(name) > 1:
            fail(f"{op.name}: a launch already has a member named '{name}'")
    members = [f"const kc_operand{'*' if each.when else '&'} {each.name};" for each in op.operands]
    members += [f"int64_t {name};" for name, _ in op.parameters]
    sizes = [
        f"{'std::span<const int64_t>' if axis is None else 'int64_t'} {name};"
        for name, (_, axis) in size_sources(op).items()
    ]
    return [
        "// An optional operand is null if it is absent.",
        "struct Launch : kc_launch {",
        *indented(["struct Sizes {", *indented(sizes), "};", *members, "Sizes sizes;"]),
        "};",
    ]


def size_checks(op: Op, operand: Operand) -> list[str]:
    sources = size_sources(op)
    tensor = f"{'*' if operand.when else ''}launch.{operand.name}"
    checks = []
    if operand.whole_shape and sources[operand.whole_shape][0] is not operand:
        checks.append(f'require_shape(kName, "{operand.name}", {tensor}, launch.sizes.{operand.whole_shape});')
    for axis, name in enumerate(operand.axes or []):
        if name != "?" and sources.get(name) != (operand, axis):
            size = name if name.isdigit() else f"launch.sizes.{name}"
            checks.append(f'require_size(kName, "{operand.name}", {tensor}, {axis}, {size});')
    return (
        [f"if (launch.{operand.name} != nullptr) {{", *indented(checks), "}"] if operand.when and checks else checks
    )


def name_operands_lines(op: Op) -> list[str]:
    values = ["whole_launch(given)"]
    for side, operands in sides_of(op):
        for index, operand in enumerate(operands.named):
            found = f"given.{side}s[{side}_places_[{index}]]"
            values.append(f"has_{operand.name} ? {found} : nullptr" if operand.when else f"*{found}")
    for index in range(len(op.parameters)):
        found = f"given.parameters[{index}]"
        values.append(found if index < op.required_parameters else f"given.parameter_count > {index} ? {found} : 0")
    body = [f"require_parameters(kName, given, {op.required_parameters});"] if op.required_parameters else []
    body += ["Launch launch{", *indented([f"{value}," for value in values]), "  {}};"]
    for name, (operand, axis) in size_sources(op).items():
        size = f"shape_of(launch.{operand.name})" if axis is None else f"launch.{operand.name}.shape[{axis}]"
        body.append(f"launch.sizes.{name} = {size};")
    for operand in op.operands:
        body += size_checks(op, operand)
    return [
        "// Throws plugin::Failure unless the operands have their declared shapes.",
        "Launch name_operands(const kc_launch& given) const {",
        *indented([*body, "return launch;"]),
        "}",
    ]


def struct_lines(op: Op) -> list[str]:
    public = [
        f'static constexpr std::string_view kName = "{op.name}";',
        "",
        *launch_lines(op),
        "",
        "// That of an absent operand is all zeros.",
        "struct Types {",
        *indented([f"kc_operand_type {operand.name};" for operand in op.operands]),
        "};",
        "",
        "// Throws plugin::Failure unless the op agrees with its declaration.",
        f"explicit {op.struct}(const plugin::Op& op);",
        "",
        *name_operands_lines(op),
        "",
        *map(member_line, members_of(op)),
        "Types types{};",
        *(f"bool has_{operand.name} = false;" for operand in op.operands if operand.when),
        "// How many named operands it has. Those of its fused expressions follow.",
        "int own_inputs = 0;",
        "int own_outputs = 0;",
    ]
    private = [
        f"std::array<int, {len(operands.named)}> {side}_places_{{}};"
        for side, operands in sides_of(op)
        if operands.named
    ]
    return [
        f"// {op.summary}.",
        f"struct {op.struct} {{",
        *indented(public),
        *(["", " private:", *indented(private)] if private else []),
        "};",
        "",
    ]


def header(file: File) -> str:
    included = [header_of(path) for path in file.includes if ROOT / path != CLASSES_FILE]
    includes = ["#pragma once", "", *(f'#include "{path}"' for path in (*included, "plan/ops/op_reader.hpp"))]
    lines = [line for enum in file.enums for line in enum_lines(enum)]
    return in_namespace(str(file.path), includes, lines + [line for op in file.ops for line in struct_lines(op)])


# ---- Schemas and readers ----


class Tables:
    """The constant arrays that an op's schema points into."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.lines: list[str] = []
        self.count = 0

    def span(self, element_type: str, items: list[str]) -> str:
        if not items:
            return "{}"
        self.count += 1
        name = f"k{self.prefix}List{self.count}"
        self.lines += [f"constexpr {element_type} {name}[] = {{", *indented([f"{item}," for item in items]), "};"]
        return name

    def strings(self, items: list[str]) -> str:
        return self.span("std::string_view", [f'"{item}"' for item in items])


def default_of(attribute: Attribute) -> str:
    if not attribute.default:
        return "std::nullopt"
    if attribute.enum:
        value = f'.kind = KC_ATTRIBUTE_TEXT, .text = "{attribute.default}"'
    elif attribute.kind == "real":
        value = f".kind = KC_ATTRIBUTE_REAL, .real = {float(attribute.default)}"
    else:
        value = f".kind = KC_ATTRIBUTE_INTEGER, .integer = {int(attribute.default)}"
    return f'kc_attribute{{.size = sizeof(kc_attribute), .name = "{attribute.name}", {value}}}'


def attribute_schema(attribute: Attribute, tables: Tables) -> str:
    cases = [
        f'{{"{case.name}", {case.since}, {str(case in attribute.allowed).lower()}}}'
        for case in (attribute.enum.cases if attribute.enum else [])
    ]
    least, most = (0, 1) if attribute.kind == "bool" else (attribute.least, attribute.most)
    fields = [
        f'"{attribute.name}"',
        f"AttributeKind::{constant(attribute.kind)}",
        str(attribute.since),
        str(not (attribute.optional or attribute.default)).lower(),
        default_of(attribute),
        "INT64_MIN" if least == -NO_BOUND else str(least),
        str(most),
        tables.span("EnumCase", cases),
    ]
    return f"{{{', '.join(fields)}}}"


def operand_schema(operand: Operand, tables: Tables) -> str:
    conditions = [f'{{Condition::{TESTS[each.test]}, "{each.attribute}", "{each.value}"}}' for each in operand.when]
    fields = [
        f'"{operand.name}"',
        f"KC_OPERAND_{operand.kind}",
        "kAnyRank" if operand.axes is None else str(len(operand.axes)),
        f'"{operand.whole_shape or ""}"',
        tables.strings(operand.types),
        tables.span("Condition", conditions),
    ]
    return f"{{{', '.join(fields)}}}"


def schema_lines(op: Op) -> list[str]:
    tables = Tables(op.struct)
    fields = [f'"{op.name}"', str(op.since), tables.strings(op.sources)]
    for _, operands in sides_of(op):
        named = tables.span("OperandSchema", [operand_schema(operand, tables) for operand in operands.named])
        fields.append(f"{{{named}, {str(operands.has_fused).lower()}}}")
    fields.append(tables.span("AttributeSchema", [attribute_schema(each, tables) for each in op.attributes]))
    return [*tables.lines, f"constexpr OpSchema k{op.struct}Schema{{{', '.join(fields)}}};", ""]


def reader_lines(op: Op) -> list[str]:
    body = [f"const OpReader reader(k{op.struct}Schema, op);"]
    for attribute in members_of(op):
        guard = f'if (op.has("{attribute.name}")) ' if attribute.optional else ""
        body.append(f'{guard}{attribute.member} = reader.value<{value_type(attribute)}>("{attribute.name}");')
    for side, operands in sides_of(op):
        body.append(f"own_{side}s = reader.{side}s().own;")
        for index, operand in enumerate(operands.named):
            place = f"{side}_places_[{index}]"
            body.append(f"{place} = reader.{side}s().places[{index}];")
            if operand.when:
                body.append(f"has_{operand.name} = {place} != kAbsent;")
            guard = f"if (has_{operand.name}) " if operand.when else ""
            body.append(f"{guard}types.{operand.name} = *op.{side}s()[{place}];")
    return [f"{op.struct}::{op.struct}(const plugin::Op& op) {{", *indented(body), "}", ""]


def redefinition_lines(ops: list[Op]) -> list[str]:
    rows = [
        f'  {{"{op.name}", "{each.name}", {each.redefined}}},'
        for op in ops
        for each in op.attributes
        if each.redefined
    ]
    body = ["static constexpr Redefinition kRows[] = {", *rows, "};", "return kRows;"] if rows else ["return {};"]
    return ["std::span<const Redefinition> redefinitions() {", *indented(body), "}", ""]


def source(files: list[File]) -> str:
    ops = [op for file in files for op in file.ops]
    lines = ["namespace {", "", *(line for op in ops for line in schema_lines(op))]
    lines += ["constexpr OpSchema kSchemas[] = {", *(f"  k{op.struct}Schema," for op in ops), "};", ""]
    lines += ["}  // namespace", "", "std::span<const OpSchema> schemas() { return kSchemas; }", ""]
    lines += redefinition_lines(ops)
    lines += [line for op in ops for line in reader_lines(op)]
    headers = [Path("plan/ops/redefinitions.hpp"), *(header_of(file.path) for file in files)]
    return in_namespace("plan/ops/", [f'#include "{path}"' for path in headers], lines)


def op_list(files: list[File]) -> str:
    rows = [f'  X({op.name.replace(".", "_")}, "{op.name}")' for file in files for op in file.ops]
    comment = "// Generated from plan/ops/. For each op, its name as an identifier and as a plan spells it."
    return "\n".join([comment, "#pragma once", "", " \\\n".join(["#define KC_PLAN_OPS(X)", *rows]), ""])


def generate(files: list[File]) -> dict[Path, str]:
    """Each file's text, by the path under which it is included."""
    return {
        **{header_of(file.path): header(file) for file in files},
        Path("plan/ops/ops.gen.cpp"): source(files),
        Path("plan/ops/op_list.gen.hpp"): op_list(files),
    }
