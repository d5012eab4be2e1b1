"""Who computes a product when the device can't, and real libraries of either width of integer."""

import os
import re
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

def dgemm(a, b, beta, c, integer=np.int32, alpha=1.0):
    sizes = [integer(size) for size in (*c.shape, a.shape[1], *(x.strides[1] // 8 for x in (a, b, c)))]
    held = [np.asarray(x) for x in (b"N", b"N", *sizes[:3], alpha, a, sizes[3], b, sizes[4], beta, c, sizes[5])]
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
# Of kc_plugin_status.
OUT_OF_MEMORY, FAILED = 3, 4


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


@pytest.fixture
def frail_cpu(kernelc):
    manifest = (kernelc.build / "lib/kernelc/plugins/cpu.toml").read_text()
    Path("plugins").mkdir()
    Path("plugins/cpu.toml").write_text(manifest)
    Path("plugins/libkernelc_cpu.so").symlink_to(kernelc.build / "tests/blas/libfrail_cpu.so")
    return {"KERNELC_PLUGIN_PATH": str(Path("plugins").absolute()), "KERNELC_FP64": "native"}


@pytest.mark.parametrize(
    ("real", "status", "launches", "warning"),
    [
        ("real_library(32)", FAILED, 1, PASSED_ON),
        ("", FAILED, 1, BY_THE_CPU),
        ("", FAILED, 2, "is run by a plain loop"),
        ("", OUT_OF_MEMORY, 2, None),
    ],
)
def test_a_cpu_launch_that_fails_after_writing_c_loses_nothing(host, frail_cpu, real, status, launches, warning):
    failing = {"FAILED_LAUNCHES": str(launches), "LAUNCH_STATUS": str(status)}
    printed = host(f"{real}\nassert is_right()", **frail_cpu, **failing)
    assert warning in printed if warning else "kernelc-blas" not in printed


def large_blocks_asked_for(host, frail_cpu, alpha, **settings):
    script = f"""
a = np.asfortranarray(default_rng(0).integers(-9, 10, (3200, 3)).astype(float))
c = np.full((3200, 3200), np.nan, order="F")
dgemm(a, np.asfortranarray(a.T), 0.0, c, alpha={alpha})
assert (c == {alpha} * np.einsum("ik,jk", a, a)).all()
"""
    printed = host(script, **frail_cpu | {"MOST_MIB": "65"} | settings)
    assert "kernelc-blas" not in printed
    return [size for size in map(int, re.findall(r"asked for (\d+)", printed)) if size > 2**20]


def test_a_workspace_that_is_refused_is_halved(host, frail_cpu):
    wanted, *smaller = large_blocks_asked_for(host, frail_cpu, 1.0, KERNELC_FP64="int8")
    assert 128 * 2**20 < wanted <= 256 * 2**20 and smaller == [wanted // 2, 64 * 2**20]


def test_a_product_that_cannot_do_with_half_its_workspace_is_cut(host, frail_cpu):
    """With this alpha the whole product is an intermediate."""
    wanted, *smaller = large_blocks_asked_for(host, frail_cpu, 2.0)
    assert wanted >= 8 * 3200**2 and smaller == [64 * 2**20]


def test_a_library_may_multiply_while_it_is_opened_by_a_host_that_uses_openmp(host):
    script = """
signal.alarm(60)
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
assert ctypes.c_double.in_dll(library("tests/blas/libearly_product.so"), "early_product").value == 300
"""
    host(script, OMP_NUM_THREADS="2")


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
