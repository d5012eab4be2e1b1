"""scf.for, scf.while and scf.if."""

import os
import subprocess
import sys

import numpy as np
import pytest
from runner import BACKEND, BINARY, normal, worst_error

ON_A_GPU = BACKEND != "cpu"
PRELUDE = "!v = tensor<?xf64>\n!m = tensor<?x?xf64>\n!n = tensor<f64>\n"
CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"


def program(signature, body):
    return f"{PRELUDE}func.func @main{signature} {{\n{CONSTANTS}{body}\n}}"


FIBONACCI = program(
    "(%a: !v, %b: !v, %first: index, %end: index, %step: index) -> (!v, !v)",
    """%r:2 = scf.for %i = %first to %end step %step iter_args(%x = %a, %y = %b) -> (!v, !v) {
      %sum = arith.addf %x, %y : !v
      %more = arith.addf %sum, %a : !v
      scf.yield %y, %more : !v, !v
    }
    return %r#0, %r#1 : !v, !v""",
)


@pytest.mark.quick("sm_90")
def test_a_for_loop_runs_any_number_of_times_without_the_host(kc, rng):
    a, b = rng.standard_normal((2, 37))
    for bounds in [(0, 0, 1), (5, 2, 1), (0, 1, 1), (0, 2, 1), (3, 12, 2), (-4, 271, 1)]:
        x, y = a, b
        for _ in range(*bounds):
            x, y = y, x + y + a
        names = (f"{name}={value}" for name, value in zip(("first", "end", "step"), bounds, strict=True))
        np.testing.assert_array_equal(kc.run(FIBONACCI, a, b, flags=list(names), results=2), [x, y])
        assert kc.report["host_syncs"] == 0
    assert 0 < kc.report["replays"] < 80 or not ON_A_GPU


@pytest.mark.quick("sm_90")
def test_a_repeated_call_is_one_graph(kc, rng):
    a, b = rng.standard_normal((2, 5))
    once = kc.run(FIBONACCI, a, b, 0, 7, 1, results=2)
    launches = kc.report["launches"]
    np.testing.assert_array_equal(kc.run(FIBONACCI, a, b, 0, 7, 1, flags=["--repeat", 3], results=2), once)
    assert (kc.report["launches"], kc.report["replays"]) == (launches, int(ON_A_GPU))


def test_a_step_that_is_not_positive_is_refused(kc):
    message = kc.refusal(FIBONACCI, np.ones(2), np.ones(2), 0, 3, 0)
    assert "model.ir:7:8: scf.for: its step must be positive, not 0" in message


@pytest.mark.only("cpu")
@pytest.mark.parametrize("stride", ["%at", "%c1"], ids=["in the body", "only after the loop"])
def test_a_carried_number_as_a_stride_is_refused_at_its_loop(kc, stride):
    source = program(
        "(%x: !v, %n: index) -> (tensor<1xf64>, tensor<1xf64>)",
        f"""%zero = arith.constant dense<0.0> : tensor<1xf64>
        %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%at = %c0, %y = %zero) -> (index, tensor<1xf64>) {{
          %one = tensor.extract_slice %x[0] [1] [{stride}] : !v to tensor<1xf64>
          %next = arith.addi %at, %c1 : index
          scf.yield %next, %one : index, tensor<1xf64>
        }}
        %last = tensor.extract_slice %x[0] [1] [%r#0] : !v to tensor<1xf64>
        return %r#1, %last : tensor<1xf64>, tensor<1xf64>""",
    )
    assert "model.ir:8:16: sizes and strides must come from" in kc.refusal(source, np.ones(4), 2)


def test_the_index_as_data_is_counted_on_the_device(kc):
    source = program(
        "(%start: f64, %n: i32) -> !n",
        """%one = arith.constant 1 : i32
        %three = arith.constant 3 : i32
        %r = scf.for %i = %one to %n step %three iter_args(%sum = %start) -> (f64) : i32 {
          %term = arith.sitofp %i : i32 to f64
          %next = arith.addf %sum, %term : f64
          scf.yield %next : f64
        }
        %total = tensor.from_elements %r : !n
        return %total : !n""",
    )
    assert kc.run(source, 0.5, 100, flags=["--check"]) == 0.5 + sum(range(1, 100, 3))
    assert kc.report["host_syncs"] == 0
    assert "iteration" not in kc.emit(source, "plan", "cpu")


