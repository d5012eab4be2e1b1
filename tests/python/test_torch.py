"""The custom ops, on the CPU."""

import copy
import math
import re
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from torch import nn
from torch.testing import assert_close

import kernelc
import kernelc.torch as kt

OPS = torch.ops.kernelc


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, requires_grad=True)


def graph(nodes=9):
    seen = (torch.rand(nodes, nodes) < 0.4) | torch.eye(nodes, dtype=torch.bool)
    return seen, kernelc.Sparse((nodes, nodes), *seen.nonzero().T.contiguous())


def relative_error(got, want):
    return ((got - want).norm() / want.norm()).item()


def test_plain_calls_take_and_give_tensors():
    a, b = torch.randn(6, 7, dtype=torch.bfloat16), torch.randn(5, 7, dtype=torch.bfloat16)
    assert_close(kernelc.matmul(a, b.T), (a.float() @ b.float().T).bfloat16())
    (seen, pattern), x = graph(), torch.randn(9, 8)
    expected = nn.functional.scaled_dot_product_attention(x, x, x, seen)
    for form in (pattern, seen.to_sparse_csr(), seen.to_sparse()):
        assert_close(kernelc.sparse_attention(form, x, x, x), expected)
    with pytest.raises(kernelc.ArgumentError, match="argument 'b' .* requires a gradient"):
        kernelc.matmul(x, leaf(8, 2))
    with pytest.raises(kernelc.ArgumentError, match="argument 'a' is on the device 'meta'"):
        kernelc.matmul(x.to("meta"), x.T)


