"""Runs Debian's reference testers, and Python scripts, with the stand-in preloaded."""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

LIBRARY = Path(os.environ["KERNELC_BUILD"]) / "lib/libkernelc_blas.so"
RESIDUES = {"KERNELC_FP64": "int8"}
LEVEL_3 = {
    "d": ["dgemm", "dsymm", "dsyrk", "dsyr2k", "dtrmm", "dtrsm"],
    "z": ["zgemm", "zsymm", "zhemm", "zsyrk", "zherk", "zsyr2k", "zher2k", "ztrmm", "ztrsm"],
}
PRELUDE = """
import ctypes, mmap, os, signal, sys, threading
import numpy as np
from numpy.random import default_rng

def library(name, mode=ctypes.RTLD_LOCAL):
    return ctypes.CDLL(f"{os.environ['KERNELC_BUILD']}/{name}", mode)

def real_library(bits, kind="small", mode=ctypes.RTLD_LOCAL):
    return library(f"tests/blas/lib{kind}_blas{bits}.so", mode)

def calls(real):
    return ctypes.c_int.in_dll(real, "small_blas_calls").value

def fortran(name, *arguments):
    held = [np.asarray(x) for x in arguments]
    ctypes.CDLL(None)[name](*(ctypes.c_void_p(x.ctypes.data) for x in held))

def dgemm(a, b, beta, c, integer=np.int32, alpha=1.0):
    sizes = [integer(size) for size in (*c.shape, a.shape[1], *(x.strides[1] // 8 for x in (a, b, c)))]
    fortran("dgemm_", b"N", b"N", *sizes[:3], alpha, a, sizes[3], b, sizes[4], beta, c, sizes[5])

def is_right(n=20, beta=1.0):
    a, c = (np.asfortranarray(x) for x in default_rng(0).integers(-9, 10, (2, n, n)).astype(float))
    expected = np.einsum("ik,kj", a, a) + beta * c
    dgemm(a, a, beta, c)
    return (c == expected).all()

def in_child(check):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if check() else 1)
    return os.wait()[1] == 0
"""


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
    return done.stdout + done.stderr, counts_in(done.stderr)


def counts_in(summary):
    counts = defaultdict(Counter)
    pattern = r"kernelc-blas: ([\w ]+): (\d+) taken, (\d+) passed on, (\d+) failed; (\S+) of (\S+) mul"
    for routine, *numbers in re.findall(pattern, summary):
        names = ("taken", "passed", "failed", "work taken", "work")
        counts[routine].update(dict(zip(names, map(float, numbers), strict=True)))
    print(dict(counts))
    return counts


def host(script, **variables):
    """What a Python script printed on standard error."""
    done = subprocess.run(
        [sys.executable, "-Bc", PRELUDE + script],
        env=os.environ | {"LD_PRELOAD": LIBRARY} | variables,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def assert_all_taken(counts, *routines):
    for routine in routines:
        assert counts[routine]["taken"] > 0, routine
        assert counts[routine]["passed"] == counts[routine]["failed"] == 0, routine