RECORDING = program(
    "(%log: !m, %u: !v) -> (!m {kc.alias = 0}, !v)",
    """%rows = tensor.dim %log, %c0 : !m
    %n = tensor.dim %u, %c0 : !v
    %c2 = arith.constant 2 : index
    %r:2 = scf.for %i = %c0 to %rows step %c1 iter_args(%kept = %log, %x = %u) -> (!m, !v) {
      %twice = arith.addf %x, %x : !v
      %rest = arith.remsi %i, %c2 : index
      %even = arith.cmpi eq, %rest, %c0 : index
      %next = scf.if %even -> (!m) {
        %put = tensor.insert_slice %twice into %kept[%i, 0] [1, %n] [1, 1] : !v into !m
        scf.yield %put : !m
      } else {
        scf.yield %kept : !m
      }
      scf.yield %next, %twice : !m, !v
    }
    return %r#0, %r#1 : !m, !v""",
)


def test_a_loop_writes_slices_in_place_at_its_index(kc, rng):
    log, u = rng.standard_normal((41, 500)), rng.standard_normal(400)
    want = log.copy()
    want[::2, :400] = 2.0 ** np.arange(1, 42, 2)[:, None] * u
    got, last = kc.run(RECORDING, log, u, flags=["--check"], results=2)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(last, 2.0**41 * u)
    assert kc.report["host_syncs"] == 0
    assert kc.report["workspace_bytes"] < log.nbytes / 8
    assert "model.ir:15:" in kc.refusal(RECORDING, log[:, :399], u)


FORCED = program(
    "(%x: !v, %forcing: !v, %outer: index, %inner: index) -> !v",
    """%c3 = arith.constant 3 : index
    %n = tensor.dim %x, %c0 : !v
    %r = scf.for %i = %c0 to %outer step %c1 iter_args(%u = %x) -> (!v) {
      %s = scf.for %j = %c0 to %inner step %c1 iter_args(%v = %u) -> (!v) {
        %both = arith.addi %i, %j : index
        %at = arith.remsi %both, %c3 : index
        %f = tensor.extract_slice %forcing[%at] [%n] [1] : !v to !v
        %is_last = arith.cmpi ugt, %at, %c1 : index
        %w = scf.if %is_last -> (!v) {
          %less = arith.subf %f, %v : !v
          scf.yield %less : !v
        } else {
          %more = arith.addf %v, %f : !v
          scf.yield %more : !v
        }
        scf.yield %w : !v
      }
      scf.yield %s : !v
    }
    return %r : !v""",
)


@pytest.mark.parametrize("outer,inner", [(3, 2500), (1, 4099), (2, 4100), (3001, 1)])
def test_long_loops_that_use_their_indices(kc, outer, inner):
    x, forcing = np.zeros(2), np.array([1.0, 10, 100, 1000])
    got = kc.run(FORCED, x, forcing, outer, inner, flags=["--repeat", 2])
    for at in np.add.outer(range(outer), range(inner)).ravel() % 3:
        x = forcing[at : at + 2] + (-x if at == 2 else x)
    np.testing.assert_array_equal(got, x)
    assert kc.report["host_syncs"] == 0


@pytest.mark.only("cpu")
def test_an_index_that_only_the_late_iterations_of_an_inner_loop_use(kc):
    source = program(
        "(%x: !v, %forcing: !v, %count: index, %late: index) -> !v",
        """%n = tensor.dim %x, %c0 : !v
        %end = arith.addi %late, %c1 : index
        %r = scf.for %i = %c0 to %count step %c1 iter_args(%u = %x) -> (!v) {
          %f = tensor.extract_slice %forcing[%i] [%n] [1] : !v to !v
          %forced = arith.addf %u, %f : !v
          %s = scf.for %j = %c0 to %count step %c1 iter_args(%v = %forced) -> (!v) {
            %t = scf.for %k = %c0 to %end step %c1 iter_args(%w = %v) -> (!v) {
              %is_late = arith.cmpi eq, %k, %late : index
              %next = scf.if %is_late -> (!v) {
                %g = tensor.extract_slice %forcing[%j] [%n] [1] : !v to !v
                %more = arith.addf %w, %g : !v
                scf.yield %more : !v
              } else {
                %negated = arith.negf %w : !v
                scf.yield %negated : !v
              }
              scf.yield %next : !v
            }
            scf.yield %t : !v
          }
          scf.yield %s : !v
        }
        return %r : !v""",
    )
    assert kc.run(source, np.zeros(1), np.array([1.0, 10, 100]), 3, 4200) == 4 * 111


