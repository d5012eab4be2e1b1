"""Runs the kernelc command in a folder of its own, and skips the tests that this build can't run."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("KERNELC_BUILD", ROOT / "build")).absolute()
BINARY = BUILD / "bin/kernelc"
MATRIX = "tensor<?x?xf64>"


def pytest_configure(config):
    config.addinivalue_line("markers", "simulator: it needs the CUDA plugins and the simulator")
    config.addinivalue_line("markers", "unsanitized: a sanitizer's own memory or time would break it")


def pytest_runtest_setup(item):
    if item.get_closest_marker("simulator") and not (BUILD / "lib/libptxsim.so").exists():
        pytest.skip("this build has no CUDA plugins")
    if item.get_closest_marker("unsanitized") and os.environ.get("KERNELC_SANITIZE"):
        pytest.skip("this build has a sanitizer")


class Command:
    binary = BINARY
    build = BUILD
    examples = ROOT / "examples"

    def __call__(self, *words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace", **options}
        done = subprocess.run([BINARY, *map(str, words)], timeout=300, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    def refusal(self, *words, status=1, **options):
        message = self(*words, status=status, **options).stderr
        assert message.count("error:") == 1, message
        return message

    def identity(self, value_type=MATRIX):
        Path("same.ir").write_text(
            f"func.func @main(%x: {value_type}) -> {value_type} {{ return %x : {value_type} }}"
        )
        return "same.ir"

    def gemm(self, attributes=""):
        Path(
            "gemm.ir"
        ).write_text(f"""func.func @main(%a: {MATRIX}, %b: {MATRIX}) -> ({MATRIX} {{kc.name = "c"}}) {{
          %c = kc.gemm %a, %b {{{attributes}}} : ({MATRIX}, {MATRIX}) -> {MATRIX}
          return %c : {MATRIX}
        }}""")
        return "gemm.ir"

    def result(self, *words, **options):
        self("run", *words, "-o", "result.npy", **options)
        return np.load("result.npy")

    def read(self, word, value_type=MATRIX):
        """The input, as an argument of that type receives it."""
        return self.result(self.identity(value_type), word)


@pytest.fixture
def kernelc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("KERNELC_FP64", "KERNELC_ACCURACY", "KERNELC_BITS", "KERNELC_PLUGIN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(BUILD / "test-cache"))
    monkeypatch.setenv("KERNELC_BACKEND", "cpu")
    return Command()


@pytest.fixture
def cold_cache(kernelc, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
