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


AFTER_CUDA = """
import gc, os, sys
import numpy as np
import kernelc

held = kernelc.to_device(np.ones((4, 4)), "sim:sm_80")
if os.fork() == 0:
    for use in (held.numpy, lambda: kernelc.to_device(np.ones(4), "sim:sm_80")):
        try:
            use()
            os._exit(1)
        except kernelc.Error as error:
            assert "CUDA can't be used in the child of a fork" in str(error)
    del held, use
    gc.collect()
    os._exit(0 if (kernelc.matmul(np.ones((4, 4)), np.ones((4, 4))) == 4).all() else 1)
sys.exit(os.wait()[1] != 0 or (held.numpy() != 1).any().item())
"""


@pytest.mark.simulator
def test_it_is_told_that_cuda_is_its_parents_and_has_the_cpu(kernelc):
    subprocess.run([sys.executable, "-Bc", AFTER_CUDA], check=True, timeout=120)
