"""An expert layer that sorts its picks itself becomes route, dispatch, grouped products and combine."""

import numpy as np
import pytest
from in_pieces import compared, floats, program

EXPERTS = 12
FUSED = ["route", "sort_picks", "scatter", "grouped_matmul", "combine"]


def total(b, x):
    return b.reduce(x, kind="sum", axes=[-1], keep_dims=True)


def mixtral(b, logits, bias, k):
    best, picks = b.top_k(b.softmax(logits.astype("f32")), k=k)
    return best / total(b, best), picks


def olmoe(b, logits, bias, k):
    return b.top_k(b.softmax(logits.astype("f32")), k=k)


def gpt_oss(b, logits, bias, k):
    best, picks = b.top_k(logits, k=k)
    return b.softmax(best), picks


def deepseek(b, logits, bias, k, top_groups=2, masked=-np.inf, counted=2):
    tokens = b.sizes(logits)[0]
    scores = 1 / (1 + b.exp(-logits.astype("f32")))
    choice = scores + bias
    of_groups = b.reduce(b.top_k(b.reshape(choice, [tokens, 3, 4]), k=counted)[0], kind="sum", axes=[2])
    marks = b.scatter_elements(
        b.full([tokens, 3], 0, "f32"), b.top_k(of_groups, k=top_groups)[1], b.constant(1, "f32"), axis=1
    )
    marks = b.reshape(b.broadcast(b.reshape(marks, [tokens, 3, 1]), [tokens, 3, 4]), [tokens, EXPERTS])
    picks = b.top_k(b.where(~(marks != 0), masked, choice), k=k)[1]
    best = b.gather_elements(scores, picks, axis=1)
    return best / (total(b, best) + 0.25) * 2.5, picks


def sigmoids(b, logits, bias, k):
    return b.top_k(1 / (1 + b.exp(-logits.astype("f32"))), k=k)


def layer(router=mixtral, k=2, with_bias=False, unsort="scatter", **changes):
    """`changes` replace single pieces."""

    def write(b, x, logits, w, bias, router_bias):
        tokens, count = b.sizes(x)[0], b.sizes(x)[0] * k
        weights, picks = router(b, logits, router_bias, k)
        ids, order = b.sort(b.reshape(picks, [count]), descending=changes.get("descending", False))
        rows = b.gather(x, changes.get("token_of", lambda order: order // k)(order))
        bins = changes.get("bin_of", lambda ids: ids)(ids)
        counts = b.scatter(b.full([EXPERTS], 0, "i32"), bins, b.constant(1, "i32"), kind="add")
        made = b.grouped_gemm(rows, w, b.concat([b.constant([0], "i32"), b.scan(counts, kind="sum")]))
        if with_bias:
            made = made + b.gather(bias, changes.get("bias_of", lambda ids: ids)(ids))
        if unsort == "scatter":
            made = b.scatter(b.full(b.sizes(made), 0, made.element), order, made)
        else:
            made = b.gather(made, b.sort(order)[1] if unsort == "gather" else order)
        terms = b.reshape(made, [tokens, k, 24]).astype("f32") * b.reshape(weights.astype("f32"), [tokens, k, 1])
        return b.reduce(terms, kind="sum", axes=[1])

    return write


def inputs(rng, tokens=19, element="f32"):
    shapes = (tokens, 16), (tokens, EXPERTS), (EXPERTS, 16, 24), (EXPERTS, 24)
    return *(floats(rng, *shape, element=element) for shape in shapes), floats(rng, EXPERTS) / 4 - 0.5


def with_logits_of_x(write):
    """So that the numbers of tokens are seen to be one."""
    return lambda b, x, logits, *rest: write(b, x, x[:, :EXPERTS] + logits, *rest)


@pytest.mark.parametrize(
    ("router", "options"),
    [
        (mixtral, {}),
        (mixtral, {"k": 1, "unsort": "gather"}),
        pytest.param(olmoe, {"k": 3}, marks=pytest.mark.quick("sm_90")),
        (gpt_oss, {"with_bias": True}),
        (deepseek, {"k": 3}),
        (lambda *given: deepseek(*given, top_groups=3), {}),
        (sigmoids, {}),
    ],
)
@pytest.mark.parametrize("tokens", [1, 19])
def test_a_layer_takes_the_fused_steps(kc, rng, router, options, tokens):
    assert compared(kc, layer(router, **options), *inputs(rng, tokens), flags=["--check"]) == FUSED


@pytest.mark.parametrize("tokens", [0, 1, 19])
@pytest.mark.parametrize("router", [mixtral, deepseek])
def test_any_number_of_tokens(kc, rng, router, tokens):
    steps = compared(kc, with_logits_of_x(layer(router, with_bias=True)), *inputs(rng, tokens), dynamic=2)
    assert tokens == 0 or steps == ["elementwise", *FUSED]


def test_16_bits(kc, rng):
    steps = compared(
        kc, layer(gpt_oss, with_bias=True), *inputs(rng, element="bf16"), bound=1e-2, flags=["--check"]
    )
    assert [step for step in steps if step != "elementwise"] == FUSED


def rounded_probabilities(b, logits, bias, k):
    return b.top_k(b.softmax(logits).astype("bf16").astype("f32"), k=k)


def least_likely(b, logits, bias, k):
    return b.top_k(b.softmax(logits), k=k, largest=False)


def softmax_of_tokens(b, logits, bias, k):
    return b.top_k(b.softmax(logits.T).T, k=k)


def with_a_masked_token(b, logits, bias, k):
    tokens = b.iota(b.sizes(logits), axis=0, element="i64")
    return mixtral(b, b.where(tokens == 3, -np.inf, logits), bias, k)


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"router": rounded_probabilities}, "route"),
        ({"router": least_likely}, "route"),
        ({"router": with_a_masked_token}, "route"),
        ({"router": softmax_of_tokens}, "route"),
        ({"router": lambda *given: deepseek(*given, masked=0.0)}, "route"),
        ({"router": lambda *given: deepseek(*given, counted=3)}, "route"),
        ({"descending": True}, "sort_picks"),
        ({"token_of": lambda order: order // 3}, "sort_picks"),
        ({"token_of": lambda order: order % 19}, "sort_picks"),
        ({"unsort": "again"}, "combine"),
        ({"bin_of": lambda ids: ids // 2}, None),
        ({"with_bias": True, "bias_of": lambda ids: EXPERTS - 1 - ids}, None),
    ],
)
def test_a_near_miss_keeps_its_meaning(kc, rng, options, left):
    assert left not in compared(kc, layer(**options), *inputs(rng))


@pytest.mark.only("cpu")
def test_scaling_reaches_the_experts_and_not_the_router(kc, rng):
    def write(b, x, gate, *rest):
        return layer()(b, x, x @ gate, *rest)

    x, _, *rest = inputs(rng)
    given = x, floats(rng, 16, EXPERTS), *rest
    for fusion in ("on", "off"):
        kc.run(program(write, *given), *given, flags=["--scaling", "mxfp8", "--fusion", fusion, "--check"])
        products = [step for step in kc.report["steps"] if "matmul" in step["op"]]
        assert [step.get("scaling", "none") for step in products] == ["none", "mxfp8"]
