"""A bound operand of a complex product by residues is split once, conjugated as the product asks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc

PROGRAM = """!m = tensor<?x?xcomplex<f64>>
func.func @main(%a: !m, %b: !m) -> !m {
  %c = kc.gemm %a, %b {conj_a = true, conj_b = true} : (!m, !m) -> !m
  return %c : !m
}"""


@pytest.mark.parametrize("units", ["int8", "fp8"])
@pytest.mark.parametrize("bound", ["a", "b"])
def test_it_gives_the_bits_of_an_unbound_call(units, bound):
    # Both axes of each operand run backward, and one in steps.
    a, b = np.random.default_rng(0).standard_normal((2, 70, 280)).view(complex)[:, ::-1, ::-2]
    operands = {"a": a, "b": b}
    gemm = kernelc.compile(PROGRAM, fp64=units, accuracy="exact")
    want = gemm(**operands)
    np.testing.assert_allclose(want, (a @ b).conj(), rtol=0, atol=1e-13)

    function = gemm.bind(**{bound: operands.pop(bound)})
    for _ in range(2):
        assert_array_equal(function(**operands), want)
    assert [step["op"] for step in function.report()["steps"]].count("residue.split") == 1
