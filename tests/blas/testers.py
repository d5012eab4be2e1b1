"""Runs Debian's reference testers with the stand-in preloaded."""

import os
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

LIBRARY = Path(os.environ["KERNELC_BUILD"]) / "lib/libkernelc_blas.so"
RESIDUES = {"KERNELC_FP64": "int8"}


def installed(path):
    found = next(Path("/usr/lib").glob(f"*-linux-gnu/{path}"), None)
    if found is None:
        pytest.skip(f"{path}, from Debian's packages of BLAS testers, is not installed")
    return found


def preloaded(*command, given="", **variables):
    """What the command printed, and the summary's counts of each routine, added over its processes."""
    environment = os.environ | {"LD_PRELOAD": LIBRARY, "KERNELC_BLAS_SUMMARY": "1", "KERNELC_BACKEND": "cpu"}
    done = subprocess.run(
        command, input=given, env=environment | variables, capture_output=True, text=True, check=True
    )
    counts = defaultdict(Counter)
    for routine, *numbers in re.findall(
        r"kernelc-blas: (\w+): (\d+) taken, (\d+) passed on, (\d+) failed", done.stderr
    ):
        counts[routine].update(dict(zip(("taken", "passed", "failed"), map(int, numbers), strict=True)))
    print(dict(counts))
    return done.stdout + done.stderr, counts


def assert_all_taken(counts, *routines):
    for routine in routines:
        assert counts[routine]["taken"] > 100
        assert counts[routine]["passed"] == counts[routine]["failed"] == 0
