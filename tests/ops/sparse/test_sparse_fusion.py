"""kc.sddmm, work on the scores, kc.softmax and kc.spmm as one step, and its backward pass."""

import numpy as np
import pytest
import scipy.sparse
import sparse_reference as ref
from runner import dynamic, normal, rounded, single_op, worst_error
from sparse_reference import PATTERN, TOLERANCE, three_steps

elements = pytest.mark.parametrize("element", ["f64", "f32", "f16", "bf16"])
ADD_BIAS = {"work": "%worked = arith.addf %plain, %bias : !values", "arguments": ", %bias: !values"}


def q_k_v(rng, element, pattern, *shape, dv=None):
    rows, columns = pattern.shape
    v = normal(rng, element, columns, *shape[:-1], shape[-1] if dv is None else dv)
    return normal(rng, element, rows, *shape), normal(rng, element, columns, *shape), v


def check_fused(kc, rng, element, pattern, heads, d, dv=None):
    q, k, v = q_k_v(rng, element, pattern, heads, d, dv=dv)
    got = kc.run(three_steps(element, heads=True), pattern, q, k, v)
    assert ref.error(got, ref.attention(pattern, q, k, v, 0.25)) < TOLERANCE[element]
    assert not got[np.diff(pattern.indptr) == 0].any()
    assert kc.steps("op") == (["sparse.attention"] if got.size else [])


@elements
def test_any_heads_and_feature_sizes(kc, rng, element):
    for heads, d, dv in [(1, 1, 1), (3, 10, 33), (2, 64, 64), (1, 128, 128), (1, 150, 300), (2, 0, 3)]:
        check_fused(kc, rng, element, ref.uneven(rng), heads, d, dv)


@pytest.mark.quick("sm_90")
def test_full_blocks(kc, rng):
    check_fused(kc, rng, "f16", ref.banded(100, 20), 2, 32)


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_hubs(kc, rng, element):
    check_fused(kc, rng, element, ref.with_hubs(rng), 2, 8)


@pytest.mark.parametrize("shape", [(0, 0), (4, 0), (0, 4), (20, 20)])
def test_no_entries(kc, rng, shape):
    check_fused(kc, rng, "f16", scipy.sparse.csr_array(shape), 2, 8)


def test_masked_and_distant_scores_in_hubs(kc, rng):
    pattern = ref.with_degrees(rng, [1500, 1500, 1500, 1500, 3, 2], 1500)
    q, k, v = q_k_v(rng, "f32", pattern, 8)
    far = np.arange(1500) < 1100
    hubs = [np.where(far, -np.inf, 0), np.full(1500, -np.inf), np.where(far, 0, 200), np.full(1500, -200)]
    bias = np.concatenate([*hubs, [-np.inf] * 3, [0, -np.inf]])
    got = kc.run(three_steps("f32", **ADD_BIAS), pattern, q, k, v, bias)
    assert worst_error(got, ref.attention(pattern, q, k, v, 0.25, bias)) < 1e-4


@pytest.mark.parametrize("operand", range(3))
def test_nan_reaches_only_what_depends_on_it(kc, rng, operand):
    pattern = ref.banded(64, 6)
    inputs = q_k_v(rng, "f16", pattern, 1, 16)
    inputs[operand][20, 0, 3] = np.nan
    got = kc.run(three_steps("f16", heads=True), pattern, *inputs)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.isnan(got), np.isnan(ref.attention(pattern, *inputs, 0.25)))


def test_without_softmax(kc, rng):
    pattern = ref.with_hubs(rng)
    q, k, v = q_k_v(rng, "f32", pattern, 6)
    got = kc.run(three_steps("f32", softmax=False), pattern, q, k, v)
    assert ref.error(got, ref.spmm(pattern, ref.sddmm(pattern, q, k, 0.25), v)) < TOLERANCE["f32"]
    assert kc.steps("op") == ["sparse.attention"]


LEAKY_RELU = """%slope = arith.constant dense<0.25> : tensor<f32>
  %slopes = kc.broadcast %slope, %plain : (tensor<f32>, !values) -> !values
  %low = arith.mulf %plain, %slopes : !values
  %worked = arith.maximumf %plain, %low : !values"""
FOR_EACH_HEAD = """%gains = kc.broadcast %extra, %plain : (tensor<?xf32>, !values) -> !values
  %worked = arith.mulf %plain, %gains : !values"""
TRANSPOSED = """%turned = kc.transpose %plain : (!values) -> !values
  %wide = arith.extf %extra : tensor<?x?xf16> to !values
  %sum = arith.addf %turned, %wide : !values
  %worked = kc.transpose %sum : (!values) -> !values"""
CHOSEN = """%soft = math.tanh %plain : !values
  %worked = arith.select %extra, %soft, %plain : !values"""
WORK = {
    "leaky_relu": (LEAKY_RELU, "f32", lambda s: 0, lambda s, extra: np.maximum(s, s / 4)),
    "for_each_head": (FOR_EACH_HEAD, "tensor<?xf32>", lambda s: np.array([1, -2, 0.5]), np.multiply),
    "transposed": (TRANSPOSED, "tensor<?x?xf16>", lambda s: rounded(np.cos(s.T), "f16"), lambda s, x: s + x.T),
    "chosen": (CHOSEN, "i1", lambda s: 1, lambda s, extra: np.tanh(s)),
}


