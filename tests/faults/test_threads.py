"""Threads that can't start, and hosts that limit them."""

import os
import pty
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.unsanitized

PRELUDE = """
import ctypes, os
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import kernelc

def threads_started():
    # By their ids, since a thread that Python has joined may still be ending.
    before = set(os.listdir("/proc/self/task"))
    assert (kernelc.matmul(np.ones((400, 400)), np.ones((400, 400))) == 400).all()
    return len(set(os.listdir("/proc/self/task")) - before)

def on_new_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()
"""
OPENMP_HOST = """
openmp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
def run_team(size):
    openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, size, 0)
"""


@pytest.fixture
def python(kernelc):
    def run(script, **variables):
        environment = os.environ | {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"} | variables
        done = subprocess.run(
            [sys.executable, "-Bc", PRELUDE + script], env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


@pytest.fixture
def scarce(kernelc):
    preloaded = str(kernelc.build / "tests/faults/libscarce_threads.so")
    return lambda left: {"LD_PRELOAD": preloaded, "THREADS_LEFT": str(left)}


@pytest.mark.parametrize("left", [0, 3])
def test_the_command_gives_the_same_bits_on_the_threads_that_start(kernelc, scarce, left):
    run = kernelc.gemm('fp64 = "int8"'), "random:300x300", "random:300x300", "--threads", 8, "--check"
    expected = kernelc.result(*run)
    assert kernelc("run", *run, env=os.environ | scarce(left)).stderr.count("a thread can't be started") == 1
    assert_array_equal(kernelc.result(*run, env=os.environ | scarce(left)), expected)


def test_a_terminal_goes_without_progress(kernelc, scarce):
    screen, terminal = pty.openpty()
    kernelc("run", kernelc.identity(), "random:2x2", env=os.environ | scarce(0), stderr=terminal)
    assert b"no progress is shown" in os.read(screen, 4096)


@pytest.mark.parametrize("host", ["", OPENMP_HOST], ids=["plain", "openmp"])
def test_a_host_survives_and_is_told(python, scarce, host):
    assert "the cpu plugin uses 1 of 4" in python(host + "assert threads_started() == 0", **scarce(0))


@pytest.mark.parametrize("host", ["", OPENMP_HOST], ids=["plain", "openmp"])
def test_openmps_stack_size_is_no_obstacle(python, host):
    python(host + "assert threads_started() == 3", OMP_STACKSIZE="1000000G")


def test_a_host_that_uses_openmp_lends_its_threads(python):
    script = """
run_team(4)
team = set(os.listdir("/proc/self/task"))
threads_started()
assert threads_started() == 0 and set(os.listdir("/proc/self/task")) == team
"""
    python(OPENMP_HOST + script)


def test_threads_that_openmp_has_ended_are_not_counted_on(python, scarce):
    script = """
threads_started()
run_team(2)
while len(os.listdir("/proc/self/task")) > 2:
    os.sched_yield()
os.environ["THREADS_LEFT"] = "0"
assert threads_started() == 0
"""
    python(OPENMP_HOST + script, **scarce(1000))


def test_the_count_is_read_at_each_call(python):
    python("""
openmp = ctypes.CDLL("libgomp.so.1")
for threads, started in [(1, 0), (2, 1), (4, 2)]:
    openmp.omp_set_num_threads(threads)
    assert threads_started() == started
""")


def test_a_configured_count_is_kept(python, tmp_path):
    (tmp_path / "kernelc.toml").write_text("threads = 3")
    python("ctypes.CDLL('libgomp.so.1').omp_set_num_threads(1); assert threads_started() == 2")


@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
def test_threadpoolctl_limits_even_the_first_call(python, user_api):
    python(f"""
from threadpoolctl import threadpool_limits
for limit in (1, 2):
    with threadpool_limits(limit, {user_api!r}):
        assert threads_started() == limit - 1
assert threads_started() == 2
""")


def test_a_limit_on_blas_reaches_other_threads_and_leaves_nothing_behind(python):
    python("""
from threadpoolctl import threadpool_limits
with threadpool_limits(1, "openmp"), threadpool_limits(1, "blas"):
    assert on_new_thread(threads_started) == 0
assert threads_started() == 3
""")
