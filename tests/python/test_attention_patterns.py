"""Attention that is written out with the builder: what becomes one launch, and what must stay as it is."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import kernelc
from kernelc import ir

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def run(write, *arrays, dynamic=False, **options):
    """What `write` gives for these arguments, and the call's report. Sizes of 1 and last axes stay static."""
    b = ir.Builder()

    def declared(x):
        sizes = [None if dynamic and size != 1 else size for size in x.shape]
        return ir.tensor([*sizes[:-1], *(x.shape[-1:] if x.shape[-1] == 8 else sizes[-1:])], x.dtype)

    results = write(b, *(b.argument(f"x{i}", declared(x)) for i, x in enumerate(arrays)))
    for result in results if isinstance(results, tuple) else [results]:
        b.result(result)
    with kernelc.record() as reports:
        out = b.compile(**options)(*arrays)
    return out, reports[0]


def ops(report):
    return [step["op"] for step in report["steps"]]


def softmax(scores):
    return scipy.special.softmax(scores, axis=-1)


def plain(b, q, k, v):
    return b.softmax(b.gemm(q, k, trans_b=True) / 4) @ v


EITHER_SHAPES = pytest.mark.parametrize("dynamic", [False, True])


@EITHER_SHAPES
@pytest.mark.parametrize(
    ("queries", "keys"),
    [((), ()), ((3,), (3,)), ((3,), ()), ((), (3,)), ((2, 3), (2, 3)), ((2, 3), (2, 1)), ((2, 3, 2), (2, 3, 1))],
    ids=str,
)
def test_any_rank_and_shared_keys(dynamic, queries, keys):
    q, k, v = normal(*queries, 5, 8), normal(*keys, 11, 8), normal(*keys, 11, 8)
    out, report = run(plain, q, k, v, dynamic=dynamic)
    assert ops(report) == ["attention"]
    assert_allclose(out, softmax(q @ k.swapaxes(-1, -2) / 4) @ v, atol=1e-5)


WORK = {
    "a bias": lambda x, s, t: s + t,
    "a bias first": lambda x, s, t: t + s,
    "a bias and then a scale": lambda x, s, t: (s - t) * 0.5,
    "a negative scale": lambda x, s, t: s * -2.0,
    "a cap": lambda x, s, t: 3 * x.tanh(s / 3) + t,
    "the scores twice": lambda x, s, t: s + x.sin(s * t),
    "a mask": lambda x, s, t: x.where(t < 0.5, s, -np.inf),
    "an inverted mask": lambda x, s, t: x.where(t > 0.5, -np.inf, s),
    "a mask that is added": lambda x, s, t: s + x.where(t > 0.5, -np.inf, t),
    "a mask by the scores": lambda x, s, t: x.where(s > 4, -np.inf, s),
    "the lowest float": lambda x, s, t: x.where(t > 9, s, float(np.finfo("f4").min)),
}


@EITHER_SHAPES
@pytest.mark.parametrize("work", WORK)
def test_work_on_the_scores(dynamic, work):
    def attend(b, q, k, v, term):
        return b.softmax(WORK[work](b, q @ b.transpose(k, perm=[0, 1, 3, 2]), term)) @ v

    q, k, v, term = normal(2, 3, 40, 8), normal(2, 3, 50, 8), normal(2, 3, 50, 8), normal(2, 1, 1, 50)
    out, report = run(attend, q, k, v, term, dynamic=dynamic)
    assert ops(report)[-1] == "attention"
    assert report["workspace_bytes"] <= run(plain, q, k, v)[1]["workspace_bytes"] + 2 * 3 * 40 * 50 * 2
    assert_allclose(out, softmax(WORK[work](np, q @ k.swapaxes(2, 3), term)) @ v, atol=2e-5)


def test_a_row_of_minus_infinities_gives_zeros_either_way():
    def attend(b, q, k, v, bias):
        return b.softmax(b.gemm(q, k, trans_b=True) + bias) @ v

    arrays = normal(4, 8), normal(6, 8), normal(6, 8), np.float32([[0], [-np.inf], [0], [0]])
    (fused, report), (apart, unfused) = run(attend, *arrays), run(attend, *arrays, fusion=False)
    assert "attention" in ops(report)
    assert "attention" not in ops(unfused)
    assert not fused[1].any()
    assert_allclose(fused, apart, atol=1e-5)


