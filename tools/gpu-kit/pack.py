"""Packs a relocatable folder that tests and times kernelc on a GPU machine with no build tools and no network."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LARGEST_KIT = 48 * 2**20
HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# These travel compressed, and `run` unpacks them.
TEST_PROGRAMS = (
    "gemm_test",
    "cuda_kernels_test",
    "cuda_embedding_test",
    "casts_test",
    "patterns_test",
    "kernelc-bench-gpu",
)
# The C and C++ runtimes must match the machine's driver and loader, and the toolkit's libraries are too large.
LEFT_TO_THE_MACHINE = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cu\w+|nv\w+)\.so")


def needed_libraries(binaries: list[Path]) -> dict[str, Path]:
    """The shared libraries to carry, by the names that the loader asks for."""
    listing = subprocess.run(["ldd", *binaries], check=True, capture_output=True, text=True).stdout
    found = re.findall(r"^\s*(lib\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not LEFT_TO_THE_MACHINE.match(name)}


def copy_binary(source: Path, target: Path, kit: Path) -> None:
    """The copy finds the kit's libraries by itself, so that it can be imported or preloaded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)
    libraries = os.path.relpath(kit / "lib", target.parent)
    subprocess.run(["patchelf", "--set-rpath", f"$ORIGIN/{libraries}", target], check=True)


def copy_files(source: Path, target: Path) -> None:
    """Copies a tree without its permissions, since a read-only one could not be replaced by the next kit."""
    for file in source.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def pack_binaries(build: Path, kit: Path) -> None:
    modules = [*build.glob("python/kernelc/_native.*.so"), *build.glob("kit-python/_native.*.so")]
    in_place = [
        *(build / "bin" / name for name in ("kernelc", *TEST_PROGRAMS)),
        *build.glob("lib/kernelc/plugins/*.so"),
        *(build / "lib" / name for name in ("libptxsim.so", "libkernelc_blas.so")),
        build / "lib/leaves_test",
    ]
    sources = {kit / binary.relative_to(build): binary for binary in in_place}
    sources |= {kit / "python/kernelc" / module.name: module for module in modules}
    # A rehearsal's model of cuBLAS.
    sources[kit / "lib/ptxsim/libidle_cublas.so"] = build / "tests/blas/libidle_cublas.so"
    sources |= {kit / "lib" / name: path for name, path in needed_libraries(list(sources.values())).items()}
    copy_files(build / "lib/kernelc", kit / "lib/kernelc")
    for target, source in sources.items():
        copy_binary(source, target, kit)
    (kit / "lib/ptxsim/libcuda.so.1").symlink_to("../libptxsim.so")


def pack_python(build: Path, kit: Path) -> None:
    """The package's own installed tree is the kit."""
    package = kit / "python/kernelc"
    copy_files(ROOT / "bindings/python/kernelc", package)
    shutil.copyfile(build / "python/kernelc/ir/_ops.py", package / "ir/_ops.py")
    (package / "sdk").mkdir()
    for folder in ("bin", "lib"):
        (package / "sdk" / folder).symlink_to(f"../../../{folder}")


def pack_archive(shared: Path, kit: Path) -> None:
    """The test programs and the shared folder, most of which is matrices as text."""
    with tempfile.TemporaryDirectory() as chosen:
        for folder in ("acceptance", "data", "released"):
            copy_files(shared / folder, Path(chosen, "shared", folder))
        Path(chosen, "bin").mkdir()
        for name in TEST_PROGRAMS:
            shutil.move(kit / "bin" / name, Path(chosen, "bin"))
        shutil.make_archive(str(kit / "tests"), "gztar", chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument(
        "shared", type=Path, help="its acceptance/, data/ and released/ are packed if they are there"
    )
    parser.add_argument("kit", type=Path, help="the folder to make; it is replaced")
    arguments = parser.parse_args()
    build, kit = arguments.build, arguments.kit
    if not (build / "bin/kernelc-bench-gpu").exists():
        sys.exit("error: a GPU kit must be built with the CUDA Toolkit, cuBLAS and cuSOLVER included")

    if kit.exists():
        shutil.rmtree(kit)
    pack_binaries(build, kit)
    pack_python(build, kit)
    for script in ("run", "simulate", "summary.py"):
        shutil.copy(HERE / script, kit)
    copy_files(HERE / "suites", kit / "suites")
    for folder in ("bench", "examples", "tests/ops", "tests/frameworks"):
        copy_files(ROOT / folder, kit / folder)
    pack_archive(arguments.shared, kit)

    size = sum(file.stat().st_size for file in kit.rglob("*") if file.is_file() and not file.is_symlink())
    if size >= LARGEST_KIT:
        sys.exit(f"error: {kit} takes {size / 2**20:.1f} MiB, and must stay under {LARGEST_KIT // 2**20}")
    print(f"{kit}: {size / 2**20:.1f} MiB. Copy it to the GPU machine, and run its `run`.")


if __name__ == "__main__":
    main()
