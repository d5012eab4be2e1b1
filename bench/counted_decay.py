"""Counts what products of decaying matrices execute on the simulated sm_103, and prices it at a B300's peak rates.

Nothing is timed. A basic block costs what its busiest pipe does, and memory, latency and launches cost nothing.
docs/internals/machine-code.md has the method.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomllib
from decaying_matrices import PRODUCTS, Matrix

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/ops"))
machine_code = importlib.import_module("machine_code")

WARP = 32
# The pipes that an instruction holds, with the cycles of each, where issuing takes 1. The first match counts.
# Integer multiplies run on half of the FP32 lanes.
PIPES: list[tuple[str, dict[str, int]]] = [
    (r"IMAD\.(WIDE|HI)", {"multiplier": 4, "fp32": 2}),
    (r"IMAD|IDP", {"multiplier": 2, "fp32": 1}),
    (r"F(FMA|ADD|MUL)2", {"fp32": 2}),
    (r"[FH](FMA|ADD|MUL)", {"fp32": 1}),
    (r"MUFU|FLO|POPC|BREV|FRND|[IF]2[IF](?!P)", {"special": 8}),
    (r"LD|ST|ATOM|RED|SHFL", {"load and store": 4}),
    (r"U|\w*MMA|D(FMA|ADD|MUL|SETP)|BRA|BSSY|BSYNC|BAR|WARPSYNC|SYNCS|NOP|S2U?R|EXIT", {}),
    (r"", {"alu": 2}),
]


def b300_rates() -> dict[str, float]:
    """Multiply-adds a second."""
    devices = tomllib.loads((ROOT / "runtime/config/devices.toml").read_text())["device"]
    (b300,) = (device for device in devices if device["name"] == "B300")
    return {unit: b300[f"{unit}_tflops"]["value"] * 1e12 / 2 for unit in ("fp64", "fp32", "fp8")}


def cycles_of(code: list[Any]) -> int:
    cycles = Counter(issue=len(code))
    for instruction in code:
        cycles.update(next(held for pattern, held in PIPES if re.match(pattern, instruction.text)))
    return max(cycles.values())


def seconds_of(kernel: Any, tensor_multiply_adds: int, rates: dict[str, float]) -> float:
    cycles = sum(block.runs * cycles_of(block.code) for block in kernel.blocks)
    fp64 = WARP * kernel.count(r"D(FMA|ADD|MUL|SETP)")
    fp64, fp8 = (fp64 + tensor_multiply_adds, 0) if kernel.count("DMMA") else (fp64, tensor_multiply_adds)
    return float(max(WARP * cycles / rates["fp32"], fp64 / rates["fp64"], fp8 / rates["fp8"]))


@dataclass
class Count:
    seconds: float
    step: dict[str, Any]  # the product's, in the report
    result: Matrix


class Product:
    """One way to multiply, compiled for sm_103."""

    def __init__(self, kernelc: Path, folder: Path, fp64: str, accuracy: str = "standard") -> None:
        self.kernelc, self.folder, self.bundle = kernelc, folder, folder / f"{fp64}-{accuracy}.kcb"
        options = ["--arch=sm_103", f"--fp64={fp64}", f"--accuracy={accuracy}", "--fusion=off"]
        subprocess.run([kernelc, "compile", ROOT / "examples/gemm.ir", *options, "-o", self.bundle], check=True)

    def count(self, a: Matrix, b: Matrix) -> Count:
        np.save(self.folder / "a.npy", np.ascontiguousarray(a))
        np.save(self.folder / "b.npy", np.ascontiguousarray(b))
        files = {"PTXSIM_PROFILE": "profile.json", "PTXSIM_COUNTERS": "counters.json", "PTXSIM_GLOBAL_RACES": "0"}
        words = [
            "run",
            str(self.bundle),
            "a.npy",
            "b.npy",
            "-o",
            "c.npy",
            "--backend=sim:sm_103",
            "--report=ran.json",
        ]
        done = subprocess.run(
            [self.kernelc, *words],
            cwd=self.folder,
            env=os.environ | files,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        counters, rates = json.loads((self.folder / "counters.json").read_text()), b300_rates()
        seconds = sum(
            seconds_of(kernel, counters[kernel.symbol]["tensor_multiply_adds"], rates)
            for kernel in machine_code.kernels_that_ran(self.bundle, self.folder / "profile.json")
        )
        (step,) = (each for each in json.loads((self.folder / "ran.json").read_text())["steps"] if "fp64" in each)
        return Count(seconds, step, np.load(self.folder / "c.npy"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("products", nargs="*", metavar="PRODUCT", help=f"of {', '.join(PRODUCTS)}; by default all")
    parser.add_argument("--kernelc", type=Path, default=ROOT / "build/bin/kernelc")
    parser.add_argument("--size", type=int, default=1000, help="the order of the matrices")
    parser.add_argument("--fp64", choices=["fp8", "auto"], default="fp8", help="only auto can skip the residues")
    arguments = parser.parse_args()
    if unknown := set(arguments.products) - set(PRODUCTS):
        parser.error(f"there is no product named {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as name:
        kernelc, folder = arguments.kernelc.resolve(), Path(name)
        standard = Product(kernelc, folder, arguments.fp64)
        normwise = Product(kernelc, folder, arguments.fp64, "normwise")
        on_normal_data: dict[tuple[int, ...], float] = {}
        print("| Product | Rejected | Redone | `standard` | `normwise` | Normal data |\n|---|---|---|---|---|---|")
        for product in arguments.products or PRODUCTS:
            rng = np.random.default_rng(0)
            a, b = PRODUCTS[product](rng, arguments.size)
            guarded = standard.count(a, b)
            if a.shape not in on_normal_data:
                noise = rng.standard_normal(a.shape), rng.standard_normal(b.shape)
                on_normal_data[a.shape] = (guarded if product == "normal" else standard.count(*noise)).seconds
            # No native kernel can beat its multiply-adds at the peak rate.
            native = a.size * b.shape[1] / b300_rates()["fp64"]
            shares = [f"{guarded.step.get(key, 0):.0%}" for key in ("fallback_fraction", "redone_fraction")]
            times = [guarded.seconds, normwise.count(a, b).seconds, on_normal_data[a.shape]]
            speeds = [f"{native / seconds:.1f}×" for seconds in times]  # noqa: RUF001
            print("|", " | ".join([product, *shares, *speeds]), "|", flush=True)


if __name__ == "__main__":
    main()
