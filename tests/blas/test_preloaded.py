"""Unmodified BLAS programs."""

import re
from pathlib import Path

import pytest
from testers import LEVEL_3, RESIDUES, assert_all_taken, installed, preloaded

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]


def run_tester(name, cases, **variables):
    tester = installed(f"blas/{name}")
    given = installed(f"blas/{cases}").read_text() if cases else ""
    text, counts = preloaded(tester, given=given, LD_LIBRARY_PATH=tester.parent, **variables)
    text += "".join(path.read_text() for path in Path().glob("*.out"))
    assert not re.search(r"FAIL|SUSPECT|\*\*\*\*", text), text
    return " ".join(text.split()), counts


@pytest.mark.parametrize(
    ("name", "cases", "spelled", "routines"),
    [
        ("xblat3d", "dblat3.in", str.upper, LEVEL_3["d"]),
        ("xblat3z", "zblat3.in", str.upper, LEVEL_3["z"]),
        ("xdcblat3", "din3", "cblas_{}".format, LEVEL_3["d"]),
        ("xzcblat3", "zin3", "cblas_{}".format, LEVEL_3["z"]),
    ],
)
def test_a_reference_tester_passes_on_residues(name, cases, spelled, routines):
    text, counts = run_tester(name, cases, **RESIDUES)
    for routine in routines:
        assert f"{spelled(routine)} PASSED THE TESTS OF ERROR-EXITS" in text
        assert re.search(f"{spelled(routine)} PASSED THE (ROW-MAJOR )?COMPUTATIONAL TESTS", text)
    assert_all_taken(counts, *routines)


@pytest.mark.parametrize(
    ("name", "cases", "routines"),
    [
        ("xblat1d", None, ["ddot"]),
        ("xblat1z", None, ["zdotu", "zdotc"]),
        ("xdcblat1", None, ["ddot"]),
        ("xzcblat1", None, ["zdotu", "zdotc"]),
        ("xblat2d", "dblat2.in", ["dgemv"]),
        ("xblat2z", "zblat2.in", ["zgemv"]),
        ("xdcblat2", "din2", ["dgemv"]),
        ("xzcblat2", "zin2", ["zgemv"]),
    ],
)
def test_a_reference_tester_of_vectors_passes_under_a_contract(name, cases, routines):
    text, counts = run_tester(name, cases, KERNELC_ACCURACY="exact")
    assert "PASS" in text
    assert_all_taken(counts, *routines)


def test_vectors_are_left_to_the_real_library_under_the_standard_contract():
    text, counts = run_tester("xblat1d", None, **RESIDUES)
    assert counts["ddot"]["taken"] == 0 < counts["ddot"]["passed"] and "warning" not in text


def test_calls_that_would_gain_nothing_are_passed_on_and_counted_once():
    _, forced = run_tester("xdcblat3", "din3", **RESIDUES)
    _, counts = run_tester("xdcblat3", "din3")
    assert counts["in all"]["taken"] == 0
    assert all(counts[routine]["passed"] == forced[routine]["taken"] for routine in LEVEL_3["d"])


def test_the_configuration_file_picks_the_contract_and_asks_for_the_summary():
    Path("kernelc.toml").write_text('accuracy = "exact"\nblas_summary = true\n')
    text, counts = run_tester("xblat3d", "dblat3.in", KERNELC_BLAS_SUMMARY="")
    assert "fp64 = auto, accuracy = exact" in text
    assert_all_taken(counts, "dgemm")


def test_it_is_silent_unless_asked():
    assert "kernelc" not in run_tester("xblat3d", "dblat3.in", KERNELC_BLAS_SUMMARY="0")[0]
    assert preloaded("true")[0] == ""


def test_a_contract_that_cannot_be_met_is_warned_of_once():
    text, counts = run_tester("xblat3d", "dblat3.in", KERNELC_BACKEND="abacus", **RESIDUES)
    assert text.count("warning: dgemm is passed on, so kernelc's contract doesn't hold for it: no plugin has") == 1
    assert counts["dgemm"]["taken"] == 0
