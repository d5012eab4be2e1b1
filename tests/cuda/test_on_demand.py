"""In process, a call compiles only the kernels that it selects."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.simulator

SQUARE, THIN = ["random:40x40", "random:40x40"], ["random:600x600", "random:600x1"]
SCRIPT = """
import os, pathlib
import numpy as np, pytest, kernelc

gemm = kernelc.compile("gemm.ir", backend="sim:sm_80")

def entries():
    return sum(path.is_file() for path in pathlib.Path(os.environ["KERNELC_CACHE_DIR"]).rglob("*"))

def operands(rows, columns):
    return [kernelc.to_device(np.ones(shape), "sim:sm_80") for shape in [(rows, rows), (rows, columns)]]

def multiply(function, rows, columns):
    return function(*operands(rows, columns)).numpy().tolist() == [[rows] * columns] * rows
"""


def compiled_by(done):
    return [
        name for names in re.findall(r"compiling \w+ with \S+: (.*)", done.stderr) for name in names.split(", ")
    ]


def in_python(kernelc, script):
    kernelc.gemm('fp64 = "native"')
    subprocess.run([sys.executable, "-Bc", SCRIPT + script], check=True)


def test_a_run_compiles_what_its_shapes_select_and_a_bundle_holds_the_rest(kernelc, cold_cache):
    model, flags = kernelc.gemm('fp64 = "native"'), ["--backend=sim:sm_80", "-v"]
    (square,) = compiled_by(kernelc("run", model, *SQUARE, "--check", "-o", "run.npy", *flags))
    assert square.startswith("native_gemm")
    assert compiled_by(kernelc("run", model, *SQUARE, *flags)) == []
    (thin,) = compiled_by(kernelc("run", model, *THIN, "--check", *flags))
    assert thin.startswith("thin_product")

    kernelc("compile", model, "--arch=sm_80")
    with zipfile.ZipFile("gemm.kcb") as bundle:
        index = bundle.read("sm_80/files/index.txt").decode()
    assert len(re.findall("::native_gemm<", index)) == 2
    assert np.array_equal(kernelc.result("gemm.kcb", *SQUARE, *flags), np.load("run.npy"))


def test_after_prepare_no_smaller_shape_compiles(kernelc, cold_cache):
    script = """
assert entries() == 0
assert multiply(gemm, 40, 40) and entries() == 1
prepared = gemm.prepare(*operands(600, 600))
after_prepare = entries()
assert multiply(prepared, 600, 1) and multiply(prepared, 256, 256) and entries() == after_prepare > 1
"""
    in_python(kernelc, script)


def test_threads_may_make_the_first_calls_together(kernelc, cold_cache):
    script = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    assert all(pool.map(lambda sizes: multiply(gemm, *sizes), [(40, 40), (600, 1)] * 2))
"""
    in_python(kernelc, script)


def test_a_program_without_its_kernels_cannot_be_saved(kernelc):
    script = """
with pytest.raises(kernelc.Error, match="compiled with on_demand, so it holds no kernels for sm_80"):
    gemm._code.origin.program_for(["sm_80"], on_demand=True).save()
"""
    in_python(kernelc, script)
