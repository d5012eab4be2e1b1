"""Runs programs on the backend that KERNELC_BACKEND names, through the kernelc command."""

import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from gpu import ARCHITECTURE, BACKEND, ON_CUDA
from runner import Runner


def pytest_configure(config):
    config.addinivalue_line("markers", "quick(*architectures): `make test` runs it on these simulated GPUs too")
    config.addinivalue_line("markers", "only(*backends): it runs where the backend's name holds one of these")


def reason_to_skip(backends):
    """On a real GPU, for a test that names these. One that holds on the CPU and on some GPU holds on every GPU."""
    if {"cuda", "cpu", ARCHITECTURE} & set(backends):
        return None
    architectures = [name for name in backends if name.startswith("sm_")]
    return f"it is for {' and '.join(architectures)}" if architectures else "it needs the simulator"


def pytest_runtest_setup(item):
    only = item.get_closest_marker("only")
    if ON_CUDA and only and (reason := reason_to_skip(only.args)):
        pytest.skip(reason)


def wanted(item):
    only, quick = item.get_closest_marker("only"), item.get_closest_marker("quick")
    # A real GPU drops only the CPU's tests. It skips others that it can't run, so that they are counted.
    if ON_CUDA:
        return not only or only.args != ("cpu",)
    if only and not any(word in BACKEND for word in only.args):
        return False
    if os.environ.get("KERNELC_TEST_EXTENT") is None or BACKEND == "cpu":
        return True
    is_quick = quick is not None and BACKEND.removeprefix("sim:") in quick.args
    return is_quick == (os.environ["KERNELC_TEST_EXTENT"] == "quick")


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture
def kc(tmp_path):
    return Runner(tmp_path)


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["", "avx2", "portable"] if BACKEND == "cpu" else [""])
def each_path(request, kc):
    """On the CPU, runs a test on the best vector path and on the lesser ones."""
    if request.param == "avx2" and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    if request.param:
        kc.environment["KERNELC_CPU_PATH"] = request.param
