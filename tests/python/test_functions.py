"""Compiled functions: arguments, binding, state, bundles and threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import kernelc

EXAMPLES = Path(__file__).parents[2] / "examples"


def integers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(float)


def test_arguments_come_in_order_or_by_name():
    gemm = kernelc.compile(EXAMPLES / "gemm.ir")
    a, b = integers(3, 4), integers(4, 5)
    for got in (gemm(a, b), gemm(b=b, a=a), gemm.bind(a=a)(b), gemm.bind(a=a, b=b)()):
        assert_array_equal(got, a @ b)
    with pytest.raises(kernelc.ArgumentError, match="'b' of @gemm is missing"):
        gemm(a)
    with pytest.raises(kernelc.ArgumentError, match="no argument 'c'"):
        gemm(a, b, c=b)


def test_a_solver_takes_a_sparse_matrix_and_gives_several_results():
    a = scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(50, 50), format="csr")
    solve = kernelc.compile(EXAMPLES / "conjugate_gradients.ir")
    x, steps, _ = solve(a, np.ones(50), np.array(1e-12), np.array(100))
    assert solve.result_names == ["x", "steps", "residual"]
    assert 0 < steps < 100
    assert_allclose(a @ x, 1)


def test_a_result_is_written_over_its_argument():
    a, x, b = integers(6, 6), integers(6, 2), integers(6, 2)
    expected = b - a @ x
    assert kernelc.compile(EXAMPLES / "residual.ir")(a, x, b) is b
    assert_array_equal(b, expected)


def test_a_scalar_must_fit_its_type():
    heat, grid = kernelc.compile(EXAMPLES / "heat.ir"), np.ones((4, 4, 4))
    assert heat(0 * grid, grid, 3)[0, 0, 0] == 3
    with pytest.raises(kernelc.ArgumentError, match="argument 'steps' is 2.5"):
        heat(grid, grid, 2.5)


def test_a_bound_factor_is_split_once():
    a, b = integers(20, 30), integers(30, 40)
    bound = kernelc.compile(EXAMPLES / "gemm.ir", fp64="int8").bind(b=b)
    launches = []
    for _ in range(2):
        assert_array_equal(bound(a), a @ b)
        launches.append(bound.report()["launches"])
    assert launches[1] < launches[0]


def test_a_prepared_function_checks_its_arguments_all_the_same():
    a = integers(8, 8)
    prepared = kernelc.compile(EXAMPLES / "gemm.ir").prepare(a, a)
    assert_array_equal(prepared(a.T, a), a.T @ a)
    assert_array_equal(prepared(a[:3], a), a[:3] @ a)
    assert_array_equal(prepared(a, b=a, out=np.empty_like(a)), prepared(a, a, out=np.empty_like(a)))
    with pytest.raises(kernelc.ArgumentError, match="argument 'b' is f32"):
        prepared(a, a.astype("f4"))


def test_the_history_of_delayed_scaling_can_be_restored():
    x, weight, bias = (integers(*shape).astype(ml_dtypes.bfloat16) for shape in [(4, 32), (8, 32), (8,)])
    first, second = (kernelc.compile(EXAMPLES / "linear.ir", scaling="delayed") for _ in range(2))
    first(x * 100, weight, bias)
    second.write_state(first.read_state())
    prepared, bound = second.prepare(x, weight, bias), second.bind(bias=bias)
    expected = first(x, weight, bias)
    for function, arguments in [(second, (x, weight, bias)), (prepared, (x, weight, bias)), (bound, (x, weight))]:
        assert_array_equal(function(*arguments), expected)
        np.testing.assert_equal(function.read_state(), first.read_state())


def test_a_result_is_not_lost_in_a_numpy_scalar():
    same = kernelc.compile("func.func @same(%x: tensor<f64>) -> tensor<f64> { return %x : tensor<f64> }")
    assert same(np.float64(2)) == 2
    with pytest.raises(kernelc.ArgumentError, match="read-only"):
        same(np.array(2.0), out=np.float64(0))


def test_a_bundle_is_saved_and_loaded(tmp_path):
    kernelc.compile(EXAMPLES / "gemm.ir", accuracy="exact").save(tmp_path / "gemm.kcb")
    assert kernelc.load(tmp_path / "gemm.kcb")(np.array([[1e300, 1, -1e300]]), np.ones((3, 1))) == 1
    with pytest.raises(kernelc.ProgramError, match="gemm.ir: the bundle is damaged"):
        kernelc.load(EXAMPLES / "gemm.ir")
    with pytest.raises(kernelc.ProgramError, match="<string>:1:"):
        kernelc.compile("func.func @cut(")


@pytest.mark.parametrize("is_prepared", [False, True])
def test_eight_threads_call_one_function_at_once(is_prepared):
    gemm = kernelc.compile(EXAMPLES / "gemm.ir", fp64="int8")
    call = gemm.prepare(integers(99, 99), integers(99, 99)) if is_prepared else gemm
    together = threading.Barrier(8)

    def work(thread):
        a = integers(60 + thread, 60 + thread)
        together.wait()
        return all(np.array_equal(call(a, a + turn), a @ (a + turn)) for turn in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_call_releases_the_gil():
    """With no switch on a timer, only a release lets this thread run before the call has ended."""
    a, out, seen = np.ones((900, 900)), np.zeros((900, 900)), set()
    prepared = kernelc.compile(EXAMPLES / "gemm.ir").prepare(a, a)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        caller = threading.Thread(target=lambda: (seen.add("started"), prepared(a, a, out=out), seen.add("ended")))
        caller.start()
        seen_meanwhile = set(seen)
        caller.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen_meanwhile == {"started"}
    assert_array_equal(out, 900)


def test_a_bad_step_from_an_array_is_an_error():
    double = kernelc.compile("""func.func @double(%x: tensor<f64>, %step: tensor<i64>) -> tensor<f64> {
      %from = arith.constant 0 : i64
      %to = arith.constant 3 : i64
      %by = tensor.extract %step[] : tensor<i64>
      %last = scf.for %i = %from to %to step %by iter_args(%now = %x) -> (tensor<f64>) : i64 {
        %next = arith.addf %now, %now : tensor<f64>
        scf.yield %next : tensor<f64>
      }
      return %last : tensor<f64>
    }""")
    x = np.array(1.0)
    for function in (double, double.prepare(x, np.array(1))):
        assert function(x, np.array(1)) == 8
        with pytest.raises(kernelc.ArgumentError, match="step"):
            function(x, np.array(0))
