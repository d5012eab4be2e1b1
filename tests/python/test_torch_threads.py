"""The count of threads follows PyTorch's, whichever of the two was used first."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import kernelc

a = np.ones((400, 400))
if sys.argv[1] == "kernelc":
    kernelc.matmul(a[:2], a[:, :2])
import torch

def threads_started():
    before = set(os.listdir("/proc/self/task"))
    assert (kernelc.matmul(a, a) == 400).all()
    return len(set(os.listdir("/proc/self/task")) - before)

torch.set_num_threads(1)
assert threads_started() == 0
with ThreadPoolExecutor(1) as pool:
    assert pool.submit(threads_started).result() == 0
torch.set_num_threads(3)
assert threads_started() >= 2
"""


@pytest.mark.parametrize("first", ["torch", "kernelc"])
def test_each_call_on_each_thread_takes_pytorchs_count(first):
    environment = os.environ | {"OMP_NUM_THREADS": "4", "KERNELC_BACKEND": "cpu"}
    subprocess.run([sys.executable, "-Bc", SCRIPT, first], env=environment, check=True)
