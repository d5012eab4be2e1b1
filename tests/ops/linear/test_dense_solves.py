"""Triangular solves and products, Cholesky and LU, against SciPy. Leaves are 64 wide at these sizes."""

import itertools
import json
import re

import numpy as np
import pytest
import scipy.linalg
from fp64_reference import U
from gpu import BACKEND
from runner import dynamic, single_op
from scipy.linalg import norm

DTYPES = {"f64": np.float64, "f32": np.float32, "complex<f64>": np.complex128, "complex<f32>": np.complex64}
M = dynamic(2, "f64")
STATUS = "tensor<i32>"
PIVOTS = "tensor<?xi32>"
# What it says doesn't depend on the backend.
CHECK = ["--check"] if BACKEND == "cpu" else []


def roundoff(element):
    return np.finfo(DTYPES[element]).eps / 2


def normal(rng, element, *shape):
    parts = rng.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in element else parts[0]).astype(DTYPES[element])


def wide(x):
    return x.astype(np.result_type(x, np.float64))


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def definite(rng, element, *shape):
    a = normal(rng, element, *shape, shape[-1])
    return a @ adjoint(a) + np.eye(shape[-1], dtype=a.dtype)


def triangle(a, lower):
    return np.tril(a) if lower else np.triu(a)


def poisoned(a, lower, unit_diagonal=False):
    """With NaN wherever the op must not read."""
    read = triangle(np.ones(a.shape, bool), lower) & ~(np.eye(a.shape[-1], dtype=bool) & unit_diagonal)
    return np.where(read, a, np.nan).astype(a.dtype)


def flags(**values):
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in values.items())


def cholesky(element="f64", rank=2, attributes=""):
    matrices = dynamic(rank, element)
    return single_op("kc.cholesky", [matrices], [matrices, dynamic(rank - 2, "i32")], attributes)


def lu(element="f64", rank=2, attributes=""):
    matrices = dynamic(rank, element)
    return single_op(
        "kc.lu", [matrices], [matrices, dynamic(rank - 1, "i32"), dynamic(rank - 2, "i32")], attributes
    )


def variants(op, operands, attributes):
    """The op on the same arguments once for each of the attributes. The results have the last operand's type."""
    names = ", ".join(f"%x{i}" for i in range(len(operands)))
    arguments = ", ".join(f"%x{i}: {operand}" for i, operand in enumerate(operands))
    types = ", ".join(operands[-1:] * len(attributes))
    lines = [
        f"%y{i} = {op} {names} {{{how}}} : ({', '.join(operands)}) -> {operands[-1]}"
        for i, how in enumerate(attributes)
    ]
    lines.append(f"return {', '.join(f'%y{i}' for i in range(len(attributes)))} : {types}")
    return f"func.func @main({arguments}) -> ({types}) {{\n" + "\n".join(lines) + "\n}"


def swapped(a, pivots):
    a = a.copy()
    for row, other in enumerate(pivots):
        a[[row, other]] = a[[other, row]]
    return a


def assert_factors(a, factors, pivots, u=U):
    order = min(a.shape)
    lower, upper = np.tril(wide(factors), -1)[:, :order] + np.eye(len(a), order), np.triu(wide(factors))[:order]
    assert (abs(swapped(a, pivots) - lower @ upper) <= (2 * order + 8) * u * (abs(lower) @ abs(upper))).all()


def launches(kc, op):
    return sum(step["launches"] for step in kc.report["steps"] if step["op"] == op)


SOLVE = f"""!m = {M}
func.func @main(%a: !m, %spd: !m, %b: !m) -> (!m, !m, !m, !m, !m) {{
  %lu, %pivots, %singular = kc.lu %a : (!m) -> (!m, {PIVOTS}, {STATUS})
  %x = kc.lu_solve %lu, %pivots, %b : (!m, {PIVOTS}, !m) -> !m
  %l, %indefinite = kc.cholesky %spd : (!m) -> (!m, {STATUS})
  %y = kc.triangular_solve %l, %b {{lower = true}} : (!m, !m) -> !m
  %z = kc.cholesky_solve %l, %b : (!m, !m) -> !m
  %w = kc.triangular_multiply %l, %y {{lower = true}} : (!m, !m) -> !m
  return %x, %l, %y, %z, %w : !m, !m, !m, !m, !m
}}"""


