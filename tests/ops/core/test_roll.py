"""kc.roll, which has no kernel of its own."""

import numpy as np
import pytest
from indexed_programs import IndexedProgram
from runner import dynamic, single_op


def roll(p, x, shifts, axes=None):
    array = np.roll(x.array, shifts, range(len(shifts)) if axes is None else axes)
    return p.kc("roll", [x], array, x.sizes, f"shifts = {shifts}" + ("" if axes is None else f", axes = {axes}"))


@pytest.mark.parametrize("chance", [0, 1], ids=["static", "dynamic"])
def test_it_is_numpys_roll(kc, rng, chance):
    p = IndexedProgram(rng, chance)
    turned = p.transpose(p.argument(37, 5), 1, 0)
    vectors = [roll(p, p.argument(size), [shift]) for size, shift in [(0, 3), (1, -2), (900, 2**40), (20, 0)]]
    p.check(kc, roll(p, turned, [2, -40]), roll(p, turned, [1], [-1]), *vectors, flags=["--check"])


@pytest.mark.quick("sm_90")
def test_a_periodic_laplacian_is_one_launch(kc, rng):
    p = IndexedProgram(rng)
    u = total = p.argument(20, 70, element="f64")
    for shift, axis in [(1, 0), (-1, 0), (1, 1), (-1, 1)]:
        total = p.binary("addf", total, roll(p, u, [shift], [axis]))
    p.check(kc, total)
    assert kc.report["launches"] == 1


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "attributes,fault",
    [
        ("shifts = [1, 2], axes = [0]", "axes must have an axis for each of the shifts"),
        ("shifts = [1, 2]", "'tensor<?xf32>' has no axis 1"),
    ],
)
def test_each_shift_needs_an_axis(kc, attributes, fault):
    program = single_op("kc.roll", [dynamic(1, "f32")], [dynamic(1, "f32")], attributes)
    assert f"kc.roll: {fault}" in kc.refusal(program, np.ones(3))
