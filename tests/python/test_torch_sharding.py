"""The ops on DTensors. Two processes run every check, over gloo on the loopback interface."""

import copy
import os
import subprocess
import sys

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

import kernelc
import kernelc.torch as kt

WHOLE, SUMS = Replicate(), Partial()


def check(mesh, function, operands, placements, stays=None, **tolerance):
    """Results and gradients are those of one process. With `stays`, the result is placed so and nothing is sent."""
    spread = [
        distribute_tensor(each.detach(), mesh, [place]) for each, place in zip(operands, placements, strict=True)
    ]
    spread = [each.requires_grad_(whole.requires_grad) for each, whole in zip(spread, operands, strict=True)]
    with CommDebugMode() as sent:
        got = function(*spread)
    assert stays is None or (got.placements, sent.get_total_counts()) == ((stays,), 0)
    want = function(*operands)
    assert_close(got.full_tensor(), want, **tolerance)
    if want.requires_grad:
        gradient = torch.randn_like(want)
        ours = torch.autograd.grad(got.full_tensor(), spread, gradient)
        assert_close(
            [each.full_tensor() for each in ours], torch.autograd.grad(want, operands, gradient), **tolerance
        )


def leaf(*shape):
    """Its rows and columns differ in size, so that a scale over other values would show."""
    return (torch.randn(shape) * torch.rand(shape[-1]) / 4).requires_grad_()


def products(mesh):
    a, b = leaf(5, 7), leaf(7, 3)
    check(mesh, kt.matmul, (a, b), (Shard(0), WHOLE), Shard(0))
    check(mesh, kt.matmul, (a, b), (WHOLE, Shard(1)), Shard(1))
    check(mesh, kt.matmul, (a, b), (Shard(1), Shard(0)), SUMS)
    check(mesh, kt.matmul, (leaf(2, 5, 7), leaf(2, 7, 3)), (Shard(0), Shard(0)), Shard(0))


def exact_sums(mesh):
    factors, split = (torch.tensor([[1e30, 1, -1e30, 2]]).double(), torch.ones(4, 1).double()), (Shard(1), Shard(0))
    # This comes first, so that a strategy which was cached for it could be taken for the next.
    check(mesh, lambda a, b: kt.matmul(a, b, accuracy="standard"), factors, split, SUMS, atol=3, rtol=0)
    for accuracy in ("exact", None):
        spread = [distribute_tensor(each, mesh, [place]) for each, place in zip(factors, split, strict=True)]
        assert kt.matmul(*spread, accuracy=accuracy).full_tensor().item() == 3


def scales(mesh):
    for scaling in ("mxfp8", "block", "tensor"):
        for size in (256, 80):

            def linear(*operands, scaling=scaling):
                return kt.fp8_linear(*operands, scaling=scaling)

            operands, fits = (leaf(6, size), leaf(size, size), leaf(size)), size == 256 and scaling != "tensor"
            check(mesh, linear, operands, (WHOLE, Shard(0), Shard(0)), Shard(1) if fits else None)
            check(mesh, linear, operands, (Shard(1), Shard(1), WHOLE), SUMS if fits else None)
            check(mesh, linear, operands, (Shard(0), WHOLE, WHOLE), Shard(0) if fits else None)


def parallel_layers(mesh):
    wide, x = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)), leaf(2, 3, 64)
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    for scaling in ("mxfp8", "block", "tensor"):
        for freeze in (False, True):
            whole = kt.convert_to_fp8(copy.deepcopy(wide), scaling, freeze=freeze)
            split = kt.convert_to_fp8(parallelize_module(copy.deepcopy(wide), mesh, plan), scaling, freeze=freeze)
            assert (split[0].weight_data if freeze else split[0].weight).to_local().shape == (128, 64)
            assert_close(split(x), whole(x))
            assert_close(*(torch.autograd.grad(model(x).sum(), x) for model in (split, whole)))
            assert_close({key: each.full_tensor() for key, each in split.state_dict().items()}, whole.state_dict())
            split.load_state_dict(split.state_dict())
            for model in (split, whole):
                model[2].weight.data.mul_(2)
            assert_close(split(x), whole(x))
    for freeze in (False, True):
        whole = kt.convert_to_fp8(copy.deepcopy(wide), freeze=freeze)
        split = parallelize_module(copy.deepcopy(whole), mesh, plan)
        assert_close(torch.compile(split, fullgraph=True, backend="aot_eager")(x), whole(x))


def attention(mesh):
    def attend(q, k, v, sinks, lengths):
        return kt.attention(q, k, v, sinks=sinks, lengths=lengths, query_lengths=lengths - 1, causal=True)

    for heads, key_heads in [(4, 2), (4, 1), (6, 3)]:
        keys = torch.randn(2, 2, key_heads, 6, 16)
        operands = (torch.randn(2, heads, 6, 16), *keys, torch.randn(heads), torch.tensor([6, 4]))
        check(mesh, attend, operands, (Shard(0), Shard(0), Shard(0), WHOLE, Shard(0)), Shard(0))
        of_keys, stays = WHOLE if key_heads == 1 else Shard(1), None if key_heads == 3 else Shard(1)
        check(mesh, attend, operands, (Shard(1), of_keys, of_keys, Shard(0), WHOLE), stays)
        check(mesh, attend, operands, (Shard(2), Shard(2), Shard(2), WHOLE, WHOLE))


def sparse_attention(mesh):
    pattern = kernelc.Sparse((6, 6), *torch.randint(6, (2, 20)))

    def attend(q, k, v, bias=None):
        return kt.sparse_attention(pattern, q, k, v, bias=bias)

    heads = (leaf(6, 2, 8), leaf(6, 2, 8), leaf(6, 2, 8), leaf(20, 2))
    check(mesh, attend, heads, [Shard(1)] * 4, Shard(1))
    check(mesh, attend, heads[:3], [Shard(0)] * 3)
    check(mesh, attend, (leaf(6, 8), leaf(6, 8), leaf(6, 8)), [Shard(1)] * 3)


def test_sharded_ops_give_what_one_process_gives(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "KERNELC_ACCURACY": "exact", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"], env=environment)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    distributed.init_process_group("gloo", f"file://{sys.argv[2]}", world_size=2, rank=int(sys.argv[1]))
    torch.manual_seed(0)
    for part in (products, exact_sums, scales, parallel_layers, attention, sparse_attention):
        part(init_device_mesh("cpu", (2,)))
    distributed.destroy_process_group()
