"""LAPACK, ScaLAPACK and HPL, with their products on residues."""

import re
import shutil
from pathlib import Path

import pytest
from testers import LEVEL_3, RESIDUES, assert_all_taken, installed, preloaded

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]


def reference_libraries():
    """An optimised LAPACK calls its own products directly."""
    return f"{installed('blas')}:{installed('lapack')}"


def on_four_ranks(program):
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
    text, counts = preloaded(
        *launch, program, LD_LIBRARY_PATH=reference_libraries(), OMP_NUM_THREADS="1", **RESIDUES
    )
    assert text.count("kernelc-blas: fp64 = int8") == 4
    return text, counts


def scalapack_tester(tester, cases):
    shutil.copy(installed(f"scalapack/openmpi-tests/{cases}"), ".")
    return on_four_ranks(installed(f"scalapack/openmpi-tests/{tester}"))


@pytest.mark.parametrize("letter", "dz")
def test_the_linear_equation_tester(letter):
    given = installed(f"lapack/{letter}test.in").read_text()
    text, counts = preloaded(
        installed(f"lapack/xlintst{letter}"), given=given, LD_LIBRARY_PATH=reference_libraries(), **RESIDUES
    )
    assert "End of tests" in text
    assert "failed to pass" not in text and "***" not in text and "warning" not in text, text
    for path in ("GE", "PO", "TR"):
        assert f"All tests for {letter.upper()}{path} routines passed the threshold" in text
    stems = ("gemm", "trmm", "trsm", "getrf", "getrs", "gesv", "potrf", "potrs", "posv", "trtrs")
    assert_all_taken(counts, *(letter + stem for stem in stems), {"d": "dsyrk", "z": "zherk"}[letter])


@pytest.mark.parametrize("letter", "dz")
def test_the_pblas_level_3_tester(letter):
    text, counts = scalapack_tester(f"PBLAS/{letter}pb3tst", f"PBLAS/P{letter.upper()}BLAS3TST.dat")
    rows = {name: numbers.split() for name, numbers in re.findall(r"\| +P([DZ]\w+)((?: +\d+){4})", text)}
    for routine in LEVEL_3[letter]:
        assert rows[routine.upper()][0] == rows[routine.upper()][1] != "0"
    assert {failed for _, _, failed, _ in rows.values()} == {"0"}, text
    # PBLAS builds some of its routines from others.
    assert_all_taken(counts, f"{letter}gemm", f"{letter}trsm", *(counts.keys() & LEVEL_3[letter]))


@pytest.mark.parametrize("letter", "dz")
@pytest.mark.parametrize("method", ["lu", "llt"])
def test_a_distributed_solvers_tester(letter, method):
    text, counts = scalapack_tester(f"x{letter}{method}", f"{method.upper()}.dat")
    assert re.search(r"[1-9]\d* tests completed and passed", text), text
    assert " 0 tests completed and failed" in text
    assert_all_taken(counts, f"{letter}gemm", f"{letter}trsm")


def test_hpl_passes_with_most_of_its_arithmetic_taken():
    program = shutil.which("hpcc") or pytest.skip("Debian's hpcc is not installed")
    order, ranks = 1000, 4
    # One size, in blocks of 80, on a grid of 2 by 2. The rest are HPL's usual choices, and no extra sizes.
    values = f"- - HPL.out 8 1 {order} 1 80 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 - 0 -"
    Path("hpccinf.txt").write_text("\n".join(values.split()) + "\n")
    _, counts = on_four_ranks(program)
    report = Path("hpccoutf.txt").read_text()
    assert f"HPL_N={order}" in report and "Success=1" in report and "FAILED" not in report
    assert re.search(r"\|\|Ax-b\|\|_oo.*PASSED", report), report
    assert_all_taken(counts, "dgemm", "dtrsm")
    # The program also times a product of its own, on every rank and then on one.
    other_work = (ranks + 1) * int(re.search(r"DGEMM_N=(\d+)", report)[1]) ** 3
    # Both rows of the grid do each triangular solve.
    taken = counts["dgemm"]["work taken"] - other_work + counts["dtrsm"]["work taken"] / 2
    share = taken / (order**3 / 3)
    print(f"{share:.1%} of HPL's arithmetic was taken")
    assert 0.9 <= share <= 1.01
