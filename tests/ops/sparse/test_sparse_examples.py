"""The sparse programs in examples/."""

import subprocess
import sys

import numpy as np
import scipy.sparse
import sparse_reference as ref
from runner import ROOT, normal, rounded, worst_error


def layer_norm(x, gamma, beta):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * gamma + beta


def test_graph_transformer(kc, rng):
    shapes = {
        "qkv": (64, 192),
        "mix": (64, 64),
        "up": (64, 128),
        "down": (128, 64),
        "beta": (2, 64),
        "gamma": (2, 64),
    }
    weights = {name: normal(rng, "f16", 10, *shape) / 16 for name, shape in shapes.items()}
    weights["gamma"] = rounded(1 + weights["gamma"], "f16")
    graph, x = ref.uneven(rng, 40, 40), normal(rng, "f16", 40, 64)
    flags = ["--inputs", kc.checkpoint("weights", weights)]
    got = kc.run(ROOT / "examples/graph_transformer.ir", graph, x, flags=flags)
    for qkv, mix, up, down, beta, gamma in zip(*weights.values(), strict=True):
        q, k, v = (x @ qkv).reshape(-1, 3, 4, 16).swapaxes(0, 1)
        x = layer_norm(x + ref.attention(graph, q, k, v, 0.25).reshape(-1, 64) @ mix, gamma[0], beta[0])
        x = layer_norm(x + np.maximum(x @ up, 0) @ down, gamma[1], beta[1])
    assert worst_error(got, x) < 0.01
    assert set(kc.steps("op")) == {"matmul", "sparse.attention", "normalize"}
    assert len(kc.steps("op")) == 7 * 10


def test_sliding_window_with_global_tokens(kc, rng):
    length = 700
    options = [f"--length={length}", "--reach=24", "--global-tokens=3"]
    subprocess.run([sys.executable, ROOT / "examples/window_mask.py", kc.folder / "mask.npz", *options], check=True)
    i, j = np.indices((length, length))
    mask = scipy.sparse.csr_array((abs(i - j) <= 24) | (i < 3) | (j < 3))
    q, k, v = normal(rng, "f16", 3, length, 2, 64)
    got = kc.run(ROOT / "examples/masked_attention.ir", kc.folder / "mask.npz", q, k, v)
    assert worst_error(got, ref.attention(mask, q, k, v, 0.125)) < ref.TOLERANCE["f16"]
    assert kc.steps("op") == ["sparse.attention"]
