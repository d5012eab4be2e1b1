"""kc.route, kc.dispatch and kc.combine."""

import numpy as np
import pytest
import scipy.special
from expert_reference import OFFSETS, PICKS, sigmoid_routing, softmax_routing
from runner import BACKEND, dynamic, normal, single_op, worst_error

DEEPSEEK = 'top_k = 8, score = "sigmoid", groups = 8, top_groups = 4, scale = 2.5'


def route(attributes, element="f32", with_bias=False):
    operands = [dynamic(2, element)] + [dynamic(1, "f32")] * with_bias
    return single_op("kc.route", operands, [dynamic(2, "f32"), PICKS], attributes)


def dispatch(experts, element="bf16", index="i32"):
    rows = dynamic(2, element)
    return single_op("kc.dispatch", [rows, dynamic(2, index)], [rows, OFFSETS, PICKS], f"num_experts = {experts}")


def combine(element="bf16"):
    return single_op("kc.combine", [dynamic(2, element), PICKS, dynamic(2, "f32")], [dynamic(2, "f32")])


@pytest.mark.parametrize(("experts", "top_k"), [(1, 1), (33, 33), (128, 4), (1000, 40)])
def test_the_softmax_rule(kc, rng, experts, top_k):
    logits = normal(rng, "bf16", 21, experts)
    weights, picks = kc.run(route(f"top_k = {top_k}", "bf16"), logits, results=2)
    want_weights, want_picks = softmax_routing(logits, top_k)
    np.testing.assert_array_equal(picks, want_picks)
    np.testing.assert_allclose(weights, want_weights, rtol=2e-6)


@pytest.mark.quick("sm_90")
def test_the_grouped_sigmoid_rule(kc, rng):
    # Every sum of two scores and biases differs from every other by far more than f32 rounds.
    logits, bias = scipy.special.logit(rng.integers(1, 16, (19, 256)) / 16), rng.uniform(-2, -1, 256).astype("f4")
    weights, picks = kc.run(route(DEEPSEEK, with_bias=True), logits, bias, results=2)
    want_weights, want_picks = sigmoid_routing(logits, bias, 8, 8, 4, 2.5)
    np.testing.assert_array_equal(picks, want_picks)
    np.testing.assert_allclose(weights, want_weights, rtol=2e-6)
    assert kc.report["launches"] == 1


@pytest.mark.parametrize(("experts", "top_k"), [(1, 1), (60, 4), (1000, 40)])
def test_a_softmax_that_is_not_normalized_again(kc, rng, experts, top_k):
    logits = 3 * normal(rng, "f16", 21, experts).astype("f4")
    text = route(f"top_k = {top_k}, normalize = false, scale = 2")
    weights, picks = kc.run(text, logits, results=2, flags=["--check"])
    np.testing.assert_array_equal(picks, softmax_routing(logits, top_k)[1])
    probabilities = scipy.special.softmax(logits.astype("f8"), 1)
    np.testing.assert_allclose(weights, 2 * np.take_along_axis(probabilities, picks, 1), rtol=3e-6)


@pytest.mark.parametrize("attributes", ["normalize = false", "eps = 0.5"])
def test_sigmoids_over_another_sum(kc, rng, attributes):
    logits = normal(rng, "bf16", 21, 40)
    text = route(f'top_k = 3, score = "sigmoid", {attributes}')
    weights, picks = kc.run(text, logits, results=2, flags=["--check"])
    sigmoids = scipy.special.expit(np.take_along_axis(logits, softmax_routing(logits, 3)[1], 1))
    total = sigmoids.sum(1, keepdims=True) + 0.5 if "eps" in attributes else 1
    np.testing.assert_allclose(weights, sigmoids / total, rtol=2e-6)
    np.testing.assert_array_equal(picks, softmax_routing(logits, 3)[1])


@pytest.mark.only("cpu")
def test_check_accepts_sigmoids_that_tie_or_vanish_in_f32(kc, rng):
    logits = 5 * normal(rng, "f32", 512, 256)
    logits[0], logits[1], logits[1, 0] = -120, 17, 18
    weights, _ = kc.run(route(DEEPSEEK), logits, results=2, flags=["--check"])
    np.testing.assert_allclose(weights.sum(axis=1), [0] + [2.5] * 511, rtol=1e-6)


@pytest.mark.parametrize("attributes", ["top_k = 8", DEEPSEEK])
def test_wild_logits_still_pick_distinct_experts_and_spoil_no_other_token(kc, rng, attributes):
    logits = normal(rng, "f32", 6, 64)
    clean = kc.run(route(attributes), logits, results=2)
    logits[0], logits[1], logits[2, 7], logits[3, ::2] = np.nan, -np.inf, np.nan, np.inf
    weights, picks = kc.run(route(attributes), logits, results=2)
    assert all(len(set(row)) == 8 and set(row) <= set(range(64)) for row in picks)
    assert np.isnan(weights[2]).any()
    np.testing.assert_equal([weights[4:], picks[4:]], [each[4:] for each in clean])


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize("attributes", ["top_k = 8", "top_k = 8, normalize = false", DEEPSEEK])
def test_a_gpu_routes_with_the_cpus_bits(kc, rng, attributes):
    logits = 8 * normal(rng, "f32", 70, 256)
    np.testing.assert_equal(
        *(kc.run(route(attributes), logits, results=2, backend=each) for each in ("cpu", BACKEND))
    )


