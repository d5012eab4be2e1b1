"""Packs a relocatable folder that tests and times kernelc on a GPU machine with no build tools and no network."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

LARGEST_KIT = 40 * 2**20
HERE = Path(__file__).parent
PROGRAMS = ("kernelc", "gemm_test", "kernelc-bench-gpu")
# The C and C++ runtimes must match the machine's driver and loader, and the toolkit's libraries are too large.
LEFT_TO_THE_MACHINE = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cu\w+|nv\w+)\.so")

# A wrapper keeps the kit's libraries away from Python and the other tools that run beside it.
WRAPPER = """#!/bin/sh
kit=$(dirname "$(readlink -f "$0")")/..
LD_LIBRARY_PATH=$kit/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}} exec "$kit/libexec/{name}" "$@"
"""


def needed_libraries(binaries: list[Path]) -> dict[str, Path]:
    """The shared libraries to carry, by the names that the loader asks for."""
    listing = subprocess.run(["ldd", *binaries], check=True, capture_output=True, text=True).stdout
    found = re.findall(r"^\s*(lib\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not LEFT_TO_THE_MACHINE.match(name)}


def copy_binary(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)


def copy_files(source: Path, target: Path) -> None:
    """Copies a tree without its permissions, since a read-only one could not be replaced by the next kit."""
    for file in source.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def pack_binaries(build: Path, kit: Path) -> None:
    programs = [build / "bin" / name for name in PROGRAMS]
    plugins = sorted((build / "lib/kernelc/plugins").glob("*.so"))
    loaded_at_run_time = [*plugins, build / "lib/libptxsim.so"]
    copy_files(build / "lib/kernelc", kit / "lib/kernelc")
    for library in loaded_at_run_time:
        copy_binary(library, kit / library.relative_to(build))
    for name, library in needed_libraries(programs + loaded_at_run_time).items():
        copy_binary(library, kit / "lib" / name)
    (kit / "bin").mkdir()
    for program in programs:
        copy_binary(program, kit / "libexec" / program.name)
        wrapper = kit / "bin" / program.name
        wrapper.write_text(WRAPPER.format(name=program.name))
        wrapper.chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("shared", type=Path, help="holds acceptance/ and data/, which are packed if they are there")
    parser.add_argument("kit", type=Path, help="the folder to make; it is replaced")
    arguments = parser.parse_args()
    build, kit = arguments.build, arguments.kit
    if not (build / "bin/kernelc-bench-gpu").exists():
        sys.exit("error: a GPU kit must be built with the CUDA Toolkit, cuBLAS included")

    if kit.exists():
        shutil.rmtree(kit)
    pack_binaries(build, kit)
    shutil.copy(HERE / "run", kit)
    copy_files(HERE / "suites", kit / "suites")
    for folder in ("bench", "examples", "tests/ops"):
        copy_files(HERE.parents[1] / folder, kit / folder)
    for folder in ("acceptance", "data"):
        copy_files(arguments.shared / folder, kit / "shared" / folder)

    size = sum(file.stat().st_size for file in kit.rglob("*") if file.is_file())
    if size >= LARGEST_KIT:
        sys.exit(f"error: {kit} takes {size / 2**20:.1f} MiB, and must stay under {LARGEST_KIT // 2**20}")
    print(f"{kit}: {size / 2**20:.1f} MiB. Copy it to the GPU machine, and run its `run`.")


if __name__ == "__main__":
    main()
