"""Products of factors narrower than f64: layouts, scales, epilogues and quantising tails."""

import numpy as np
import pytest
from runner import BACKEND, dynamic, normal, rounded, single_op, worst_error

E4M3, E5M2, E8M0 = "f8E4M3FN", "f8E5M2", "f8E8M0FNU"
F32_ERROR = 1e-5
# A GPU's FP8 units keep 14 bits of a partial sum, and its 16-bit units take scaled weights rounded to 16 bits.
FP8_SUM_ERROR = F32_ERROR if BACKEND == "cpu" else 1e-3
WEIGHTS_ERROR = F32_ERROR if BACKEND == "cpu" else 5e-3

# Each is (m, n, k).
ALIGNED, RAGGED, ONE_ROW, FEW_ROWS, FEW_COLUMNS = (
    (72, 136, 288),
    (131, 67, 259),
    (1, 264, 288),
    (7, 45, 301),
    (45, 3, 301),
)
SHAPES = [ALIGNED, RAGGED, ONE_ROW, FEW_ROWS, FEW_COLUMNS]


def integers(rng, *shape):
    """Every type holds these, and every unit sums their products exactly."""
    return rng.integers(-3, 4, shape).astype(np.float64)


def product_program(element, result="f32", attributes="", rank=2):
    return single_op("kc.gemm", [dynamic(rank, element)] * 2, [dynamic(rank, result)], attributes)


def layouts_program(element):
    """One product five times: with each factor stored either way round, and with the batch as the inner axis."""
    x, y = dynamic(3, element), dynamic(3, "f32")
    results = ", ".join([y] * 5)
    return f"""func.func @main(%a: {x}, %at: {x}, %ai: {x}, %b: {x}, %bt: {x}, %bi: {x}) -> ({results}) {{
      %0 = kc.gemm %a, %b : ({x}, {x}) -> {y}
      %1 = kc.gemm %a, %bt {{trans_b = true}} : ({x}, {x}) -> {y}
      %2 = kc.gemm %at, %b {{trans_a = true}} : ({x}, {x}) -> {y}
      %3 = kc.gemm %at, %bt {{trans_a = true, trans_b = true}} : ({x}, {x}) -> {y}
      %left = kc.transpose %ai {{perm = [2, 0, 1]}} : ({x}) -> {x}
      %right = kc.transpose %bi {{perm = [2, 0, 1]}} : ({x}) -> {x}
      %4 = kc.gemm %left, %right : ({x}, {x}) -> {y}
      return %0, %1, %2, %3, %4 : {results}
    }}"""


def in_every_layout(kc, element, a, b):
    stored = [x.transpose(order).copy() for x in (a, b) for order in [(0, 1, 2), (0, 2, 1), (1, 2, 0)]]
    return kc.run(layouts_program(element), *stored, results=5)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_every_layout(kc, rng, element, m, n, k):
    a, b = integers(rng, 2, m, k), integers(rng, 2, k, n)
    for got in in_every_layout(kc, element, a, b):
        np.testing.assert_array_equal(got, a @ b)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_sums_are_true_f32(kc, rng, element):
    a, b = normal(rng, element, 40, 520), normal(rng, element, 520, 56)
    assert worst_error(kc.run(product_program(element), a, b), a @ b) < F32_ERROR


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 9001), (2, 40, 4100), (24, 24, 4096)])
def test_a_long_sum_for_a_small_result(kc, rng, m, n, k):
    a, b = integers(rng, 1, m, k), integers(rng, 1, k, n)
    for got in in_every_layout(kc, "bf16", a, b):
        np.testing.assert_array_equal(got, a @ b)


@pytest.mark.parametrize(
    ("batch", "m", "n", "k"), [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 4, 0), (1, 20, 30, 0)]
)
def test_an_empty_axis(kc, batch, m, n, k):
    got = kc.run(product_program("bf16", rank=3), np.ones((batch, m, k)), np.ones((batch, k, n)))
    np.testing.assert_array_equal(got, np.zeros((batch, m, n)), strict=False)
    assert got.shape == (batch, m, n)


@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("m", [3, 21])
def test_non_finite_values_reach_only_their_results(kc, rng, element, m):
    a, b = integers(rng, 2, m, 37), integers(rng, 2, 37, 19)
    a[0, 1, 0], a[1, 0, 36], b[0, 36, 18], b[1, 0, 4] = np.nan, np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        want = (a[..., None] * b[:, None]).sum(axis=2)
    for got in in_every_layout(kc, element, a, b):
        np.testing.assert_array_equal(got, want)


