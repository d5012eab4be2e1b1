"""kc.scatter and kc.scatter_elements, on a shape for each method in docs/internals/sorting.md."""

import ml_dtypes
import numpy as np
import pytest
from edge_values import as_input, assert_identical, edge_values, is_float
from runner import DTYPES, dynamic, normal, rounded, single_op

quick = pytest.mark.quick
KINDS = ["set", "add", "max", "min"]
GROUP = 256


def grouped_sum(terms, element):
    """In the documented order. The first term is the element itself, and `cumsum` adds one term at a time."""
    terms = terms.astype(np.float64 if element == "f64" else np.float32)
    groups = np.split(terms, range(GROUP + 1, len(terms), GROUP))
    total = np.cumsum([np.cumsum(group)[-1] for group in groups])[-1]
    if element.startswith("f8"):
        largest = float(ml_dtypes.finfo(DTYPES[element]).max)
        total = np.clip(total, -largest, largest)
    return rounded(total, element)


def folded(terms, kind, element):
    if kind == "set":
        return terms[-1]
    if kind == "add":
        return grouped_sum(terms, element) if is_float(element) else np.add.reduce(terms, dtype=terms.dtype)
    best = terms.max() if kind == "max" else terms.min()
    if best != 0:
        return best
    return sorted(terms[terms == 0], key=np.signbit)[0 if kind == "max" else -1]


def applied(x, places, updates, kind, element):
    """`places` has the row-major place in x of each update."""
    result, updates, places = x.copy(), np.broadcast_to(updates, places.shape).ravel(), places.ravel()
    order = np.argsort(places, kind="stable")
    named, starts = np.unique(places[order], return_index=True)
    with np.errstate(all="ignore"):
        for place, own in zip(named, np.split(updates[order], starts)[1:], strict=True):
            result.flat[place] = folded(np.append(x.flat[place], own), kind, element)
    return result


def scattered(x, indices, updates, kind, element="f32", axis=0):
    return applied(x, np.arange(x.size).reshape(x.shape).take(indices, axis), updates, kind, element)


def program_of(x, indices, updates, attributes, element="f32", index="i64", op="kc.scatter"):
    types = [dynamic(x.ndim, element), dynamic(indices.ndim, index), dynamic(updates.ndim, element)]
    return single_op(op, types, types[:1], attributes)