def test_every_op_passes_opcheck():
    _, pattern = graph()
    edges = (pattern.rows, pattern.columns)
    frozen = kt.convert_to_fp8(nn.Linear(64, 8), freeze=True)
    heads = torch.randn(3, 1, 2, 5, 16).unbind()
    for op, arguments in [
        (OPS.matmul, (leaf(4, 5, dtype=torch.float64), leaf(5, 3, dtype=torch.float64), "exact", None, None)),
        (OPS.matmul, (leaf(2, 4, 5), leaf(2, 5, 3), None, None, None)),
        (OPS.fp8_linear, (leaf(4, 64), leaf(8, 64), leaf(8), "mxfp8")),
        (OPS.fp8_linear, (leaf(4, 64), leaf(8, 64), None, "block")),
        (OPS.quantized_linear, (leaf(4, 64), frozen.weight_data, frozen.weight_scales, leaf(8), "mxfp8")),
        *((OPS.quantize_weight, (torch.randn(130, 70), scaling)) for scaling in ("mxfp8", "block", "tensor")),
        (OPS.dequantize_weight, (frozen.weight_data, frozen.weight_scales, "mxfp8", torch.bfloat16)),
        (OPS.attention, (*heads, None, None, None, True, None)),
        (OPS.attention, (*heads, None, torch.tensor([4]), None, True, None, torch.tensor([2]))),
        (OPS.sparse_attention, (*edges, leaf(9, 8), leaf(9, 8), leaf(9, 4), None, False, 0.5)),
        (OPS.sparse_attention, (*edges, *(leaf(9, 2, 8) for _ in range(3)), leaf(len(edges[0]), 2), False, 0.5)),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_gradients_agree_with_finite_differences():
    double = {"dtype": torch.float64}
    assert torch.autograd.gradcheck(kt.matmul, (leaf(4, 5, **double), leaf(5, 3, **double)))
    _, pattern = graph()
    inputs = (*(leaf(9, 2, 4, **double) for _ in range(3)), leaf(len(pattern.rows), 2, **double))
    assert torch.autograd.gradcheck(lambda q, k, v, bias: kt.sparse_attention(pattern, q, k, v, bias=bias), inputs)


def test_a_product_and_its_gradients_take_bits():
    a = torch.tensor([[1, 0.001], [0.5, 0.5]], dtype=torch.float64, requires_grad=True)
    product = kt.matmul(a, a.detach().T, bits=8)
    product.backward(torch.eye(2, dtype=torch.float64))
    assert product[0].tolist() == [1, 0.5]
    assert a.grad[0].tolist() == [1, 0]


def test_forward_mode_is_refused_rather_than_zero():
    x = torch.randn(9, 9)
    for function in (kt.matmul, kt.fp8_linear, lambda q, k: kt.sparse_attention(graph()[1], q, k, k)):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.func.jvp(function, (x, x), (x, x))


@pytest.mark.parametrize(
    ("narrow", "compiles"), [(torch.bfloat16, False), (torch.half, False), (torch.bfloat16, True)]
)
def test_every_op_and_its_gradients_follow_autocast(narrow, compiles):
    (_, pattern), frozen = graph(), kt.convert_to_fp8(nn.Linear(32, 8, bias=False), freeze=True)
    x, weight, bias, edges = leaf(9, 32), leaf(8, 32), leaf(8), leaf(len(pattern.rows))
    sinks, half = torch.randn(1), leaf(9, 32, dtype=narrow)

    def every_op(x, weight, bias, half):
        heads = x.detach()[None, None]
        return [
            kt.attention(heads, heads, half.detach()[None, None], sinks=sinks, causal=True),
            kt.matmul(half, weight.T),
            OPS.matmul(x, weight.T, None, None, None),
            kt.fp8_linear(half, weight, bias),
            frozen(x),
            kt.sparse_attention(pattern, x, x, half, bias=edges),
            kt.sparse_attention(pattern, x, x, half, bias=edges.to(narrow)),
        ]

    with torch.autocast("cpu", narrow):
        function = torch.compile(every_op, fullgraph=True, backend="aot_eager") if compiles else every_op
        got = function(x, weight, bias, half)
    want = every_op(x.to(narrow), weight.to(narrow), bias.to(narrow), half)
    assert {each.dtype for each in got} == {narrow}
    assert_close(got, want, rtol=0, atol=0)
    inputs = x, weight, bias, half, edges
    gradients = [torch.autograd.grad(sum(each.sum() for each in ys[1:]), inputs) for ys in (got, want)]
    for ours, theirs in zip(*gradients, strict=True):
        assert relative_error(ours, theirs) < 0.01


def test_autocast_leaves_f64():
    (_, pattern), x = graph(), torch.randn(9, 9, dtype=torch.float64)
    want = kt.matmul(x, x), kt.sparse_attention(pattern, x, x, x)
    with torch.autocast("cpu"):
        assert_close((kt.matmul(x, x), kt.sparse_attention(pattern, x, x, x)), want, rtol=0, atol=0)


def test_a_narrow_edge_bias_gives_what_a_dense_mask_does():
    (seen, pattern), x = graph(), torch.randn(9, 16, dtype=torch.bfloat16)
    bias = leaf(len(pattern.rows), dtype=torch.bfloat16)
    mask = torch.full((9, 9), -math.inf).masked_scatter(seen, bias.float())
    got, want = (
        kt.sparse_attention(pattern, x, x, x, bias=bias),
        nn.functional.scaled_dot_product_attention(*[x.float()] * 3, mask),
    )
    assert relative_error(got, want) < 0.01
    assert relative_error(*(torch.autograd.grad(y.sum(), bias)[0] for y in (got, want))) < 0.05


@pytest.mark.parametrize("scaling", ["mxfp8", "block", "tensor"])
def test_an_fp8_linear_and_its_gradients_are_as_near_as_fp8_allows(scaling):
    inputs, gradient = (leaf(3, 20, 160), leaf(70, 160), leaf(70)), torch.randn(3, 20, 70)
    got, want = kt.fp8_linear(*inputs, scaling=scaling), nn.functional.linear(*inputs)
    assert 0.01 < relative_error(got, want) < 0.05
    for ours, theirs in zip(*(torch.autograd.grad(y, inputs, gradient) for y in (got, want)), strict=True):
        assert relative_error(ours, theirs) < 0.05


def test_a_whole_graph_compiles_with_its_backward_pass():
    _, pattern = graph()

    def layer(x, weight):
        h = kt.fp8_linear(x, weight)
        return kt.matmul(kt.sparse_attention(pattern, h, h, h), weight)

    inputs = leaf(9, 64), leaf(32, 64)
    compiled, eager = torch.compile(layer, fullgraph=True)(*inputs), layer(*inputs)
    assert_close(compiled, eager)
    assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (compiled, eager)))


