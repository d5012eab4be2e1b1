"""Smoke tests of the Python package and the BLAS stand-in, which the GPU kit runs on a GPU machine."""

import os

import numpy as np
import pytest

REHEARSAL = "KERNELC_KIT_REHEARSAL" in os.environ


def pytest_configure(config):
    config.addinivalue_line("markers", "real_gpu: it needs NVIDIA's own libraries, which the simulator can't serve")


def pytest_runtest_setup(item):
    if REHEARSAL and item.get_closest_marker("real_gpu"):
        pytest.skip("NVIDIA's libraries need a real GPU")


@pytest.fixture
def rehearsal():
    return REHEARSAL


@pytest.fixture
def backend():
    return os.environ.get("KERNELC_BACKEND", "cuda")


@pytest.fixture
def ordinal(backend):
    return int(backend.removeprefix("cuda:")) if backend.startswith("cuda:") else 0


@pytest.fixture
def integers():
    """Every type holds these, and every unit sums their products exactly."""
    rng = np.random.default_rng(0)
    return lambda *shape: rng.integers(-3, 4, shape).astype(np.float64)
