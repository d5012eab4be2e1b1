"""The transformer examples, against NumPy."""

import runpy
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.special
from gpu import BACKEND
from runner import ROOT, normal, worst_error

EXAMPLES = ROOT / "examples"
RECIPES = pytest.mark.parametrize("scaling,limit", [("none", 0.01), ("block", 0.1), ("mxfp8", 0.1)])


def layer_norm(x, gamma, beta, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gamma + beta


def gelu(z):
    return z * scipy.special.ndtr(z)


def weights(rng, rows, terms):
    return (normal(rng, "bf16", rows, terms) / 2 ** round(np.log2(terms) / 2)), normal(rng, "bf16", rows)


def run_bound(kc, name, *inputs, scaling):
    return kc.run(EXAMPLES / name, *inputs, flags=["--scaling", scaling, "--bind", "*weight"])


@pytest.mark.only("cpu", "sm_89", "cuda")
@RECIPES
def test_linear_and_layer_norm_linear(kc, rng, scaling, limit):
    x, (gamma, beta), (w, bias) = normal(rng, "bf16", 37, 200), normal(rng, "bf16", 2, 200), weights(rng, 72, 200)
    assert worst_error(run_bound(kc, "linear.ir", x, w, bias, scaling=scaling), x @ w.T + bias) < limit
    got = run_bound(kc, "layer_norm_linear.ir", x, gamma, beta, w, bias, scaling=scaling)
    assert worst_error(got, layer_norm(x, gamma, beta) @ w.T + bias) < limit
    assert kc.report["launches"] == 2


@pytest.mark.only("cpu", "sm_90", "cuda")
@RECIPES
def test_layer_norm_mlp_is_three_launches(kc, rng, scaling, limit):
    x, (gamma, beta) = normal(rng, "bf16", 37, 200), normal(rng, "bf16", 2, 200)
    (w1, b1), (w2, b2) = weights(rng, 264, 200), weights(rng, 200, 264)
    got = run_bound(kc, "layer_norm_mlp.ir", x, gamma, beta, w1, b1, w2, b2, scaling=scaling)
    assert worst_error(got, gelu(layer_norm(x, gamma, beta) @ w1.T + b1) @ w2.T + b2) < limit
    assert kc.report["launches"] == 3


def llama_layer(tensors, tokens):
    """The layer's output for whole sequences, with the weights that the FP8 checkpoint holds."""
    quantized = runpy.run_path(EXAMPLES / "llama_checkpoint.py")["quantized"]

    def project(name, rows):
        data, scales = quantized(tensors[f"model.layers.0.{name}_proj.weight"])
        return rows @ (data.astype(float) * scales.repeat(128, 0).repeat(128, 1)[: len(data), : data.shape[1]]).T

    def norm(name, rows):
        gamma = tensors[f"model.layers.0.{name}_layernorm.weight"].astype(float)
        return rows / np.sqrt((rows**2).mean(-1, keepdims=True) + 1e-5) * gamma

    def rotated(heads):
        turns = np.exp(1j * np.arange(tokens.shape[1])[:, None] * 1e5 ** (-np.arange(32) / 32))
        pairs = (heads[..., :32] + 1j * heads[..., 32:]) * turns
        return np.concatenate([pairs.real, pairs.imag], axis=-1)

    x = tensors["model.embed_tokens.weight"][tokens].astype(float)
    q, k, v = (
        project(f"self_attn.{n}", norm("input", x)).reshape(*tokens.shape, -1, 64).swapaxes(1, 2) for n in "qkv"
    )
    scores = rotated(q) @ rotated(k).repeat(3, 1).swapaxes(2, 3) / 8
    shares = scipy.special.softmax(np.where(np.tri(tokens.shape[1]), scores, -np.inf), axis=3)
    h = x + project("self_attn.o", (shares @ v.repeat(3, 1)).swapaxes(1, 2).reshape(x.shape))
    gate, up = (project(f"mlp.{name}", norm("post_attention", h)) for name in ("gate", "up"))
    return h + project("mlp.down", gate * scipy.special.expit(gate) * up)


@pytest.mark.only("cpu", "sm_90", "cuda")
def test_llama_decodes_step_by_step_with_its_cache_in_place(kc, rng):
    sizes = {
        "self_attn.q": (576, 576),
        "self_attn.k": (192, 576),
        "self_attn.v": (192, 576),
        "self_attn.o": (576, 576),
    }
    sizes |= {"mlp.gate": (200, 576), "mlp.up": (200, 576), "mlp.down": (576, 200)}
    tensors = {f"model.layers.0.{name}_proj.weight": weights(rng, *size)[0] for name, size in sizes.items()}
    tensors |= {f"model.layers.0.{name}_layernorm.weight": rng.random(576) for name in ("input", "post_attention")}
    tensors["model.embed_tokens.weight"] = rng.standard_normal((50, 576))
    tensors = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in tensors.items()}
    fp8 = kc.folder / "fp8.safetensors"
    subprocess.run(
        [sys.executable, EXAMPLES / "llama_checkpoint.py", kc.checkpoint("model", tensors), fp8], check=True
    )

    empty = np.full((2, 3, 1024, 64), np.nan, ml_dtypes.bfloat16)
    step = kc.checkpoint("step", {"keys": empty, "values": empty})
    tokens = rng.integers(0, 50, (2, 3), np.int32)
    want = llama_layer(tensors, tokens)
    for position in range(3):
        flags = ["--inputs", step, "--inputs", fp8, "-o", step]
        kc.call(EXAMPLES / "llama_decode.ir", tokens[:, position], position, flags=flags)
        saved = {name: tensor.astype(float) for name, tensor in safetensors.numpy.load_file(step).items()}
        assert worst_error(saved["hidden"], want[:, position]) < 0.015
        assert np.isnan(saved["keys"][:, :, position + 1 :]).all()
        assert kc.report["workspace_bytes"] < empty.nbytes
        assert kc.steps("op").count("matmul_siblings") == 1, "q, k and v"
    if BACKEND == "sim:sm_90":
        kernels = kc.counted(EXAMPLES / "llama_decode.ir", tokens[:, 0], 3, flags=flags).values()
        apart = sum(each["launches"] - each["overlapping_launches"] for each in kernels)
        assert apart == 1, "each kernel but the first is a dependent of the one before, with no memset between"
    assert "1024" in kc.refusal(EXAMPLES / "llama_decode.ir", tokens[:, 0], 1024, flags=flags)
