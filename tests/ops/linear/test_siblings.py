"""Products that share their left operand become one launch."""

import numpy as np
import pytest
from gpu import BACKEND
from runner import normal, rounded, worst_error
from test_matmul import E4M3, integers

EARLY_AND_SHUFFLED = {"PTXSIM_COMPLETION": "early", "PTXSIM_SEED": "7", "PTXSIM_THREADS": "1"}
MERGED = ["matmul_siblings"]


def projections(element="bf16", weights=False, attributes="", rows="?"):
    """q has a bias, k is as it is, and v is written into a cache at a row that the call gives."""
    stored = "!w8" if weights else "!w"
    lines = "".join(
        f"%w{x} = kc.dequantize %{x}_given, %scales {{block = [0, 128]}} : (!w8, !s) -> !w\n"
        if weights
        else f"%w{x} = tensor.cast %{x}_given : !w to !w\n"
        for x in "qkv"
    )
    options = ", ".join(filter(None, ["trans_b = true", attributes]))
    return f"""!x = tensor<{rows}x?x{element}>
    !w = tensor<?x?x{element}>
    !w8 = tensor<?x?x{E4M3}>
    !s = tensor<?x?xf32>
    !bias = tensor<?x{element}>
    func.func @main(%x: !x, %q_given: {stored}, %k_given: {stored}, %v_given: {stored}, %scales: !s, %bias: !bias,
                    %cache: !w, %at: index) -> (!x, !x, !w {{kc.alias = 6}}) {{
      {lines}
      %sums = kc.gemm %x, %wq {{{options}}} : (!x, !w) -> !x
      %biases = kc.broadcast %bias, %sums : (!bias, !x) -> !x
      %q = arith.addf %sums, %biases : !x
      %k = kc.gemm %x, %wk {{{options}}} : (!x, !w) -> !x
      %v = kc.gemm %x, %wv {{{options}}} : (!x, !w) -> !x
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %v, %c0 : !x
      %n = tensor.dim %v, %c1 : !x
      %new = tensor.cast %v : !x to !w
      %stored = tensor.insert_slice %new into %cache[%at, 0] [%m, %n] [1, 1] : !w into !w
      return %q, %k, %stored : !x, !x, !w
    }}"""


