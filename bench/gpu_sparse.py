"""Sparse attention in f16 on a GPU, beside gather and scatter, and beside cuSPARSE. It needs PyTorch and SciPy."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peers
from gpu_peers import Bench, run_cases, torch

from kernelc import ir

scipy_io = importlib.import_module("scipy.io")

D = 128
SCALE = 0.0625


def source() -> str:
    b = ir.Builder("attention")
    graph = b.argument("graph", ir.sparse([None, None], "i1"))
    q, k, v = (b.argument(name, ir.tensor([None, D], "f16")) for name in "qkv")
    b.result(b.spmm(b.softmax(b.sddmm(graph, q, k, scale=SCALE, element="f32")), v))
    return str(b)


class Problem:
    def __init__(self, bench: Bench, path: Path) -> None:
        graph = scipy_io.mmread(path).tocsr()
        self.n = graph.shape[0]
        self.offsets, self.columns = (torch.tensor(x, device=bench.device) for x in (graph.indptr, graph.indices))
        self.rows = torch.repeat_interleave(self.offsets.diff().long())
        self.q, self.k, self.v = (bench.normal(torch.float16, self.n, D) for _ in range(3))

    def matrix(self, values: Any) -> Any:
        return torch.sparse_csr_tensor(self.offsets, self.columns, values, (self.n, self.n), check_invariants=False)

    def softmax(self, scores: Any) -> Any:
        """In f32, since a hub's sum stalls in f16."""
        wide = scores.float()
        largest = wide.new_zeros(self.n).scatter_reduce_(0, self.rows, wide, "amax", include_self=False)
        numerators = (wide - largest[self.rows]).exp()
        return numerators / wide.new_zeros(self.n).index_add_(0, self.rows, numerators)[self.rows]


Peer = tuple[str, Callable[[], Any]]


def gather_and_scatter(problem: Problem) -> Peer:
    """The steps of PyG's TransformerConv, in the PyTorch calls that it makes."""

    def peer() -> Any:
        scores = (problem.q.index_select(0, problem.rows) * problem.k.index_select(0, problem.columns)).sum(-1)
        messages = problem.v.index_select(0, problem.columns) * problem.softmax(SCALE * scores).half()[:, None]
        return torch.zeros_like(problem.v).index_add_(0, problem.rows, messages)

    return "f16", peer


def cusparse(problem: Problem) -> Peer:
    """Through PyTorch, not all of whose versions pass f16 to the SDDMM. The line that is printed gives its type."""

    def steps_with(dtype: Any) -> Callable[[], Any]:
        q, k = problem.q.to(dtype), problem.k.to(dtype)
        pattern = problem.matrix(q.new_zeros(len(problem.rows)))
        v = problem.v if problem.v.is_cuda else problem.v.float()

        def peer() -> Any:
            scores = torch.sparse.sampled_addmm(pattern, q, k.T, beta=0, alpha=SCALE).values()
            return problem.matrix(problem.softmax(scores).to(v.dtype)) @ v

        peer()
        return peer

    try:
        return "f16", steps_with(torch.float16)
    except RuntimeError:
        return "SDDMM in f32", steps_with(torch.float32)


def compare(graph: str, make_peer: Callable[[Problem], Peer], bench: Bench) -> str:
    path = bench.settings.graphs / f"{graph}.mtx"
    problem = Problem(bench, path)
    types, peer = make_peer(problem)
    tensors = {"q": problem.q, "k": problem.k, "v": problem.v}
    return f"{bench.race(source(), tensors, peer, 1e-2, files=[path])}; peer: {types}"


if __name__ == "__main__":
    parser = peers.options(__doc__)
    parser.add_argument("graphs", type=Path, help="the folder that holds cora.mtx, pubmed.mtx and github.mtx")
    cases = {
        f"{graph}/{peer.__name__}": functools.partial(compare, graph, peer)
        for graph in ("cora", "pubmed", "github")
        for peer in (gather_and_scatter, cusparse)
    }
    run_cases(parser, cases)
