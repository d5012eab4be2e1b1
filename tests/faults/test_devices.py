"""Drivers and GPUs that are too old, and failures that the simulator injects."""

import ctypes
import gc
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import kernelc as package

pytestmark = pytest.mark.simulator
BACKEND = "sim:sm_80"


@pytest.fixture
def driver(kernelc, monkeypatch):
    def install(library="tests/faults/libold_driver.so", **variables):
        Path("libcuda.so.1").symlink_to(kernelc.build / library)
        for name, value in {"LD_LIBRARY_PATH": str(Path.cwd()), **variables}.items():
            monkeypatch.setenv(name, value)
        return "run", kernelc.identity(), "random:2x2", "--report", "report.json", "--backend"

    return install


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"library": "tests/runtime/libfaulty_NO_ENTRY.so"}, "is too old: it predates CUDA 12.0"),
        ({"OLD_GPU": "7"}, "is sm_70, and kernelc needs sm_80 or later"),
    ],
)
def test_auto_says_why_it_takes_the_cpu(kernelc, driver, change, cause):
    run = driver(**change)
    assert cause in kernelc.refusal(*run, "cuda")
    assert kernelc(*run, "auto").stderr.count(cause) == 1
    assert json.loads(Path("report.json").read_text())["backend"] == "cpu"


def test_a_driver_older_than_the_kernels_is_named(kernelc, driver):
    assert "the CUDA driver is too old: it supports CUDA 11.8" in kernelc.refusal(*driver(OLD_CUDA="11080"), "auto")


@pytest.mark.parametrize(
    ("variable", "cause"), [("PTXSIM_FAIL_ALLOCATION", "out of memory"), ("PTXSIM_FAIL_LAUNCH", "can't launch")]
)
def test_the_command_reports_a_failure_and_keeps_its_outputs(kernelc, monkeypatch, variable, cause):
    Path("out.npy").write_text("earlier")
    monkeypatch.setenv(variable, "1")
    assert cause in kernelc.refusal("run", kernelc.identity(), "random:2x2", "--backend", BACKEND, "-o", "out.npy")
    assert Path("out.npy").read_text() == "earlier"


def bound_product(examples):
    a, b = (package.to_device(np.random.default_rng(seed).standard_normal((20, 20)), BACKEND) for seed in (0, 1))
    function = package.compile(examples / "gemm.ir", fp64="int8").bind(b=b)
    return lambda: function(a)


def replayed_loop(examples):
    grid = package.to_device(np.arange(64.0).reshape(4, 4, 4), BACKEND)
    function = package.compile(examples / "heat.ir", fp64="native")
    return lambda: function(grid, grid, 9)


def bound_pattern(examples):
    mask = scipy.sparse.csr_array(np.tri(8))
    mask = package.Sparse((8, 8), *(package.to_device(x, BACKEND) for x in (mask.indptr, mask.indices)), None, True)
    x = package.to_device(np.random.default_rng(0).standard_normal((8, 4, 64)).astype("f2"), BACKEND)
    function = package.compile(examples / "masked_attention.ir").bind(mask=mask)
    return lambda: function(x, x, x)


@pytest.mark.parametrize("make_call", [bound_product, replayed_loop, bound_pattern])
@pytest.mark.parametrize(("kind", "cause"), [("allocation", "out of memory"), ("launch", "can't launch")])
def test_whichever_step_fails_the_next_call_is_right_and_no_memory_is_lost(kernelc, make_call, kind, cause):
    simulator = ctypes.CDLL(str(kernelc.build / "lib/libptxsim.so"))
    inject = simulator[f"ptxsim_fail_{kind}"]
    expected = make_call(kernelc.examples)().numpy()

    def free_memory():
        gc.collect()
        context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
        assert (
            simulator.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == simulator.cuCtxSetCurrent(context) == 0
        )
        assert simulator.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        return free.value

    def fails_and_recovers(nth):
        call = make_call(kernelc.examples)
        inject(ctypes.c_uint64(nth))
        try:
            call()
        except package.Error as error:
            assert cause in str(error)
            assert isinstance(error, MemoryError) == (kind == "allocation")
            assert_array_equal(call().numpy(), expected)
            return True
        inject(ctypes.c_uint64(0))
        return False

    before = free_memory()
    assert len(list(itertools.takewhile(fails_and_recovers, itertools.count(1)))) > 1
    assert free_memory() == before