def spread(scales, block, shape):
    """Each value's scale."""
    rows, terms = (np.arange(size) // (side or size) for side, size in zip(block, shape, strict=True))
    return scales[np.ix_(rows, terms)]


class Factor:
    """A factor [rows, terms] that comes already quantised, or plain if it has no block."""

    def __init__(self, element, scales=None, block=None):
        self.element, self.scales, self.block = element, scales, block

    def arguments(self, name):
        if self.block is None:
            return f"%{name}: {dynamic(2, self.element)}"
        return f"%{name}_data: {dynamic(2, self.element)}, %{name}_scales: {dynamic(2, self.scales)}"

    def definition(self, name, wide, turned):
        if self.block is None:
            return ""
        block = list(self.block[::-1] if turned else self.block)
        types = f"({dynamic(2, self.element)}, {dynamic(2, self.scales)}) -> {wide}"
        return f"%{name} = kc.dequantize %{name}_data, %{name}_scales {{block = {block}}} : {types}"

    def random(self, rng, *shape):
        """Its inputs."""
        data = normal(rng, self.element, *shape)
        if self.block is None:
            return [data]
        blocks = [-(-size // side) if side else 1 for side, size in zip(self.block, shape, strict=True)]
        return [data, rounded(np.exp2(rng.uniform(-2, 2, blocks)), self.scales)]

    def values(self, data, scales=None):
        return data if scales is None else data * spread(scales, self.block, data.shape)


FORMS = {
    "tensor": (Factor(E4M3, "f32", (0, 0)), Factor(E4M3, "f32", (0, 0))),
    "rows": (Factor(E5M2, "f32", (1, 0)), Factor(E4M3, "f32", (1, 0))),
    "block": (Factor(E4M3, "f32", (1, 128)), Factor(E4M3, "f32", (128, 128))),
    "block_columns": (Factor(E4M3, "f32", (128, 128)), Factor(E4M3, "f32", (1, 128))),
    "mxfp8": (Factor(E4M3, E8M0, (1, 32)), Factor(E5M2, E8M0, (1, 32))),
    "weights_block": (Factor("bf16"), Factor(E4M3, "f32", (128, 128))),
    "weights_rows": (Factor("f16"), Factor(E5M2, "f32", (1, 0))),
    "weights_mx": (Factor("bf16"), Factor(E4M3, E8M0, (1, 32))),
    "weights_odd": (Factor("f32"), Factor(E4M3, "f32", (5, 96))),
}


def run_form(kc, form, left, right, turned=False):
    """The result and its reference. With `turned`, b is stored as [k, n]."""
    a, b = FORMS[form]
    wide, result = dynamic(2, "f32" if a.block else a.element), dynamic(2, "f32")
    program = f"""func.func @main({a.arguments("a")}, {b.arguments("b")}) -> {result} {{
      {a.definition("a", wide, False)}
      {b.definition("b", wide, turned)}
      %c = kc.gemm %a, %b {{trans_b = {str(not turned).lower()}}} : ({wide}, {wide}) -> {result}
      return %c : {result}
    }}"""
    got = kc.run(program, *left, *(x.T.copy() if turned else x for x in right))
    return got, a.values(*left) @ b.values(*right).T


def random_factors(rng, form, m, n, k):
    return FORMS[form][0].random(rng, m, k), FORMS[form][1].random(rng, n, k)


def limit_for(form):
    return WEIGHTS_ERROR if form.startswith("weights") else FP8_SUM_ERROR


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("m", "n", "k"), [ALIGNED, (35, 131, 259), FEW_ROWS])
def test_quantised_factors_are_multiplied_as_they_are(kc, rng, form, m, n, k):
    assert worst_error(*run_form(kc, form, *random_factors(rng, form, m, n, k))) < limit_for(form)
    assert kc.steps("op").count("dequantize") == 0


@pytest.mark.parametrize("form", ["block", "weights_mx"])
@pytest.mark.parametrize("m", [2, 19])
def test_quantised_weights_stored_by_terms(kc, rng, form, m):
    assert worst_error(*run_form(kc, form, *random_factors(rng, form, m, 150, 200), turned=True)) < limit_for(form)


@pytest.mark.parametrize("form", ["block", "mxfp8"])
@pytest.mark.parametrize("m", [4, 20])
def test_a_nan_value_or_scale_reaches_only_its_results(kc, rng, form, m):
    left, right = random_factors(rng, form, m, 140, 200)
    left[0][0, 199] = left[1][2, 1] = right[0][5, 0] = right[1][-1, -1] = np.nan
    got, want = run_form(kc, form, left, right)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < FP8_SUM_ERROR


@pytest.mark.parametrize("form", ["tensor", "block", "mxfp8"])
@pytest.mark.parametrize("m", [4, 20])
def test_scales_at_the_ends_of_the_range_cancel(kc, rng, form, m):
    """A value times its own scale overflows f32 on one side and is subnormal on the other. Blocks take turns."""
    left, right = random_factors(rng, form, m, 24, 256)
    signs = (-1) ** np.arange(left[1].shape[1])
    left, right = [left[0] * 32, left[1] * 2.0 ** (124 * signs)], [right[0], right[1] * 2.0 ** (-124 * signs)]
    assert worst_error(*run_form(kc, form, left, right)) < FP8_SUM_ERROR


EPILOGUE = """!h = tensor<?x?xbf16>
!s = tensor<?x?xf32>
func.func @main(%a: !h, %b: !h, %bias: tensor<?xf32>, %gate: !s, %skip: !s) -> (!h, !s) {
  %sums = kc.gemm %a, %b : (!h, !h) -> !s
  %biases = kc.broadcast %bias, %sums : (tensor<?xf32>, !s) -> !s
  %gates = kc.broadcast %gate, %sums : (!s, !s) -> !s
  %skips = kc.transpose %skip {perm = [1, 0]} : (!s) -> !s
  %biased = arith.addf %sums, %biases : !s
  %gated = arith.mulf %biased, %gates : !s
  %larger = arith.maximumf %gated, %skips : !s
  %narrow = arith.truncf %larger : !s to !h
  return %narrow, %biased : !h, !s
}"""


@pytest.mark.parametrize(("m", "n", "k"), [*SHAPES, (2, 40, 4100), (9, 10, 0)])
def test_an_epilogue_with_two_results_joins_the_product(kc, rng, m, n, k):
    a, b, bias, gate, skip = (integers(rng, *shape) for shape in [(m, k), (k, n), (n,), (m, 1), (n, m)])
    narrow, biased = kc.run(EPILOGUE, a, b, bias, gate, skip, results=2)
    np.testing.assert_array_equal(biased, a @ b + bias)
    np.testing.assert_array_equal(narrow, rounded(np.maximum((a @ b + bias) * gate, skip.T), "bf16"))
    assert len(kc.steps("op")) == 1


@pytest.mark.parametrize(("m", "n", "k"), [RAGGED, FEW_ROWS, (2, 40, 4100)])
def test_a_result_in_place_of_c(kc, rng, m, n, k):
    x = dynamic(2, "f32")
    program = f"""func.func @main(%a: {x}, %b: {x}, %c: {x}) -> ({x} {{kc.alias = 2}}) {{
      %d = kc.gemm %a, %b, %c {{alpha = 0.5, beta = -2.0}} : ({x}, {x}, {x}) -> {x}
      return %d : {x}
    }}"""
    a, b, c = integers(rng, m, k), integers(rng, k, n), integers(rng, m, n)
    np.testing.assert_array_equal(kc.run(program, a, b, c), 0.5 * a @ b - 2 * c)


@pytest.mark.parametrize(("scaling", "scales"), [("block", "f32"), ("mxfp8", E8M0)])
@pytest.mark.parametrize(("m", "n", "k"), [(70, 300, 72), (3, 1100, 40), FEW_COLUMNS])
def test_a_quantising_tail_gives_the_bits_of_a_step_of_its_own(kc, rng, scaling, scales, m, n, k):
    x, y, results = dynamic(2, "bf16"), dynamic(2, "f32"), [dynamic(2, E4M3), dynamic(2, scales)]
    both, recipe = ", ".join(results), f'scaling = "{scaling}"'
    program = f"""func.func @main(%a: {x}, %b: {x}) -> ({both}) {{
      %c = kc.gemm %a, %b : ({x}, {x}) -> {y}
      %data, %scales = kc.quantize %c {{{recipe}}} : ({y}) -> ({both})
      return %data, %scales : {both}
    }}"""
    a, b = integers(rng, m, k), integers(rng, k, n) * 2.0 ** rng.integers(-4, 4, n)
    a[1] = 0
    got = kc.run(program, a, b, results=2)
    assert len(kc.steps("op")) == 1
    apart = kc.run(single_op("kc.quantize", [y], results, recipe), a @ b, results=2, backend="cpu")
    for ours, want in zip(got, apart, strict=True):
        np.testing.assert_array_equal(ours, want)
