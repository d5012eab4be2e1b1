"""Who computes a product when the device can't, and real libraries of either width of integer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.unsanitized

PRELUDE = """
import ctypes, mmap, os, signal, sys, threading
import numpy as np
from numpy.random import default_rng

def library(name):
    return ctypes.CDLL(f"{os.environ['KERNELC_BUILD']}/{name}")

def real_library(bits):
    return library(f"tests/blas/libsmall_blas{bits}.so")

def calls(real):
    return ctypes.c_int.in_dll(real, "small_blas_calls").value

def dgemm(a, b, beta, c, integer=np.int32):
    sizes = [integer(size) for size in (*c.shape, a.shape[1], *(x.strides[1] // 8 for x in (a, b, c)))]
    held = [np.asarray(x) for x in (b"N", b"N", *sizes[:3], 1.0, a, sizes[3], b, sizes[4], beta, c, sizes[5])]
    ctypes.CDLL(None).dgemm_(*(ctypes.c_void_p(x.ctypes.data) for x in held))

def is_right(n=20, beta=1.0):
    a, c = (np.asfortranarray(x) for x in default_rng(0).integers(-9, 10, (2, n, n)).astype(float))
    expected = np.einsum("ik,kj", a, a) + beta * c
    dgemm(a, a, beta, c)
    return (c == expected).all()

def in_child(check):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if check() else 1)
    return os.wait()[1] == 0
"""
PASSED_ON = "dgemm is passed on, so kernelc's contract doesn't hold for it: "
BY_THE_CPU = "dgemm is run by the cpu plugin: "


@pytest.fixture
def host(kernelc):
    def run(script, **variables):
        preloaded = {"LD_PRELOAD": str(kernelc.build / "lib/libkernelc_blas.so")}
        done = subprocess.run(
            [sys.executable, "-Bc", PRELUDE + script],
            env=os.environ | preloaded | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("real", "accuracy", "warning"),
    [
        ("real_library(32)", "standard", PASSED_ON),
        ("real_library(32)", "exact", BY_THE_CPU),
        ("", "standard", BY_THE_CPU),
    ],
)
def test_a_child_computes_without_its_parents_gpu(host, real, accuracy, warning):
    script = f"{real}\nassert is_right() and in_child(lambda: is_right() and is_right(beta=0.0)) and is_right()"
    printed = host(script, KERNELC_BACKEND="sim:sm_80", KERNELC_FP64="int8", KERNELC_ACCURACY=accuracy)
    assert printed.count(warning) == 1 and "child of a fork" in printed


def test_a_child_computes_whatever_other_threads_were_doing(host):
    host("""
def work():
    while is_right(100, 1.0) and is_right(100, 2.0):
        pass
    os._exit(1)

threading.Thread(target=work, daemon=True).start()
os._exit(0 if all(in_child(is_right) for _ in range(8)) else 1)
""")


@pytest.mark.simulator
@pytest.mark.parametrize(("real", "warning"), [("real_library(32)", PASSED_ON), ("", BY_THE_CPU)])
def test_a_failed_launch_loses_nothing(host, real, warning):
    failing = {"KERNELC_BACKEND": "sim:sm_80", "KERNELC_FP64": "native", "PTXSIM_FAIL_LAUNCH": "1"}
    assert warning in host(f"{real}\nassert is_right()", **failing)


@pytest.mark.simulator
def test_the_cpu_finishes_a_triangle_that_the_gpu_began(host):
    script = """
real_library(32)
a, c = np.ones((260, 2), order="F"), np.ones((260, 260), order="F")
n, k = np.int32(260), np.int32(2)
held = [np.asarray(x) for x in (b"L", b"N", n, k, 1.0, a, n, 1.0, c, n)]
ctypes.CDLL(None).dsyrk_(*(ctypes.c_void_p(x.ctypes.data) for x in held))
assert (c == 1 + 2 * np.tri(260)).all()
"""
    failing = {"KERNELC_BACKEND": "sim:sm_80", "KERNELC_FP64": "native", "PTXSIM_FAIL_LAUNCH": "2"}
    assert "dsyrk is run by the cpu plugin" in host(script, **failing)


def test_with_no_library_and_a_faulty_configuration_a_plain_loop_computes(host):
    Path("kernelc.toml").write_text("no_such_key = 1")
    script = """
assert is_right() and is_right(beta=0.0)
a, c, scalar = np.array([[1 + 2j, 3j]]), np.array([[1j]]), np.array([2 - 1j])
at_scalar, at_a, at_c = (ctypes.c_void_p(x.ctypes.data) for x in (scalar, a, c))
ctypes.CDLL(None).cblas_zgemm(101, 111, 113, 1, 1, 2, at_scalar, at_a, 2, at_a, 2, at_scalar, at_c, 1)
assert c[0, 0] == (2 - 1j) * (14 + 1j)
"""
    assert host(script).count("is run by a plain loop") == 2


@pytest.mark.parametrize(("accuracy", "passed_on"), [("standard", 2), ("exact", 0)])
def test_64_bit_integers_are_read_and_passed_on_whole(host, accuracy, passed_on):
    script = f"""
real = real_library(64)
leading, no_reserve = 2**32 + 2, 0x4000
memory = mmap.mmap(-1, 8 * (leading + 2), mmap.MAP_PRIVATE | no_reserve)
a = np.ndarray((2, 2), float, memory, strides=(8, 8 * leading))
a[:] = [[1, 2], [3, 4]]
b, c = np.eye(2, order="F"), np.zeros((2, 2), order="F")
dgemm(a, b, 0.0, c, np.int64)
assert (c == a).all()
wide, one, at = ctypes.c_int64, ctypes.c_double(1), lambda x: ctypes.c_void_p(x.ctypes.data)
two = wide(2)
ctypes.CDLL(None).cblas_dgemm(102, 111, 111, two, two, two, one, at(a), wide(leading), at(b), two, one, at(c), two)
assert (c == 2 * a).all() and calls(real) == {passed_on}
"""
    assert host(script, KERNELC_ACCURACY=accuracy) == ""


def test_each_module_keeps_its_own_library(host):
    host("""
libraries = real_library(64), real_library(32)
for real in libraries:
    real.square_by_dgemm.restype = ctypes.c_double
    assert real.square_by_dgemm(ctypes.c_double(3)) == 9
assert [calls(real) for real in libraries] == [1, 1]
""")
