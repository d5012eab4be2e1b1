"""The expert layers of examples/, at small sizes."""

import ml_dtypes
import numpy as np
import pytest
from expert_reference import sigmoid_routing, softmax_routing
from fp4_reference import dequantized, random_weights
from runner import BACKEND, ROOT, normal, worst_error
from scipy.special import expit

DEEPSEEK, GPT_OSS = (ROOT / f"examples/{name}_experts.ir" for name in ("deepseek", "gpt_oss"))
CHECKPOINT = ROOT / "examples/gpt_oss_checkpoint.ir"
TOKENS = 24 if BACKEND == "cpu" else 3


def weights(rng, *shape):
    return normal(rng, "bf16", *shape) / 8


def times(w, x):
    """Of weights [tokens, picks, n, k] and rows [tokens, picks or 1, k]."""
    return (w @ x[..., None])[..., 0]


def deepseek_case(rng):
    x, router, bias = normal(rng, "bf16", TOKENS, 64), weights(rng, 256, 64), normal(rng, "f32", 256) / 16
    routed = weights(rng, 256, 32, 64), weights(rng, 256, 32, 64), weights(rng, 256, 64, 32)
    shared = weights(rng, 32, 64), weights(rng, 32, 64), weights(rng, 64, 32)

    def expert(gate, up, down):
        opening = times(gate, x[:, None])
        return times(down, opening * expit(opening) * times(up, x[:, None]))

    shares, picks = sigmoid_routing(x @ router.T, bias, 8, 8, 4, 2.5)
    want = (shares[..., None] * expert(*(w[picks] for w in routed))).sum(axis=1) + expert(*shared)[:, 0]
    return (x, router, bias, *routed, *shared), want


def gpt_oss_case(rng):
    x, router, bias = 4 * normal(rng, "bf16", TOKENS, 96), weights(rng, 32, 96), weights(rng, 32)
    first, first_bias = weights(rng, 32, 80, 96), normal(rng, "bf16", 32, 80)
    second, second_bias = weights(rng, 32, 96, 40), normal(rng, "bf16", 32, 96)
    inputs = x, router, bias, first, first_bias, second, second_bias
    return inputs, gpt_oss(*inputs)


def gpt_oss(x, router, bias, first, first_bias, second, second_bias):
    shares, picks = softmax_routing(x @ router.T + bias, 4)
    pairs = times(first[picks], x[:, None]) + first_bias[picks]
    gate, up = np.minimum(pairs[..., ::2], 7), np.clip(pairs[..., 1::2], -7, 7)
    down = times(second[picks], (up + 1) * gate * expit(1.702 * gate)) + second_bias[picks]
    return (shares[..., None] * down).sum(axis=1)


@pytest.mark.parametrize(("scaling", "limit"), [("none", 0.01), ("block", 0.12)])
def test_deepseek(kc, rng, scaling, limit):
    inputs, want = deepseek_case(rng)
    got = kc.run(DEEPSEEK, *inputs, flags=[f"--scaling={scaling}", "--bind=*_proj", "--check"])
    assert worst_error(got, want) < limit
    assert kc.steps("op").count("grouped_matmul") == 2 and kc.report["host_syncs"] == 0


@pytest.mark.parametrize(("scaling", "limit"), [("none", 0.01), ("mxfp8", 0.12)])
def test_gpt_oss_takes_seven_steps(kc, rng, scaling, limit):
    inputs, want = gpt_oss_case(rng)
    got = kc.run(GPT_OSS, *inputs, flags=[f"--scaling={scaling}", "--bind=*_proj", "--check"])
    assert worst_error(got, want) < limit
    products = ["grouped_matmul"] * 2
    assert kc.steps("op") == ["matmul", "route", "sort_picks", "scatter", *products, "combine"]


def test_gpt_oss_reads_its_checkpoint_in_place(kc, rng):
    """The hidden size is the model's own. A row of its scales has 90 bytes."""
    hidden, features = 2880, 32
    x, router, bias = normal(rng, "bf16", 2, hidden), weights(rng, 32, hidden), weights(rng, 32)
    tensors, wide = {"router.weight": router, "router.bias": bias}, []
    for name, n, k in (("gate_up_proj", 2 * features, hidden), ("down_proj", hidden, features)):
        data, scales = random_weights(rng, "mxfp4", 32, n, k)
        wide += dequantized("mxfp4", data, scales), normal(rng, "bf16", 32, n)
        parts = {"blocks": data.reshape(32, n, k // 32, 16), "scales": scales, "bias": wide[-1]}
        tensors |= {f"experts.{name}_{part}": value for part, value in parts.items()}
    stored = {
        f"model.layers.0.mlp.{name}": value if value.dtype == np.uint8 else value.astype(ml_dtypes.bfloat16)
        for name, value in tensors.items()
    }
    flags = ["--inputs", kc.checkpoint("model", stored)]
    got = kc.run(CHECKPOINT, x, flags=flags)
    assert worst_error(got, gpt_oss(x, router, bias, *wide)) < 0.01
    assert kc.steps("op") == ["matmul", "route", "sort_picks", "scatter", *["grouped_matmul"] * 2, "combine"]
    with_room = kc.report["workspace_bytes"]
    np.testing.assert_array_equal(kc.run(CHECKPOINT, x, flags=[*flags, "--bind=model.*"]), got)
    assert kc.report["workspace_bytes"] <= with_room - tensors["experts.gate_up_proj_blocks"].size


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize(
    ("example", "scaling"), [(DEEPSEEK, "block"), (GPT_OSS, "mxfp8"), (GPT_OSS, "none"), (CHECKPOINT, "none")]
)
def test_no_example_spills(kc, example, scaling):
    kc.assert_nothing_spills(example, f"--scaling={scaling}")
