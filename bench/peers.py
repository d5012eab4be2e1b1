"""What the benchmarks against PyTorch share: timed runs of the kernelc command, taken in turn with the peer's."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def options(description: str | None) -> argparse.ArgumentParser:
    """A parser of the options that `Program` and `race` read. A script may add its own."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--kernelc", type=Path, default=Path(__file__).parents[1] / "build/bin/kernelc", help="command"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--repeat", type=int, default=5, help="calls in a turn")
    return parser


@dataclass
class Program:
    """IR and its inputs, whose files go in `folder`. An input is an array or a path."""

    settings: argparse.Namespace
    folder: Path
    source: str
    inputs: Sequence[Array | Path]
    flags: Sequence[str] = ("--backend", "cpu")
    result_count: int = 1

    def __post_init__(self) -> None:
        (self.folder / "model.ir").write_text(self.source)
        self.files = [self._saved(f"input{i}.npy", value) for i, value in enumerate(self.inputs)]
        self.outputs = [self.folder / f"result{i}.npy" for i in range(self.result_count)]

    def _saved(self, name: str, value: Array | Path) -> Path:
        if isinstance(value, Path):
            return value
        np.save(self.folder / name, value)
        return self.folder / name

    def seconds(self) -> float:
        """Takes a turn, and gives the median time of its calls."""
        command = [self.settings.kernelc, "run", self.folder / "model.ir", *self.files, *self.flags]
        command += [f"--threads={self.settings.threads}", f"--repeat={self.settings.repeat}"]
        command += [f"--report={self.folder / 'report.json'}", *(f"--output={path}" for path in self.outputs)]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
            raise SystemExit(1)
        return float(self.report()["seconds"])

    def report(self) -> Any:
        return json.loads((self.folder / "report.json").read_text())

    def results(self) -> list[Array]:
        return [np.load(path) for path in self.outputs]


@dataclass(frozen=True)
class Times:
    """The seconds of a call in each side's best turn."""

    ours: float
    theirs: float

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        return f"kernelc {1e3 * self.ours:.3f} ms, peer {1e3 * self.theirs:.3f} ms, ratio {ratio:.2f}"


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(program: Program, peer: Callable[[], object]) -> Times:
    """The sides alternate, so that both meet the same load. `peer` must return only when its work is done."""
    ours, theirs = [], []
    peer()
    for _ in range(program.settings.rounds):
        theirs.append(median(seconds_of(peer) for _ in range(program.settings.repeat)))
        # The peer's threads spin for a while after a call, and would take cores from ours.
        time.sleep(0.2)
        ours.append(program.seconds())
    return Times(min(ours), min(theirs))


def require_agreement(ours: Array, theirs: Array, tolerance: float) -> None:
    """Ends the script unless the difference's norm is within `tolerance` of the peer's result's."""
    if ours.shape != theirs.shape:
        raise SystemExit(f"error: the result's shape is {ours.shape}, and the peer's is {theirs.shape}")
    wide = theirs.astype(np.float64)
    error = np.linalg.norm(ours - wide) / np.linalg.norm(wide)
    if not error <= tolerance:
        raise SystemExit(
            f"error: the result differs from the peer's by {error:.3g}, and the limit is {tolerance:g}"
        )