@pytest.mark.parametrize("name", WORK)
def test_work_on_the_scores_is_fused(kc, rng, name):
    work, extra_type, make_extra, apply = WORK[name]
    pattern = ref.uneven(rng)
    q, k, v = q_k_v(rng, "f32", pattern, 3, 8)
    scores = ref.sddmm(pattern, q, k, 0.25)
    extra = make_extra(scores)
    got = kc.run(three_steps("f32", True, work, f", %extra: {extra_type}"), pattern, q, k, v, extra)
    assert ref.error(got, ref.spmm(pattern, ref.softmax(pattern, apply(scores, extra)), v)) < TOLERANCE["f32"]
    assert [op for op in kc.steps("op") if op.startswith("sparse")] == ["sparse.attention"]
    assert len(kc.steps("op")) == 1 + (name == "chosen")


def test_one_score_serves_every_head_through_calls(kc, rng):
    program = f"""!flat = tensor<?x?xf32>
    !heads = tensor<?x?x?xf32>
    !scores = !kc.sparse<?x?xf32>
    func.func private @weights(%g: {PATTERN}, %q: !flat, %k: !flat) -> !scores {{
      %s = kc.sddmm %g, %q, %k : ({PATTERN}, !flat, !flat) -> !scores
      %p = kc.softmax %s : (!scores) -> !scores
      return %p : !scores
    }}
    func.func @main(%g: {PATTERN}, %q: !flat, %k: !flat, %v: !heads) -> !heads {{
      %p = func.call @weights(%g, %q, %k) : ({PATTERN}, !flat, !flat) -> !scores
      %out = kc.spmm %p, %v : (!scores, !heads) -> !heads
      return %out : !heads
    }}"""
    pattern = ref.uneven(rng)
    (q, k, _), v = q_k_v(rng, "f32", pattern, 8), normal(rng, "f32", 45, 3, 5)
    assert ref.error(kc.run(program, pattern, q, k, v), ref.attention(pattern, q, k, v, 1)) < TOLERANCE["f32"]
    assert kc.steps("op") == ["sparse.attention"]


def test_scores_with_another_use_stay_right_and_get_a_remark(kc, rng):
    program = three_steps("f32", **ADD_BIAS).replace("-> !dense {", "-> (!dense, !values) {")
    program = program.replace("return %out : !dense", "return %out, %worked : !dense, !values")
    pattern = ref.uneven(rng)
    (q, k, v), bias = q_k_v(rng, "f32", pattern, 8), normal(rng, "f32", pattern.nnz)
    remark = kc.call(program, pattern, q, k, v, bias, flags=["-o", "out.npy", "-o", "scores.npy"]).stderr
    assert "model.ir:5:12: kc.sddmm is not fused with its kc.spmm" in remark
    assert "they are returned here" in remark
    assert ref.error(np.load(kc.folder / "out.npy"), ref.attention(pattern, q, k, v, 0.25, bias)) < TOLERANCE["f32"]
    assert ref.error(np.load(kc.folder / "scores.npy"), ref.sddmm(pattern, q, k, 0.25) + bias) < TOLERANCE["f32"]


@pytest.mark.only("cpu")
def test_a_fused_bias_of_the_wrong_length_is_refused(kc, rng):
    pattern = ref.uneven(rng)
    message = kc.refusal(three_steps("f32", **ADD_BIAS), pattern, *q_k_v(rng, "f32", pattern, 8), np.ones(7))
    assert "must have a row for each entry of the sparse matrix" in message
    assert "is 7 (input4.npy)" in message


def forward_and_backward(element):
    sums = "f64" if element == "f64" else "f32"
    return f"""!dense = {dynamic(3, element)}
    !sums = {dynamic(2, sums)}
    func.func @main(%g: {PATTERN}, %q: !dense, %k: !dense, %v: !dense, %bias: !sums, %dout: !dense)
        -> (!dense, !dense, !dense, !sums, !sums) {{
      %out, %lse = kc.sparse_attention %g, %q, %k, %v, %bias {{scale = 0.25}}
          : ({PATTERN}, !dense, !dense, !dense, !sums) -> (!dense, !sums)
      %dq, %dk, %dv, %dbias = kc.sparse_attention_grad %g, %q, %k, %v, %out, %lse, %dout, %bias {{scale = 0.25}}
          : ({PATTERN}, !dense, !dense, !dense, !dense, !sums, !dense, !sums) -> (!dense, !dense, !dense, !sums)
      return %dq, %dk, %dv, %dbias, %lse : !dense, !dense, !dense, !sums, !sums
    }}"""