def hard_systems(rng, n, element="f64"):
    a, b = normal(rng, element, n, n), normal(rng, element, n, 5)
    a[0, 0] = 0
    return a, a @ adjoint(a) + 1e-6 * np.eye(n), b


class TestAccuracy:
    @pytest.mark.parametrize(
        ("element", "options"),
        [
            pytest.param("f64", ["--fp64=native"], marks=pytest.mark.quick("sm_80", "sm_90")),
            ("f64", ["--fp64=int8"]),
            ("f64", ["--fp64=int8", "--accuracy=normwise"]),
            ("complex<f64>", ["--fp64=native"]),
            ("complex<f64>", ["--fp64=int8"]),
        ],
    )
    def test_solves_are_backward_stable(self, kc, rng, element, options):
        a, spd, b = hard_systems(rng, 333 if BACKEND == "cpu" else 139, element)
        x, factor, y, z, w = kc.run(SOLVE.replace("f64", element), a, spd, b, flags=options, results=5)
        assert norm(a @ x - b) < 20 * U * norm(a) * norm(x)
        assert norm(factor @ adjoint(factor) - spd) < 20 * U * norm(spd)
        assert not np.triu(factor, 1).any()
        assert norm(factor @ y - b) < 20 * U * norm(factor) * norm(y)
        assert norm(spd @ z - b) < 20 * U * norm(spd) * norm(z)
        assert norm(w - b) < 20 * U * norm(factor) * norm(y)
        assert set(kc.steps("fp64")) == {options[0].removeprefix("--fp64=")}
        assert kc.report["host_syncs"] == 0

    @pytest.mark.quick("sm_90")
    def test_exact_gives_the_same_bits_everywhere(self, kc, rng):
        inputs = hard_systems(rng, 131)
        exact = ["--accuracy=exact"]
        want = kc.run(SOLVE, *inputs, flags=[*exact, "--fp64=int8", "--threads=1"], results=5, backend="cpu")
        kc.environment["KERNELC_CPU_PATH"] = "portable"
        got = kc.run(SOLVE, *inputs, flags=[*exact, "--fp64=fp8" if BACKEND == "cpu" else "--fp64=int8"], results=5)
        assert [each.tobytes() for each in got] == [each.tobytes() for each in want]

    def test_exact_gives_complex_factors_the_same_bits_in_either_layout(self, kc, rng):
        a = normal(rng, "complex<f64>", 131, 131)
        want = kc.run(lu("complex<f64>"), a, flags=["--accuracy=exact"], results=3, backend="cpu")[0]
        program = COLUMN_MAJOR_LU.replace("f64", "complex<f64>")
        got = kc.run(program, a.T.copy(), flags=["--accuracy=exact"], results=2)[0]
        assert got.T.tobytes() == want.tobytes()

    @pytest.mark.only("cpu")
    @pytest.mark.parametrize("options", [[], ["--accuracy=normwise"], ["--accuracy=exact"], ["--bits=30"]])
    def test_check_holds_each_result_to_its_contract(self, kc, rng, options):
        told = kc.call(SOLVE, *hard_systems(rng, 131), flags=["--check", "--fp64=int8", *options])
        # The factors of a are not returned, so x has only a plain evaluation to be compared with.
        assert (told.stdout + told.stderr).count("holds: the backward error") == 4

    @pytest.mark.only("cpu")
    def test_bits_reach_the_updates(self, kc, rng):
        spd = definite(rng, "f64", 150)
        factor, _ = kc.run(cholesky(attributes="bits = 30"), spd, results=2)
        assert 2.0**-40 < norm(factor @ factor.T - spd) / norm(spd) < 2.0**-28


