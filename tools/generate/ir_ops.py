"""Completes what mlir-tblgen generates for one .td file of ir/.

NAME.td.hpp holds the file's enums and its op classes. NAME.td.cpp holds the classes' definitions, each op's schema
(ir/dialect/schema.hpp), and the code that registers the op.
"""

import argparse
import re
from pathlib import Path

from records import ROOT, Record, Records, fail, write_if_changed


def camel_case(name: str) -> str:
    return "".join(part[0].upper() + part[1:] for part in name.split("_"))


def included_by(file: Path) -> set[Path]:
    """The files of this repository that it includes, directly or not."""
    direct = {ROOT / name for name in re.findall(r'^include "(ir/.+)"', file.read_text("utf-8"), re.MULTILINE)}
    return direct.union(*map(included_by, direct))


def enum_definition(enum: Record) -> str:
    name = enum["enumName"]
    enumerators = ", ".join(f"k{camel_case(case['spelling'])}" for case in enum["cases"])
    cases = ", ".join(f'{{"{case["spelling"]}", {case["since"]}}}' for case in enum["cases"])
    return (
        f"enum class {name} {{ {enumerators} }};\n"
        f"inline constexpr EnumCase k{name}Cases[] = {{{cases}}};\n"
        f"constexpr std::span<const EnumCase> cases_of({name}) {{ return k{name}Cases; }}\n"
    )


def header(file: Path, records: Records) -> str:
    name = file.relative_to(ROOT)
    enums = records.of_class("KC_Enum")
    has_ops = bool(records.of_class("Op"))
    headers = ["ir/interfaces/op_interfaces.hpp" if has_ops else "ir/dialect/enums.hpp"]
    files_with_enums = {enum.file_name for enum in enums}
    headers += sorted(
        f"{each.relative_to(ROOT)}.hpp" for each in included_by(file) if each.name in files_with_enums
    )
    headers += sorted({each["header"] for each in records.of_class("KC_DeclaredIn")})
    text = f"// Generated from {name}.\n#pragma once\n\n" + "".join(f'#include "{each}"\n' for each in headers)
    definitions = "\n".join(enum_definition(enum) for enum in enums if enum.file_name == file.name)
    text += f"\nnamespace kernelc::ir {{\n{definitions}}}\n"
    return text + f'\n#define GET_OP_CLASSES\n#include "{name}.decls.inc"\n' if has_ops else text


def case_table(kind: Record) -> str:
    """An enum's table is in its header. A list of names may declare `cases` too."""
    if kind.is_a("KC_Enum") or not kind.get("cases"):
        return str(kind["caseTable"])
    rows = ", ".join(f'{{"{each["spelling"]}", {each["since"]}}}' for each in kind["cases"])
    return f"[] {{ static constexpr EnumCase kCases[] = {{{rows}}}; return std::span(kCases); }}()"


def attribute_schema(op_class: str, name: str, argument: Record) -> str:
    """Empty for an operand, or an attribute of one of MLIR's own kinds: those are left to MLIR."""
    since = 0
    if argument.is_a("OpVariable"):
        since = max((each["since"] for each in argument["decorators"] if each.is_a("KC_Since")), default=0)
        argument = argument["constraint"]
    kind = argument
    while kind.get("baseAttr"):
        kind = kind["baseAttr"]
    if not kind.is_a("KC_Attr"):
        return ""
    value = f"mlir::cast<{op_class}>(op).get{camel_case(name)}()"
    read = f"described({value})"
    if since > 0 and argument.is_a("KC_Default"):
        read = f"{value} == {kind['returnType']}({argument['defaultValue']}) ? std::nullopt : {read}"
    is_required = "false" if argument["isOptional"] else "true"
    fallback = argument.get("fallback") or ""
    return (
        f'    {{"{name}", R"({kind["summary"]})", {is_required}, "{fallback}", {since}, {case_table(kind)},\n'
        f"     []([[maybe_unused]] mlir::Attribute value) {{ return {kind['check']}; }},\n"
        f"     [](mlir::Operation* op) {{ return {read}; }}}},\n"
    )


def op_definition(op: Record) -> str:
    if not any(trait.is_a("KC_Fate") for trait in op["traits"]):
        fail(f"{op.file_name}:{op.line}: {op.name} needs KC_Lower, KC_Decompose, KC_ToFused or KC_HandledBy")
    op_class = op.name.partition("_")[2]
    attributes = "".join(attribute_schema(op_class, name, each) for each, name in op["arguments"].arguments)
    return (
        f"const OpSchema& {op_class}::schema() {{\n"
        f'  static const OpSchema schema{{"{op["writtenAs"]}", {op["since"]}, {{\n{attributes}  }}}};\n'
        f"  return schema;\n}}\n"
        f"static const Registration<OpLoader> kLoad{op_class}(add_op<{op_class}>);\n"
    )


def source(file: Path, records: Records) -> str:
    name = file.relative_to(ROOT)
    text = f"// Generated from {name}.\n"
    ops = records.of_class("Op")
    if not ops:
        return text
    text += f'#include "{name}.hpp"\n\n#define GET_OP_CLASSES\n#include "{name}.defs.inc"\n'
    return text + "\nnamespace kernelc::ir {\n" + "\n".join(map(op_definition, ops)) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--tblgen", required=True, help="the path of llvm-tblgen")
    parser.add_argument(
        "-I", dest="folders", type=Path, action="append", default=[], help="a folder with MLIR's .td files"
    )
    parser.add_argument("--output", required=True, help="the path of what is written, but for .hpp and .cpp")
    arguments = parser.parse_args()

    file = arguments.file.resolve()
    records = Records(arguments.tblgen, [file], arguments.folders)
    for op in records.of_class("Op"):
        if op.file_name != file.name:
            fail(
                f"{file.name} includes {op.file_name}, which defines ops; move what they share to a file of its own"
            )
    write_if_changed(Path(f"{arguments.output}.hpp"), header(file, records))
    write_if_changed(Path(f"{arguments.output}.cpp"), source(file, records))


if __name__ == "__main__":
    main()