def skewed(rng, limit, *shape):
    """Half of the indices name one element, so it has several groups of updates."""
    return np.where(rng.random(shape) < 0.5, limit // 2, rng.integers(max(limit, 1), size=shape))


@pytest.mark.parametrize("element", DTYPES)
def test_every_kind_on_every_type(kc, rng, element):
    """With few indices and with many, some elements are named once, some often and some never."""
    cases = [(kind, count) for kind in KINDS for count in (20, 600)]
    lines = "\n".join(
        f'%{kind}{count} = kc.scatter %x, %i{count}, %u{count} {{kind = "{kind}"}} : (!x, !i, !x) -> !x'
        for kind, count in cases
    )
    types = ", ".join(["!x"] * len(cases))
    program = f"""!x = {dynamic(2, element)}
    !i = {dynamic(1, "i32")}
    func.func @main(%x: !x, %i20: !i, %u20: !x, %i600: !i, %u600: !x) -> ({types}) {{
      {lines}
      return {", ".join(f"%{kind}{count}" for kind, count in cases)} : {types}
    }}"""
    x = edge_values(rng, element, 150, 3)
    given = {count: (skewed(rng, 150, count), edge_values(rng, element, count, 3)) for count in (20, 600)}
    inputs = [each for indices, updates in given.values() for each in (indices, as_input(updates, element))]
    got = kc.run(program, as_input(x, element), *inputs, results=len(cases))
    for result, (kind, count) in zip(got, cases, strict=True):
        assert_identical(result, scattered(x, *given[count], kind, element))


@pytest.mark.parametrize(
    "element,kind,shape,indexed,axis",
    [
        ("f32", "add", (5, 0), (3,), 0),
        ("f32", "add", (5, 3), (0,), 0),
        ("f32", "add", (0, 3), (0,), 0),
        ("f32", "add", (1, 1), (1,), 0),
        ("f32", "add", (4, 6), (), 1),
        pytest.param("f32", "add", (9, 37), (32,), 0, marks=quick("sm_90")),
        ("f32", "add", (9, 36), (33,), 0),
        pytest.param("f32", "add", (300, 5), (2100,), 0, marks=quick("sm_80", "sm_90", "sm_100")),
        ("f32", "add", (40,), (5000,), 0),
        ("f32", "add", (70000,), (700,), 0),
        ("f32", "add", (3, 11, 5), (4, 200), 1),
        ("f32", "add", (20, 7), (900,), -1),
        ("f64", "add", (3, 600), (700,), 0),
        ("bf16", "add", (50, 24), (3, 300), 0),
        ("bf16", "add", (3, 900), (1200,), 1),
        pytest.param("f32", "set", (300, 8), (700,), 0, marks=quick("sm_89", "sm_90")),
        ("f32", "set", (3, 4, 500), (2, 1100), 2),
        ("f32", "max", (4, 4100), (30,), 0),
    ],
    ids=str,
)
def test_scatter(kc, rng, element, kind, shape, indexed, axis):
    x, indices = normal(rng, element, *shape), skewed(rng, shape[axis], *indexed)
    updates = normal(rng, element, *x.take(indices, axis).shape)
    got = kc.run(program_of(x, indices, updates, f'kind = "{kind}", axis = {axis}', element), x, indices, updates)
    assert_identical(got, scattered(x, indices, updates, kind, element, axis))


@pytest.mark.parametrize(
    "kind,shape,indexed,axis",
    [
        ("set", (0, 4), (0, 2), 1),
        ("set", (70, 16), (70, 4), 1),
        ("add", (6, 5), (100, 5), 0),
        ("add", (3, 20, 4), (3, 700, 1), -2),
        ("add", (2, 900), (2, 2100), 1),
        ("min", (2, 3, 9), (1, 3, 40), 2),
    ],
    ids=str,
)
def test_scatter_elements(kc, rng, kind, shape, indexed, axis):
    x, indices = normal(rng, "f32", *shape), skewed(rng, shape[axis], *indexed)
    places = np.take_along_axis(np.arange(x.size).reshape(shape), indices, axis)
    updates = normal(rng, "f32", *places.shape)
    program = program_of(x, indices, updates, f'kind = "{kind}", axis = {axis}', op="kc.scatter_elements")
    assert_identical(kc.run(program, x, indices, updates), applied(x, places, updates, kind, "f32"))


def test_it_is_numpys_add_at_and_assignment(kc, rng):
    x, updates = (rng.standard_normal(shape, np.float32) for shape in [(10, 6), (1500, 6)])
    indices = rng.integers(10, size=1500)
    sums, last = x.copy(), x.copy()
    np.add.at(sums, indices, updates)
    last[indices] = updates
    assert np.bincount(indices).max() <= GROUP
    assert_identical(kc.run(program_of(x, indices, updates, 'kind = "add"'), x, indices, updates), sums)
    assert_identical(kc.run(program_of(x, indices, updates, ""), x, indices, updates), last)


@pytest.mark.parametrize("shape", [(), (5,), (1, 1, 5), (30, 1), (2, 1, 1)], ids=str)
def test_updates_broadcast(kc, rng, shape):
    x, indices, updates = normal(rng, "f32", 8, 5), rng.integers(8, size=(2, 30)), normal(rng, "f32", *shape)
    got = kc.run(program_of(x, indices, updates, 'kind = "add"'), x, indices, updates)
    assert_identical(got, scattered(x, indices, updates, "add"))


@pytest.mark.parametrize("count", [10, 600])
def test_strided_operands_and_result(kc, rng, count):
    program = f"""!m = {dynamic(2, "f32")}
    !i = tensor<{count}xi64>
    func.func @main(%x: !m, %all: tensor<?xi64>, %u: !m) -> !m {{
      %i = tensor.extract_slice %all[1] [{count}] [3] : tensor<?xi64> to !i
      %xt = kc.transpose %x : (!m) -> !m
      %ut = kc.transpose %u : (!m) -> !m
      %y = kc.scatter %xt, %i, %ut {{kind = "add"}} : (!m, !i, !m) -> !m
      %yt = kc.transpose %y : (!m) -> !m
      return %yt : !m
    }}"""
    x, indices, updates = normal(rng, "f32", 19, 7), skewed(rng, 7, 3 * count), normal(rng, "f32", 19, count)
    assert_identical(kc.run(program, x, indices, updates), scattered(x, indices[1::3], updates, "add", axis=1))


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "kind,shape,count", [("add", (50,), 140000), ("add", (9, 40), 70000), ("set", (9, 40), 9000)]
)
def test_the_bits_are_the_same_at_every_thread_count(kc, rng, kind, shape, count):
    x, indices = normal(rng, "f32", *shape), skewed(rng, shape[0], count)
    updates = normal(rng, "f32", count, *shape[1:])
    want, program = scattered(x, indices, updates, kind), program_of(x, indices, updates, f'kind = "{kind}"')
    for threads in (1, 2, 5):
        assert_identical(kc.run(program, x, indices, updates, flags=[f"--threads={threads}"]), want)