class TestTriangular:
    @pytest.mark.parametrize("element", DTYPES)
    @pytest.mark.parametrize("lower", [False, True])
    @pytest.mark.parametrize("op", ["solve", "multiply"])
    def test_every_side_and_orientation(self, kc, rng, op, lower, element):
        n = 133
        a, b = normal(rng, element, n, n) / n + 2 * np.eye(n, dtype=DTYPES[element]), normal(rng, element, n, n)
        cases = list(itertools.product(["left", "right"], [False, True], {False, "complex" in element}))
        attributes = [flags(side=side, trans_a=trans, conj_a=conj, lower=lower) for side, trans, conj in cases]
        program = variants(f"kc.triangular_{op}", [dynamic(2, element)] * 2, attributes)
        results = kc.run(program, poisoned(a, lower), b, results=len(cases))
        for (side, trans, conj), got in zip(cases, results, strict=True):
            matrix = wide(triangle(a.conj() if conj else a, lower))
            matrix = matrix.T if trans else matrix
            x, product = (got, b) if op == "solve" else (b, got)
            error = (matrix @ x if side == "left" else x @ matrix) - product
            assert abs(error).max() < 40 * roundoff(element) * abs(product).max(), (side, trans, conj)

    @pytest.mark.parametrize("n", [0, 1, 64, 65, 321])
    def test_a_vector_with_a_unit_diagonal(self, kc, rng, n):
        a, b = rng.standard_normal((n, n)) / (n + 1), rng.standard_normal(n)
        attributes = [flags(side=side, unit_diagonal=True) for side in ("left", "right")]
        program = variants("kc.triangular_solve", [M, dynamic(1, "f64")], attributes)
        left, right = kc.run(program, poisoned(a, False, True), b, results=2)
        matrix = np.triu(a, 1) + np.eye(n)
        np.testing.assert_allclose([matrix @ left, right @ matrix], [b, b], atol=1e-14)

    def test_a_batch_and_no_right_hand_sides(self, kc, rng):
        a, b = rng.standard_normal((3, 70, 70)) / 70 + np.eye(70), rng.standard_normal((3, 70, 11))
        program = single_op("kc.triangular_solve", [dynamic(3, "f64")] * 2, [dynamic(3, "f64")], "lower = true")
        np.testing.assert_allclose(np.tril(a) @ kc.run(program, a, b), b, atol=1e-14)
        assert kc.run(program, a, b[:, :, :0]).shape == (3, 70, 0)
        assert kc.run(program, a[:0], b[:0]).shape == (0, 70, 11)

    def test_what_is_not_finite_reaches_only_the_unknowns_that_depend_on_it(self, kc, rng):
        a, b = rng.standard_normal((140, 140)) / 140 + np.eye(140), rng.standard_normal((140, 12))
        a[130, 130], b[70, 3], b[:, 5] = 0, np.nan, b[:, 5] * 1e-310
        x = kc.run(single_op("kc.triangular_solve", [M, M], [M], "lower = true"), a, b)
        spoilt = np.zeros(b.shape, bool)
        spoilt[130:], spoilt[70:, 3] = True, True
        assert (np.isfinite(x) != spoilt).all()
        want = scipy.linalg.solve_triangular(a[:130, :130], b[:130], lower=True, check_finite=False)
        np.testing.assert_allclose(x[:130], want, rtol=1e-9, atol=1e-320)

    def test_a_matrix_may_be_its_own_right_hand_side_in_place(self, kc, rng):
        program = f"""func.func @main(%a: {M}) -> ({M} {{kc.alias = 0}}) {{
          %x = kc.triangular_multiply %a, %a : ({M}, {M}) -> {M}
          return %x : {M}
        }}"""
        a = rng.standard_normal((70, 70))
        np.testing.assert_allclose(kc.run(program, a), np.triu(a) @ a, atol=1e-13)


class TestCholesky:
    @pytest.mark.parametrize("element", DTYPES)
    @pytest.mark.parametrize(("lower", "other"), [(True, "keep"), (False, "zero")])
    def test_a_batch_with_either_triangle(self, kc, rng, element, lower, other):
        a = definite(rng, element, 2, 135)
        given = poisoned(a, lower)
        if "complex" in element:
            given.imag[:, range(135), range(135)] = 7
        got, status = kc.run(cholesky(element, 3, flags(lower=lower, other=other)), given, results=2)
        outside = ~triangle(np.ones(a.shape, bool), lower)
        assert (np.isnan(got[outside]) if other == "keep" else got[outside] == 0).all()
        factor = wide(triangle(got, lower))
        product = factor @ adjoint(factor) if lower else adjoint(factor) @ factor
        assert norm(product - a) < 20 * roundoff(element) * norm(a)
        assert status.tolist() == [0, 0]

    @pytest.mark.parametrize("n", [0, 1, 64, 65, 200])
    def test_edge_sizes(self, kc, rng, n):
        a = definite(rng, "f64", n)
        factor, status = kc.run(cholesky(), a, results=2)
        np.testing.assert_allclose(factor, np.linalg.cholesky(a), atol=1e-11)
        assert status == 0

    @pytest.mark.quick("sm_89")
    def test_the_status_is_lapacks(self, kc, rng):
        a = definite(rng, "f64", 5, 140)
        a[1, 0, 0], a[2, 64, 64], a[2, 130, 130], a[3, 139, 139], a[4, 100, 3] = 0, -1, -1, 0, np.nan
        factor, status = kc.run(cholesky(rank=3), a, results=2, flags=CHECK)
        assert status.tolist() == [0, 1, 65, 140, 101]
        assert status[:4].tolist() == [scipy.linalg.lapack.dpotrf(each, lower=True)[1] for each in a[:4]]
        np.testing.assert_allclose(factor[3, :139, :139], np.linalg.cholesky(a[3, :139, :139]), atol=1e-11)


