"""Folding and hoisting save launches, change no bit, and lose no check."""

import numpy as np
import pytest
from gpu import BACKEND

QUICK = pytest.mark.quick("sm_90")


def awkward(dtype):
    """Zeros, infinities and subnormals of both signs, and quiet and signalling NaNs with payloads."""
    info = np.finfo(dtype)
    numbers = np.array([0, 1, 1 / 3, np.inf, info.max, info.smallest_subnormal, np.nan, np.inf], dtype)
    numbers.view(f"u{numbers.itemsize}")[-2:] += 5
    return np.concatenate([numbers, -numbers])


def with_numbers(element, lines, numbers, as_constants):
    """Each line's value is a result. The numbers are constants, or arguments, which nothing can fold."""
    arguments = "" if as_constants else "".join(f", %{name}: !v" for name in numbers)
    constants = [f"%{name} = arith.constant dense<{value}> : !v" for name, value in numbers.items() if as_constants]
    results = [line.split()[0] for line in lines]
    types = ", ".join("!v" for _ in lines)
    body = "\n".join([*constants, *(f"{line} : !v" for line in lines), f"return {', '.join(results)} : {types}"])
    return f"!v = tensor<16x{element}>\nfunc.func @main(%x: !v{arguments}) -> ({types}) {{\n{body}\n}}"


def assert_same_bits(kc, element, lines, numbers, x):
    folded = kc.run(with_numbers(element, lines, numbers, True), x, results=len(lines))
    given = [np.full(16, value, x.dtype) for value in numbers.values()]
    plain = kc.run(with_numbers(element, lines, numbers, False), x, *given, results=len(lines))
    for line, one, other in zip(lines, folded, plain, strict=True):
        if BACKEND != "cpu" and ("%x, %" in line or "divf %minus, %zero" in line) and x.dtype.kind == "f":
            # These reach the kernel as written. NVRTC then drops x * 1 itself, and so keeps a NaN's payload. For
            # sm_100 it also folds 0 / 0, to a NaN of the other sign.
            one[np.isnan(one)], other[np.isnan(other)] = np.nan, np.nan
        assert one.tobytes() == other.tobytes(), line


@pytest.mark.parametrize(
    ("element", "dtype"), [pytest.param("f32", np.float32, marks=QUICK), ("f64", np.float64), ("f16", np.float16)]
)
def test_float_identities_keep_nans_and_zeros(kc, element, dtype):
    lines = ["%sum = arith.addf %x, %x", "%negated = arith.negf %x", "%back = arith.negf %negated"]
    for operand in ("x", "sum"):
        for op, number in (("mulf", "one"), ("divf", "one"), ("mulf", "zero")):
            lines.append(f"%r{len(lines)} = arith.{op} %{operand}, %{number}")
        for op in ("addf", "subf"):
            lines += [f"%r{len(lines)}.{number} = arith.{op} %{operand}, %{number}" for number in ("zero", "minus")]
    for op in ("addf", "subf", "mulf", "divf"):
        for left, right in (("one", "three"), ("minus", "zero"), ("three", "minus")):
            lines.append(f"%r{len(lines)} = arith.{op} %{left}, %{right}")
    assert_same_bits(kc, element, lines, {"one": 1.0, "zero": 0.0, "minus": -0.0, "three": 3.0}, awkward(dtype))


@pytest.mark.only("cpu")
def test_integer_constants_wrap_and_divide_as_kernels_do(kc):
    ops = (
        "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui andi ori xori shli shrsi shrui maxui"
    )
    numbers = {"least": -(2**31), "minus": -1, "zero": 0, "one": 1, "seven": 7, "many": 33}
    pairs = [("least", "minus"), ("least", "seven"), ("seven", "zero"), ("minus", "many"), ("zero", "zero")]
    pairs += [("x", "zero"), ("x", "one"), ("x", "minus"), ("one", "x"), ("zero", "x")]
    lines = [f"%{op}.{a}.{b} = arith.{op} %{a}, %{b}" for op in ops.split() for a, b in pairs]
    assert_same_bits(kc, "i32", lines, numbers, np.array([-(2**31), *range(-7, 7), 2**31 - 1], np.int32))


@pytest.mark.only("cpu")
def test_a_folded_op_still_checks_its_sizes(kc):
    program = """!v = tensor<?xi32>
    func.func @main(%x: !v, %like: !v) -> !v {
      %one = arith.constant dense<1> : tensor<i32>
      %ones = kc.broadcast %one, %like : (tensor<i32>, !v) -> !v
      %same = arith.muli %x, %ones : !v
      %pairs = kc.reshape %same : (!v) -> tensor<?x2xi32>
      %flat = kc.reshape %pairs : (tensor<?x2xi32>) -> !v
      return %flat : !v
    }"""
    assert kc.run(program, np.arange(4), np.arange(4)).tolist() == [0, 1, 2, 3]
    assert kc.steps("op") == ["copy"]
    message = kc.refusal(program, np.arange(4), np.arange(6))
    assert "model.ir:5:15: arith.muli: along axis 0, its operands have the sizes 4 and 6" in message
    assert "model.ir:6:16: kc.reshape: x has 3 elements" in kc.refusal(program, np.arange(3), np.arange(3))


