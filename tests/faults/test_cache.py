"""The cache under a full disk, a killed writer and a crowd."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.simulator


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def test_with_a_full_disk_it_warns_once_and_leaves_no_scrap(kernelc, cold_cache):
    done = kernelc(
        "compile", kernelc.identity(), "--arch", "sm_80", "sm_90", "--emit", "ptx", preexec_fn=small_files
    )
    assert done.stderr.count("compiled kernels are not being cached") == 1
    assert ".target sm_90" in done.stdout
    assert list(cold_cache.iterdir()) == []


def test_a_writer_that_is_killed_leaves_nothing(kernelc, cold_cache):
    script = f"""import signal, kernelc
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
kernelc.compile("{kernelc.identity()}").save("same.kcb", ["sm_80"])"""
    assert (
        subprocess.run([sys.executable, "-Bc", script], preexec_fn=small_files, check=False).returncode
        == -signal.SIGXFSZ
    )
    assert list(cold_cache.iterdir()) == []
    assert "cache miss" in kernelc("run", "same.ir", "random:3x3", "--backend=sim:sm_80", "--check", "-v").stderr
    assert "cache hit" in kernelc("run", "same.ir", "random:3x3", "--backend=sim:sm_80", "--check", "-v").stderr
    kernelc("cache", "clear")
    assert list(cold_cache.iterdir()) == []


def test_16_cold_processes_share_one_cache(kernelc, cold_cache):
    command = [kernelc.binary, "compile", kernelc.identity(), "--arch", "sm_80", "-o"]
    crowd = [subprocess.Popen([*command, f"{rank}.kcb"], stderr=subprocess.PIPE) for rank in range(16)]
    assert [(process.communicate()[1], process.returncode) for process in crowd] == [(b"", 0)] * 16
    assert len({path.read_bytes() for path in Path().glob("*.kcb")}) == 1
    assert json.loads(kernelc("cache", "--json").stdout)["entries"] == len(list(cold_cache.iterdir())) == 1