def peak_kibibytes(kc, *words):
    """Of the command alone. A child's peak starts at its parent's, so a small process goes between."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", measure, BINARY, *map(str, words)]
    return int(subprocess.run(command, cwd=kc.folder, capture_output=True, check=True).stdout)


@pytest.mark.only("cpu")
@pytest.mark.skipif(bool(os.environ.get("KERNELC_SANITIZE")), reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("counts", [(1, 100000), (100000, 1), (20, 5000)])
def test_a_loop_that_uses_its_index_takes_constant_memory(kc, counts):
    call = ["run", kc.saved("model", FORCED), "random:2", "random:4", "--backend", BACKEND]
    assert peak_kibibytes(kc, *call, *counts) < peak_kibibytes(kc, *call, 1, 1) + 40 * 1024


PREFIX_SUMS = program(
    "(%x: !v, %indices: tensor<?xi32>, %n: index) -> !n",
    """%zero = arith.constant dense<0.0> : !n
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%total = %zero) -> (!n) {
      %some = tensor.extract_slice %indices[0] [%i] [1] : tensor<?xi32> to tensor<?xi32>
      %terms = kc.gather %x, %some : (!v, tensor<?xi32>) -> !v
      %sum = kc.reduce %terms {kind = "sum"} : (!v) -> !n
      %next = arith.addf %total, %sum : !n
      scf.yield %next : !n
    }
    return %r : !n""",
)


@pytest.mark.only("cpu")
def test_the_late_iterations_of_a_long_loop_get_their_memory_and_their_checks(kc):
    x, indices = np.array([1.0, 3.0]), np.arange(3000) % 2
    assert kc.run(PREFIX_SUMS, x, indices, 3001) == x[indices].cumsum().sum()
    assert kc.report["workspace_bytes"] >= 3000 * 8
    message = kc.refusal(PREFIX_SUMS, x, indices, 3002)
    assert "model.ir:9:15: tensor.extract_slice: along axis 0, the slice ends at 3001" in message
    indices[-1] = 2
    assert "kc.gather: index 2999 is out of range" in kc.refusal(PREFIX_SUMS, x, indices, 3001)


@pytest.mark.only("cpu")
def test_a_long_loop_keeps_what_it_derives_and_fits_its_products_in_the_workspace(kc, rng):
    source = program(
        "(%x: !m, %w: !m, %n: index) -> !m",
        """%late = arith.constant 4200 : index
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> (!m) {
          %is_late = arith.cmpi sge, %i, %late : index
          %next = scf.if %is_late -> (!m) {
            %product = kc.gemm %y, %w {fp64 = "int8", accuracy = "exact"} : (!m, !m) -> !m
            scf.yield %product : !m
          } else {
            %negated = arith.negf %y : !m
            scf.yield %negated : !m
          }
          scf.yield %next : !m
        }
        return %r : !m""",
    )
    x, turn = rng.integers(-9, 9, (400, 16)).astype(float), np.roll(np.eye(16), 1, axis=1)
    np.testing.assert_array_equal(kc.run(source, x, turn, 4203, flags=["--bind", "w"]), np.roll(x, 3, axis=1))
    limit = kc.report["workspace_bytes"] * 3 // 4
    got = kc.run(source, x, turn, 4203, flags=["--bind", "w", "--workspace", limit])
    np.testing.assert_array_equal(got, np.roll(x, 3, axis=1))
    assert kc.report["workspace_bytes"] <= limit


def test_a_loop_may_read_the_original_of_what_it_updates(kc, rng):
    body = """%rows = tensor.dim %x, %c0 : !v
    %r = scf.for %i = %c1 to %rows step %c1 iter_args(%kept = %x) -> (!v) {
      %before = arith.subi %i, %c1 : index
      %old = tensor.extract_slice %x[%before] [1] [1] : !v to tensor<1xf64>
      %put = tensor.insert_slice %old into %kept[%i] [1] [1] : tensor<1xf64> into !v
      scf.yield %put : !v
    }
    return %r : !v"""
    x = rng.standard_normal(6)
    np.testing.assert_array_equal(kc.run(program("(%x: !v) -> !v", body), x), [x[0], *x[:-1]])
    np.testing.assert_array_equal(kc.run(program("(%x: !v) -> (!v {kc.alias = 0})", body), x), [x[0], *x[:-1]])
    assert "result0 is made in the workspace and then copied over x" in kc.stderr


COLLATZ = """func.func @main(%start: tensor<i64>) -> (tensor<i64>, tensor<i32>) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %three = arith.constant 3 : i64
  %none = arith.constant 0 : i32
  %more = arith.constant 1 : i32
  %first = tensor.extract %start[] : tensor<i64>
  %r:2 = scf.while (%n = %first, %steps = %none) : (i64, i32) -> (i32, i64) {
    %above = arith.cmpi sgt, %n, %one : i64
    scf.condition(%above) %steps, %n : i32, i64
  } do {
  ^bb0(%steps: i32, %n: i64):
    %rest = arith.remsi %n, %two : i64
    %even = arith.cmpi eq, %rest, %zero : i64
    %next = scf.if %even -> (i64) {
      %half = arith.divsi %n, %two : i64
      scf.yield %half : i64
    } else {
      %thrice = arith.muli %n, %three : i64
      %odd = arith.addi %thrice, %one : i64
      scf.yield %odd : i64
    }
    %counted = arith.addi %steps, %more : i32
    scf.yield %next, %counted : i64, i32
  }
  %end = tensor.from_elements %r#1 : tensor<i64>
  %count = tensor.from_elements %r#0 : tensor<i32>
  return %end, %count : tensor<i64>, tensor<i32>
}"""


def test_conditions_on_the_device_are_read_once_each(kc):
    for start, steps in [(1, 0), (2, 1), (6, 8), (27, 111)]:
        assert kc.run(COLLATZ, start, flags=["--check"], results=2) == [1, steps]
        assert kc.report["host_syncs"] == (2 * steps + 1) * ON_A_GPU


def test_a_for_loop_whose_bound_is_on_the_device(kc, rng):
    source = program(
        "(%x: !v, %count: tensor<i32>) -> !v",
        """%narrow = tensor.extract %count[] : tensor<i32>
        %n = arith.index_cast %narrow : i32 to index
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> (!v) {
          %twice = arith.addf %y, %y : !v
          scf.yield %twice : !v
        }
        return %r : !v""",
    )
    x = rng.standard_normal(9)
    for count in (0, 9, 10):
        np.testing.assert_array_equal(kc.run(source, x, count), x * 2**count)
        assert kc.report["host_syncs"] == (count + 1) * ON_A_GPU


@pytest.mark.quick("sm_90")
def test_a_step_on_the_device_that_is_not_positive_is_refused(kc):
    source = program(
        "(%x: !v, %end: i32, %step: tensor<i32>) -> !v",
        """%first = arith.constant 0 : i32
        %by = tensor.extract %step[] : tensor<i32>
        %r = scf.for %i = %first to %end step %by iter_args(%y = %x) -> (!v) : i32 {
          %more = arith.addf %y, %x : !v
          scf.yield %more : !v
        }
        return %r : !v""",
    )
    np.testing.assert_array_equal(kc.run(source, np.ones(2), 5, 2), [4, 4])
    for end, step in [(3, 0), (3, -1), (0, 0)]:
        message = kc.refusal(source, np.ones(2), end, flags=[f"step={step}"])
        assert "model.ir:9:14: scf.for: its step must be positive" in message


def test_an_index_on_the_device_stops_where_it_would_overflow(kc):
    source = program(
        "(%x: !v, %first: i32, %last: tensor<i32>, %step: i32) -> !v",
        """%end = tensor.extract %last[] : tensor<i32>
        %r = scf.for %i = %first to %end step %step iter_args(%y = %x) -> (!v) : i32 {
          %more = arith.addf %y, %x : !v
          scf.yield %more : !v
        }
        return %r : !v""",
    )
    np.testing.assert_array_equal(kc.run(source, np.ones(2), 2**31 - 8, 2**31 - 1, 4), [3, 3])
    assert "its step must be positive" in kc.refusal(source, np.ones(2), 0, 3, 0)


@pytest.mark.only("sm_90", "cuda")
def test_each_version_of_auto_scaling_may_hold_a_loop(kc, rng):
    matrix = "tensor<?x?xbf16>"
    source = program(
        f"(%x: {matrix}, %w: {matrix}, %count: index) -> {matrix}",
        f"""%r = scf.for %i = %c0 to %count step %c1 iter_args(%y = %x) -> ({matrix}) {{
          %next = kc.gemm %y, %w : ({matrix}, {matrix}) -> {matrix}
          scf.yield %next : {matrix}
        }}
        return %r : {matrix}""",
    )
    assert '"select"' in kc.emit(source, "plan", "sm_90", "--scaling=auto")
    x, turn = normal(rng, "bf16", 5, 32), np.roll(np.eye(32), 1, axis=1)
    np.testing.assert_array_equal(kc.run(source, x, turn, 3, flags=["--scaling=auto"]), np.roll(x, 3, axis=1))


def test_a_branch_that_is_not_taken_checks_nothing(kc):
    source = program(
        "(%x: !v, %y: !v, %wanted: i1) -> !v",
        """%n = tensor.dim %y, %c0 : !v
        %has_some = arith.cmpi sgt, %n, %c0 : index
        %both = arith.andi %has_some, %wanted : i1
        %r = scf.if %both -> (!v) {
          %sum = arith.addf %x, %y : !v
          scf.yield %sum : !v
        } else {
          scf.yield %x : !v
        }
        return %r : !v""",
    )
    x = np.arange(3.0)
    for y, wanted, want in [(x, 1, 2 * x), (np.ones(0), 1, x), (np.ones(5), 0, x)]:
        np.testing.assert_array_equal(kc.run(source, x, y, wanted), want)
        assert kc.report["host_syncs"] == 0
    assert "sizes 3 and 5" in kc.refusal(source, x, np.ones(5), 1)


def test_a_shape_that_changes_is_refused_with_the_line(kc):
    source = program(
        "(%x: !v, %n: index) -> !v",
        """%r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> (!v) {
          %longer = tensor.concat dim(0) %y, %x : (!v, !v) -> !v
          scf.yield %longer : !v
        }
        return %r : !v""",
    )
    message = kc.refusal(source, np.ones(3), 2)
    assert "model.ir:7:" in message
    assert "changes its shape: along axis 0 it has 3 and then 6" in message


@pytest.mark.only("cpu", "sm_80", "cuda")
@pytest.mark.parametrize(
    "element,flags,limit", [("f64", ["--fp64", "int8"], 1e-13), ("f32", ["--scaling", "mxfp8"], 0.2)]
)
def test_nested_loops_of_products_and_reshapes(kc, rng, element, flags, limit):
    matrix, flat = f"tensor<?x32x{element}>", f"tensor<?x{element}>"
    source = program(
        f"(%x: {flat}, %w: {matrix}, %n: index) -> {flat}",
        f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %x) -> ({flat}) {{
          %rows = kc.reshape %outer : ({flat}) -> {matrix}
          %s = scf.for %j = %c0 to %i step %c1 iter_args(%inner = %rows) -> ({matrix}) {{
            %product = kc.gemm %inner, %w : ({matrix}, {matrix}) -> {matrix}
            %bounded = math.tanh %product : {matrix}
            scf.yield %bounded : {matrix}
          }}
          %next = kc.reshape %s : ({matrix}) -> {flat}
          scf.yield %next : {flat}
        }}
        return %r : {flat}""",
    )
    x, w = normal(rng, "f32", 5, 32), normal(rng, "f32", 32, 32) / 8
    got = kc.run(source, x.ravel(), w, 3, flags=[*flags, "--bind", "w", "--check"])
    for _ in range(3):
        x = np.tanh(x @ w)
    assert worst_error(got.reshape(x.shape), x) < limit


def test_a_bad_index_ends_a_while_loop(kc):
    """The bad gather gives 0, from where the list leads to the bad index again."""
    chase = program(
        "(%next: tensor<?xi64>, %start: tensor<i64>) -> tensor<i64>",
        """%end = arith.constant dense<-1> : tensor<i64>
        %last = scf.while (%i = %start) : (tensor<i64>) -> tensor<i64> {
          %more = arith.cmpi ne, %i, %end : tensor<i64>
          %goes_on = tensor.extract %more[] : tensor<i1>
          scf.condition(%goes_on) %i : tensor<i64>
        } do {
        ^bb0(%i: tensor<i64>):
          %j = kc.gather %next, %i : (tensor<?xi64>, tensor<i64>) -> tensor<i64>
          scf.yield %j : tensor<i64>
        }
        return %last : tensor<i64>""",
    )
    assert kc.run(chase, np.array([1, 2, -1]), np.array(0)) == -1
    assert "kc.gather: index 0 is out of range" in kc.refusal(chase, np.array([1, 9, -1]), np.array(0))
