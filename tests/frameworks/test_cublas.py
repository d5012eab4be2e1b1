"""The BLAS stand-in, preloaded before the real cuBLAS. A rehearsal has a model that multiplies nothing."""

import ctypes.util
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc

LIBRARIES = kernelc.sdk_path() / "lib"


@pytest.fixture
def cublas(rehearsal, backend):
    if not backend.startswith("cuda"):
        pytest.skip("the client opens libcuda.so.1")
    if rehearsal:
        return LIBRARIES / "ptxsim/libidle_cublas.so"
    folders = os.environ.get("KERNELC_KIT_CUDA_LIBRARIES", "/usr/local/cuda/lib64").split(":")
    found = [library for folder in folders for library in sorted(Path(folder).glob("libcublas.so*"))]
    return found[0] if found else ctypes.util.find_library("cublas") or pytest.skip("there is no cuBLAS")


@pytest.fixture
def multiply(tmp_path, ordinal):
    # LD_PRELOAD can't hold a path with a space, which the kit's may have.
    (tmp_path / "lib").symlink_to(LIBRARIES)
    preloaded = {"LD_PRELOAD": str(tmp_path / "lib/libkernelc_blas.so"), "KERNELC_BLAS_SUMMARY": "1"}

    def run(way, a, b, *words, **settings):
        """The product, and how many calls were taken, passed on and failed."""
        np.save(tmp_path / "a.npy", a)
        np.save(tmp_path / "b.npy", b)
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name("cublas_client.py"), way, str(ordinal), *words],
            cwd=tmp_path,
            env=os.environ | preloaded | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        counts = re.search(r"cublas[DZ]gemm: (\d+) taken, (\d+) passed on, (\d+) failed", done.stderr)
        assert done.returncode == 0 and counts, done.stderr
        return np.load(tmp_path / "c.npy"), tuple(map(int, counts.groups()))

    return run


def cancelling(integers):
    """Factors and their product. Two huge terms cancel, so cuBLAS's own sums would lose the others."""
    a, b = integers(150, 70), integers(70, 90)
    a[:, 0], a[:, -1], b[0], b[-1] = 2.0**70, -(2.0**70), 1, 1
    return a, b, a[:, 1:-1] @ b[1:-1]


def test_an_exact_dgemm_is_taken(multiply, cublas, integers):
    a, b, want = cancelling(integers)
    got, counts = multiply(cublas, a, b, KERNELC_ACCURACY="exact")
    assert counts == (1, 0, 0)
    assert_array_equal(got, want)


def test_a_batch_of_pointers_is_taken(multiply, cublas, integers):
    a, b, want = cancelling(integers)
    got, counts = multiply(cublas, a[:3], b, "batched", KERNELC_ACCURACY="exact")
    assert counts == (1, 0, 0)
    assert_array_equal(got, want[:3])


def test_a_zgemm_by_residues_is_taken(multiply, cublas, integers):
    a, b = (integers(*shape) + 1j * integers(*shape) for shape in [(70, 40), (40, 50)])
    got, counts = multiply(cublas, a, b, KERNELC_FP64="int8")
    assert counts == (1, 0, 0)
    assert_array_equal(got, a @ b)


@pytest.mark.real_gpu
def test_a_small_dgemm_is_passed_on_to_cublas(multiply, cublas, integers):
    a, b = integers(30, 20), integers(20, 40)
    got, counts = multiply(cublas, a, b)
    assert counts == (0, 1, 0)
    assert_array_equal(got, a @ b)


@pytest.mark.real_gpu
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_frameworks_own_product_is_taken(multiply, integers, framework):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"python3 lacks {framework}")
    a, b, want = cancelling(integers)
    got, counts = multiply(framework, a, b, KERNELC_ACCURACY="exact")
    assert counts == (1, 0, 0)
    assert_array_equal(got, want)
