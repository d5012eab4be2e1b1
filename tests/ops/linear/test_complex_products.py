"""Native products of complex numbers."""

import numpy as np
import pytest
from gpu import BACKEND
from runner import dynamic, single_op

C128, C64 = "complex<f64>", "complex<f32>"
NATIVE = ["--fp64=native"]
both_widths = pytest.mark.parametrize("element", [C128, C64])


def gemm(attributes, *elements, rank=2, in_place=False):
    operands = [dynamic(rank, element) for element in elements]
    result = max(operands, key=len)
    program = single_op("kc.gemm", operands, [result], attributes)
    return program.replace(f"-> ({result}) {{", f"-> ({result} {{kc.alias = 2}}) {{") if in_place else program


def integers(rng, *shape):
    """Their products are exact, so any wrong sign or place shows."""
    return rng.integers(-9, 10, shape) + 1j * rng.integers(-9, 10, shape)


def normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


@pytest.mark.parametrize(
    "element,trans,conj_a,conj_b",
    [
        pytest.param(C128, False, True, False, marks=pytest.mark.quick("sm_80", "sm_90")),
        (C128, True, False, True),
        (C64, False, True, True),
    ],
)
def test_any_shape_in_place(kc, rng, each_path, element, trans, conj_a, conj_b):
    flags = f"trans_a = {trans}, trans_b = {trans}, conj_a = {conj_a}, conj_b = {conj_b}".lower()
    program = gemm(f"{flags}, alpha = -2.0, beta = 3.0", *[element] * 3, rank=3, in_place=True)
    thin = [(2, 300, 1, 70), (1, 3, 70, 1100), (1, 2, 2, 2100)]
    for batch, m, n, k in [(1, 1, 1, 1), (2, 0, 5, 3), (1, 9, 7, 0), (2, 70, 67, 9), (1, 33, 30, 270), *thin]:
        a, b, c = integers(rng, batch, m, k), integers(rng, batch, k, n), integers(rng, batch, m, n)
        got = kc.run(program, a.mT if trans else a, b.mT if trans else b, c, flags=NATIVE)
        np.testing.assert_array_equal(got, 3 * c - 2 * (a.conj() if conj_a else a) @ (b.conj() if conj_b else b))
    assert kc.steps("op") == (["gemm"] if element == C128 else ["matmul"] * 4)
    if element == C128 and BACKEND != "cpu":
        assert kc.steps("kernel") == ["thin_complex_gemm"]


@pytest.mark.parametrize("m,n", [(40, 30), (40, 2)])
def test_each_part_meets_the_contract_at_the_edges_of_the_range(kc, rng, m, n):
    a, b = normal(rng, m, 300), normal(rng, 300, n)
    a[0] *= 1e150
    b[:, 0] *= 1e150
    a[1] *= 1e-310
    a[2, 5], a[3, 7], a[4] = complex(np.inf, 1), complex(1, np.nan), -0.0
    # A tiny part must not take on the error of the other, as it would from three products.
    a[5], b[:, 1] = a[5].real + 1e-30j * a[5].imag, b[:, 1].real + 1e-30j * b[:, 1].imag
    done = kc.call(gemm("conj_b = true", C128, C128), a, b, flags=[*NATIVE, "--check"])
    assert "the standard contract holds" in done.stdout + done.stderr


@both_widths
@pytest.mark.parametrize("triangle,m,n", [("lower", 70, 90), ("upper", 40, 3)])
def test_a_triangle_keeps_the_rest_of_c(kc, rng, element, triangle, m, n):
    a, b, c = integers(rng, m, 140), integers(rng, n, 140), integers(rng, m, n)
    inside = np.tri(m, n, dtype=bool) if triangle == "lower" else np.tri(n, m, dtype=bool).T
    attributes = f'trans_b = true, conj_b = true, beta = 0.0, triangle = "{triangle}"'
    got = kc.run(gemm(attributes, *[element] * 3, in_place=True), a, b, np.where(inside, np.nan, c), flags=NATIVE)
    np.testing.assert_array_equal(got, np.where(inside, a @ b.conj().T, c))
    got = kc.run(gemm(attributes, element, element), a, b, flags=[*NATIVE, "--check"])
    np.testing.assert_array_equal(got, np.where(inside, a @ b.conj().T, 0))