def check_gradients(kc, rng, element, pattern, heads, d, dv, flags=()):
    q, k, v = q_k_v(rng, element, pattern, heads, d, dv=dv)
    bias, dout = normal(rng, "f32", pattern.nnz, heads), normal(rng, element, len(q), heads, dv)
    bias[rng.random(bias.shape) < 0.1] = -np.inf
    *gradients, lse = kc.run(forward_and_backward(element), pattern, q, k, v, bias, dout, results=5, flags=flags)
    want_lse = ref.log_sum_exp(pattern, ref.sddmm(pattern, q, k, 0.25) + bias)
    np.testing.assert_allclose(lse, want_lse, atol=TOLERANCE[element], rtol=1e-6)
    for got, want in zip(gradients, ref.gradients(pattern, q, k, v, 0.25, bias, dout), strict=True):
        assert ref.error(got, want) < TOLERANCE[element]
    return gradients


@elements
def test_gradients(kc, rng, element):
    for heads, d, dv in [(3, 10, 21), (1, 128, 128)]:
        check_gradients(kc, rng, element, ref.uneven(rng), heads, d, dv)


@pytest.mark.parametrize(
    ("element", "shape"),
    [
        ("f64", "uneven"),
        ("f32", "hubs"),
        ("bf16", "uneven"),
        pytest.param("f16", "banded", marks=pytest.mark.quick("sm_90")),
    ],
)
def test_nothing_passes_through_a_masked_entry(kc, rng, element, shape):
    pattern = {"uneven": ref.uneven, "hubs": ref.with_hubs, "banded": lambda _: ref.banded(64, 20)}[shape](rng)
    q, k, v = q_k_v(rng, element, pattern, 2, 16)
    bias, dout = normal(rng, "f32", pattern.nnz, 2), normal(rng, element, len(q), 2, 16)
    columns, rows = np.arange(len(k)) % 5 == 2, np.arange(len(q)) % 9 == 4
    bias[columns[pattern.indices] | rows[ref.rows_of(pattern)], 0] = -np.inf
    want = [ref.attention(pattern, q, k, v, 0.25, bias), *ref.gradients(pattern, q, k, v, 0.25, bias, dout)]
    v[columns, 0, 3], v[columns, 0, 8], dout[rows, 0, 1] = np.nan, np.inf, np.nan
    q[rows, 0, 2], k[columns, 0, 5] = np.inf, np.nan
    program = forward_and_backward(element).replace(
        "-> (!dense, !dense, !dense, !sums, !sums)", "-> (!dense, !dense, !dense, !dense, !sums)"
    )
    program = program.replace(
        "%dq, %dk, %dv, %dbias, %lse : !dense, !dense, !dense, !sums, !sums",
        "%out, %dq, %dk, %dv, %dbias : !dense, !dense, !dense, !dense, !sums",
    )
    results = kc.run(program, pattern, q, k, v, bias, dout, results=5, flags=["--check"])
    for got, wanted in zip(results, want, strict=True):
        assert ref.error(got, wanted) < TOLERANCE[element]


def test_nan_passes_through_only_the_entries_that_work_has_not_masked(kc, rng):
    pattern = ref.banded(40, 6)
    q, k, v = q_k_v(rng, "f32", pattern, 8)
    bias = np.where(pattern.indices == 20, np.where(ref.rows_of(pattern) < 20, -np.inf, -500), 0)
    v[20, 3] = np.nan
    got = kc.run(three_steps("f32", **ADD_BIAS), pattern, q, k, v, bias, flags=["--check"])
    assert np.argwhere(np.isnan(got)).tolist() == [[row, 3] for row in range(20, 27)]


def test_gradients_on_hub_rows_and_columns(kc, rng):
    check_gradients(kc, rng, "f32", ref.with_hubs(rng), 2, 6, 4)


def test_gradients_with_no_entries(kc, rng):
    check_gradients(kc, rng, "f32", scipy.sparse.csr_array((3, 5)), 2, 6, 4)


def test_gradients_without_heads_or_bias_match_differences(kc, rng):
    pattern = ref.uneven(rng)
    inputs, dout = q_k_v(rng, "f64", pattern, 5), normal(rng, "f64", 70, 5)
    dense, vector = dynamic(2, "f64"), dynamic(1, "f64")
    out, lse = kc.run(
        single_op("kc.sparse_attention", [PATTERN, *[dense] * 3], [dense, vector]), pattern, *inputs, results=2
    )
    backward = single_op("kc.sparse_attention_grad", [PATTERN, *[dense] * 4, vector, dense], [dense] * 3)
    for operand, gradient in enumerate(kc.run(backward, pattern, *inputs, out, lse, dout, results=3)):
        step = 1e-5 * rng.standard_normal(gradient.shape)
        moved = [[x + sign * step if i == operand else x for i, x in enumerate(inputs)] for sign in (1, -1)]
        above, below = (np.sum(dout * ref.attention(pattern, *each, 1)) for each in moved)
        assert np.sum(gradient * step) == pytest.approx((above - below) / 2, rel=1e-6)


@pytest.mark.only("cpu")
def test_the_same_bits_at_any_thread_count(kc):
    runs = []
    for threads in (1, 2, 5):
        rng = np.random.default_rng(1)
        runs.append(check_gradients(kc, rng, "f32", ref.with_hubs(rng), 2, 40, 40, [f"--threads={threads}"]))
    for other in runs[1:]:
        np.testing.assert_equal(other, runs[0])
