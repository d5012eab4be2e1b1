"""The example job, under a model of srun that starts two tasks on this machine."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

SRUN = """#!/bin/bash
for task in 0 1; do SLURM_PROCID=$task SLURM_LOCALID=$task "$@" & done
wait -n && wait -n
"""


@pytest.fixture
def job(kernelc, monkeypatch):
    """Gives the command that runs the job's script."""
    Path("srun").write_text(SRUN)
    Path("srun").chmod(0o755)
    Path("examples").symlink_to(kernelc.examples)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{kernelc.binary.parent}", prepend=os.pathsep)
    monkeypatch.setenv("GRID", "6x6x6")
    kernelc("compile", "examples/cluster/heat.ir", "--arch", "cpu")
    return ["bash", "examples/cluster/heat.sbatch"]


def test_a_job_that_is_killed_resumes_to_the_same_bits(job, monkeypatch):
    monkeypatch.setenv("ROUNDS", "30")
    subprocess.run(job, check=True)
    expected = [Path(f"heat-{task}.safetensors").rename(f"expected-{task}") for task in (0, 1)]
    assert safetensors.numpy.load_file(expected[0])["round"] == 30

    with subprocess.Popen(job, start_new_session=True) as first:
        while not Path("heat-0.safetensors").exists():
            assert first.poll() is None
            time.sleep(0.001)
        os.killpg(first.pid, signal.SIGKILL)
    assert safetensors.numpy.load_file("heat-0.safetensors")["round"] < 30
    assert "task 0 resumes after round" in subprocess.check_output(job, text=True)
    for task, path in enumerate(expected):
        got = safetensors.numpy.load_file(f"heat-{task}.safetensors")
        for name, array in safetensors.numpy.load_file(path).items():
            assert_array_equal(got[name], array)