@EITHER_SHAPES
@pytest.mark.parametrize("is_written_out", [False, True])
def test_repeated_heads_are_not_copied(dynamic, is_written_out):
    def attend(b, q, k, v, seen):
        def repeated(x):
            batch, heads, keys, size = b.sizes(x)
            return b.reshape(
                b.broadcast(x[:, :, None], [batch, heads, 3, keys, size]), [batch, heads * 3, keys, size]
            )

        bias = b.where(seen, b.scalar(0, "f32"), -np.inf)
        if not is_written_out:
            return b.attention(q, repeated(k), repeated(v), bias=bias, scale=0.25)
        return b.softmax((q * 0.5) @ (b.transpose(repeated(k), perm=[0, 1, 3, 2]) * 0.5) + bias) @ repeated(v)

    q, k, v, seen = normal(2, 6, 1, 8), normal(2, 2, 50, 8), normal(2, 2, 50, 8), normal(2, 1, 1, 50) > 0
    out, report = run(attend, q, k, v, seen, dynamic=dynamic)
    assert ops(report) == ["attention"]
    assert_allclose(
        out, softmax(np.where(seen, q @ k.repeat(3, 1).swapaxes(2, 3) / 4, -np.inf)) @ v.repeat(3, 1), atol=1e-5
    )


def test_tiled_heads_are_not_taken_for_grouped_ones():
    def attend(b, q, k):
        tiled = b.reshape(b.broadcast(k[:, None], [1, 2, 2, 9, 8]), [1, 4, 9, 8])
        return b.attention(q, tiled, tiled)

    q, k = normal(1, 4, 3, 8), normal(1, 2, 9, 8)
    tiled = np.tile(k, (1, 2, 1, 1))
    assert_allclose(run(attend, q, k)[0], kernelc.attention(q, tiled, tiled), atol=1e-6)


def weights_too(b, q, k, v):
    weights = b.softmax(b.gemm(q, k, trans_b=True))
    return weights @ v, weights


STAYS = {
    "f64": lambda b, *x: plain(b, *(each.astype("f64") for each in x)),
    "large heads": lambda b, q, k, v: plain(b, q, k, b.concat([v] * 33, axis=1)),
    "the weights are returned": weights_too,
    "work on the weights": lambda b, q, k, v: b.tanh(b.softmax(b.gemm(q, k, trans_b=True))) @ v,
    "a softmax of columns": lambda b, q, k, v: b.softmax(b.gemm(q, k, trans_b=True).T).T @ v,
    "weights that are transposed": lambda b, q, k, v: b.gemm(
        b.softmax(b.gemm(q, k, trans_b=True)), v, trans_a=True
    ),
    "scores and their transpose": lambda b, q, k, v: b.softmax((s := b.gemm(q, k, trans_b=True)) + s.T) @ v,
    "a product of half rows": lambda b, q, k, v: b.reshape(b.softmax(q @ k.T), [12, 3]) @ v[:3],
    "a softmax of half rows": lambda b, q, k, v: b.reshape(b.softmax(b.reshape(q @ k.T, [12, 3])), [6, 6]) @ v,
}


@pytest.mark.parametrize("case", STAYS)
def test_what_is_no_attention_stays(case):
    assert "attention" not in ops(run(STAYS[case], *normal(3, 6, 8))[1])


@pytest.mark.parametrize(("scaling", "expected"), [("mxfp8", ["mxfp8"]), ("auto", ["none"]), ("delayed", [])])
def test_the_products_recipe_is_the_attentions(scaling, expected):
    q, k, v = normal(3, 2, 40, 8)
    out, report = run(plain, q, k, v, scaling=scaling)
    assert [step["scaling"] for step in report["steps"] if step["op"] == "attention"] == expected
    assert_allclose(out, softmax(q @ k.swapaxes(1, 2) / 4) @ v, atol=0.15)
