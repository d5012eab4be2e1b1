"""Products of which one triangle is computed."""

import numpy as np
import pytest
from runner import dynamic, normal, single_op

every_way = pytest.mark.parametrize("units", ["native", "int8", "fp8"])
both_triangles = pytest.mark.parametrize("triangle", ["lower", "upper"])


def gemm(triangle, attributes="", *, rank=2, operands=3, in_place=False, element="f64"):
    matrix = dynamic(rank, element)
    attributes = ", ".join(filter(None, [f'trans_b = true, triangle = "{triangle}"', attributes]))
    program = single_op("kc.gemm", [matrix] * operands, [matrix], attributes)
    return program.replace(f"-> ({matrix}) {{", f"-> ({matrix} {{kc.alias = 2}}) {{") if in_place else program


def integers(rng, *shape):
    """Their products are exact by every method."""
    return rng.integers(-9, 10, shape).astype(float)


def inside(triangle, m, n):
    return np.tri(m, n, dtype=bool) if triangle == "lower" else np.tri(n, m, dtype=bool).T


def marked(rng, triangle, *shape):
    """A c that has, outside the triangle, NaNs and zeros whose bits no arithmetic would keep."""
    odd = rng.choice(np.array([0xFFF0000000000123, 1 << 63, 5], np.uint64), shape).view(float)
    return np.where(inside(triangle, *shape[-2:]), integers(rng, *shape), odd)


def assert_triangle(got, triangle, want, kept):
    want = np.where(inside(triangle, *got.shape[-2:]), want + 0.0, kept)
    np.testing.assert_array_equal(got, want)
    outside = ~inside(triangle, *got.shape[-2:])
    np.testing.assert_array_equal(got.view(np.uint64)[..., outside], want.view(np.uint64)[..., outside])


@every_way
@pytest.mark.parametrize("triangle,in_place", [("lower", True), ("upper", False)])
def test_any_shape(kc, rng, each_path, units, triangle, in_place):
    program = gemm(triangle, "alpha = -1.0, beta = 2.0", rank=3, in_place=in_place)
    shapes = [(1, 1, 1, 1), (2, 0, 5, 3), (1, 20, 20, 0), (3, 31, 30, 9), (1, 270, 131, 20), (1, 70, 140, 300)]
    for batch, m, n, k in shapes:
        a, b, c = integers(rng, batch, m, k), integers(rng, batch, n, k), marked(rng, triangle, batch, m, n)
        got = kc.run(program, a, b, c, flags=["--fp64", units])
        with np.errstate(invalid="ignore"):
            assert_triangle(got, triangle, 2 * c - a @ b.mT, c)
    assert kc.steps("fp64") == [units]
    assert ("copy" in kc.steps("op")) != in_place


@pytest.mark.parametrize("units", ["native", "int8"])
@both_triangles
def test_c_is_kept_with_a_beta_of_zero_and_is_zero_if_absent(kc, rng, units, triangle):
    a, b, c = integers(rng, 50, 12), integers(rng, 50, 12), marked(rng, triangle, 50, 50)
    c[inside(triangle, 50, 50)] = np.nan
    # The transposed operand and result take the routes for other strides.
    for order in "CF":
        given = [np.asarray(x, order=order) for x in (a, b, c)]
        got = kc.run(gemm(triangle, "beta = 0.0", in_place=True), *given, flags=["--fp64", units])
        assert_triangle(got, triangle, a @ b.T, c)
    assert_triangle(kc.run(gemm(triangle, operands=2), a, b, flags=["--fp64", units]), triangle, a @ b.T, 0.0)


@pytest.mark.parametrize("accuracy", ["standard", "exact"])
@both_triangles
def test_the_fallback_keeps_to_the_triangle(kc, rng, accuracy, triangle):
    m, n = 140, 100
    a, b, c = integers(rng, m, 16), np.abs(integers(rng, n, 16)) + 1, marked(rng, triangle, m, n)
    a[30:120, 3] = np.inf
    got = kc.run(gemm(triangle, in_place=True), a, b, c, flags=["--fp64=int8", "--accuracy", accuracy, "--check"])
    with np.errstate(invalid="ignore"):
        assert_triangle(got, triangle, c + a @ b.T, c)
    computed = inside(triangle, m, n)
    assert kc.steps("fallback_fraction") == [pytest.approx(computed[30:120].sum() / computed.sum())]


@pytest.mark.parametrize("triangle", [pytest.param("lower", marks=pytest.mark.quick("sm_90")), "upper"])
def test_the_diagonal_shifts_with_the_tiles_of_a_small_workspace(kc, rng, triangle):
    a, b, c = integers(rng, 530, 10), integers(rng, 390, 10), marked(rng, triangle, 530, 390)
    program = gemm(triangle, in_place=True)
    got = kc.run(program, a, b, c, flags=["--fp64=int8", "--workspace=3MiB", "--threads=1"])
    with np.errstate(invalid="ignore"):
        assert_triangle(got, triangle, c + a @ b.T, c)
    assert kc.report["launches"] >= 3 * 8


