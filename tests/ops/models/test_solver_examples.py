"""The conjugate gradients and the heat equation of examples/."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from runner import BACKEND, ROOT

MATRICES = Path(os.environ.get("KERNELC_SHARED_DIR", "/nonexistent")) / "data/matrices"
CG = ROOT / "examples/conjugate_gradients.ir"


def laplacian(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, "csr")


@pytest.mark.quick("sm_90")
def test_conjugate_gradients_wait_once_an_iteration(kc, rng):
    a, b = laplacian(12), rng.standard_normal(144)
    x, steps, residual = kc.run(CG, a, b, 1e-12, 1000, results=3)
    assert np.linalg.norm(b - a @ x) == pytest.approx(residual, rel=0.1)
    assert residual < 2e-12 * np.linalg.norm(b) and 20 < steps < 100
    if BACKEND != "cpu":
        assert kc.report["host_syncs"] == steps + 1
        assert kc.report["replays"] >= steps - 2


@pytest.mark.only("sim:", "cuda")
def test_exact_conjugate_gradients_give_the_cpus_bits(kc, rng):
    inputs = laplacian(9), rng.standard_normal(81), 0, 25
    both = [kc.run(CG, *inputs, flags=["--accuracy=exact"], results=3, backend=each) for each in ("cpu", BACKEND)]
    np.testing.assert_equal(*both)


@pytest.mark.skipif(not MATRICES.exists(), reason="KERNELC_SHARED_DIR has no matrices")
@pytest.mark.only("cpu", "sm_90", "cuda")
@pytest.mark.parametrize("name", ["1138_bus", "bcsstk16"])
def test_conjugate_gradients_solve_real_matrices(kc, name):
    a = scipy.io.mmread(MATRICES / f"{name}.mtx").tocsr()
    b = a @ np.ones(a.shape[0])
    x, steps, _ = kc.run(CG, MATRICES / f"{name}.mtx", b, 1e-9, 10000, results=3)
    assert np.linalg.norm(b - a @ x) < 2e-9 * np.linalg.norm(b) and steps < 10000


@pytest.mark.quick("sm_80")
def test_a_step_of_the_heat_equation_is_one_kernel(kc, rng):
    u = want = rng.random((9, 20, 21))
    source = np.pad(rng.random((7, 18, 19)), 1)
    inner = np.pad(np.ones((7, 18, 19), bool), 1)
    for _ in range(10):
        around = sum(np.roll(want, shift, axis) for shift in (-1, 1) for axis in range(3))
        want = np.where(inner, want / 4 + around / 8, want) + source
    np.testing.assert_allclose(
        kc.run(ROOT / "examples/heat.ir", u, source, 10, flags=["--check"]), want, rtol=1e-14
    )
    assert [step["launches"] for step in kc.report["steps"] if step["op"] != "copy"] == [10]
    assert kc.report["host_syncs"] == 0