@pytest.mark.parametrize(("attributes", "experts", "words"), [("top_k = 9", 8, "top_k"), (DEEPSEEK, 60, "groups")])
def test_too_few_or_uneven_experts_are_refused(kc, attributes, experts, words):
    message = kc.refusal(route(attributes), np.zeros((3, experts)))
    assert "model.ir:2" in message and words in message


@pytest.mark.parametrize(
    ("tokens", "top_k", "experts", "features", "element", "index"),
    [
        (0, 2, 4, 8, "bf16", "i32"),
        (37, 3, 5, 13, "f32", "i64"),
        pytest.param(900, 8, 256, 24, "bf16", "i32", marks=pytest.mark.quick("sm_90")),
        (50, 1, 2048, 1, "f64", "i32"),
    ],
)
def test_dispatch_sorts_by_expert_and_then_by_token(kc, rng, tokens, top_k, experts, features, element, index):
    x, picks = normal(rng, element, tokens, features), (experts * rng.random((tokens, top_k)) ** 3).astype(int)
    rows, offsets, slots = kc.run(dispatch(experts, element, index), x, picks, results=3)
    order = np.argsort(picks.ravel(), kind="stable")
    np.testing.assert_array_equal(rows, x[order // top_k])
    np.testing.assert_array_equal(offsets, np.searchsorted(picks.ravel()[order], np.arange(experts + 1)))
    np.testing.assert_array_equal(slots.ravel(), np.argsort(order))
    assert kc.report["host_syncs"] == 0


@pytest.mark.parametrize(("index", "bad"), [("i32", -2), ("i64", -5), ("i32", 4), ("i64", 1 << 32)])
def test_a_bad_expert_is_reported(kc, rng, index, bad):
    picks = rng.integers(0, 4, (1500, 2))
    picks[1200, 1] = picks[1400, 0] = bad
    message = kc.refusal(dispatch(4, index=index), normal(rng, "bf16", 1500, 8), picks)
    assert "model.ir:2" in message and "2401" in message


@pytest.mark.parametrize("index", [pytest.param("i32", marks=pytest.mark.quick("sm_90")), "i64"])
def test_a_pick_of_minus_one_is_sorted_last_and_has_no_slot(kc, rng, index):
    x, picks = normal(rng, "bf16", 700, 8), rng.integers(-1, 4, (700, 3))
    rows, offsets, slots = kc.run(dispatch(4, index=index), x, picks, results=3, flags=["--check"])
    order = np.argsort(picks.ravel() % 5, kind="stable")
    np.testing.assert_array_equal(rows, x[order // 3])
    np.testing.assert_array_equal(offsets, [np.sum((picks >= 0) & (picks < expert)) for expert in range(5)])
    np.testing.assert_array_equal(slots, np.where(picks < 0, -1, np.argsort(order).reshape(700, 3)))


@pytest.mark.parametrize("scaling", ["none", "tensor", "mxfp8"])
def test_a_skipped_pick_adds_nothing_whatever_its_row_and_weight_hold(kc, rng, scaling):
    source = f"""!rows = tensor<?x?xbf16>
    !w = tensor<?x?x?xbf16>
    func.func @main(%x: !rows, %picks: {PICKS}, %weights: tensor<?x?xf32>, %w: !w) -> !rows {{
      %rows, %offsets, %slots = kc.dispatch %x, %picks {{num_experts = 3}}
          : (!rows, {PICKS}) -> (!rows, {OFFSETS}, {PICKS})
      %made = kc.grouped_gemm %rows, %w, %offsets {{scaling = "{scaling}"}} : (!rows, !w, {OFFSETS}) -> !rows
      %raised = math.exp %made : !rows
      %y = kc.combine %raised, %slots, %weights : (!rows, {PICKS}, tensor<?x?xf32>) -> !rows
      return %y : !rows
    }}"""
    x, w = normal(rng, "bf16", 20, 32), normal(rng, "bf16", 3, 32, 24) / 64
    picks, weights = rng.integers(-1, 3, (20, 2)), rng.random((20, 2))
    picks[7] = -1
    want = np.einsum("tk,tkf->tf", weights * (picks >= 0), np.exp(np.einsum("td,tkdf->tkf", x, w[picks])))
    x[7], weights[picks < 0] = 1e20, np.nan
    assert worst_error(kc.run(source, x, picks, weights, w), want) < 0.01


@pytest.mark.parametrize(("element", "features"), [("bf16", 264), ("f32", 7)])
def test_combine_reads_only_the_slots_that_it_is_given(kc, rng, each_path, element, features):
    rows, weights = normal(rng, element, 80, features), normal(rng, "f32", 23, 3)
    slots = rng.integers(0, 70, (23, 3))
    rows[70:] = np.nan
    got = kc.run(combine(element), rows, slots, weights)
    assert worst_error(got, np.einsum("tk,tkf->tf", weights, rows[slots])) < 1e-6


@pytest.mark.parametrize("bad", [-2, 10, 2**31 - 1])
def test_a_bad_slot_is_reported(kc, rng, bad):
    slots = rng.integers(0, 10, (5, 2))
    slots[3, 1] = bad
    assert "entry 7" in kc.refusal(combine(), normal(rng, "bf16", 10, 16), slots, np.ones((5, 2)))


@pytest.mark.only("sim:", "cuda")
def test_no_routing_kernel_spills(kc):
    for program in (route(DEEPSEEK, with_bias=True), route("top_k = 4", "bf16"), dispatch(256), combine()):
        kc.assert_nothing_spills(program)
