"""Element-wise, data-moving and linear ops on complex numbers."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse
from runner import dynamic, single_op

C128, C64 = "complex<f64>", "complex<f32>"
DTYPES = {C128: np.complex128, C64: np.complex64}
HEAD = """!z = tensor<?x?xcomplex<f64>>
!r = tensor<?x?xf64>
!v = tensor<?xcomplex<f64>>
!s = tensor<complex<f64>>
"""


def normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def integers(rng, *shape):
    return rng.integers(-9, 10, shape) + 1j * rng.integers(-9, 10, shape)


def grid(values, element):
    return np.array([complex(*pair) for pair in itertools.product(values, repeat=2)], DTYPES[element])


def across_the_range(element):
    limits = np.finfo(DTYPES[element])
    sizes = [limits.smallest_subnormal * 3, limits.tiny * 5, np.sqrt(limits.tiny) / 3, 1e-9, 0.6, 0.8, 1, 3]
    sizes += [np.sqrt(limits.max) * 3, limits.max * 0.7]
    return grid([0.0, -0.0, *sizes, *(-size for size in sizes)], element)


def math_ops(element, kinds, operands=1):
    """A program with a result for each kind."""
    z = dynamic(1, element)
    others = dict.fromkeys(["abs", "angle"], element[8:-1]) | dict.fromkeys(["eq", "ne"], "i1")
    results = [dynamic(1, others.get(kind, element)) for kind in kinds]
    names = ["%x", "%y"][:operands]
    given = ", ".join([z] * operands)
    lines = [
        f'%{kind} = kc.complex_math {", ".join(names)} {{kind = "{kind}"}} : ({given}) -> {result}'
        for kind, result in zip(kinds, results, strict=True)
    ]
    return f"""func.func @main({", ".join(f"{name}: {z}" for name in names)}) -> ({", ".join(results)}) {{
      {chr(10).join(lines)}
      return {", ".join(f"%{kind}" for kind in kinds)} : {", ".join(results)}
    }}"""


def assert_near(got, want, roundings):
    """Relative to the magnitude, wherever that is in range. `want` has long doubles."""
    limits = np.finfo(got.dtype)
    fits = np.maximum(np.abs(want.real), np.abs(want.imag)) < limits.max * np.longdouble(0.999)
    error = np.abs(got[fits] - want[fits])
    bound = roundings * limits.eps / 2 * np.abs(want[fits]) + 2 * np.longdouble(limits.smallest_subnormal)
    assert (error <= bound).all(), (got[fits][~(error <= bound)][:3], want[fits][~(error <= bound)][:3])


@pytest.mark.parametrize("element", [pytest.param(C128, marks=pytest.mark.quick("sm_90")), C64])
def test_functions_across_the_whole_range(kc, rng, element):
    largest = math.log(np.finfo(DTYPES[element]).max)
    near_overflow = [complex(largest + 0.3, math.pi / 4)]
    x = np.concatenate([across_the_range(element), normal(rng, 200), near_overflow]).astype(DTYPES[element])
    functions = {
        "abs": np.abs,
        "angle": np.angle,
        "sqrt": np.sqrt,
        "log": np.log,
        "exp": np.exp,
        "neg": np.negative,
    }
    results = kc.run(math_ops(element, functions), x, results=len(functions))
    for got, function in zip(results, functions.values(), strict=True):
        with np.errstate(all="ignore"):
            want = function(x.astype(np.clongdouble))
            assert_near(got, want, 8)
        if function in (np.sqrt, np.log):
            np.testing.assert_array_equal(np.signbit(got.imag), np.signbit(want.imag))
    assert np.isfinite(results[4][-1])


def test_infinities_and_nan_are_as_in_numpy(kc):
    x = grid([0.0, -0.0, 2.0, -2.0, np.inf, -np.inf, np.nan], C128)
    functions = {"abs": np.abs, "angle": np.angle, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}
    for got, (name, function) in zip(
        kc.run(math_ops(C128, functions), x, results=5), functions.items(), strict=True
    ):
        with np.errstate(all="ignore"):
            want = function(x)
        np.testing.assert_allclose(got.real, want.real, rtol=1e-15, err_msg=name)
        # The sign of the root of a NaN part is open.
        known = ~np.isnan(x.imag)
        np.testing.assert_allclose(got.imag[known], want.imag[known], rtol=1e-15, err_msg=name)


@pytest.mark.parametrize("element", [C128, C64])
def test_a_quotient_overflows_only_if_its_value_does(kc, rng, element):
    values = across_the_range(element)
    x, y = rng.choice(values, 4000), rng.choice(values[values != 0], 4000)
    x[:3], y[:3] = [1 + 1j, 0, 6 - 3j], [0, 0, 3]
    got = kc.run(math_ops(element, ["div"], 2), x, y)
    assert_near(got[3:], x[3:].astype(np.clongdouble) / y[3:], 6)
    np.testing.assert_array_equal(got[:3], [complex(np.inf, np.inf), complex(np.nan, np.nan), 2 - 1j])


def test_arithmetic_rounds_as_written(kc, rng):
    x, y = normal(rng, 100), normal(rng, 100)
    y[:3] = x[0], x[1].real, np.nan
    added, less, product, same, other = kc.run(
        math_ops(C128, ["add", "sub", "mul", "eq", "ne"], 2), x, y, results=5, flags=["--check"]
    )
    for got, want in [(added, x + y), (less, x - y), (same, x == y), (other, x != y)]:
        np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(product.real, x.real * y.real - x.imag * y.imag)
    np.testing.assert_array_equal(product.imag, x.real * y.imag + x.imag * y.real)


@pytest.mark.quick("sm_90")
def test_a_chain_is_one_kernel_in_place(kc, rng):
    program = f"""{HEAD}
    func.func @main(%z: !z, %v: !r, %row: !v, %s: complex<f64>) -> (!z {{kc.alias = 0}}) {{
      %step = kc.broadcast %s, %z : (complex<f64>, !z) -> !z
      %phase = kc.complex_math %v, %step {{kind = "mul"}} : (!r, !z) -> !z
      %turn = kc.complex_math %phase {{kind = "exp"}} : (!z) -> !z
      %conj = kc.conj %z : (!z) -> !z
      %turned = kc.complex_math %conj, %turn {{kind = "mul"}} : (!z, !z) -> !z
      %rows = kc.broadcast %row, %z : (!v, !z) -> !z
      %quotient = kc.complex_math %turned, %rows {{kind = "div"}} : (!z, !z) -> !z
      %size = kc.complex_math %z {{kind = "abs"}} : (!z) -> !r
      %is_small = arith.cmpf olt, %size, %v : !r
      %y = arith.select %is_small, %z, %quotient : tensor<?x?xi1>, !z
      return %y : !z
    }}"""
    for shape in [(0, 3), (1, 1), (37, 70)]:
        z, v, row = normal(rng, *shape), rng.random(shape), normal(rng, shape[1])
        got = kc.run(program, z, v, row, np.array(0.1 - 2j), flags=["--check"])
        np.testing.assert_allclose(
            got, np.where(abs(z) < v, z, z.conj() * np.exp(v * (0.1 - 2j)) / row), rtol=1e-14
        )
    assert kc.steps("op") == ["elementwise"]


@pytest.mark.parametrize(
    "body,function",
    [
        ("%y = kc.complex %im, %re : (!r, !r) -> !z", lambda z: z.imag + 1j * z.real),
        ("%y = kc.complex %re, %re : (!r, !r) -> !z", lambda z: z.real * (1 + 1j)),
        ('%y = kc.complex_math %z, %z {kind = "add"} : (!z, !z) -> !z', lambda z: 2 * z),
        (
            "%t = kc.transpose %im : (!r) -> !r \n %y = kc.complex %re, %t : (!r, !r) -> !z",
            lambda z: z.real + 1j * z.imag.T,
        ),
        ("%t = kc.transpose %z : (!z) -> !z \n %y = kc.conj %t : (!z) -> !z", lambda z: z.conj().T),
        (
            "%t = kc.gemm %re, %im : (!r, !r) -> !r \n %y = kc.complex %t, %re : (!r, !r) -> !z",
            lambda z: z.real @ z.imag + 1j * z.real,
        ),
        ("%y = kc.flip %z : (!z) -> !z", np.flip),
    ],
)
def test_a_result_in_place_never_overwrites_a_part_that_is_still_needed(kc, rng, body, function):
    program = f"""{HEAD}
    func.func @main(%z: !z) -> (!z {{kc.alias = 0}}) {{
      %re = kc.real %z : (!z) -> !r
      %im = kc.imag %z : (!z) -> !r
      {body}
      return %y : !z
    }}"""
    z = integers(rng, 70, 70)
    np.testing.assert_array_equal(kc.run(program, z, flags=["--fp64=native"]), function(z))


def test_views_constants_and_conversions(kc, rng):
    program = f"""{HEAD}
    func.func @main(%z: tensor<4x6xcomplex<f64>>, %r: !r)
        -> (tensor<?xcomplex<f64>>, tensor<6x2xcomplex<f32>>, !z, tensor<3xcomplex<f64>>, tensor<2xcomplex<f32>>) {{
      %t = kc.transpose %z : (tensor<4x6xcomplex<f64>>) -> tensor<6x4xcomplex<f64>>
      %flat = kc.reshape %t : (tensor<6x4xcomplex<f64>>) -> !v
      %listed = arith.constant dense<[(1.0, 2.0), (3.0, -4.0)]> : tensor<2xcomplex<f64>>
      %joined = tensor.concat dim(0) %flat, %listed : (!v, tensor<2xcomplex<f64>>) -> !v
      %i = arith.constant dense<(0.0, 1.0)> : tensor<6x4xcomplex<f64>>
      %turned = kc.complex_math %t, %i {{kind = "mul"}}
          : (tensor<6x4xcomplex<f64>>, tensor<6x4xcomplex<f64>>) -> tensor<6x4xcomplex<f64>>
      %odd = tensor.extract_slice %turned[0, 1] [6, 2] [1, 2] : tensor<6x4xcomplex<f64>> to tensor<6x2xcomplex<f64>>
      %narrow = kc.complex_math %odd {{kind = "convert"}} : (tensor<6x2xcomplex<f64>>) -> tensor<6x2xcomplex<f32>>
      %promoted = kc.complex_math %r {{kind = "convert"}} : (!r) -> !z
      %zeros = tensor.empty() : tensor<3xcomplex<f64>>
      %small = arith.constant dense<(0.5, -1.5)> : tensor<2xcomplex<f32>>
      return %joined, %narrow, %promoted, %zeros, %small
          : !v, tensor<6x2xcomplex<f32>>, !z, tensor<3xcomplex<f64>>, tensor<2xcomplex<f32>>
    }}"""
    z, r = normal(rng, 4, 6), rng.random((2, 3))
    wanted = [np.append(z.T, [1 + 2j, 3 - 4j]), (1j * z.T[:, 1::2]).astype("c8"), r + 0j, np.zeros(3, complex)]
    wanted.append(np.full(2, 0.5 - 1.5j, "c8"))
    for got, want in zip(kc.run(program, z, r, results=5, flags=["--check"]), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_slice_is_scaled_in_place(kc, rng):
    program = """!z = tensor<9x8xcomplex<f64>>
    !row = tensor<8xcomplex<f64>>
    func.func @main(%z: !z, %w: !row) -> (!z {kc.alias = 0}) {
      %row = tensor.extract_slice %z[2, 0] [1, 8] [1, 1] : !z to !row
      %new = kc.complex_math %row, %w {kind = "mul"} : (!row, !row) -> !row
      %y = tensor.insert_slice %new into %z[2, 0] [1, 8] [1, 1] : !row into !z
      return %y : !z
    }"""
    z, w = integers(rng, 9, 8), integers(rng, 8)
    got = kc.run(program, z, w)
    z[2] *= w
    np.testing.assert_array_equal(got, z)
    assert kc.steps("op") == ["elementwise"]


def test_ops_that_act_on_each_part(kc, rng):
    program = f"""{HEAD}
    func.func @main(%z: !z, %at: tensor<?xi64>, %fill: complex<f64>) -> (!z, !z, !z, !z, !z, !v, !z) {{
      %rows = kc.gather %z, %at : (!z, tensor<?xi64>) -> !z
      %added = kc.scatter %z, %at, %rows {{kind = "add"}} : (!z, tensor<?xi64>, !z) -> !z
      %padded = kc.pad %z, %fill {{low = [1, 0], high = [0, 2]}} : (!z, complex<f64>) -> !z
      %rolled = kc.roll %z {{shifts = [2], axes = [1]}} : (!z) -> !z
      %running = kc.scan %z {{kind = "sum"}} : (!z) -> !z
      %sums = kc.reduce %z {{kind = "sum", axes = [0]}} : (!z) -> !v
      %bent = kc.stencil %z {{offsets = [[0, 1], [0, 0]], weights = [1.0, -2.0], boundary = "periodic"}}
          : (!z) -> !z
      return %rows, %added, %padded, %rolled, %running, %sums, %bent : !z, !z, !z, !z, !z, !v, !z
    }}"""
    z, at = integers(rng, 5, 7), np.array([4, 0, 4])
    added = z.copy()
    np.add.at(added, at, z[at])
    padded = np.pad(z, [(1, 0), (0, 2)], constant_values=2 - 1j)
    wanted = [z[at], added, padded, np.roll(z, 2, 1), z.cumsum(1), z.sum(0), np.roll(z, -1, 1) - 2 * z]
    results = kc.run(program, z, at, np.array(2 - 1j), results=7, flags=["--check", "--fp64=native"])
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("accuracy", ["standard", "exact"])
def test_dot_products_and_norms(kc, rng, accuracy):
    program = f"""{HEAD}
    func.func @main(%x: !z, %y: !z) -> (!s, !s, tensor<?xf64>) {{
      %plain = kc.dot %x, %y : (!z, !z) -> !s
      %inner = kc.dot %x, %y {{conj_x = true}} : (!z, !z) -> !s
      %norms = kc.reduce %x {{kind = "norm2", axes = [1]}} : (!z) -> tensor<?xf64>
      return %plain, %inner, %norms : !s, !s, tensor<?xf64>
    }}"""
    x, y = normal(rng, 3, 50), normal(rng, 3, 50)
    x[0], y[0] = 0, 0
    # Only a sum that is rounded once, over both parts, survives this.
    x[0, 0], y[0, 0] = 1e200 + 1e200j, (1 + 1j) * (accuracy == "exact")
    plain, inner, norms = kc.run(program, x, y, results=3, flags=["--check", "--accuracy", accuracy])
    np.testing.assert_allclose(plain.real, np.sum(x[1:] * y[1:]).real, rtol=1e-12)
    np.testing.assert_allclose(inner.imag, np.vdot(x[1:], y[1:]).imag, rtol=1e-12)
    np.testing.assert_allclose(norms, [math.sqrt(2) * 1e200, *np.linalg.norm(x[1:], axis=1)], rtol=1e-15)


@pytest.mark.parametrize("of_matrix,of_x", [("f64", C128), (C128, "f64"), (C128, C128), (C64, C64)])
def test_sparse_products(kc, rng, of_matrix, of_x):
    matrix, x = integers(rng, 30, 20) * (rng.random((30, 20)) < 0.2), integers(rng, 20, 3)
    matrix, x = (each if "complex" in element else each.real for each, element in [(matrix, of_matrix), (x, of_x)])
    for given in (x, x[:, 0]):
        types = [f"!kc.sparse<?x?x{of_matrix}>", dynamic(given.ndim, of_x)]
        program = single_op("kc.spmm", types, [dynamic(given.ndim, max(of_matrix, of_x, key=len))])
        got = kc.run(program, scipy.sparse.csr_array(matrix), given, flags=["--check"])
        np.testing.assert_array_equal(got, matrix @ given)
    if of_matrix == of_x == C128:
        assert "no exact contract" in kc.refusal(program, matrix, x[:, 0], flags=["--accuracy=exact"])


def test_a_narrower_sparse_product_is_rounded_after_its_terms_cancel(kc):
    program = single_op("kc.spmm", [f"!kc.sparse<?x?x{C128}>", dynamic(1, C128)], [dynamic(1, C64)])
    matrix, x = np.array([[1 + 2.0**-30 + 1j]]), np.array([1 + 1j])
    assert kc.run(program, matrix, x, flags=["--check"])[0] == 2.0**-30 + 2j
    assert "no exact contract" in kc.refusal(program, matrix, x, flags=["--accuracy=exact"])


def test_a_widened_sparse_product_says_how_to_leave_the_exact_contract(kc):
    program = single_op("kc.spmm", [f"!kc.sparse<?x?x{C64}>", dynamic(1, C64)], [dynamic(1, C128)])
    assert "convert the operands" in kc.refusal(program, np.eye(2), np.ones(2), flags=["--accuracy=exact"])


def test_a_loop_updates_a_complex_tensor_in_place(kc, rng):
    program = f"""{HEAD}
    func.func @main(%z: !v, %places: tensor<?xi64>, %terms: !v) -> (!v {{kc.alias = 0}}) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %three = arith.constant 3 : index
      %last = scf.for %i = %zero to %three step %one iter_args(%x = %z) -> !v {{
        %next = kc.scatter %x, %places, %terms {{kind = "add"}} : (!v, tensor<?xi64>, !v) -> !v
        scf.yield %next : !v
      }}
      return %last : !v
    }}"""
    z, places, terms = integers(rng, 9), np.array([7, 2, 7]), integers(rng, 3)
    got = kc.run(program, z, places, terms)
    np.add.at(z, places, 3 * terms)
    np.testing.assert_array_equal(got, z)
    assert set(kc.steps("op")) == {"scatter_into"}


def test_loops_and_branches_carry_complex_numbers(kc, rng):
    program = f"""{HEAD}
    func.func @main(%z: !v, %c: complex<f64>, %n: index, %place: tensor<i64>) -> (!v, !s, !v) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %last, %power = scf.for %i = %zero to %n step %one iter_args(%x = %z, %p = %c) -> (!v, complex<f64>) {{
        %factor = kc.broadcast %p, %x : (complex<f64>, !v) -> !v
        %next = kc.complex_math %x, %factor {{kind = "mul"}} : (!v, !v) -> !v
        %higher = kc.complex_math %p, %c {{kind = "mul"}} : (complex<f64>, complex<f64>) -> complex<f64>
        scf.yield %next, %higher : !v, complex<f64>
      }}
      %number = tensor.extract %place[] : tensor<i64>
      %at = arith.index_cast %number : i64 to index
      %picked = tensor.extract %last[%at] : !v
      %real = kc.real %picked : (complex<f64>) -> f64
      %imag = kc.imag %picked : (complex<f64>) -> f64
      %is_above = arith.cmpf ogt, %imag, %real : f64
      %chosen = scf.if %is_above -> complex<f64> {{ scf.yield %picked : complex<f64> }}
                else {{ scf.yield %power : complex<f64> }}
      %held = tensor.from_elements %chosen : !s
      %updated = tensor.insert_slice %held into %z[%at] [1] [1] : !s into !v
      return %last, %held, %updated : !v, !s, !v
    }}"""
    z, c = np.array([1, 2j, -3 - 1j, 4 + 2j]), 1 + 1j
    for place in (1, 3):
        last, held, updated = kc.run(program, z, np.array(c), 3, place, results=3, flags=["--check"])
        np.testing.assert_array_equal(last, z * c**6)
        assert held == (last[place] if last[place].imag > last[place].real else c**4)
        np.testing.assert_array_equal(updated, np.where(np.arange(4) == place, held, z))


def test_parts_of_other_shapes_are_refused_though_one_is_unused(kc):
    program = f"""{HEAD}
    func.func @main(%re: !r, %im: !r) -> !r {{
      %z = kc.complex %re, %im : (!r, !r) -> !z
      %y = kc.real %z : (!z) -> !r
      return %y : !r
    }}"""
    assert "kc.complex: along axis 1" in kc.refusal(program, np.ones((2, 3)), np.ones((2, 4)))
