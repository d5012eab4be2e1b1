"""The ops of arith and math that the compiler spells as several instructions of a formula."""

import numpy as np
import pytest

pytestmark = pytest.mark.only("cpu", "sm_80")


def results_of(kc, element, x, lines):
    """Each line defines a result from %x, and comes with that result's element type."""
    types = ", ".join(f"tensor<?x{result}>" for _, result in lines)
    body = "\n".join(f"%y{i} = {line}" for i, (line, _) in enumerate(lines))
    names = ", ".join(f"%y{i}" for i in range(len(lines)))
    program = (
        f"!x = tensor<?x{element}>\nfunc.func @main(%x: !x) -> ({types}) {{ {body}\nreturn {names} : {types} }}"
    )
    return [y.tolist() for y in kc.run(program, np.array(x), results=len(lines))]


def test_classes_of_floats(kc):
    x = [np.nan, -np.inf, 0, 2.0**-15, -(2.0**-14)]
    tests = [(f"math.{name} %x : !x", "i1") for name in ("isnan", "isinf", "isfinite", "isnormal")]
    assert results_of(kc, "f16", x, tests) == [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 1], [0, 0, 0, 0, 1]]


def test_a_truth_is_the_lowest_bit_and_minus_one_when_signed(kc):
    truths = "tensor<?xi1>"
    lines = [
        (f"arith.trunci %x : !x to {truths}", "i1"),
        (f"arith.extsi %y0 : {truths} to !x", "i32"),
        (f"arith.extui %y0 : {truths} to !x", "i32"),
        (f"arith.sitofp %y0 : {truths} to tensor<?xf32>", "f32"),
    ]
    assert results_of(kc, "i32", [2, -3], lines) == [[0, 1], [0, -1], [0, 1], [0, -1]]


def test_an_integer_power_keeps_its_parity(kc):
    lines = [
        ("arith.remsi %x, %x : !x", "i32"),
        ("arith.cmpi eq, %y0, %y0 : !x", "i1"),
        ("arith.sitofp %y1 : tensor<?xi1> to tensor<?xf32>", "f32"),
        ("math.fpowi %y2, %x : tensor<?xf32>, !x", "f32"),
    ]
    assert results_of(kc, "i32", [2**24 + 1, 2**24 + 2], lines)[3] == [-1, 1]


def test_a_sum_gives_its_carry(kc):
    program = """!x = tensor<2xi32>
    func.func @main(%x: !x) -> (!x, tensor<2xi1>) {
      %sum, %carry = arith.addui_extended %x, %x : !x, tensor<2xi1>
      return %sum, %carry : !x, tensor<2xi1>
    }"""
    assert [y.tolist() for y in kc.run(program, np.array([2**30, -1]), results=2)] == [[-(2**31), -2], [0, 1]]
