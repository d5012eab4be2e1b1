"""kc.sort and kc.top_k, on a shape for each method in docs/internals/sorting.md."""

import numpy as np
import pytest
from edge_values import as_input, assert_identical, edge_values
from runner import DTYPES, dynamic, single_op

quick = pytest.mark.quick


def ordered(x, axis=-1, descending=False, k=None):
    """The values and the indices. Sorting ranks makes a descending order stable too."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if descending else ranks, axis, kind="stable")
    indices = indices if k is None else indices.take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def assert_ordered(got, x, **how):
    for each, want in zip(got, ordered(x, **how), strict=True):
        assert_identical(each, want)


def sort_program(rank, element, attributes="", index="i64"):
    kind = dynamic(rank, element)
    return single_op("kc.sort", [kind], [kind, dynamic(rank, index)], attributes)


def top_k_program(rank, element, attributes=""):
    kind = dynamic(rank, element)
    return single_op("kc.top_k", [kind, "index"], [kind, dynamic(rank, "i32")], attributes)


@pytest.mark.parametrize("element", DTYPES)
def test_every_type_sorts_both_ways_by_every_method(kc, rng, element):
    kind, places = dynamic(1, element), dynamic(1, "i64")
    ops = ["sort %short", "sort %long {descending = true}", "top_k %long {k = 20, largest = false}"]
    ops += ["top_k %long {k = 1030}"]
    lines = "\n".join(f"%v{i}, %i{i} = kc.{op} : ({kind}) -> ({kind}, {places})" for i, op in enumerate(ops))
    types = ", ".join([kind, places] * len(ops))
    program = f"""func.func @main(%short: {kind}, %long: {kind}) -> ({types}) {{
      {lines}
      return {", ".join(f"%v{i}, %i{i}" for i in range(len(ops)))} : {types}
    }}"""
    short, long = edge_values(rng, element, 200), edge_values(rng, element, 2100)
    got = kc.run(program, as_input(short, element), as_input(long, element), results=8)
    assert_ordered(got[0:2], short)
    assert_ordered(got[2:4], long, descending=True)
    assert_ordered(got[4:6], long, k=20)
    assert_ordered(got[6:8], long, descending=True, k=1030)


@pytest.mark.parametrize(
    "element,shape",
    [
        ("f32", (0, 5)),
        ("f32", (3, 0)),
        ("f32", (300, 1)),
        ("f32", (270, 5)),
        pytest.param("f32", (19, 100), marks=quick("sm_89", "sm_90")),
        ("f32", (2, 2048)),
        pytest.param("f32", (2, 2049), marks=quick("sm_80", "sm_90", "sm_100")),
        ("f64", (3, 700)),
        ("bf16", (1, 70001)),
        ("i8", (520, 2050)),
    ],
    ids=str,
)
def test_sort(kc, rng, element, shape):
    x = edge_values(rng, element, *shape)
    assert_ordered(kc.run(sort_program(2, element), x, results=2), x)


@pytest.mark.parametrize(
    "shape,k",
    [
        ((0, 5), 2),
        ((3, 5), 0),
        ((3, 0), 0),
        ((9, 1), 1),
        ((37, 100), 3),
        ((3, 2000), 40),
        ((3, 2049), 1),
        ((2, 5000), 1024),
        pytest.param((1, 16500), 50, marks=quick("sm_90", "sm_100")),
        pytest.param((2, 2500), 1025, marks=quick("sm_90")),
        ((1, 9001), 2500),
        ((2, 3000), 2000),
        ((1, 70001), 1100),
    ],
    ids=str,
)
def test_top_k_with_k_at_run_time(kc, rng, shape, k):
    """The least are taken, since of the greatest all would be NaN."""
    x = np.where(rng.random(shape) < 0.02, edge_values(rng, "f32", *shape), rng.integers(-4000, 4000, shape) / 8)
    assert_ordered(kc.run(top_k_program(2, "f32", "largest = false"), x, k, results=2), x, k=k)


@pytest.mark.parametrize("k", [7, 300, 1500])
def test_top_k_of_rising_falling_and_constant_rows(kc, k):
    """In a rising row every element beats all that came before it, and in a constant one none does."""
    x = np.stack([np.arange(7000), np.arange(7000)[::-1], np.full(7000, 3)]).astype(np.int32)
    assert_ordered(kc.run(top_k_program(2, "i32"), x, k, results=2), x, descending=True, k=k)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_of_a_strided_view(kc, rng, axis):
    x = edge_values(rng, "f32", 5, 80, 9)
    program = f"""!y = tensor<4x5x40xf32>
    !v = {dynamic(3, "f32")}
    !i = {dynamic(3, "i32")}
    func.func @main(%x: tensor<5x80x9xf32>) -> (!v, !i, !v, !i) {{
      %part = tensor.extract_slice %x[0, 1, 2] [5, 40, 4] [1, 2, 2] : tensor<5x80x9xf32> to tensor<5x40x4xf32>
      %y = kc.transpose %part {{perm = [2, 0, 1]}} : (tensor<5x40x4xf32>) -> !y
      %sorted, %order = kc.sort %y {{axis = {axis}}} : (!y) -> (!v, !i)
      %best, %places = kc.top_k %y {{axis = {axis}, k = 3}} : (!y) -> (!v, !i)
      %turned = kc.transpose %sorted : (!v) -> !v
      return %turned, %order, %best, %places : !v, !i, !v, !i
    }}"""
    turned, *got = kc.run(program, x, results=4)
    y = x[:, 1::2, 2::2].transpose(2, 0, 1)
    assert_ordered([turned.T, got[0]], y, axis=axis)
    assert_ordered(got[1:], y, axis=axis, descending=True, k=3)


@pytest.mark.parametrize("kept,kind", [(0, "!v"), (1, "!i")])
def test_a_result_that_is_not_used_takes_no_memory(kc, rng, kept, kind):
    program = f"""!v = {dynamic(2, "f32")}
    !i = {dynamic(2, "i64")}
    func.func @main(%x: !v) -> {kind} {{
      %r:2 = kc.sort %x : (!v) -> (!v, !i)
      return %r#{kept} : {kind}
    }}"""
    x = edge_values(rng, "f32", 200, 30)
    assert_identical(kc.run(program, x, flags=["--threads=1"]), ordered(x)[kept])
    assert kc.report["workspace_bytes"] < x.size * 4


def test_values_keep_their_bits(kc, rng):
    """A key doesn't hold the sign of a zero or the payload of a NaN."""
    bits = rng.choice(np.array([0, 0x80000000, 0x7FC00001, 0xFFC12345, 0x7FFFFFFF, 0x3F800000], np.uint32), 300)
    values, indices = kc.run(sort_program(1, "f32"), bits.view(np.float32), results=2)
    np.testing.assert_array_equal(indices, ordered(bits.view(np.float32))[1])
    np.testing.assert_array_equal(values.view(np.uint32), bits[indices])


