"""A wheel of the last commit, built from its git URL and installed outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
USE = """import numpy as np
import kernelc

gemm = kernelc.sdk_path() / "share/kernelc/examples/gemm.ir"
function: kernelc.Function = kernelc.compile(gemm, accuracy="exact")
print(function(np.array([[1e300, 1, -1e300]]), np.ones((3, 1))).item(), kernelc.__file__)
"""


@pytest.mark.unsanitized
def test_pip_gives_the_package_and_the_command(tmp_path):
    def run(*words):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "KERNELC"))
        }
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "wheel", "--no-deps", f"git+file://{ROOT}")
    run("env/bin/pip", "install", *tmp_path.glob("*.whl"))
    (tmp_path / "use.py").write_text(USE)
    assert run("env/bin/python", "use.py").startswith(f"1.0 {tmp_path}/env/")
    assert "Success" in run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable=env/bin/python", "use.py"
    )
    (sdk,) = tmp_path.glob("env/lib/*/site-packages/kernelc/sdk")
    gemm = sdk / "share/kernelc/examples/gemm.ir"
    assert "holds" in run("env/bin/kernelc", "run", gemm, "random:9x9", "random:9x9", "--backend=cpu", "--check")
    assert (sdk / "lib/libkernelc_blas.so").exists()
