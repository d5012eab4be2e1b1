"""The child of a fork, as a data loader makes one."""

import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, os, signal, sys
import numpy as np

def multiply():
    import kernelc
    return (kernelc.matmul(np.ones((300, 300)), np.ones((300, 300))) == 300).all()

if sys.argv[1] == "host":
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
else:
    multiply()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(0 if multiply() else 1)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("starter", ["host", "kernelc"])
def test_it_computes_whoever_had_started_openmps_threads(starter):
    subprocess.run([sys.executable, "-Bc", SCRIPT, starter], check=True)