@pytest.mark.parametrize("scaling", ["mxfp8", "block", "tensor"])
def test_a_converted_model_keeps_its_parameters_and_a_frozen_one_its_results(scaling):
    model, x = nn.Sequential(nn.Linear(64, 200), nn.GELU(), nn.Linear(200, 8, bias=False)), torch.randn(5, 64)
    want, weights = model(x), copy.deepcopy(model.state_dict())
    got = kt.convert_to_fp8(model, scaling)(x)
    assert 0.01 < relative_error(got, want) < 0.1
    assert_close(model.state_dict(), weights)
    assert_close(kt.convert_to_fp8(model, scaling, freeze=True)(x), got)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_padded_chunk_of_queries_ends_at_the_last_valid_key(compiles):
    q, (k, v) = torch.randn(2, 2, 4, 16), torch.randn(2, 2, 2, 9, 16)
    function = torch.compile(kt.attention, fullgraph=True, backend="aot_eager") if compiles else kt.attention
    got = function(q, k, v, causal=True, lengths=torch.tensor([9, 6]), query_lengths=torch.tensor([4, 2]))
    for index, (queries, keys) in enumerate([(4, 9), (2, 6)]):
        seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        real = q[index, :, :queries], k[index, :, :keys], v[index, :, :keys]
        assert_close(got[index, :, :queries], nn.functional.scaled_dot_product_attention(*real, seen))
        assert not got[index, :, queries:].any()


def unaligned(value):
    memory = torch.frombuffer(bytearray(value.nbytes + 1), dtype=value.dtype, offset=1)
    return memory.view(value.shape).copy_(value.detach()).requires_grad_(value.requires_grad)


def test_unaligned_weights_train_and_freeze():
    layer, x = nn.Linear(64, 8), leaf(3, 64)
    shifted = copy.deepcopy(layer)
    for each in shifted.parameters():
        each.data = unaligned(each)
    results = [kt.convert_to_fp8(each, "block")(x) for each in (shifted, layer)]
    assert torch.equal(*results)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in results))
    kt.convert_to_fp8(shifted, "block", freeze=True)
    # A checkpoint's bytes may start anywhere in its file.
    state = {
        name: torch.cat([each.flatten()[:1], each.flatten()])[1:].view_as(each)
        for name, each in shifted.named_buffers()
    }
    shifted.load_state_dict(state | {"bias": shifted.bias}, assign=True)
    assert_close(shifted(x), results[0])


def triton_ptx(block):
    @triton.jit
    def double(x, size: tl.constexpr):
        tl.store(x + tl.arange(0, size), 2 * tl.load(x + tl.arange(0, size)))

    source = triton.compiler.ASTSource(double, {"x": "*fp32", "size": "constexpr"}, {"size": block})
    return triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32)).asm["ptx"]


def test_the_compiler_shares_a_process_with_tritons_own_llvm_and_mlir(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert ".entry double" in triton_ptx(64)
    sine = kernelc.compile("""func.func @sine(%x: tensor<?xf64>) -> tensor<?xf64> {
      %y = math.sin %x : tensor<?xf64>
      return %y : tensor<?xf64>
    }""")
    assert sine(torch.ones(1, dtype=torch.float64)).item() == pytest.approx(math.sin(1))
    if (kernelc.sdk_path() / "lib/libptxsim.so").exists():
        sine.save(tmp_path / "sine.kcb", ["sm_90"])
    assert ".entry double" in triton_ptx(128)


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs/guide/pytorch.md").read_text()
    names = {}
    exec("".join(re.findall(r"needs PyTorch.*?```python(.*?)```", page, re.DOTALL)), names)
    assert names["model"][0].weight.grad.any()
