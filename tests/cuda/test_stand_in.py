"""The simulator as libcuda.so.1, with one device that has a real GPU's multiprocessors."""

import json
from pathlib import Path

import numpy as np
import pytest

PRODUCT = ("a.npy", "a.npy", "--backend", "cuda", "--fp64", "native")


@pytest.fixture
def stand_in(kernelc, monkeypatch):
    np.save("a.npy", np.arange(400.0).reshape(20, 20))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(kernelc.build / "lib/ptxsim"))
    return lambda gpu: monkeypatch.setenv("PTXSIM_GPU", gpu)


@pytest.mark.parametrize(
    ("gpu", "name", "plugin", "multiprocessors"),
    [
        ("a100", "A100-SXM4-80GB", "sm80", 108),
        ("h100", "H100 80GB HBM3", "sm90", 132),
        ("b200", "B200", "sm100", 148),
    ],
)
def test_cubins_run_under_a_name_that_no_real_gpu_has(kernelc, stand_in, gpu, name, plugin, multiprocessors):
    stand_in(gpu)
    a = np.load("a.npy")
    np.testing.assert_array_equal(kernelc.result(kernelc.gemm(), *PRODUCT, "--report", "report.json"), a @ a)
    report = json.loads(Path("report.json").read_text())
    assert (report["backend"], report["device"]) == (plugin, f"ptxsim as NVIDIA {name}")
    assert f"on {multiprocessors} multiprocessors" in kernelc("bench", "gemm.ir", *PRODUCT, "--repeat=1").stdout
    assert "no device" in kernelc.refusal("run", "gemm.ir", "a.npy", "a.npy", "--backend", "cuda:1")


def test_the_multiprocessors_can_be_set(kernelc, stand_in, monkeypatch):
    stand_in("h100")
    monkeypatch.setenv("PTXSIM_MULTIPROCESSORS", "7")
    assert "on 7 multiprocessors" in kernelc("bench", kernelc.gemm(), *PRODUCT, "--repeat=1").stdout


def test_it_neither_shows_times_nor_tunes(kernelc, stand_in):
    stand_in("h100")
    assert "which can't tell time" in kernelc("bench", kernelc.gemm(), *PRODUCT, "--repeat=1").stdout
    assert "tuning needs a real device" in kernelc.refusal("bench", "gemm.ir", *PRODUCT, "--tune")


def test_an_unknown_gpu_is_refused(kernelc, stand_in):
    stand_in("h1000")
    assert "PTXSIM_GPU must be one of a100, l40s, h100" in kernelc("run", kernelc.gemm(), *PRODUCT, status=1).stderr