COLUMN_MAJOR_LU = f"""!m = {M}
func.func @main(%stored: !m) -> (!m {{kc.alias = 0}}, {PIVOTS}) {{
  %a = kc.transpose %stored : (!m) -> !m
  %lu, %pivots, %status = kc.lu %a : (!m) -> (!m, {PIVOTS}, {STATUS})
  %back = kc.transpose %lu : (!m) -> !m
  return %back, %pivots : !m, {PIVOTS}
}}"""


class TestLu:
    @pytest.mark.parametrize(
        "shape", [(0, 0), (0, 5), (5, 0), (1, 1), (1, 70), (70, 1), (64, 64), (200, 65), (130, 300), (401, 401)]
    )
    def test_the_pivots_are_lapacks(self, kc, rng, shape):
        a = rng.standard_normal(shape)
        factors, pivots, status = kc.run(lu(), a, results=3)
        assert pivots.tolist() == (scipy.linalg.lu_factor(a)[1].tolist() if a.size else [])
        assert status == 0
        assert_factors(a, factors, pivots)

    @pytest.mark.parametrize("element", DTYPES)
    def test_a_batch_is_factored_and_solved_in_every_orientation(self, kc, rng, element):
        a, b = normal(rng, element, 2, 133, 133), normal(rng, element, 2, 133, 10)
        factors, pivots, status = kc.run(lu(element, 3), a, results=3, flags=CHECK)
        assert status.tolist() == [0, 0]
        for each in zip(a, factors, pivots, strict=True):
            assert_factors(*each, roundoff(element))
        cases = list(itertools.product([False, True], {False, "complex" in element}))
        operands = [dynamic(3, element), dynamic(2, "i32"), dynamic(3, element)]
        program = variants("kc.lu_solve", operands, [flags(trans_a=trans, conj_a=conj) for trans, conj in cases])
        results = kc.run(program, factors, pivots, b, results=len(cases), flags=CHECK)
        for (trans, conj), x in zip(cases, results, strict=True):
            matrix = wide(a.conj() if conj else a)
            matrix = matrix.swapaxes(1, 2) if trans else matrix
            assert norm(matrix @ x - b) < 20 * roundoff(element) * norm(a) * norm(x)

    def test_a_singular_matrix_is_factored_to_its_end(self, kc, rng):
        a = rng.standard_normal((3, 140, 140))
        a[1, :, [70, 135]], a[2] = 0, 0
        factors, pivots, status = kc.run(lu(rank=3), a, results=3, flags=CHECK)
        assert status.tolist() == [scipy.linalg.lapack.dgetrf(each)[2] for each in a] == [0, 71, 1]
        for each in zip(a, factors, pivots, strict=True):
            assert_factors(*each)

    @pytest.mark.parametrize("shape", [(3, 3), (5, 70), (100, 100)])
    def test_static_sizes(self, kc, rng, shape):
        a, matrix = rng.standard_normal(shape), "tensor<{}x{}xf64>".format(*shape)
        program = single_op("kc.lu", [matrix], [matrix, f"tensor<{min(shape)}xi32>", STATUS])
        assert_factors(a, *kc.run(program, a, results=3)[:2])
        assert ('"gemm"' in kc.emit(program, "plan", "cpu")) == (min(shape) > 64)

    @pytest.mark.parametrize("pivot", [-1, 70, 2**31 - 1])
    def test_a_bad_pivot_fails_the_call(self, kc, pivot):
        pivots = np.arange(70, dtype=np.int32)
        pivots[41] = pivot
        told = kc.refusal(single_op("kc.lu_solve", [M, PIVOTS, M], [M]), np.eye(70), pivots, np.ones((70, 2)))
        assert "kc.lu_solve: entry 41 of pivots is no row of the matrix" in told


