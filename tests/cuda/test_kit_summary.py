"""The GPU kit's summary, on what pytest and GoogleTest really write."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SUMMARY = Path(__file__).parents[2] / "tools/gpu-kit/summary.py"
GPU = "NVIDIA H100, with 132 multiprocessors"
SAMPLE = """import pytest
def test_right(): assert True
def test_wrong(): assert False
@pytest.mark.parametrize("each", [1, 2])
def test_idle(each): pytest.skip("it has no time")
"""


def check_by_pytest(selection):
    Path("test_sample.py").write_text(SAMPLE)
    command = [sys.executable, "-m", "pytest", "test_sample.py", "-k", selection, "--junitxml=junit.xml"]
    return f"tests\t{subprocess.run(command, check=False).returncode}\t7\tjunit.xml\t\n"


def summary(checks, device=GPU):
    Path("checks").write_text(checks)
    done = subprocess.run([sys.executable, SUMMARY, device, "checks"], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout.splitlines()


@pytest.mark.parametrize(
    ("selection", "status", "line", "verdict"),
    [
        ("right or idle", 0, "passed in 7 s; tests: 1 passed, 0 failed, 2 skipped", "PASSED"),
        ("test_", 1, "FAILED in 7 s; tests: 1 passed, 1 failed, 2 skipped", "FAILED"),
        ("idle", 3, "RAN NOTHING in 7 s; tests: 0 passed, 0 failed, 2 skipped", "INCOMPLETE"),
        ("absent", 3, "RAN NOTHING in 7 s; tests: 0 passed, 0 failed, 0 skipped", "INCOMPLETE"),
    ],
)
def test_pytests_tests_are_counted(kernelc, selection, status, line, verdict):
    got, lines = summary(check_by_pytest(selection))
    assert (got, lines[0], lines[-1]) == (status, f"tests: {line}", f"{verdict} on {GPU}")
    assert ("    2 skipped: it has no time" in lines) == ("2 skipped" in line)


def test_a_googletest_program_that_skips_everything_does_not_pass(kernelc):
    command = [
        kernelc.build / "bin/cuda_kernels_test",
        "--gtest_filter=*/Traffic.*",
        "--gtest_output=xml:junit.xml",
    ]
    subprocess.run(command, env=os.environ | {"KERNELC_BACKEND": "cuda"}, check=True)
    status, lines = summary("tests\t0\t1\tjunit.xml\t\n")
    assert (status, lines[1]) == (3, "    8 skipped: it reads the simulator's counters")


def test_a_check_that_is_skipped_late_or_absent_does_not_pass(kernelc):
    Path("empty.xml").touch()
    passed = "benchmarks\t0\t1\tempty.xml\t\n"
    status, lines = summary(passed + "sanitizer\t0\t0\t\tit is not installed\n")
    assert (status, lines[1]) == (3, "sanitizer: RAN NOTHING, since it is not installed")
    assert lines[2] == "checks: 1 passed, 0 failed, 1 ran nothing"
    status, lines = summary(passed + "tests\t124\t90\tempty.xml\t\n")
    assert (status, lines[1]) == (1, "tests: FAILED (out of time) in 90 s")
    assert summary("")[0] == 3


def test_a_rehearsal_says_so(kernelc):
    status, lines = summary(check_by_pytest("right"), f"ptxsim as {GPU}")
    assert status == 0
    assert lines[-1] == f"REHEARSAL PASSED on ptxsim as {GPU}. No GPU ran this, and nothing was measured."
