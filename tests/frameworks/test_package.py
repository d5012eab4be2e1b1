"""The package under this Python, with no framework."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc


def test_numpy_arrays_are_multiplied_on_the_cpu():
    assert kernelc.matmul(np.array([[1e300, 1, -1e300]]), np.ones((3, 1)), accuracy="exact") == 1


@pytest.mark.parametrize(("dtype", "options"), [(np.float64, {"fp64": "int8"}), (ml_dtypes.bfloat16, {})])
def test_arrays_on_the_gpu_are_multiplied_there(backend, integers, dtype, options):
    a, b = integers(70, 24), integers(24, 136)
    got = kernelc.matmul(*(kernelc.to_device(x.astype(dtype), backend) for x in (a, b)), **options)
    assert got.__dlpack_device__()[0] == 2, "DLPack's number for CUDA"
    assert_array_equal(got.numpy().astype(np.float64), a @ b)


def test_threads_may_call_at_once(backend, integers):
    def square(a):
        return kernelc.matmul(*[kernelc.to_device(a, backend)] * 2, fp64="native").numpy()

    matrices = integers(8, 40, 40)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(square, matrices)), matrices @ matrices)


def test_a_fault_is_an_exception():
    with pytest.raises(kernelc.Error, match="inner sizes differ"):
        kernelc.matmul(np.ones((2, 3)), np.ones((4, 5)))


def test_the_package_brings_the_command():
    done = subprocess.run(
        [sys.executable, "-m", "kernelc", "--version"], capture_output=True, text=True, check=True
    )
    assert kernelc.__version__ in done.stdout
