"""Holds each family of ops to its own folders, as docs/internals/architecture.md says.

A file names a family if its path or its text, comments and includes too, holds the family's name or that of one of
its ops, in any case. A file that belongs to two families lies in a folder of each, as in ops/sparse/attention/.
"""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ("ir", "codegen", "plan", "runtime", "backends")
MOST_FILES = 3
LARGEST_FOLDER = 32

# Ops whose names are everyday words, such as kc.values, count only when they are spelt as ops.
NAMES = {
    # GemmOperand is what the shared main loops read, for every family. The grouped products are the experts' ops.
    "linear": r"\blinear/|(?<!grouped)(?<!grouped_)(gemm(?!_?operand)|matmul)|thin.?product",
    "ozaki": r"ozaki|residue",
    "attention": r"attention",
    "quantize": r"quanti[sz]",
    "sparse": r"ops/sparse/|sparse.?(attention|softmax)|sparse\.?format|fused.?sparse|sparse"
    r"|spmv|spmm|sddmm|kc\.(with_)?values|\b(with)?valuesop",
    "stencil": r"stencil",
    "convolution": r"convolution|\bconv\b|(conv|pool)op|kc\.pool|fused.?(conv|pool)",
    "experts": r"expert|grouped.?(gemm|matmul)|sort.?picks|kc\.(route|dispatch|combine)|\b(route|combine)op",
}

# A sparse matrix is also a type of value, beside tensors and scalars, in the IR, in a plan and in the C API. These
# files handle values of every type, so they may say "sparse". Naming one of the family's ops still counts.
HANDLE_EVERY_TYPE = {
    "codegen/include/kernelc/compiler.h",
    "codegen/lower_function.cpp",
    "codegen/sample_call.cpp",
    "ir/dialect/complex.hpp",
    "ir/dialect/dialect.cpp",
    "ir/dialect/dialect.hpp",
    "ir/dialect/signature.cpp",
    "ir/interfaces/size_rules.cpp",
    "ir/interfaces/sizes.hpp",
    "ir/lowering/lowerer.cpp",
    "ir/lowering/lowering.hpp",
    "ir/ops/core/complex/split.cpp",
    "ir/ops/core/reductions/softmax.td",
    "plan/json.cpp",
    "plan/plan.hpp",
    "plan/validate.cpp",
    "runtime/api/types.cpp",
    "runtime/api/types.hpp",
    "runtime/execute/binding.cpp",
    "runtime/execute/host_copies.cpp",
    "runtime/execute/host_value.cpp",
    "runtime/execute/host_value.hpp",
    "runtime/execute/instance.cpp",
    "runtime/include/kernelc/kernelc.h",
    "runtime/include/kernelc/kernelc.hpp",
    "runtime/schedule/values.hpp",
}


def files_in(*folders: str) -> list[Path]:
    found = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return sorted(path.relative_to(ROOT) for path in found if path.is_file() and "__pycache__" not in path.parts)


def names_in(path: Path, family: str) -> set[str]:
    text = f"{path}\n{(ROOT / path).read_text('utf-8')}"
    found = {match[0].lower() for match in re.finditer(NAMES[family], text, re.IGNORECASE)}
    return found - {"sparse"} if str(path) in HANDLE_EVERY_TYPE else found


@pytest.mark.parametrize("family", NAMES)
def test_few_files_name_a_family_outside_its_folders(family):
    naming = [path for path in files_in(*LAYERS) if names_in(path, family)]
    assert {path.parts[0] for path in naming if family in path.parts} >= {"ir", "plan", "backends"}
    outside = {str(path): names_in(path, family) for path in naming if family not in path.parts}
    assert len(outside) <= MOST_FILES, "\n".join(f"{path}: {names}" for path, names in outside.items())


def test_every_family_is_counted():
    assert {path.name for path in (ROOT / "ir/ops").iterdir() if path.is_dir()} == {"core", *NAMES}


def test_each_file_that_may_say_sparse_needs_to():
    assert {name for name in HANDLE_EVERY_TYPE if "sparse" not in (ROOT / name).read_text("utf-8").lower()} == set()


def test_codegen_names_no_op():
    """It reaches ops through ir/interfaces/, and quantize/ asks its family which recipes a product may take."""
    spelt = re.compile(
        r'#include "ir/ops/(?!quantize/gemm_operands).*|\b(?:ir|arith|math|scf|tensor)::\w+Op\b|"kc\.\w+"'
    )
    interfaces = {
        f"ir::{name}"
        for path in files_in("ir/interfaces", "ir/cost")
        for name in re.findall(
            r'(?:Interface<"|^(?:class|struct) )(\w+Op)\b', (ROOT / path).read_text("utf-8"), re.M
        )
    }
    found = {
        (str(path), name)
        for path in files_in("codegen")
        for name in spelt.findall(re.sub(r"//.*|/\*.*\*/", "", (ROOT / path).read_text("utf-8")))
    }
    assert {(path, name) for path, name in found if name not in interfaces} == set()


def test_no_folder_is_a_flat_heap():
    sizes = Counter(
        str(path.parent) for path in files_in(*LAYERS, "numerics", "bindings", "tools", "tests", "bench")
    )
    assert {folder: size for folder, size in sizes.items() if size > LARGEST_FOLDER} == {}