HANDING_ON = {
    "if": """%runs = arith.cmpi sgt, %count, %c0 : index
      %r:2 = scf.if %runs -> (!m, !s) {
        %l, %status = kc.cholesky %a : (!m) -> (!m, !s)
        scf.yield %l, %status : !m, !s
      } else {
        scf.yield %a, %none : !m, !s
      }""",
    "for": """%r:2 = scf.for %i = %c0 to %count step %c1 iter_args(%x = %a, %worst = %none) -> (!m, !s) {
        %l, %status = kc.cholesky %x : (!m) -> (!m, !s)
        %worse = arith.maxsi %worst, %status : !s
        scf.yield %l, %worse : !m, !s
      }""",
    "while": """%r:3 = scf.while (%x = %a, %last = %none, %i = %c0) : (!m, !s, index) -> (!m, !s, index) {
        %goes_on = arith.cmpi slt, %i, %count : index
        scf.condition(%goes_on) %x, %last, %i : !m, !s, index
      } do {
      ^bb0(%x: !m, %last: !s, %i: index):
        %l, %status = kc.cholesky %x : (!m) -> (!m, !s)
        %next = arith.addi %i, %c1 : index
        scf.yield %l, %status, %next : !m, !s, index
      }""",
}


class TestPlan:
    @pytest.mark.quick("sm_100")
    def test_an_unread_status_fails_the_call(self, kc, rng):
        a, spd, b = hard_systems(rng, 70)
        spd[66, 66] = -1
        told = kc.refusal(SOLVE, a, spd, b, flags=["--fp64=native"])
        assert "model.ir:5:21: kc.cholesky: the matrix is not positive definite: pivot 67, counted from 1," in told
        a[:, [2, 68]] = 0
        told = kc.refusal(SOLVE, a, np.eye(70), b, flags=["--fp64=native"])
        assert "kc.lu: the matrix is singular: pivot 3, counted from 1, is 0" in told

    @pytest.mark.only("cpu")
    @pytest.mark.parametrize("control", HANDING_ON)
    def test_a_status_that_is_only_handed_on_is_unread(self, kc, control):
        def program(results, types):
            return f"""!m = {M}
            !s = {STATUS}
            func.func @main(%a: !m, %count: index) -> ({types}) {{
              %c0 = arith.constant 0 : index
              %c1 = arith.constant 1 : index
              %none = arith.constant dense<0> : !s
              {HANDING_ON[control]}
              return {results} : {types}
            }}"""

        a = np.diag([1.0, -1, 1])
        assert "not positive definite: pivot 2," in kc.refusal(program("%r#0", "!m"), a, 2)
        assert kc.run(program("%r#0, %r#1", "!m, !s"), a, 2, results=2)[1] == 2

    @pytest.mark.only("cpu")
    def test_a_status_that_ends_a_loop_is_read(self, kc):
        program = f"""!m = {M}
        func.func @main(%a: !m, %shift: !m) -> !m {{
          %zero = arith.constant 0 : i32
          %r = scf.while (%x = %a) : (!m) -> !m {{
            %l, %status = kc.cholesky %x : (!m) -> (!m, {STATUS})
            %pivot = tensor.extract %status[] : {STATUS}
            %fails = arith.cmpi ne, %pivot, %zero : i32
            scf.condition(%fails) %x : !m
          }} do {{
          ^bb0(%x: !m):
            %shifted = arith.addf %x, %shift : !m
            scf.yield %shifted : !m
          }}
          return %r : !m
        }}"""
        assert kc.run(program, np.diag([1.0, -2.5]), np.eye(2)).diagonal().tolist() == [4, 0.5]

    def test_sizes_that_do_not_fit_are_named(self, kc):
        square, b = np.eye(4), np.ones((4, 2))
        assert "kc.cholesky: a is not square: a has 4 and a has 2" in kc.refusal(SOLVE, square, b, b)
        assert "kc.lu_solve: b must have as many rows as lu has rows" in kc.refusal(SOLVE, square, square, b[:3])

    @pytest.mark.parametrize("element", ["f64", "f32", "complex<f64>"])
    def test_a_column_major_matrix_is_factored_where_it_lies(self, kc, rng, element):
        a = normal(rng, element, 150, 140)
        program = COLUMN_MAJOR_LU.replace("f64", element)
        stored, pivots = kc.run(program, a.T.copy(), results=2)
        assert_factors(a, stored.T, pivots, roundoff(element))
        assert "copy" not in kc.steps("op")

    def test_a_solve_in_place_copies_nothing(self, kc, rng):
        program = f"""!m = {M}
        func.func @main(%a: !m, %b: !m) -> (!m {{kc.alias = 0}}, !m {{kc.alias = 1}}) {{
          %u, %status = kc.cholesky %a {{lower = false, other = "keep"}} : (!m) -> (!m, {STATUS})
          %x = kc.cholesky_solve %u, %b {{lower = false}} : (!m, !m) -> !m
          return %u, %x : !m, !m
        }}"""
        a, b = definite(rng, "f64", 140), rng.standard_normal((140, 20))
        factor, x = kc.run(program, a, b, results=2, flags=["--fp64=int8"])
        assert norm(a @ x - b) < 20 * U * norm(a) * norm(x)
        assert (np.tril(factor, -1) == np.tril(a, -1)).all()
        assert "copy" not in kc.steps("op")

    def test_a_loop_of_the_program_may_hold_a_solve(self, kc, rng):
        program = f"""!m = {M}
        func.func @main(%a: !m, %b: !m, %count: index) -> !m {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c0 to %count step %c1 iter_args(%x = %b) -> (!m) {{
            %lu, %pivots, %status = kc.lu %a : (!m) -> (!m, {PIVOTS}, {STATUS})
            %y = kc.lu_solve %lu, %pivots, %x : (!m, {PIVOTS}, !m) -> !m
            scf.yield %y : !m
          }}
          return %r : !m
        }}"""
        a, b = rng.standard_normal((70, 70)) / 70 + np.eye(70), rng.standard_normal((70, 2))
        np.testing.assert_allclose(a @ a @ a @ kc.run(program, a, b, 3), b, atol=1e-13)
        assert launches(kc, "lu_panel") == 2

    @pytest.mark.only("cpu")
    def test_a_small_workspace_cuts_the_updates_into_tiles(self, kc, rng):
        a, exact = definite(rng, "f64", 800), ["--accuracy=exact", "--threads=1"]
        want = kc.run(cholesky(), a, results=2, flags=exact)[0]
        whole, limit = launches(kc, "residue.product"), kc.report["workspace_bytes"] // 2
        got = kc.run(cholesky(), a, results=2, flags=[*exact, f"--workspace={limit}"])[0]
        assert got.tobytes() == want.tobytes()
        assert launches(kc, "residue.product") > whole
        assert kc.report["workspace_bytes"] <= limit

    @pytest.mark.only("cpu")
    def test_too_small_a_workspace_is_told_what_the_smallest_method_needs(self, kc, rng):
        def needed(method):
            options = ["--accuracy=exact", "--threads=1", "--workspace=4096", f"--fp64={method}"]
            number, unit = re.search(r"at least ([\d.]+) (\w+)", kc.refusal(lu(), a, flags=options)).groups()
            return float(number) * {"bytes": 1, "KiB": 2**10, "MiB": 2**20}[unit]

        a = rng.standard_normal((260, 260))
        assert needed("auto") == needed("int8") < needed("fp8")

    @pytest.mark.only("cpu")
    def test_launches_follow_the_recursion(self, kc, rng):
        kc.run(lu(), rng.standard_normal((512, 512)), results=3, flags=["--fp64=native"])
        counts = {op: launches(kc, op) for op in kc.steps("op")}
        assert counts == {"copy": 1, "lu_panel": 8, "swap_rows": 14, "triangular_block": 12, "gemm": 12}
        assert len(kc.report["steps"]) == 6

    @pytest.mark.only("cpu")
    @pytest.mark.parametrize(("program", "share"), [(lu(), 2 / 3), (cholesky(), 1 / 3)], ids=["lu", "cholesky"])
    def test_explain_prices_every_update_by_its_own_method(self, kc, program, share):
        n = 9000
        told = kc.command("explain", kc.saved("model", program), f"{n}x{n}", "--device", "b300", "--json")
        told = json.loads(told.stdout)
        products = [op for op in told["ops"] if "fp64" in op]
        assert not told["takes_middle_iteration"]
        assert 0.95 < sum(op["times"] * op["operations"] for op in products) / (share * n**3) < 1.001
        assert len(products) == len({(op["op"], op["fp64"]) for op in products}) <= 4
        assert any(op["fp64"] != "native" for op in products)
