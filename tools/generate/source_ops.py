"""Generates the Python builder's methods, or the reference, from the declarations of kc ops in ir/ops/."""

import argparse
from pathlib import Path

import source_methods
import source_reference
from records import fail, write_if_changed
from source_schema import read_ops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tblgen", required=True, help="the path of llvm-tblgen")
    parser.add_argument(
        "-I", dest="include_dirs", type=Path, action="append", help="a folder with MLIR's .td files"
    )
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--python", type=Path, metavar="FILE", help="write the builder's methods to this file")
    action.add_argument("--reference", action="store_true", help="rewrite the reference")
    action.add_argument("--check-reference", action="store_true", help="fail if the reference is out of date")
    arguments = parser.parse_args()

    ops = read_ops(arguments.tblgen, arguments.include_dirs or [])
    if arguments.python:
        write_if_changed(arguments.python, source_methods.generate(ops))
    elif arguments.reference:
        write_if_changed(source_reference.PAGE, source_reference.generate(ops))
    elif source_reference.PAGE.read_text("utf-8") != source_reference.generate(ops):
        fail(f"{source_reference.PAGE} is out of date: run `make reference`")


if __name__ == "__main__":
    main()
