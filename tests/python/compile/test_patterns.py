"""Real models reach the fused steps, by way of the compiler's patterns."""

import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
import transformers

import kernelc
import kernelc.torch

DECODER = {
    "vocab_size": 97,
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "intermediate_size": 32,
    "pad_token_id": 0,
    "use_cache": False,
}
DEEPSEEK = {"n_routed_experts": 8, "moe_intermediate_size": 32, "first_k_dense_replace": 0}
EXPERTS = {
    "mixtral": {"num_local_experts": 8},
    "qwen2_moe": {"num_experts": 8, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 32},
    "olmoe": {"num_experts": 8},
    "gpt_oss": {"num_local_experts": 8},
    "deepseek_v2": DEEPSEEK,
    "deepseek_v3": DEEPSEEK | {"n_group": 4, "topk_group": 2},
}


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def steps_of(function, *inputs, bound=1e-5, dynamic=False, **options):
    """Those of one call, once its result has been compared with PyTorch's."""
    ours = torch.compile(
        function, backend="kernelc", fullgraph=True, dynamic=dynamic, options={"strict": True, **options}
    )
    with kernelc.record() as reports:
        got = ours(*inputs)
    want = function(*inputs)
    assert got.dtype == want.dtype
    assert (got.double() - want.double()).norm() <= bound * want.double().norm()
    return [step for report in reports for step in report["steps"]]


def ops_of(*arguments, **options):
    return Counter(step["op"] for step in steps_of(*arguments, **options))


def first_layer(family, **config):
    config = transformers.AutoConfig.for_model(family, **DECODER, **config)
    layer = transformers.AutoModel.from_config(config).eval().layers[0]
    for tensor in (*layer.parameters(), *layer.buffers()):
        tensor.normal_(std=0.2)
    return layer


@pytest.mark.parametrize(
    ("family", "dtype", "dynamic"),
    [("llama", torch.bfloat16, True), ("gemma", torch.bfloat16, False), ("cohere", torch.float32, True)],
)
def test_a_models_norm_is_one_step(family, dtype, dynamic):
    norm, x = first_layer(family).input_layernorm.to(dtype), torch.randn(3, 5, 64, dtype=dtype)
    # Or else dynamic=True would make eps an argument.
    with torch._dynamo.config.patch(specialize_float=True):
        assert ops_of(norm, x, bound=1e-3, dynamic=dynamic) == {"normalize": 1}


def test_other_ways_to_write_a_norm():
    def norms(x, w):
        x = F.rms_norm(x, [24], w)
        x = (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)
        centered = x - x.mean(1, keepdim=True)
        return centered / torch.sqrt(centered.pow(2).mean(1, keepdim=True) + 1e-6)

    assert ops_of(norms, torch.randn(2, 12, 5, 24), torch.randn(24)) == {"normalize": 3}


def experts_of(family, dtype=torch.float32):
    block = first_layer(family, num_experts_per_tok=2, **EXPERTS[family]).mlp.to(dtype)
    return (lambda x: block(x)[0]) if family == "gpt_oss" else block


@pytest.mark.parametrize(
    ("family", "dtype", "dynamic"),
    [
        *((family, torch.float32, False) for family in ("qwen2_moe", "olmoe", "deepseek_v2")),
        ("mixtral", torch.bfloat16, True),
        ("gpt_oss", torch.bfloat16, True),
        ("deepseek_v3", torch.float32, True),
    ],
)
def test_a_models_experts_take_the_fused_steps(family, dtype, dynamic):
    x, bound = torch.randn(3, 7, 64, dtype=dtype), 1e-5 if dtype == torch.float32 else 2e-2
    ops = ops_of(experts_of(family, dtype), x, bound=bound, dynamic=dynamic)
    assert [ops[op] for op in ("route", "sort_picks", "scatter", "grouped_matmul", "combine")] == [1, 1, 1, 2, 1], (
        ops
    )
    assert not {"sort", "scan", "scatter_into", "gather", "reduce"} & set(ops), ops


def test_scaling_reaches_the_experts_and_not_the_router():
    steps = steps_of(experts_of("mixtral"), torch.randn(3, 7, 64), bound=0.1, scaling="mxfp8")
    assert [step.get("scaling", "none") for step in steps if "matmul" in step["op"]] == ["none", "mxfp8", "mxfp8"]


def test_histc_has_pytorchs_bins():
    def counts(x):
        return torch.cat(
            [torch.histc(x, 7, -1, 2), torch.histc(x.round(), 128, 0, 127), torch.histc(x / 9, 1, 0, 1)]
        )

    x = torch.cat([torch.arange(-42, 2700) / 21, torch.tensor([math.nan, math.inf, -math.inf])])
    steps_of(counts, x, bound=0)


def edge_list(q, k, v, source, target):
    scores = (q[target] * k[source]).sum(-1)
    top = scores.new_full((len(q),), -torch.inf).scatter_reduce(0, target, scores, "amax")
    weights = (scores - top[target]).exp()
    weights = weights / torch.zeros_like(top).index_add(0, target, weights)[target]
    return torch.zeros_like(v).index_add(0, target, weights[:, None] * v[source])


def scattered(x, index, nodes, reduce):
    """As PyTorch Geometric does it."""
    index, start = index.view(-1, *[1] * (x.dim() - 1)).expand_as(x), x.new_zeros(nodes, *x.shape[1:])
    if reduce == "sum":
        return start.scatter_add_(0, index, x)
    return start.scatter_reduce_(0, index, x, reduce, include_self=False)


def attended(scores, v, source, target):
    powers = (scores - scattered(scores, target, len(v), "amax").index_select(0, target)).exp()
    weights = powers / (scattered(powers, target, len(v), "sum") + 1e-16).index_select(0, target)
    return scattered(v.index_select(0, source) * weights.unsqueeze(-1), target, len(v), "sum")


def transformer_conv(q, k, v, edges, bias):
    scores = (q.index_select(0, edges[1]) * k.index_select(0, edges[0])).sum(-1) / math.sqrt(8) + bias
    return attended(scores, v, edges[0], edges[1])


def gat_conv(q, k, v, edges, bias):
    scores = k.sum(-1).index_select(0, edges[0]) + q.sum(-1).index_select(0, edges[1])
    return attended(F.leaky_relu(scores, 0.2), v, edges[0], edges[1])


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_edge_list_becomes_sparse_attention(dynamic):
    q, k, v = torch.randn(3, 60, 16)
    # A negative source counts from the end.
    ops = ops_of(edge_list, q, k, v, torch.randint(-60, 60, (500,)), torch.randint(55, (500,)), dynamic=dynamic)
    assert ops["sparse.attention"] == 1 and not {"scatter_into", "reduce"} & set(ops), ops


@pytest.mark.parametrize(("layer", "dynamic"), [(transformer_conv, True), (gat_conv, False)])
def test_so_do_graph_layers_with_heads(layer, dynamic):
    ops = ops_of(
        layer, *torch.randn(3, 60, 4, 8), torch.randint(55, (2, 500)), torch.randn(500, 4), dynamic=dynamic
    )
    assert ops["sparse.attention"] == 1 and "scatter_into" not in ops, ops


def test_a_negative_target_still_raises():
    ours = torch.compile(edge_list, backend="kernelc", fullgraph=True)
    with pytest.raises((IndexError, kernelc.Error), match="out of range"):
        ours(*torch.randn(3, 9, 16), torch.tensor([1, 2, 3]), torch.tensor([0, -1, 4]))
