"""What the tests of ops share: a way to run a program, to write one, and to compare results."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from gpu import ARCHITECTURE, BACKEND, SIMULATED
from machine_code import kernels_that_ran

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("KERNELC_BINARY", ROOT / "build/bin/kernelc")).absolute()

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "ui8": np.uint8,
    "i1": np.bool_,
}


def rounded(values, element):
    """The nearest values of the element type, as f64."""
    return np.asarray(values).astype(DTYPES[element]).astype(np.float64)


def normal(rng, element, *shape):
    return rounded(rng.standard_normal(shape), element)


def worst_error(got, want, axis=-1):
    """The largest error of any line along the axis, relative to that line's norm. It is NaN if either holds one."""
    assert got.shape == want.shape
    sizes = np.linalg.norm(want, axis=axis)
    return np.max(np.linalg.norm(got - want, axis=axis) / np.where(sizes == 0, 1e-300, sizes), initial=0)


def dynamic(rank, element):
    return "tensor<" + "?x" * rank + element + ">"


def single_op(op, operands, results, attributes=""):
    """A program whose arguments and results are those of one op. Types come as lists."""
    inputs = [f"%x{i}" for i in range(len(operands))]
    outputs = ", ".join(f"%y{i}" for i in range(len(results)))
    arguments = ", ".join(map(": ".join, zip(inputs, operands, strict=True)))
    returned = ", ".join(results)
    return f"""func.func @main({arguments}) -> ({returned}) {{
      {outputs} = {op} {", ".join(inputs)} {{{attributes}}} : ({", ".join(operands)}) -> ({returned})
      return {outputs} : {returned}
    }}"""


def ops_on_one_argument(op, rank, element, variants, perm=None):
    """Applies the op to the argument, transposed by `perm`, once for each pair of attributes and result type."""
    x = dynamic(rank, element)
    lines = [f"%x = kc.transpose %given {{perm = {perm or list(range(rank))}}} : ({x}) -> {x}"]
    lines += [f"%y{i} = {op} %x {{{how}}} : ({x}) -> {result}" for i, (how, result) in enumerate(variants)]
    returned = ", ".join(result for _, result in variants)
    lines.append(f"return {', '.join(f'%y{i}' for i in range(len(variants)))} : {returned}")
    return f"func.func @main(%given: {x}) -> ({returned}) {{\n" + "\n".join(lines) + "\n}"


class Runner:
    """A program is text or a path. An input is an array, a SciPy sparse array, a path or a number."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {}
        self.report = {}
        self.stderr = ""

    def command(self, *words, status=0):
        done = subprocess.run(
            [BINARY, *map(str, words)],
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            errors="replace",
            timeout=600,
            check=False,
        )
        self.stderr = done.stderr
        assert done.returncode == status, done.stderr
        return done

    def saved(self, name, value):
        if isinstance(value, str):
            (self.folder / f"{name}.ir").write_text(value)
            return f"{name}.ir"
        if scipy.sparse.issparse(value):
            scipy.sparse.save_npz(self.folder / f"{name}.npz", value, compressed=False)
            return f"{name}.npz"
        if isinstance(value, np.ndarray):
            np.save(self.folder / f"{name}.npy", value)
            return f"{name}.npy"
        return value

    def checkpoint(self, name, tensors):
        safetensors.numpy.save_file(tensors, self.folder / f"{name}.safetensors")
        return self.folder / f"{name}.safetensors"

    def call(self, program, *inputs, flags=(), status=0, backend=BACKEND):
        files = [self.saved(f"input{i}", value) for i, value in enumerate(inputs)]
        model = self.saved("model", program)
        done = self.command(
            "run", model, *files, "--backend", backend, "--report", "report.json", *flags, status=status
        )
        if status == 0:
            self.report = json.loads((self.folder / "report.json").read_text())
        return done

    def run(self, program, *inputs, flags=(), results=1, backend=BACKEND):
        """The result, or a list of them."""
        names = [f"result{i}.npy" for i in range(results)]
        self.call(program, *inputs, flags=[*flags, *(f"--output={name}" for name in names)], backend=backend)
        arrays = [np.load(self.folder / name) for name in names]
        return arrays if results > 1 else arrays[0]

    def counting(self, run):
        """What `run` returns, and the counters of each kernel that ran, by its symbol. A real GPU gives None."""
        if not SIMULATED:
            return run(), None
        self.environment["PTXSIM_COUNTERS"] = "counters.json"
        return run(), json.loads((self.folder / "counters.json").read_text())

    def counted(self, program, *inputs, flags=()):
        """The counters alone, for a test that checks nothing else, and that a real GPU therefore skips."""
        if not SIMULATED:
            pytest.skip("it reads the simulator's counters")
        return self.counting(lambda: self.call(program, *inputs, flags=flags))[1]

    def machine_code(self, program, *inputs, flags=()):
        """The SASS of each kernel that a call starts. The flags are for compiling. A real GPU skips the test."""
        if not SIMULATED:
            pytest.skip("it reads the simulator's profile")
        self.assert_nothing_spills(program, *flags)
        self.environment["PTXSIM_PROFILE"] = "profile.json"
        self.call(self.folder / "all.kcb", *inputs)
        del self.environment["PTXSIM_PROFILE"]
        return kernels_that_ran(self.folder / "all.kcb", self.folder / "profile.json")

    def assert_nothing_spills(self, program, *flags):
        """Of every kernel that the program has for the GPU's architecture."""
        self.command("compile", self.saved("model", program), "--arch", ARCHITECTURE, "-o", "all.kcb", *flags)
        with zipfile.ZipFile(self.folder / "all.kcb") as bundle:
            report = "".join(bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".log"))
            # NVRTC names what has internal linkage after the folder and the process, so no two bundles would agree.
            assert [name for name in bundle.namelist() if b"_INTERNAL_" in bundle.read(name)] == []
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
        assert not re.search(r"warning|Performance Loss", report), report

    def refusal(self, program, *inputs, flags=()):
        return self.call(program, *inputs, flags=flags, status=1).stderr

    def emit(self, program, what, architecture, *flags):
        return self.command(
            "compile", self.saved("model", program), "--arch", architecture, "--emit", what, *flags
        ).stdout

    def steps(self, key):
        return [step[key] for step in self.report["steps"] if key in step]
