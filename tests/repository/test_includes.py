"""Holds each folder to what docs/internals/architecture.md says that it may use."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ABI = ("kernelc/plugin.", "kernelc/elements.", "kernelc/opcodes.")
PUBLIC = ("kernelc/kernelc.", "kernelc/compiler.")
MLIR = ("mlir/", "llvm/")
MAY_USE = {
    "numerics": (),
    "plugins": ABI,
    "plan": ABI,
    "runtime": ("plan/", "plugins/", *ABI, "kernelc/kernelc.", "kernelc/frontend."),
    "ir": ("numerics/", "plan/", *ABI, *MLIR),
    "codegen": ("ir/", "plan/", "kernelc/frontend.", *PUBLIC, *ABI, *MLIR),
    "backends/common": ("numerics/", "plan/ops/", *ABI),
    "backends/cpu": ("numerics/", "plan/ops/", "backends/common/", *ABI),
    "backends/cuda": ("numerics/", "plan/ops/", "backends/common/", *ABI),
    "tools/kernelc": ("numerics/", "runtime/bundle/pending_file.", *ABI, *PUBLIC),
    "tools/kernelc-opt": ("ir/", *MLIR),
    "tools/ptxsim": (),
    "bindings/blas": ("kernelc/frontend.", *PUBLIC),
    "bindings/python": (*PUBLIC, "kernelc/elements."),
    "examples": (*ABI, *PUBLIC),
}
FREE = ("tests", "bench")
WATCHED = (*{folder.split("/")[0] + "/" for folder in (*MAY_USE, *FREE)}, "kernelc/", "..", *MLIR)


def sources(folder):
    return [
        path for path in (ROOT / folder).rglob("*") if path.suffix in (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")
    ]


def includes(folder):
    return {
        (str(path.relative_to(ROOT)), name)
        for path in sources(folder)
        for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE)
    }


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_it_may(folder):
    assert sources(folder)
    allowed = (folder + "/", *MAY_USE[folder])
    assert {
        pair for pair in includes(folder) if pair[1].startswith(WATCHED) and not pair[1].startswith(allowed)
    } == set()


def test_every_source_file_is_in_one_of_those_folders():
    tops = [path.name for path in ROOT.iterdir() if not path.name.startswith((".", "build", *FREE))]
    assert {path for top in tops for path in sources(top)} == {
        path for folder in MAY_USE for path in sources(folder)
    }


@pytest.mark.parametrize("folder", ["numerics", "backends/cuda/device", "backends/cuda/ops"])
def test_what_nvrtc_compiles_includes_no_toolkit_header(folder):
    assert {pair for pair in includes(folder) if pair[1].startswith(("cuda", "cub/", "thrust/", "mma.h"))} == set()
