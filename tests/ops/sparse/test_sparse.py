"""Each sparse op alone."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import sparse_reference as ref
from runner import dynamic, normal, single_op, worst_error
from sparse_reference import PATTERN, TOLERANCE

elements = pytest.mark.parametrize("element", ["f64", "f32", "f16", "bf16"])


def sparse(element, heads=False):
    return f"!kc.sparse<?x?x{'?x' * heads}{element}>"


def product(element, rank=2, attributes=""):
    return single_op("kc.spmm", [sparse(element), dynamic(rank, element)], [dynamic(rank, element)], attributes)


def on_given_values(op, element, operands, result):
    """The op on a pattern and its values, which unlike a file's may be zero."""
    types = [sparse(element), *operands]
    more = "".join(f", %x{index}: {each}" for index, each in enumerate(operands))
    names = "".join(f", %x{index}" for index in range(len(operands)))
    return f"""func.func @main(%g: {PATTERN}, %values: {dynamic(1, element)}{more}) -> {result} {{
      %a = kc.with_values %g, %values : ({PATTERN}, {dynamic(1, element)}) -> {sparse(element)}
      %r = {op} %a{names} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


def each_step(element):
    """The three ops with heads, on operands of their own so that none is fused."""
    return f"""!dense = {dynamic(3, element)}
    !values = {dynamic(2, element)}
    !matrix = {sparse(element, heads=True)}
    func.func @main(%g: {PATTERN}, %values: !values, %q: !dense, %k: !dense) -> (!values, !values, !dense) {{
      %s = kc.sddmm %g, %q, %k {{scale = -0.5}} : ({PATTERN}, !dense, !dense) -> !matrix
      %a = kc.with_values %g, %values : ({PATTERN}, !values) -> !matrix
      %p = kc.softmax %a : (!matrix) -> !matrix
      %y = kc.spmm %a, %k : (!matrix, !dense) -> !dense
      %scores = kc.values %s : (!matrix) -> !values
      %weights = kc.values %p : (!matrix) -> !values
      return %scores, %weights, %y : !values, !values, !dense
    }}"""


def check_each_step(kc, rng, element, pattern, heads, d):
    rows, columns = pattern.shape
    values = normal(rng, element, pattern.nnz, heads)
    q, k = normal(rng, element, rows, heads, d), normal(rng, element, columns, heads, d)
    scores, weights, y = kc.run(each_step(element), pattern, values, q, k, results=3)
    assert ref.error(scores, ref.sddmm(pattern, q, k, -0.5)) < TOLERANCE[element]
    np.testing.assert_allclose(weights, ref.softmax(pattern, values), rtol=TOLERANCE[element], atol=6e-8)
    assert ref.error(y, ref.spmm(pattern, values, k)) < TOLERANCE[element]


@elements
def test_each_op_with_any_heads_and_feature_size(kc, rng, element):
    for heads, d in [(1, 1), (3, 7), (2, 16), (1, 128), (2, 251)]:
        check_each_step(kc, rng, element, ref.uneven(rng), heads, d)
    assert kc.steps("op") == ["sparse.sddmm", "sparse.softmax", "sparse.spmm"]


@pytest.mark.quick("sm_80")
def test_each_op_on_hubs(kc, rng):
    check_each_step(kc, rng, "f32", ref.with_hubs(rng), 2, 5)


@pytest.mark.only("cpu")
@pytest.mark.parametrize("path", ["portable", "avx2"])
@elements
def test_each_op_on_other_vector_paths(kc, rng, element, path):
    kc.environment["KERNELC_CPU_PATH"] = path
    check_each_step(kc, rng, element, ref.with_hubs(rng), 2, 77)


@pytest.mark.parametrize("shape,heads,d", [((0, 0), 1, 4), ((0, 3), 2, 4), ((3, 0), 2, 4), ((5, 5), 1, 4)])
def test_no_entries(kc, rng, shape, heads, d):
    check_each_step(kc, rng, "f32", scipy.sparse.csr_array(shape), heads, d)


@pytest.mark.parametrize("heads,d", [(0, 4), (2, 0)])
def test_no_heads_or_no_features(kc, rng, heads, d):
    check_each_step(kc, rng, "f32", ref.uneven(rng), heads, d)


@pytest.mark.parametrize("shape", [(), (9,), (3, 9)])
def test_one_value_serves_every_head(kc, rng, shape):
    pattern = ref.uneven(rng)
    values, x = normal(rng, "f32", pattern.nnz), normal(rng, "f32", 45, *shape)
    got = kc.run(product("f32", x.ndim), ref.with_values(pattern, values), x)
    assert ref.error(got, ref.spmm(pattern, values, x)) < TOLERANCE["f32"]


def test_every_entry_of_a_pattern_is_a_one(kc, rng):
    program = f"""func.func @main(%g: {PATTERN}, %x: tensor<?x?xf16>) -> (tensor<?x?xf32>, tensor<?x?xf32>) {{
      %sums = kc.spmm %g, %x : ({PATTERN}, tensor<?x?xf16>) -> tensor<?x?xf32>
      %even = kc.softmax %g : ({PATTERN}) -> !kc.sparse<?x?xf32>
      %means = kc.spmm %even, %x : (!kc.sparse<?x?xf32>, tensor<?x?xf16>) -> tensor<?x?xf32>
      return %sums, %means : tensor<?x?xf32>, tensor<?x?xf32>
    }}"""
    pattern, x = ref.uneven(rng), normal(rng, "f16", 45, 8)
    sums, means = kc.run(program, ref.with_values(pattern, np.full(pattern.nnz, -2.5)), x, results=2)
    assert ref.error(sums, pattern @ x) < TOLERANCE["f32"]
    assert ref.error(means, pattern @ x / np.maximum(pattern.sum(axis=1), 1)[:, None]) < TOLERANCE["f32"]


def test_operands_and_results_with_any_strides(kc, rng):
    program = """!dense = tensor<?x?xf32>
    func.func @main(%a: !kc.sparse<?x?xf32>, %xt: !dense) -> (!dense, tensor<?xf32>) {
      %x = kc.transpose %xt : (!dense) -> !dense
      %y = kc.spmm %a, %x : (!kc.sparse<?x?xf32>, !dense) -> !dense
      %yt = kc.transpose %y : (!dense) -> !dense
      %s = kc.sddmm %a, %y, %x : (!kc.sparse<?x?xf32>, !dense, !dense) -> !kc.sparse<?x?xf32>
      %scores = kc.values %s : (!kc.sparse<?x?xf32>) -> tensor<?xf32>
      return %yt, %scores : !dense, tensor<?xf32>
    }"""
    pattern, x = ref.uneven(rng), normal(rng, "f32", 45, 37)
    a = ref.with_values(pattern, normal(rng, "f32", pattern.nnz))
    yt, scores = kc.run(program, a, x.T.copy(), results=2)
    assert ref.error(yt.T, a @ x) < TOLERANCE["f32"]
    assert ref.error(scores, ref.sddmm(pattern, a @ x, x)) < TOLERANCE["f32"]


def test_softmax_of_extreme_scores(kc):
    rows = [[-np.inf, -np.inf], [-np.inf, 3], [1e30, 1e30], [-1e30, -1e30], [np.nan, 1], [0, -200]]
    want = [[0, 0], [0, 1], [0.5, 0.5], [0.5, 0.5], [np.nan, np.nan], [1, 0]]
    program = on_given_values("kc.softmax", "f32", [], sparse("f32"))
    kc.call(program, np.ones((6, 2)), np.ravel(rows), flags=["-o", "weights.npz"])
    np.testing.assert_array_equal(scipy.sparse.load_npz(kc.folder / "weights.npz").toarray(), want)


def test_f64_product_meets_the_standard_contract(kc, rng):
    pattern = ref.with_degrees(rng, [0, 1, 2, 30, 600, 1500], 1500)
    a = ref.with_values(pattern, rng.standard_normal(pattern.nnz) * np.exp(8 * rng.standard_normal(pattern.nnz)))
    x = rng.standard_normal((1500, 2)) * [1, 1e-310]
    got = kc.run(product("f64"), a, x)
    assert kc.steps("fp64") == ["native"]
    for (row, column), value in np.ndenumerate(got):
        entries = slice(*a.indptr[row : row + 2])
        terms = [
            Fraction(u) * Fraction(v) for u, v in zip(a.data[entries], x[a.indices[entries], column], strict=True)
        ]
        bound = (len(terms) + 2) * sum(map(abs, terms)) / 2**53 + Fraction(len(terms), 2**1074)
        assert abs(Fraction(value) - sum(terms)) <= bound


def test_infinities_and_nan_come_out_as_ieee_gives_them(kc):
    pattern = scipy.sparse.csr_array((np.ones(5), [0, 0, 0, 1, 2], [0, 1, 2, 4, 5]), shape=(4, 3))
    program = on_given_values("kc.spmm", "f64", [dynamic(1, "f64")], dynamic(1, "f64"))
    got = kc.run(program, pattern, np.array([1.0, 0, 1, -1, 2]), np.array([np.inf, np.inf, 3]))
    np.testing.assert_array_equal(got, [np.inf, np.nan, np.nan, 6])


def test_the_format_is_prepared_and_is_no_launch(kc, rng):
    pattern, x = ref.uneven(rng), normal(rng, "f32", 45, 8)
    assert worst_error(kc.run(product("f32"), pattern, x, flags=["--repeat=3"]), pattern @ x) < TOLERANCE["f32"]
    assert kc.steps("op") == ["sparse.spmm"]
    assert kc.report["prepare_seconds"] > kc.report["format_seconds"] > 0
    assert kc.report["workspace_bytes"] >= 4 * pattern.nnz


@pytest.mark.only("cpu")
def test_sizes_that_differ_are_named(kc, rng):
    pattern = ref.uneven(rng)
    message = kc.refusal(product("f32"), pattern, np.ones((44, 8)))
    assert "model.ir:2:13: kc.spmm: x must have a row for each column of the sparse matrix" in message
    assert (
        f"x is 44x8 (input1.npy) and the sparse matrix is 70x45 with {pattern.nnz} entries (input0.npz)" in message
    )
    values, q = np.ones((pattern.nnz, 2)), np.ones((70, 2, 3))
    assert "q and k differ in their feature size" in kc.refusal(
        each_step("f32"), pattern, values, q, np.ones((45, 2, 4))
    )
    assert "values must have a row for each entry" in kc.refusal(each_step("f32"), pattern, values[1:], q, q[:45])
    assert "differ in their number of heads" in kc.refusal(each_step("f32"), pattern, values[:, :1], q, q[:45])
