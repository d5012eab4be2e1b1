"""PyTorch's attention under torch.compile, and attention that models write out."""

import math

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import kernelc
import kernelc.torch

aten = torch.ops.aten


def steps_of(function, *arguments, dynamic=False, tolerance=1e-5):
    """The ops that ran, once the result has been compared with PyTorch's."""
    torch.compiler.reset()
    compiled = torch.compile(function, backend="kernelc", options={"strict": True}, dynamic=dynamic, fullgraph=True)
    with torch.no_grad(), kernelc.record() as reports:
        assert_close(compiled(*arguments), function(*arguments), atol=tolerance, rtol=tolerance, equal_nan=True)
    return [step["op"] for report in reports for step in report["steps"]]


def heads(dtype=torch.float32, size=16, key_heads=4):
    torch.manual_seed(0)
    return [
        torch.randn(2, count, tokens, size, dtype=dtype)
        for count, tokens in ((4, 7), (key_heads, 50), (key_heads, 50))
    ]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 16), (torch.float64, 16), (torch.float32, 272)])
def test_masks_alignment_and_grouped_heads(dynamic, dtype, size):
    def attend(q, k, v, seen, bias):
        options = [{"is_causal": True}, {"attn_mask": seen}, {"attn_mask": bias, "scale": 0.1}]
        return [functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **each) for each in options]

    seen = torch.rand(2, 1, 7, 50) < 0.5
    seen[0, 0, 3] = False
    steps = steps_of(
        attend, *heads(dtype, size, key_heads=2), seen, torch.randn(7, 50, dtype=dtype), dynamic=dynamic
    )
    assert (steps == ["attention"] * 3) == (dtype == torch.float32 and size <= 256)


@pytest.mark.parametrize("dynamic", [False, True])
def test_pytorchs_math_path(dynamic):
    def attend(q, k, v, seen):
        with sdpa_kernel(SDPBackend.MATH):
            return functional.scaled_dot_product_attention(q, k, v, seen, scale=0.3, enable_gqa=True)

    seen = torch.rand(2, 1, 7, 50) < 0.5
    seen[0, 0, 3] = False
    assert steps_of(attend, *heads(key_heads=2), seen, dynamic=dynamic) == ["attention"]


def with_sinks(q, k, v, bias):
    scores = q @ k.mT * 0.25 + bias
    joined = torch.cat([scores, bias[0, :, 0, 0].reshape(1, -1, 1, 1).expand(len(q), -1, q.shape[2], -1)], -1)
    return (joined - joined.max(-1, keepdim=True).values).softmax(-1)[..., :-1] @ v


def by_batched_products(q, k, v, bias):
    scores = bias.expand(2, -1, -1, -1).flatten(0, 1).baddbmm(q.flatten(0, 1), k.flatten(0, 1).mT, alpha=0.25)
    weights = (scores.unflatten(0, (2, 4)) + bias[:, :1]).softmax(-1, dtype=torch.float32).to(q.dtype)
    return weights.flatten(0, 1).bmm(v.flatten(0, 1))


def capped_and_masked(q, k, v, bias):
    scores = (30 * torch.tanh(q @ k.mT / math.sqrt(16) / 30)).masked_fill(bias > 1, -math.inf)
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def by_einsum(q, k, v, bias):
    return torch.einsum("bhqk,bhkd->bhqd", (torch.einsum("bhqd,bhkd->bhqk", q, k) / 4 + bias).softmax(-1), v)


@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.float32, True), (torch.bfloat16, False)])
@pytest.mark.parametrize("attend", [with_sinks, by_batched_products, capped_and_masked, by_einsum])
def test_attention_that_a_model_writes_out(attend, dtype, dynamic):
    tolerance = 1e-5 if dtype == torch.float32 else 3e-2
    steps = steps_of(
        attend, *heads(dtype), torch.randn(1, 4, 1, 50, dtype=dtype), dynamic=dynamic, tolerance=tolerance
    )
    assert "attention" in steps
    assert not {"matmul", "normalize"} & set(steps)


MASKINGS = {
    "mask": lambda s, hidden, bias: s.masked_fill(hidden, -math.inf),
    "bias": lambda s, hidden, bias: s + bias,
    "both, then a factor": lambda s, hidden, bias: (s.masked_fill(hidden, -math.inf) + bias) / 2,
    "mask, then a cap": lambda s, hidden, bias: s.masked_fill(hidden, -math.inf).tanh(),
    "by the scores": lambda s, hidden, bias: s.masked_fill(s < 2, -math.inf),
}


@pytest.mark.parametrize(
    ("masking", "dtype", "dynamic"),
    [
        *((masking, torch.float32, False) for masking in MASKINGS),
        ("both, then a factor", torch.bfloat16, True),
    ],
)
def test_a_query_that_sees_no_key_gives_nan_as_in_pytorch(masking, dtype, dynamic):
    def attend(q, k, v, hidden, bias):
        return MASKINGS[masking](q @ k.mT / 4, hidden, bias).softmax(-1) @ v

    given = *heads(dtype), torch.rand(2, 1, 7, 50) < 0.5, torch.randn(4, 7, 50, dtype=dtype)
    hidden, bias = given[3:]
    hidden[1, 0, 3], bias[2, 5] = True, -math.inf
    # Only the two together hide all of this query's keys.
    hidden[0, 0, 1, :25], bias[3, 1, 25:] = True, -math.inf
    assert attend(*given).isnan().any() == (masking != "mask, then a cap")
    steps = steps_of(attend, *given, dynamic=dynamic, tolerance=2e-5 if dtype == torch.float32 else 5e-2)
    assert ("attention" in steps) == (masking != "by the scores")
    assert ("reduce" in steps) == (masking in ("mask", "bias", "both, then a factor"))


def test_a_backward_pass_runs_in_pytorch():
    torch.compiler.reset()
    q, k, v = (x.requires_grad_() for x in heads())
    compiled = torch.compile(lambda *x: functional.scaled_dot_product_attention(*x), backend="kernelc")
    with pytest.warns(UserWarning, match="scaled_dot_product"):
        got = torch.autograd.grad(compiled(q, k, v).square().sum(), (q, k, v))
    assert_close(
        got, torch.autograd.grad(functional.scaled_dot_product_attention(q, k, v).square().sum(), (q, k, v))
    )


def test_kernelcs_own_attention_joins_the_graph():
    def attend(q, k, v, slopes, table):
        return kernelc.torch.attention(q, k, v, causal=True, softcap=5.0, slopes=slopes, page_table=table)

    assert "attention" in steps_of(attend, *heads(), torch.rand(4), torch.tensor([[1, 0], [1, 1]]))


@pytest.mark.parametrize("family", ["t5", "gemma2", "bloom", "gpt2", "gpt_oss"])
def test_hugging_faces_eager_attention(family):
    transformers = pytest.importorskip("transformers")
    sizes = {
        "vocab_size": 50,
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "use_cache": False,
    }
    if family in ("gemma2", "gpt_oss"):
        sizes |= {"num_key_value_heads": 2, "head_dim": 8, "intermediate_size": 32, "num_local_experts": 4}
    config = transformers.AutoConfig.for_model(family, **sizes, attn_implementation="eager")
    model = (transformers.T5EncoderModel if family == "t5" else transformers.AutoModel.from_config)(config).eval()
    mask = (torch.arange(19) < torch.tensor([[19], [14]])).long()
    steps = steps_of(lambda x: model(x, attention_mask=mask)[0], torch.randint(50, (2, 19)), tolerance=1e-4)
    assert steps.count("attention") == 1