@pytest.mark.parametrize("bound,triangle", [("x0", "lower"), ("x1", "upper")])
def test_a_bound_operand(kc, rng, bound, triangle):
    a, b = integers(rng, 140, 10), integers(rng, 150, 10)
    got = kc.run(gemm(triangle, operands=2), a, b, flags=["--fp64=int8", "--bind", bound])
    assert_triangle(got, triangle, a @ b.T, 0.0)
    assert kc.steps("op").count("residue.split") == 1


@pytest.mark.only("sm_90", "sm_100")
@pytest.mark.parametrize(
    "variant,triangle,m,n",
    [
        pytest.param("256x256", "upper", 600, 390, marks=pytest.mark.quick("sm_90", "sm_100")),
        ("256x256", "lower", 600, 700),
        ("128x256", "upper", 300, 700),
        # More than one band of the staircase.
        ("128x128", "lower", 1300, 1200),
    ],
)
def test_each_tile_of_the_persistent_kernels(kc, rng, variant, triangle, m, n):
    kc.environment["KERNELC_VARIANT"] = variant
    a, b = integers(rng, m, 4), integers(rng, n, 4)
    assert_triangle(kc.run(gemm(triangle, operands=2), a, b, flags=["--fp64=int8"]), triangle, a @ b.T, 0.0)
    assert any(f"Int8Digits, {variant[4:]}" in kernel for kernel in kc.steps("kernel"))


@pytest.mark.only("sm_80", "sm_90")
@pytest.mark.parametrize("units", ["native", "int8"])
def test_tiles_outside_the_triangle_are_not_multiplied(kc, rng, units):
    kc.environment["KERNELC_VARIANT"] = "128x128"
    a = integers(rng, 512, 16)

    def products(triangle):
        counters = kc.counted(gemm(triangle, operands=2), a, a, flags=["--fp64", units])
        return sum(
            each["instructions"]["tensor"] + each["instructions"]["tensor_fp64"] for each in counters.values()
        )

    assert 0 < products("lower") <= 0.75 * products("full")


@pytest.mark.parametrize("units", ["native", "int8"])
@both_triangles
def test_a_thin_product(kc, rng, units, triangle):
    for m, n in [(6, 6), (40, 3), (3, 40)]:
        a, b, c = integers(rng, m, 100), integers(rng, n, 100), marked(rng, triangle, m, n)
        got = kc.run(gemm(triangle, in_place=True), a, b, c, flags=["--fp64", units])
        with np.errstate(invalid="ignore"):
            assert_triangle(got, triangle, c + a @ b.T, c)
        assert kc.steps("op") == ["thin_product"]


@pytest.mark.parametrize("element,triangle,beta,batch", [("f32", "lower", 0.0, ()), ("bf16", "upper", 1.0, (2,))])
def test_a_narrow_product(kc, rng, element, triangle, beta, batch):
    a, b, c = integers(rng, *batch, 70, 1), integers(rng, *batch, 40, 1), integers(rng, *batch, 70, 40)
    got = kc.run(gemm(triangle, f"beta = {beta}", rank=a.ndim, element=element), a, b, c, flags=["--check"])
    np.testing.assert_array_equal(got, np.where(inside(triangle, 70, 40), a @ b.mT + beta * c, c))


def test_narrow_products_that_share_an_operand_keep_their_own_triangles(kc, rng):
    program = """!m = tensor<?x?xf32>
    func.func @main(%a: !m, %b: !m, %c: !m) -> (!m, !m) {
      %x = kc.gemm %a, %b {triangle = "lower"} : (!m, !m) -> !m
      %y = kc.gemm %a, %c {triangle = "upper"} : (!m, !m) -> !m
      return %x, %y : !m, !m
    }"""
    a, b, c = integers(rng, 40, 9), integers(rng, 9, 30), integers(rng, 9, 50)
    x, y = kc.run(program, a, b, c, results=2)
    np.testing.assert_array_equal(x, np.tril(a @ b))
    np.testing.assert_array_equal(y, np.triu(a @ c))


def test_each_matrix_of_a_batch_that_shares_b_has_its_own_triangle(kc, rng):
    a, b = integers(rng, 3, 12, 5), integers(rng, 5, 12)
    program = single_op(
        "kc.gemm", [dynamic(3, "f64"), dynamic(2, "f64")], [dynamic(3, "f64")], 'triangle = "upper"'
    )
    np.testing.assert_array_equal(kc.run(program, a, b), np.triu(a @ b))


@pytest.mark.only("cpu")
@every_way
def test_a_triangle_has_the_bits_of_the_whole_product_on_any_number_of_threads(kc, rng, units):
    a = normal(rng, "f64", 700, 300)
    whole = kc.run(gemm("full", operands=2), a, a, flags=["--fp64", units])
    for triangle, threads in [("lower", 2), ("upper", 5)]:
        got = kc.run(gemm(triangle, operands=2), a, a, flags=["--fp64", units, "--threads", threads])
        assert_triangle(got, triangle, whole, 0.0)