@pytest.mark.only("cpu")
@pytest.mark.parametrize("k", [5, 900, 50000, 140001])
def test_threads_that_share_a_row_give_the_same_order(kc, rng, k):
    x = rng.integers(-(2**40), 2**40, 140001) >> rng.integers(0, 40, 140001)
    got = kc.run(top_k_program(1, "i64"), x, k, results=2, flags=["--threads=3"])
    assert_ordered(got, x, descending=True, k=k)


def test_a_k_outside_the_axis_fails_the_call(kc):
    program, x = top_k_program(2, "f32"), np.zeros((2, 5))
    assert "k is 6, but x has only 5 elements along axis 1" in kc.refusal(program, x, 6)
    assert "k is -1, which is negative" in kc.refusal(program, x, -1)


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize("element", ["i8", "f16", pytest.param("f32", marks=quick("sm_80", "sm_90")), "f64"])
def test_nothing_spills(kc, element):
    kc.assert_nothing_spills(sort_program(2, element))


@pytest.mark.only("cpu")
@pytest.mark.parametrize("element", ["f32", "i64"])
def test_check_agrees_on_ties_and_nan(kc, rng, element):
    x = edge_values(rng, element, 60, 7)
    for program, *k in [(sort_program(2, element, "axis = -2"),), (top_k_program(2, element), 4)]:
        assert kc.call(program, x, *k, flags=["--check"]).stdout.count("within") == 2
