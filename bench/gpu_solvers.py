"""FP64 sweeps on a GPU beside a copy of as many bytes, SpMV beside cuSPARSE, and conjugate gradients beside CuPy.

It needs PyTorch and SciPy, and CuPy for the last.
"""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peers
import solver_problems
from gpu_peers import EXAMPLES, Bench, run_cases, torch


def copy_that_moves(bench: Bench, elements: int) -> Callable[[], Any]:
    source, target = (bench.normal(torch.float64, elements // 2) for _ in range(2))
    return lambda: target.copy_(source)


def stencil(bench: Bench) -> str:
    u = bench.normal(torch.float64, *[12 if bench.rehearsal else 448] * 3)
    padded = torch.nn.functional.pad(u, [1] * 6)
    want = sum(padded.roll(shift, axis)[1:-1, 1:-1, 1:-1] for axis in range(3) for shift in (-1, 1)) - 6 * u
    return bench.race(solver_problems.STENCIL, {"u": u}, copy_that_moves(bench, 2 * u.numel()), 1e-14, want=want)


def gemv(bench: Bench) -> str:
    n = 64 if bench.rehearsal else 12288
    a, x = bench.normal(torch.float64, n, n), bench.normal(torch.float64, n, 1)
    return bench.race(solver_problems.GEMV, {"a": a, "x": x}, copy_that_moves(bench, n * n), 1e-13, want=a @ x)


def reduction(bench: Bench) -> str:
    x = bench.normal(torch.float64, 1 << (12 if bench.rehearsal else 27)).abs()
    return bench.race(solver_problems.SUM, {"x": x}, copy_that_moves(bench, len(x)), 1e-13, want=x.sum())


def spmv(bench: Bench) -> str:
    a = solver_problems.laplacian(6 if bench.rehearsal else 200)
    matrix = torch.sparse_csr_tensor(a.indptr, a.indices, a.data, a.shape, device=bench.device)
    x = bench.normal(torch.float64, a.shape[1])
    files = [solver_problems.saved(a, bench.folder)]
    return bench.race(solver_problems.SPMV, {"x": x}, lambda: matrix @ x, 1e-14, files=files)


def conjugate_gradients(bench: Bench) -> str:
    """Neither side reaches its tolerance, so both take the same number of iterations."""
    side, steps = (6, 5) if bench.rehearsal else (100, 100)
    library = "scipy" if bench.rehearsal else "cupyx.scipy"
    sparse, solvers = (importlib.import_module(f"{library}.{name}") for name in ("sparse", "sparse.linalg"))
    arrays = importlib.import_module("numpy" if bench.rehearsal else "cupy")
    a = solver_problems.laplacian(side)
    b = bench.normal(torch.float64, a.shape[0])
    matrix, right_side = sparse.csr_matrix(a), arrays.from_dlpack(b)

    def peer() -> Any:
        return torch.from_dlpack(solvers.cg(matrix, right_side, atol=0, maxiter=steps)[0])

    source = (EXAMPLES / "conjugate_gradients.ir").read_text()
    files = [solver_problems.saved(a, bench.folder), Path("tolerance=0"), Path(f"most_steps={steps}")]
    return bench.race(source, {"b": b}, peer, 1e-8, files=files, result_count=3)


if __name__ == "__main__":
    cases = (stencil, gemv, reduction, spmv, conjugate_gradients)
    run_cases(peers.options(__doc__), {case.__name__: case for case in cases})