@pytest.mark.only("cpu", "cuda")
def test_a_count_in_f32_does_not_stall(kc):
    """Ones that are added one at a time stop counting at 2^24."""
    x, indices, one = np.array([2.0**24]), np.zeros(10 * GROUP, np.int64), np.array(1.0)
    assert kc.run(program_of(x, indices, one, 'kind = "add"'), x, indices, one) == 2**24 + 9 * GROUP


@pytest.mark.parametrize(
    "kind,count,index,bad",
    [
        pytest.param("add", 30, "i64", -1, marks=quick("sm_90")),
        ("set", 30, "i32", 7),
        pytest.param("add", 300, "i64", 2**32, marks=quick("sm_90")),
        ("set", 300, "i32", -(2**31)),
        ("add", 2100, "i64", 7),
    ],
)
def test_the_first_bad_index_fails_the_call(kc, rng, kind, count, index, bad):
    x, indices, updates = np.zeros((7, 6)), rng.integers(7, size=count), np.ones((count, 6))
    indices[[23, 29]] = bad, 8
    message = kc.refusal(program_of(x, indices, updates, f'kind = "{kind}"', index=index), x, indices, updates)
    assert "model.ir:2" in message
    assert "kc.scatter: index 23 is out of range" in message


def test_a_bad_element_index_is_named_by_its_row_major_place(kc):
    x, indices, updates = np.zeros((4, 3)), np.zeros((40, 3), np.int64), np.ones((40, 3))
    indices[5, 2] = indices[6, 0] = 4
    program = program_of(x, indices, updates, "", op="kc.scatter_elements")
    assert "kc.scatter_elements: index 17 is out of range" in kc.refusal(program, x, indices, updates)


def test_sizes_that_do_not_fit_fail_the_call(kc):
    x, indices, updates = np.zeros((4, 3)), np.zeros(2, np.int64), np.ones((2, 3))
    program = program_of(x, indices, updates, "")
    assert "the updates have size 5, but x and the indices call for 2" in kc.refusal(
        program, x, indices, np.ones((5, 3))
    )
    assert "index 0 is out of range" in kc.refusal(program, x[:0], indices, updates)


