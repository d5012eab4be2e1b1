"""PyTorch's CUDA tensors. A rehearsal runs what it can on the CPU's."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

import kernelc
import kernelc.torch as kt


@pytest.fixture(autouse=True)
def device(rehearsal, ordinal):
    torch.manual_seed(0)
    if not rehearsal:
        torch.cuda.set_device(ordinal)
    with torch.device("cpu" if rehearsal else f"cuda:{ordinal}") as chosen:
        yield chosen


def whole(*shape, dtype=torch.float64):
    return torch.randint(-3, 4, shape).to(dtype)


def distance(got, want):
    return ((got.double() - want.double()).norm() / want.double().norm()).item()


def feed_forward():
    return nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))


def ring(nodes):
    """Each node sees itself and the next two."""
    rows = torch.arange(nodes).repeat_interleave(3)
    columns = (rows + torch.arange(3).repeat(nodes)) % nodes
    seen = torch.zeros(nodes, nodes, dtype=torch.bool)
    seen[rows, columns] = True
    return seen, kernelc.Sparse((nodes, nodes), rows, columns)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_a_product_of_strided_tensors_stays_on_their_device(device, dtype):
    a, b = whole(300, 24, dtype=dtype), whole(520, 24, dtype=dtype).T
    got = kernelc.matmul(a, b)
    assert (got.device, got.dtype) == (device, dtype)
    assert torch.equal(got.double(), a.double() @ b.double())


def test_attention():
    q, k, v = torch.randn(3, 2, 4, 300, 64, dtype=torch.bfloat16)
    want = scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    assert distance(kt.attention(q, k, v, causal=True), want) < 1e-2


def test_sparse_attention_and_its_gradients():
    (seen, pattern), gradient = ring(200), torch.randn(200, 16, dtype=torch.float64)
    inputs = [torch.randn(200, 16, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    got, want = kt.sparse_attention(pattern, *inputs), scaled_dot_product_attention(*inputs, seen)
    assert distance(got, want) < 1e-12
    for ours, theirs in zip(*(torch.autograd.grad(y, inputs, gradient) for y in (got, want)), strict=True):
        assert distance(ours, theirs) < 1e-12


def test_ops_follow_autocast(device):
    a, x = torch.randn(64, 64), torch.randn(1, 2, 70, 64)
    with torch.autocast(device.type, torch.bfloat16):
        product, attended = kt.matmul(a, a), kt.attention(x, x, x)
    assert product.dtype == attended.dtype == torch.bfloat16
    assert distance(product, a.double() @ a.double()) < 1e-2
    assert distance(attended, scaled_dot_product_attention(*[x.double()] * 3)) < 1e-2


@pytest.mark.parametrize("scaling", ["mxfp8", "block", "tensor"])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_converted_model_and_its_gradient_are_as_near_as_fp8_allows(scaling, freeze):
    wide, x, gradient = feed_forward(), torch.randn(70, 256, requires_grad=True), torch.randn(70, 256)
    got, want = kt.convert_to_fp8(copy.deepcopy(wide), scaling, freeze=freeze)(x), wide(x)
    assert 0.01 < distance(got, want) < 0.08
    assert distance(*(torch.autograd.grad(y, x, gradient)[0] for y in (got, want))) < 0.1


@pytest.mark.real_gpu
def test_a_call_is_ordered_on_the_current_stream():
    """The stream is kept busy before `a` is written, so a kernel on any other would read zeros."""
    a, later, b = torch.zeros(300, 300, dtype=torch.float64), whole(300, 300), whole(300, 300)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        kernelc.matmul(a, b, fp64="int8")
        torch.cuda._sleep(500_000_000)
        a.copy_(later)
        got = kernelc.matmul(a, b, fp64="int8").clone()
    stream.synchronize()
    assert torch.equal(got, later @ b)


def captured(function):
    """By PyTorch's recipe: warmed up on one stream, and captured on another."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            function()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


@pytest.mark.real_gpu
def test_a_captured_product_by_residues_replays_on_new_data():
    a, b = whole(300, 200), whole(200, 260)
    graph, got = captured(lambda: kt.matmul(a, b, fp64="int8"))
    for _ in range(2):
        a.copy_(whole(300, 200))
        graph.replay()
        assert torch.equal(got, a @ b)


@pytest.mark.real_gpu
def test_a_captured_model_replays_on_new_data():
    model, x = kt.convert_to_fp8(feed_forward(), freeze=True), torch.randn(70, 256)
    with torch.no_grad():
        graph, got = captured(lambda: model(x))
        x.normal_()
        graph.replay()
        assert torch.equal(got, model(x))


@pytest.mark.real_gpu
def test_a_workspace_comes_from_memory_that_the_allocator_has_cached():
    a, b = whole(4096, 4096), whole(4096, 4096)
    want = a @ b
    # It is freed at once, but only to PyTorch. The driver keeps room to load kernels, and too little for the work.
    torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8)
    try:
        assert torch.equal(kernelc.matmul(a, b, fp64="int8"), want)
    finally:
        torch.cuda.empty_cache()