def operands(rng, m, k, widths=(264, 40, 136), element="bf16", weights=False):
    """The arguments, and the results that they should give."""
    x, bias = normal(rng, element, m, k), normal(rng, element, widths[0])
    w = [normal(rng, E4M3 if weights else element, n, k) for n in widths]
    scales = rounded(rng.uniform(0.5, 2, (1, -(-k // 128))), "f32")
    q, keys, v = (x @ (each * scales.repeat(128, 1)[:, :k] if weights else each).T for each in w)
    cache = normal(rng, element, m + 5, widths[2])
    return [x, *w, scales, bias, cache, 3], [q + bias, keys, np.concatenate([cache[:3], v, cache[m + 3 :]])]


def check_against_apart(kc, program, given, wanted, limit=1e-2):
    """Leaves the report of the merged run."""
    apart = kc.run(program, *given, results=3, flags=["--fusion", "off"])
    assert kc.steps("op").count("matmul") == 3
    for environment in (EARLY_AND_SHUFFLED, {}):
        kc.environment = environment
        for got, same, want in zip(kc.run(program, *given, results=3), apart, wanted, strict=True):
            np.testing.assert_array_equal(got, same)
            assert worst_error(got, want) < limit


@pytest.mark.parametrize(
    ("element", "weights", "m"),
    [
        pytest.param("bf16", True, 2, marks=pytest.mark.quick("sm_90")),
        ("bf16", True, 128),
        ("bf16", False, 19),
        ("f32", False, 5),
    ],
)
def test_three_products_are_one_launch_with_the_same_bits(kc, rng, element, weights, m):
    """On a GPU, each splits k in its own way."""
    check_against_apart(
        kc, projections(element, weights), *operands(rng, m, 1552, element=element, weights=weights)
    )
    assert kc.steps("op") == MERGED
    assert kc.report["launches"] == 1
    assert BACKEND == "cpu" or kc.steps("kernel")[0].startswith("matmul_siblings_")


@pytest.mark.parametrize("recipe", ["block", "mxfp8"])
def test_products_under_a_recipe(kc, rng, recipe):
    program = projections(attributes=f'scaling = "{recipe}"')
    check_against_apart(kc, program, *operands(rng, 7, 384), limit=0.08)
    assert [op for op in kc.steps("op") if op != "quantize"] == MERGED
    assert kc.steps("scaling") == [recipe]


@pytest.mark.parametrize(("k", "widths"), [(75, (24, 8, 16)), (0, (24, 8, 16)), (64, (0, 8, 16)), (64, (24, 0, 0))])
def test_operands_that_are_packed_or_empty(kc, rng, k, widths):
    given, wanted = operands(rng, 3, k, widths)
    for got, want in zip(kc.run(projections(), *given, results=3), wanted, strict=True):
        assert worst_error(got, want) < 1e-2
    assert kc.steps("op") == MERGED


@pytest.mark.parametrize("rows", ["?", 129])
def test_many_rows_stay_apart(kc, rng, rows):
    given, wanted = operands(rng, 129, 64)
    for got, want in zip(kc.run(projections(rows=rows), *given, results=3), wanted, strict=True):
        assert worst_error(got, want) < 1e-2
    assert kc.steps("op") == ["matmul"] * 3


def two_products(body, results="!m, !m"):
    return f"""!m = tensor<?x?xbf16>
    func.func @main(%x: !m, %b: !m, %c: !m, %d: !m) -> ({results}) {{
      {body}
    }}"""


def test_weights_that_lie_either_way_round(kc, rng):
    body = """%p = kc.gemm %x, %b : (!m, !m) -> !m
      %q = kc.gemm %x, %c {trans_b = true} : (!m, !m) -> !m
      return %p, %q : !m, !m"""
    x, b, c = integers(rng, 4, 16), integers(rng, 16, 24), integers(rng, 40, 16)
    np.testing.assert_equal(kc.run(two_products(body), x, b, c, c, results=2), [x @ b, x @ c.T])
    assert kc.steps("op") == MERGED


def test_work_between_siblings_moves_behind_them(kc, rng):
    body = """%p = kc.gemm %x, %b : (!m, !m) -> !m
      %later = kc.gemm %p, %d : (!m, !m) -> !m
      %q = kc.gemm %x, %c : (!m, !m) -> !m
      return %later, %q : !m, !m"""
    x, b, c, d = (np.sign(integers(rng, *shape)) for shape in [(4, 16), (16, 8), (16, 40), (8, 8)])
    np.testing.assert_equal(kc.run(two_products(body), x, b, c, d, results=2), [x @ b @ d, x @ c])
    assert kc.steps("op") == [*MERGED, "matmul"]


def test_a_product_that_reads_its_siblings_result_stays_apart(kc, rng):
    body = """%p = kc.gemm %x, %b : (!m, !m) -> !m
      %q = kc.gemm %x, %c, %p {beta = 1.0} : (!m, !m, !m) -> !m
      return %q : !m"""
    x, b, c = (np.sign(integers(rng, *shape)) for shape in [(4, 16), (16, 24), (16, 24)])
    np.testing.assert_array_equal(kc.run(two_products(body, "!m"), x, b, c, c), x @ b + x @ c)
    assert kc.steps("op") == ["matmul"] * 2


def test_a_product_that_overwrites_what_its_sibling_reads_stays_apart(kc, rng):
    body = """%p = kc.gemm %x, %b, %d {beta = 1.0} : (!m, !m, !m) -> !m
      %q = kc.gemm %x, %c, %d {beta = 2.0} : (!m, !m, !m) -> !m
      return %p, %q : !m, !m"""
    x, b, c, d = (np.sign(integers(rng, *shape)) for shape in [(4, 16), (16, 24), (16, 24), (4, 24)])
    got = kc.run(two_products(body, "!m, !m {kc.alias = 3}"), x, b, c, d, results=2)
    np.testing.assert_equal(got, [x @ b + d, x @ c + 2 * d])
    assert kc.steps("op") == ["matmul"] * 2


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize(("element", "weights"), [("bf16", True), ("bf16", False), ("f32", False)])
def test_no_kernel_spills(kc, element, weights):
    kc.assert_nothing_spills(projections(element, weights, rows=4))
