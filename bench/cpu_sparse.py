"""Fused f32 sparse attention on the CPU plugin, beside PyTorch's three steps, and how it grows with a graph.

It needs PyTorch and SciPy.
"""

import argparse
import importlib
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import peers

from kernelc import ir

torch = importlib.import_module("torch")
scipy = importlib.import_module("scipy")

MEAN_DEGREE = 16


def source(scale: float) -> str:
    b = ir.Builder("attend")
    graph = b.argument("graph", ir.sparse([None, None], "i1"))
    q, k, v = (b.argument(name, ir.tensor([None, None], "f32")) for name in "qkv")
    b.result(b.spmm(b.softmax(b.sddmm(graph, q, k, scale=scale)), v))
    return str(b)


def compare(settings: argparse.Namespace, path: Path, folder: Path) -> str:
    graph = scipy.sparse.csr_array(scipy.io.mmread(path)).sorted_indices()
    rng = np.random.default_rng(0)
    rows, columns = graph.shape
    inputs = [rng.standard_normal((count, settings.d), dtype=np.float32) for count in (rows, columns, columns)]
    q, k, v = map(torch.from_numpy, inputs)
    scale = settings.d**-0.5
    # What depends only on the graph is made beforehand, as kernelc's format is.
    offsets, neighbours = torch.from_numpy(graph.indptr), torch.from_numpy(graph.indices)
    pattern = torch.sparse_csr_tensor(offsets, neighbours, torch.zeros(graph.nnz), graph.shape)
    row_of = torch.from_numpy(np.repeat(np.arange(rows), np.diff(graph.indptr)))

    def spread(values: Any, kind: str) -> Any:
        return torch.segment_reduce(values, kind, offsets=offsets, unsafe=True).index_select(0, row_of)

    def peer() -> peers.Array:
        scores = torch.sparse.sampled_addmm(pattern, q, k.T, beta=0, alpha=scale).values()
        weights = scores.sub_(spread(scores, "max")).exp_()
        weights /= spread(weights, "sum")
        return np.asarray(torch.sparse_csr_tensor(offsets, neighbours, weights, graph.shape) @ v)

    program = peers.Program(settings, folder, source(scale), [path, *inputs])
    times = peers.race(program, peer)
    peers.require_agreement(program.results()[0], peer(), 1e-5)
    return f"{graph.nnz} entries, {times}"


def power_law(edges: int) -> Any:
    """Each end of an edge falls on the node of rank r in proportion to r^(-2/3), so degrees have exponent 2.5."""
    rng = np.random.default_rng(0)
    nodes = edges // MEAN_DEGREE
    ends = rng.permutation(nodes).astype(np.int32)[(nodes * rng.random((2, edges)) ** 3).astype(np.int32)]
    return scipy.sparse.csr_array((np.ones(edges, np.float32), tuple(ends)), shape=(nodes, nodes))


def grow(settings: argparse.Namespace, edges: int, folder: Path) -> str:
    graph = power_law(edges)
    scipy.sparse.save_npz(folder / "graph.npz", graph, compressed=False)
    inputs = [folder / "graph.npz", *[Path(f"random:{graph.shape[0]}x{settings.d}")] * 3]
    program = peers.Program(settings, folder, source(settings.d**-0.5), inputs, result_count=0)
    seconds = min(program.seconds() for _ in range(settings.rounds))
    report = program.report()
    return (
        f"{graph.nnz} entries, {np.diff(graph.indptr).max()} in the longest row. For each entry: "
        f"{1e9 * seconds / graph.nnz:.1f} ns a call, "
        f"{1e9 * report['format_seconds'] / graph.nnz:.1f} ns for the format, "
        f"{report['workspace_bytes'] / graph.nnz:.1f} bytes of workspace"
    )


def main() -> None:
    parser = peers.options(__doc__)
    parser.add_argument("graphs", type=Path, nargs="*", help="Matrix Market files to compare on")
    parser.add_argument("--d", type=int, default=128, help="the feature size")
    parser.add_argument("--edges", type=int, nargs="*", default=[10**6, 10**7], help="of generated graphs")
    settings = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(settings.threads)
    print(f"PyTorch {torch.__version__}, {settings.threads} threads")
    with tempfile.TemporaryDirectory() as folder:
        for path in settings.graphs:
            print(f"{path.stem}: {compare(settings, path, Path(folder))}", flush=True)
        for edges in settings.edges:
            print(f"power law: {grow(settings, edges, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