IN_PLACE = f"""!m = {dynamic(2, "f32")}
!i = {dynamic(1, "i64")}
func.func @main(%x: !m, %i: !i, %u: !m) -> (RESULTS) {{
  BODY
}}"""


def in_place(body, others=""):
    return IN_PLACE.replace("RESULTS", "!m {kc.alias = 0}" + others).replace("BODY", body)


@quick("sm_90")
def test_an_aliased_result_is_updated_with_no_copy(kc, rng):
    program = in_place("""%y = kc.scatter %x, %i, %u : (!m, !i, !m) -> !m
      %z = kc.scatter %y, %i, %u {kind = "add"} : (!m, !i, !m) -> !m
      return %z : !m""")
    x, indices, updates = normal(rng, "f32", 500, 16), np.array([3, 499, 3]), normal(rng, "f32", 3, 16)
    want = scattered(scattered(x, indices, updates, "set"), indices, updates, "add")
    assert_identical(kc.run(program, x, indices, updates), want)
    assert kc.steps("op") == ["scatter_into"] * 2
    assert kc.report["workspace_bytes"] < x.size


def test_updates_may_come_from_the_tensor_that_is_updated_in_place(kc, rng):
    program = in_place("%y = kc.scatter %x, %i, %x : (!m, !i, !m) -> !m\nreturn %y : !m")
    x, indices = normal(rng, "f32", 40, 5), rng.permutation(40)
    assert_identical(kc.run(program, x, indices, x), scattered(x, indices, x, "set"))


def test_x_is_kept_for_an_op_that_reads_it_later(kc, rng):
    program = IN_PLACE.replace("RESULTS", "!m").replace(
        "BODY",
        """%twice = arith.addf %x, %x : !m
        %y = kc.scatter %twice, %i, %u : (!m, !i, !m) -> !m
        %change = arith.subf %y, %twice : !m
        return %change : !m""",
    )
    x, indices, updates = normal(rng, "f32", 9, 5), np.array([2, 7]), normal(rng, "f32", 2, 5)
    want = rounded(scattered(2 * x, indices, updates, "set") - 2 * x, "f32")
    assert_identical(kc.run(program, x, indices, updates), want)


def test_a_loop_updates_its_state_in_place(kc, rng):
    program = in_place("""%zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %three = arith.constant 3 : index
      %y = scf.for %turn = %zero to %three step %one iter_args(%state = %x) -> !m {
        %next = kc.scatter %state, %i, %u {kind = "add"} : (!m, !i, !m) -> !m
        scf.yield %next : !m
      }
      return %y : !m""")
    x, indices, updates = normal(rng, "f32", 500, 16), np.array([3, 499, 3]), normal(rng, "f32", 3, 16)
    want = scattered(x, np.tile(indices, 3), np.tile(updates, (3, 1)), "add")
    assert_identical(kc.run(program, x, indices, updates), want)
    assert kc.report["workspace_bytes"] < x.size


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize(
    "element,kind,index",
    [
        pytest.param("f32", "add", "i64", marks=quick("sm_80", "sm_90")),
        ("f8E4M3FN", "add", "i32"),
        ("bf16", "max", "i64"),
        ("i64", "min", "i32"),
    ],
)
def test_nothing_spills(kc, element, kind, index):
    x = np.zeros((1, 1))
    kc.assert_nothing_spills(program_of(x, x[0], x, f'kind = "{kind}"', element, index))


@pytest.mark.only("cpu")
@pytest.mark.parametrize("element", ["f32", "bf16", "i8", "ui8", "i1"])
def test_check_agrees_with_every_kind(kc, rng, element):
    x, indices, updates = edge_values(rng, element, 4, 9), skewed(rng, 9, 2, 20), edge_values(rng, element, 2, 20)
    for kind in KINDS:
        program = program_of(x, indices, updates, f'kind = "{kind}", axis = -1', element)
        assert "within" in kc.call(program, x, indices, updates, flags=["--check"]).stdout
