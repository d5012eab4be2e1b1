"""The backend of torch.compile on CUDA tensors. A rehearsal gives it the CPU's, which it copies to the device."""

import pytest
import torch
from torch import nn

import kernelc.torch


@pytest.fixture(autouse=True)
def device(rehearsal, ordinal):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.device("cpu" if rehearsal else f"cuda:{ordinal}") as chosen, torch.no_grad():
        yield chosen


@pytest.fixture
def compiled(backend):
    return lambda function, dynamic=False: torch.compile(
        function, backend="kernelc", fullgraph=True, dynamic=dynamic, options={"backend": backend, "strict": True}
    )


def test_a_cache_is_written_in_place(compiled, device):
    def append(cache, place, row, scale):
        cache.index_copy_(0, place, row * scale)
        return cache.sum(0)

    cache, ours = torch.zeros(6, 8), compiled(append, dynamic=True)
    for place in range(3):
        total = ours(cache, torch.tensor([place]), torch.ones(1, 8), place + 1.5)
    assert total.device == device
    assert cache[:, 0].tolist() == [1.5, 2.5, 3.5, 0, 0, 0]
    assert total.tolist() == [7.5] * 8


@pytest.mark.real_gpu
def test_a_loop_of_calls_is_replayed_as_a_graph(compiled):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8)), torch.randn(9, 64)
    ours = compiled(model)
    with kernelc.record() as reports:
        for _ in range(8):
            y = ours(x)
    assert reports[-1]["replays"] == 1
    assert torch.allclose(y, model(x), atol=1e-4)


@pytest.mark.real_gpu
def test_a_call_is_captured_in_the_hosts_graph(compiled):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8)), torch.randn(9, 64)
    ours, graph = compiled(model), torch.cuda.CUDAGraph()
    ours(x)
    with torch.cuda.graph(graph):
        y = ours(x)
    x.normal_()
    graph.replay()
    assert torch.allclose(y, model(x), atol=1e-4)
