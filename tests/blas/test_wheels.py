"""The NumPy and SciPy of pip, each of which brings an OpenBLAS with names of its own."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy
from testers import LIBRARY, assert_all_taken, counts_in, host

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]

COUNTED = {"KERNELC_BLAS_SUMMARY": "1", "KERNELC_BACKEND": "cpu"}
ON_A_B300 = {"KERNELC_BLAS_SUMMARY": "1", "KERNELC_BACKEND": "sim:sm_103", "KERNELC_LOG_LEVEL": "info"}
# What the real library would take depends on the number of cores.
ON_TWO_CORES = "import scipy.linalg as la\nos.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])\n"

SOLVES = """
import scipy.linalg as la
for kind in (float, complex):
    parts = default_rng(0).standard_normal((4, 70, 70))
    a, b = parts[:2] + 1j * parts[2:] if kind is complex else parts[:2]
    definite = a @ a.conj().T + np.eye(70)
    for matrix, x in [
        (a, np.linalg.solve(a, b)),
        (a.conj().T, la.lu_solve(la.lu_factor(a), b, trans=2)),
        (definite, la.cho_solve(la.cho_factor(definite), b)),
        (np.triu(definite), la.solve_triangular(definite, b)),
    ]:
        assert np.allclose(np.einsum("ik,kj", matrix, x), b)
    factor = np.linalg.cholesky(definite)
    assert np.allclose(np.einsum("ik,jk", factor, factor.conj()), definite)
    assert np.linalg.det(np.ones((3, 3), kind)) == 0
    assert np.isclose(la.get_blas_funcs("dot", [a])(a[0], b[0]), (a[0].conj() * b[0]).sum())
"""
SOLVERS = [letter + stem for letter in "dz" for stem in ("gesv", "getrf", "getrs", "potrf", "potrs", "trtrs")]

LARGE = """
a = default_rng(0).standard_normal((2500, 2500))
a = a + a.T + 200 * np.eye(2500)
x = np.ones(2500)
assert np.allclose(la.lu_solve(la.lu_factor(a), a @ x), x)
assert np.allclose(la.cho_solve((la.cholesky(a), False), a @ x), x)
"""


def symbols(*arguments):
    listed = subprocess.run(["nm", "--dynamic", *arguments], capture_output=True, text=True, check=True)
    return {line.split()[-1] for line in listed.stdout.splitlines() if line}


def test_every_name_that_they_import_for_one_of_the_routines_is_exported():
    exported = symbols("--defined-only", LIBRARY)
    routines = "|".join(name[:-1] for name in exported if re.fullmatch("[dz][a-z2]+_", name))
    modules = [module for package in (np, scipy) for module in Path(package.__file__).parent.rglob("*.so")]
    pattern = rf"(\w+_)?({routines})(_sub)?_?(64_?)?"
    imported = {name for name in symbols("--undefined-only", *modules) if re.fullmatch(pattern, name)}
    assert len(imported) > 40 and imported <= exported


def test_numpy_is_exact_in_products_of_matrices_and_vectors():
    script = """
np.seterr(all="raise")
for unit in (1, 1j):
    x = np.array([1e300, 1, -1e300]) * unit
    ones = np.ones((3, 2), x.dtype)
    assert (np.array([x, x]) @ ones == unit).all()
    assert (np.array([x, x]) @ ones[:, 0] == unit).all() and (x @ ones == unit).all()
    assert x @ ones[:, 0] == np.dot(x, ones[:, 0]) == np.vdot(ones[:, 0], x) == unit
"""
    counts = counts_in(host(script, KERNELC_ACCURACY="exact", **COUNTED))
    assert_all_taken(counts, "dgemm", "dgemv", "ddot", "zgemm", "zgemv", "zdotu", "zdotc")


def test_their_solvers_are_taken_when_a_contract_is_asked_for():
    printed = host(SOLVES, KERNELC_ACCURACY="exact", **COUNTED)
    assert_all_taken(counts_in(printed), *SOLVERS, "zdotc")
    assert "warning" not in printed and "which is 100.0%" in printed


def test_otherwise_each_name_reaches_its_own_library():
    printed = host(SOLVES, **COUNTED)
    counts = counts_in(printed)
    assert all(counts[routine]["passed"] > 0 for routine in SOLVERS) and counts["in all"]["taken"] == 0
    assert "warning" not in printed


@pytest.mark.parametrize(
    ("routine", "script", "fp64"),
    [("dgemm", "a @ a; a[0] @ a[1]; np.linalg.inv(a)", "auto"), ("ddot", "a @ a; a[0] @ a[1]; a @ a[0]", "int8")],
)
def test_under_normwise_the_first_call_that_is_passed_on_is_warned_of(routine, script, fp64):
    printed = host(f"a = np.eye(9)\n{script}", KERNELC_ACCURACY="normwise", KERNELC_FP64=fp64)
    assert printed.count("warning:") == 1
    assert f"{routine} is passed on to the real library, which meets the normwise contract" in printed


@pytest.mark.simulator
def test_a_call_that_is_passed_on_compiles_no_kernel():
    """Its copies alone rule out the first call, so no device is opened. The second is priced."""
    printed = host(ON_TWO_CORES + "np.ones((2000, 64)) @ np.ones((64, 2000))", **ON_A_B300)
    assert ", on " not in printed and counts_in(printed)["dgemm"]["passed"] == 1
    printed = host(ON_TWO_CORES + "la.lu_factor(np.eye(800))", **ON_A_B300)
    assert ", on ptxsim" in printed and "compiling" not in printed and counts_in(printed)["dgetrf"]["passed"] == 1


@pytest.mark.simulator
def test_large_factorisations_are_sent_to_a_b300_by_default():
    """The device has too little memory, so that they come back at once. The next test runs them whole."""
    printed = host(ON_TWO_CORES + LARGE, PTXSIM_MEMORY_MIB="16", **ON_A_B300)
    assert re.findall(r"warning: (\w+) is passed on.*memory", printed) == ["dgetrf", "dpotrf"]
    assert "compiling" not in printed


@pytest.mark.simulator
def test_large_factorisations_are_right_on_a_b300():
    assert_all_taken(counts_in(host(ON_TWO_CORES + LARGE, **ON_A_B300)), "dgetrf", "dpotrf")
