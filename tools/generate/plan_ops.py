"""Generates C++, or the reference, from the declarations of plan ops in plan/ops/."""

import argparse
from pathlib import Path

import plan_reference
import plan_structs
from plan_schema import read_files
from records import fail, write_if_changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tblgen", required=True, help="the path of llvm-tblgen")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--cxx", type=Path, metavar="FOLDER", help="write the C++ below this folder")
    action.add_argument("--reference", action="store_true", help="rewrite the reference")
    action.add_argument("--check-reference", action="store_true", help="fail if the reference is out of date")
    arguments = parser.parse_args()

    files = read_files(arguments.tblgen)
    if arguments.cxx:
        for path, text in plan_structs.generate(files).items():
            write_if_changed(arguments.cxx / path, text)
    elif arguments.reference:
        write_if_changed(plan_reference.PAGE, plan_reference.generate(files))
    elif plan_reference.PAGE.read_text("utf-8") != plan_reference.generate(files):
        fail(f"{plan_reference.PAGE} is out of date: run `make reference`")


if __name__ == "__main__":
    main()
