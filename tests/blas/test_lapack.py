"""LAPACK and ScaLAPACK, with their products on residues."""

import re
import shutil

import pytest
from testers import RESIDUES, assert_all_taken, installed, preloaded

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]


def reference_libraries():
    """An optimised LAPACK calls its own products directly."""
    return f"{installed('blas')}:{installed('lapack')}"


def on_four_ranks(tester, cases):
    shutil.copy(installed(f"scalapack/openmpi-tests/{cases}"), ".")
    launch = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--host", "localhost:4", "-n", "4"]
    launch += [
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "--mca",
        "mpi_yield_when_idle",
        "1",
    ]
    program = installed(f"scalapack/openmpi-tests/{tester}")
    text, counts = preloaded(
        *launch, program, LD_LIBRARY_PATH=reference_libraries(), OMP_NUM_THREADS="1", **RESIDUES
    )
    assert text.count("kernelc-blas: fp64 = int8") == 4
    return text, counts


def test_the_linear_equation_tester():
    given = installed("lapack/dtest.in").read_text()
    text, counts = preloaded(
        installed("lapack/xlintstd"), given=given, LD_LIBRARY_PATH=reference_libraries(), **RESIDUES
    )
    assert "End of tests" in text
    assert "failed to pass" not in text and "***" not in text, text
    assert "All tests for DGE routines passed the threshold" in text
    assert_all_taken(counts, "dgemm", "dsyrk")


def test_the_pblas_level_3_tester():
    text, counts = on_four_ranks("PBLAS/dpb3tst", "PBLAS/PDBLAS3TST.dat")
    rows = {name: numbers.split() for name, numbers in re.findall(r"\| +(PD\w+)((?: +\d+){4})", text)}
    assert rows["PDGEMM"][0] == rows["PDGEMM"][1] != "0"
    assert {failed for _, _, failed, _ in rows.values()} == {"0"}, text
    assert_all_taken(counts, "dgemm")


def test_the_distributed_lu_tester():
    text, counts = on_four_ranks("xdlu", "LU.dat")
    assert re.search(r"[1-9]\d* tests completed and passed", text), text
    assert " 0 tests completed and failed" in text
    assert_all_taken(counts, "dgemm")