@both_widths
def test_a_trailing_update_of_slices_copies_nothing(kc, rng, element):
    program = f"""!m = tensor<?x?x{element}>
    func.func @main(%x: tensor<90x80x{element}>) -> (tensor<90x80x{element}> {{kc.alias = 0}}) {{
      %l = tensor.extract_slice %x[10, 0] [80, 10] [1, 1] : tensor<90x80x{element}> to tensor<80x10x{element}>
      %u = tensor.extract_slice %x[0, 10] [10, 35] [1, 2] : tensor<90x80x{element}> to tensor<10x35x{element}>
      %c = tensor.extract_slice %x[10, 10] [80, 35] [1, 2] : tensor<90x80x{element}> to tensor<80x35x{element}>
      %d = kc.gemm %l, %u, %c {{alpha = -1.0}}
          : (tensor<80x10x{element}>, tensor<10x35x{element}>, tensor<80x35x{element}>) -> tensor<80x35x{element}>
      %y = tensor.insert_slice %d into %x[10, 10] [80, 35] [1, 2]
          : tensor<80x35x{element}> into tensor<90x80x{element}>
      return %y : tensor<90x80x{element}>
    }}"""
    x = integers(rng, 90, 80)
    got = kc.run(program, x, flags=NATIVE)
    x[10:, 10::2] -= x[10:, :10] @ x[:10, 10::2]
    np.testing.assert_array_equal(got, x)
    assert "copy" not in kc.steps("op")


def test_a_conjugate_and_a_transpose_fold_into_the_product(kc, rng):
    program = """!m = tensor<?x?xcomplex<f64>>
    !v = tensor<?xcomplex<f64>>
    func.func @main(%a: !m, %x: !v) -> !v {
      %c = kc.conj %a : (!m) -> !m
      %h = kc.transpose %c : (!m) -> !m
      %y = kc.gemm %h, %x : (!m, !v) -> !v
      return %y : !v
    }"""
    a, x = integers(rng, 50, 20), integers(rng, 50)
    np.testing.assert_array_equal(kc.run(program, a, x, flags=[*NATIVE, "--check"]), a.conj().T @ x)
    assert kc.steps("op") == ["gemm"]


@pytest.mark.parametrize(
    "left,right,flags",
    [("f64", C128, NATIVE), (C128, "f64", ["--accuracy=exact"]), (C64, "f32", ["--scaling=tensor"])],
)
def test_a_real_operand_takes_two_real_products(kc, rng, left, right, flags):
    a, b, c = integers(rng, 20, 30), integers(rng, 30, 12), integers(rng, 20, 12)
    a, b = (x if "complex" in element else x.real for x, element in [(a, left), (b, right)])
    program = gemm("conj_a = true, conj_b = true", left, right, max(left, right, key=len), in_place=True)
    np.testing.assert_array_equal(kc.run(program, a, b, c, flags=[*flags, "--check"]), c + a.conj() @ b.conj())
    assert len(kc.steps("fp64") + kc.steps("scaling")) == 2
    assert "copy" not in kc.steps("op")


@both_widths
def test_a_batch_shares_a_matrix(kc, rng, element):
    a, b = integers(rng, 6, 5), integers(rng, 2, 3, 5, 7)
    program = single_op("kc.gemm", [dynamic(2, element), dynamic(4, element)], [dynamic(4, element)])
    np.testing.assert_array_equal(kc.run(program, a, b, flags=[*NATIVE, "--check"]), a @ b)


@pytest.mark.only("cpu")
def test_the_bits_do_not_depend_on_the_threads(kc, rng):
    a, b = normal(rng, 300, 400), normal(rng, 400, 200)
    one, five = (kc.run(gemm("", C128, C128), a, b, flags=[*NATIVE, f"--threads={count}"]) for count in (1, 5))
    np.testing.assert_array_equal(one, five)
    np.testing.assert_allclose(one, a @ b, atol=1e-12)


@pytest.mark.only("sm_")
@pytest.mark.quick("sm_80", "sm_90", "sm_100")
def test_no_kernel_spills(kc):
    kc.assert_nothing_spills(gemm("", C128, C128), *NATIVE)
