"""A stencil, plain and exact SpMV and an exact sum on the CPU plugin, on data far larger than the cache.

It needs SciPy, and PyTorch for a threaded copy.
"""

import argparse
import dataclasses
import importlib
import math
import tempfile
from pathlib import Path

import numpy as np
import peers
import solver_problems

torch = importlib.import_module("torch")
ndimage = importlib.import_module("scipy.ndimage")


def stencil(settings: argparse.Namespace, folder: Path) -> peers.Times:
    """The peer copies the grid, which moves as many bytes."""
    u = np.random.default_rng(0).standard_normal((384, 384, 384))
    source, target = torch.from_numpy(u), torch.zeros(u.shape, dtype=torch.float64)
    program = peers.Program(settings, folder, solver_problems.STENCIL, [u])
    times = peers.race(program, lambda: target.copy_(source))
    peers.require_agreement(program.results()[0], ndimage.laplace(u, mode="constant"), 1e-14)
    return times


def spmv(settings: argparse.Namespace, folder: Path) -> peers.Times:
    a = solver_problems.laplacian(180)
    x = np.random.default_rng(0).standard_normal(a.shape[1])
    program = peers.Program(settings, folder, solver_problems.SPMV, [solver_problems.saved(a, folder), x])
    times = peers.race(program, lambda: a @ x)
    peers.require_agreement(program.results()[0], a @ x, 1e-14)
    return times


def exact_spmv(settings: argparse.Namespace, folder: Path) -> peers.Times:
    """The peer is our own plain SpMV, on as many threads."""
    a = solver_problems.laplacian(180)
    x = np.random.default_rng(0).standard_normal(a.shape[1])
    plain = peers.Program(settings, folder, solver_problems.SPMV, [solver_problems.saved(a, folder), x])
    exact = dataclasses.replace(plain, flags=["--backend=cpu", "--accuracy=exact"])
    theirs, ours = zip(*((plain.seconds(), exact.seconds()) for _ in range(settings.rounds)), strict=True)
    peers.require_agreement(exact.results()[0], a @ x, 1e-14)
    return peers.Times(min(ours), min(theirs))


def exact_sum(settings: argparse.Namespace, folder: Path) -> peers.Times:
    x = np.random.default_rng(0).standard_normal(1 << 26)
    program = peers.Program(settings, folder, solver_problems.SUM, [x], ["--backend=cpu", "--accuracy=exact"])
    times = peers.race(program, x.sum)
    peers.require_agreement(program.results()[0], np.array(math.fsum(x.data)), 0)
    return times


def main() -> None:
    cases = {case.__name__: case for case in (stencil, spmv, exact_spmv, exact_sum)}
    parser = peers.options(__doc__)
    parser.add_argument("--case", choices=cases, nargs="+", default=list(cases), help="which to run")
    settings = parser.parse_args()
    torch.set_num_threads(settings.threads)
    print(f"PyTorch {torch.__version__}, NumPy {np.__version__}, {settings.threads} threads")
    for name in settings.case:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {cases[name](settings, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
