"""A program that returns its argument."""

import numpy as np
import pytest
from runner import dynamic, normal


@pytest.mark.quick("sm_80", "sm_89", "sm_90", "sm_100")
@pytest.mark.parametrize("element", ["f32", "bf16", "f8E5M2"])
def test_an_argument_comes_back_as_it_was(kc, rng, element):
    kind = dynamic(3, element)
    x = normal(rng, element, 3, 5, 7)
    np.testing.assert_array_equal(kc.run(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}", x), x)