@pytest.mark.only("cpu")
@pytest.mark.parametrize("fp64", ["auto", "int8"])
def test_a_repeated_f64_product_runs_once(kc, rng, fp64):
    program = """!m = tensor<?x?xf64>
    func.func @main(%a: !m) -> !m {
      %p = kc.gemm %a, %a : (!m, !m) -> !m
      %q = kc.gemm %a, %a : (!m, !m) -> !m
      %sum = arith.addf %p, %q : !m
      return %sum : !m
    }"""
    a = rng.integers(-8, 9, (40, 40)).astype(np.float64)
    np.testing.assert_array_equal(kc.run(program, a, flags=[f"--fp64={fp64}"]), 2 * a @ a)
    assert len(kc.steps("fp64")) == 1


INVARIANT = """%rows = kc.gather %a, %at : (!m, tensor<?xi32>) -> !m
%w = kc.gemm %rows, %b : (!m, !m) -> !m
%e = math.tanh %w : !m"""
VARIANT = "%next = kc.gemm %u, %e : (!m, !m) -> !m"
LOOPS = {
    "counted": """%r = scf.for %i = %c0 to %n step %c1 iter_args(%u = %x) -> (!m) {
      BODY
      scf.yield %next : !m
    }""",
    "while": """%r, %end = scf.while (%v = %x, %j = %c0) : (!m, index) -> (!m, index) {
      %more = arith.cmpi slt, %j, %n : index
      scf.condition(%more) %v, %j : !m, index
    } do {
    ^body(%u: !m, %i: index):
      BODY
      %later = arith.addi %i, %c1 : index
      scf.yield %next, %later : !m, index
    }""",
}


def looping(kind, element, before, within):
    return f"""!m = tensor<?x?x{element}>
    func.func @main(%x: !m, %a: !m, %b: !m, %at: tensor<?xi32>, %n: index) -> !m {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {before}
      {LOOPS[kind].replace("BODY", within)}
      return %r : !m
    }}"""


def launches_at(kc, program, text):
    line = next(number for number, each in enumerate(program.splitlines(), 1) if text in each)
    return sum(step["launches"] for step in kc.report["steps"] if step["location"].startswith(f"model.ir:{line}:"))


@pytest.mark.parametrize(
    ("kind", "element"), [pytest.param("counted", "f32", marks=QUICK), ("while", "f32"), ("counted", "f64")]
)
def test_invariants_run_once_and_not_at_all_in_a_loop_of_no_iterations(kc, rng, kind, element):
    x, a, b = (rng.standard_normal(shape).astype(np.float32) for shape in ((3, 4), (6, 5), (5, 4)))
    at = np.array([5, 0, 2, 2])
    want = kc.run(looping(kind, element, INVARIANT, VARIANT), x, a, b, at, 3)
    program = looping(kind, element, "", f"{INVARIANT}\n{VARIANT}")
    assert kc.run(program, x, a, b, at, 3).tobytes() == want.tobytes()
    once = [launches_at(kc, program, text) for text in ("kc.gather", "kc.gemm %rows")]
    kc.run(program, x, a, b, at, 1)
    assert once == [launches_at(kc, program, text) for text in ("kc.gather", "kc.gemm %rows")] != [0, 0]
    faults = [((a, b, at + 1), "is out of range"), ((a, b.T.copy(), at), "inner sizes differ")]
    # The sizes in a loop that the device decides on are checked before anything runs.
    for inputs, fault in faults if kind == "counted" else faults[:1]:
        assert fault in kc.refusal(program, x, *inputs, 1)
        np.testing.assert_array_equal(kc.run(program, x, *inputs, 0), x)


@pytest.mark.only("cpu")
def test_a_history_is_kept_in_every_iteration(kc, rng):
    body = """%w = kc.gemm %a, %b {scaling = "delayed"} : (!m, !m) -> !m
    %next = arith.addf %u, %w : !m"""
    x = rng.standard_normal((4, 4))
    kc.run(looping("counted", "f32", "", body), x, x, x, np.array([0]), 3)
    assert sum(step["launches"] for step in kc.report["steps"] if step["op"] == "quantize") == 6


@pytest.mark.only("cpu")
def test_hoisting_keeps_an_update_in_place(kc, rng):
    program = """!m = tensor<?x64xf32>
    !row = tensor<1x64xf32>
    func.func @main(%cache: !m, %x: !row, %w: tensor<64x64xf32>, %n: index) -> (!m {kc.alias = 0}) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%u = %cache) -> (!m) {
        %row = kc.gemm %x, %w : (!row, tensor<64x64xf32>) -> !row
        %next = tensor.insert_slice %row into %u[%i, 0] [1, 64] [1, 1] : !row into !m
        scf.yield %next : !m
      }
      return %r : !m
    }"""
    cache, x, w = (rng.integers(-8, 9, (rows, 64)).astype(np.float32) for rows in (4096, 1, 64))
    got = kc.run(program, cache, x, w, 3, flags=["--threads=1"])
    np.testing.assert_array_equal(got, np.vstack([x @ w] * 3 + [cache[3:]]))
    assert launches_at(kc, program, "kc.gemm") == 1
    assert kc.report["workspace_bytes"] < cache.nbytes // 2
    assert not kc.stderr
