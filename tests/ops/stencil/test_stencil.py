"""kc.stencil."""

import itertools

import numpy as np
import pytest
from fp64_reference import U, assert_standard, hostile
from runner import BACKEND, dynamic, normal, single_op

SEVEN = [[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
BOX = [list(offset) for offset in itertools.product((-1, 0, 1), repeat=3)]
EMULATED = ["int64", "int8", "fp8"]


def attributes(offsets, weights, boundary="zero"):
    return f'offsets = {offsets}, weights = {[float(weight) for weight in weights]}, boundary = "{boundary}"'


def stencil(rank, element, *described):
    return single_op("kc.stencil", [dynamic(rank, element)], [dynamic(rank, element)], attributes(*described))


def neighbours(u, offsets, boundary):
    """[tap, ...u's shape], and where a point's taps are all inside."""
    taken, all_inside = [], np.ones(u.shape, bool)
    for offset in offsets:
        places = np.indices(u.shape) + np.reshape(offset, (-1,) + (1,) * u.ndim)
        inside = np.all([(at >= 0) & (at < size) for at, size in zip(places, u.shape, strict=True)], axis=0)
        values = u[tuple(at % size for at, size in zip(places, u.shape, strict=True))]
        taken.append(np.where(inside | (boundary == "periodic"), values, 0))
        all_inside &= inside
    return np.array(taken), all_inside


def assert_within_bound(got, u, offsets, weights, boundary, roundoff=U):
    taken, inside = neighbours(u.astype(np.longdouble), offsets, boundary)
    want = np.where(inside | (boundary != "keep"), np.tensordot(weights, taken, 1), u)
    assert np.all(
        np.abs(got - want) <= (len(weights) + 2) * roundoff * np.tensordot(np.abs(weights), np.abs(taken), 1)
    )


@pytest.mark.parametrize("boundary", ["zero", pytest.param("periodic", marks=pytest.mark.quick("sm_89")), "keep"])
@pytest.mark.parametrize(
    "element,offsets,shapes",
    [
        ("f64", BOX, [(21, 18, 70), (1, 1, 1), (2, 40, 3)]),
        ("f32", [[0, 3], [-2, 0], [1, -1]], [(37, 1100), (300, 2), (1, 9)]),
        ("f64", [[2000], [-3], [-70000]], [(5000,), (1,)]),
    ],
)
def test_any_grid(kc, rng, each_path, element, offsets, shapes, boundary):
    weights = normal(rng, element, len(offsets)).round(3)
    for shape in shapes:
        u = normal(rng, element, *shape)
        got = kc.run(stencil(len(shape), element, offsets, weights, boundary), u)
        assert_within_bound(got, u, offsets, weights, boundary, U if element == "f64" else 2.0**-24)


def test_an_empty_grid(kc):
    assert kc.run(stencil(3, "f64", SEVEN, [1] * 7), np.ones((3, 0, 4))).shape == (3, 0, 4)


@pytest.mark.parametrize(
    "units",
    [
        "native",
        "int64",
        pytest.param("int8", marks=pytest.mark.quick("sm_80")),
        pytest.param("fp8", marks=pytest.mark.quick("sm_89", "sm_100")),
    ],
)
@pytest.mark.parametrize("taps", [5, pytest.param(37, marks=pytest.mark.only("cpu", "sm_89", "cuda"))])
def test_the_contract_holds_on_hostile_data(kc, rng, units, taps):
    offsets = [[tap - 3] for tap in range(taps)]
    weights = [0.0, 1.5e-9, -0.3, *rng.uniform(-2, 2, taps - 3).round(6)]
    u = np.hstack([values for _, values in hostile(rng, 150)] + [[np.inf], np.zeros(50)])
    got = kc.run(stencil(1, "f64", offsets, weights, "periodic"), u, flags=["--fp64", units, "--check"])
    taken, _ = neighbours(u, offsets, "periodic")
    for value, terms in zip(got, taken.T, strict=True):
        assert_standard(value, weights, terms)
    assert kc.steps("fp64") == [units]
    if units != "native":
        assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [np.mean(~np.isfinite(got))]


@pytest.mark.parametrize("units", EMULATED)
def test_emulation_is_typically_no_worse_than_native(kc, rng, units):
    u, weights = rng.standard_normal((6, 16, 64)), rng.uniform(-1, 1, 7).round(9)
    want = np.tensordot(weights, neighbours(u.astype(np.longdouble), SEVEN, "zero")[0], 1)
    program = stencil(3, "f64", SEVEN, weights)
    errors = [np.linalg.norm(kc.run(program, u, flags=["--fp64", way]) - want) for way in (units, "native")]
    assert errors[0] <= errors[1]


@pytest.mark.only("sim:", "cuda")
def test_native_bits_are_the_cpus(kc, rng):
    program, u = stencil(3, "f64", SEVEN, rng.uniform(-1, 1, 7).round(9)), rng.standard_normal((9, 20, 70))
    np.testing.assert_array_equal(
        *(kc.run(program, u, flags=["--fp64=native"], backend=each) for each in ("cpu", BACKEND))
    )


@pytest.mark.quick("sm_90")
@pytest.mark.parametrize("view", ["transposed", "strided"])
def test_work_that_follows_joins_it_whatever_the_layout(kc, rng, view):
    offsets, weights = [[0, 0], [1, 0], [0, -2]], [0.5, -1.25, 2.0]
    viewed = {
        "transposed": "%u = kc.transpose %x : (tensor<70x66xf64>) -> tensor<66x70xf64>",
        "strided": "%u = tensor.extract_slice %x[1, 0] [33, 22] [2, 3] : tensor<70x66xf64> to tensor<33x22xf64>",
    }[view]
    program = f"""!grid = {viewed.split()[-1]}
    func.func @main(%x: tensor<70x66xf64>) -> !grid {{
      {viewed}
      %s = kc.stencil %u {{{attributes(offsets, weights)}}} : (!grid) -> !grid
      %t = arith.mulf %s, %u : !grid
      return %t : !grid
    }}"""
    x = rng.integers(-9, 9, (70, 66)).astype(float)
    u = x.T if view == "transposed" else x[1:67:2, ::3]
    np.testing.assert_array_equal(
        kc.run(program, x), np.tensordot(weights, neighbours(u, offsets, "zero")[0], 1) * u
    )
    assert kc.steps("op") == ["stencil"]


@pytest.mark.only("cpu")
def test_a_result_that_is_streamed_past_the_caches(kc, rng):
    u = rng.integers(-9, 9, (33, 259, 261)).astype(float)
    want = sum(np.roll(u, np.negative(offset), (0, 1, 2)) for offset in SEVEN)
    np.testing.assert_array_equal(kc.run(stencil(3, "f64", SEVEN, [1] * 7, "periodic"), u), want)
