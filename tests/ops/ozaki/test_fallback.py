"""The standard contract's fallback, on the integer units where FP64 is weak, and the work that it redoes."""

import numpy as np
import pytest
from fp64_reference import U, assert_standard, hostile, spread
from gpu import ARCHITECTURE, SIMULATED
from linear.test_thin import assert_within_bound, gemm
from runner import BINARY, ROOT, dynamic, single_op

INT8 = ["--fp64=int8", "--fusion=off"]
HAS_WEAK_FP64 = SIMULATED and ARCHITECTURE not in ("sm_80", "sm_90", "sm_100")
quick = pytest.mark.quick("sm_89")


def apart(a, b):
    """The same product with two more terms, in which each row's largest number meets a zero. The guard fails it."""
    huge = np.broadcast_to([2.0**1000, 0], (*a.shape[:-1], 2)), np.broadcast_to([0, 2.0**1000], (*b.shape[:-1], 2))
    return np.concatenate([a, huge[0]], axis=-1), np.concatenate([b, huge[1]], axis=-1)


def fallback_counters(kc, *inputs, program=None):
    """The result, and the counters of the integer kernel, or None where another kernel runs."""
    got, counters = kc.counting(lambda: kc.run(program or gemm(2, "trans_b = true"), *inputs, flags=INT8))
    ours = [each for symbol, each in (counters or {}).items() if "fallback_integer" in symbol]
    assert len(ours) == HAS_WEAK_FP64
    return got, ours[0] if ours else None


def assert_no_fp64(counters):
    assert counters is None or counters["instructions"]["fp64"] + counters["instructions"]["tensor_fp64"] == 0


@quick
@pytest.mark.parametrize("m,n", [(50, 47), (21, 19), (3, 5)], ids=["whole tile", "listed", "by warps"])
def test_the_contract_holds_on_hostile_data(kc, rng, m, n):
    # A batch has a matrix for each kind of data.
    a, b = apart(*(np.stack([x for _, x in hostile(rng, rows, 35)]) for rows in (m, n)))
    a[-1, 0, 0], b[-1, 1, 0], b[-1, 2, 1] = np.inf, 0, np.nan
    got, counters = fallback_counters(kc, a, b, program=gemm(3, "trans_b = true"))
    assert kc.steps("fallback_fraction")[0] > 0.9
    assert_no_fp64(counters)
    for (matrix, row, column), value in np.ndenumerate(got):
        if column < 3 or row == m - 1:
            assert_standard(value, a[matrix, row], b[matrix, column])


@quick
@pytest.mark.parametrize("swapped", [False, True])
def test_ragged_tiles_either_way_in_memory(kc, rng, swapped):
    a, b = apart(rng.standard_normal((70, 47)), rng.standard_normal((135, 47)))
    given = [np.ascontiguousarray(x.T) if swapped else x for x in (a, b)]
    got, counters = fallback_counters(
        kc, *given, program=gemm(2, "trans_a = true" if swapped else "trans_b = true")
    )
    assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [1]
    assert_within_bound(got, a, b.T)
    if counters:
        assert counters["shared_bank_conflicts"]["load"] == 0


@quick
def test_each_part_of_a_complex_product(kc, rng):
    # Its tiles are multiplied whole, listed, and taken by warps.
    real, imaginary = rng.standard_normal((2, 2, 70, 21))
    a, b = apart(*(real + 1j * imaginary))
    matrix = dynamic(2, "complex<f64>")
    program = single_op("kc.gemm", [matrix] * 2, [matrix], "trans_b = true, conj_b = true")
    got, counters = fallback_counters(kc, a, b, program=program)
    assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [1]
    assert_no_fp64(counters)
    parts = np.hstack([a.real, a.imag])
    assert_within_bound(got.real, parts, np.hstack([b.real, b.imag]).T)
    assert_within_bound(got.imag, parts, np.hstack([-b.imag, b.real]).T)


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_the_typical_error_is_no_worse_than_a_loops(kc, rng, draw):
    a, b = (getattr(rng, draw)((24, 300)) for _ in range(2))
    want, looped = a.astype(np.longdouble) @ b.T, np.cumsum(a[:, None] * b, axis=2)[..., -1]
    got, counters = fallback_counters(kc, *apart(a, b))
    # A native fallback may be such a loop itself.
    assert np.linalg.norm(got - want) <= (0.5 if counters else 1.2) * np.linalg.norm(looped - want)


@quick
def test_only_the_rejected_entries_of_a_triangle_change_in_place(kc, rng):
    program = """!m = tensor<?x?xf64>
    func.func @main(%a: !m, %b: !m, %c: !m) -> (!m {kc.alias = 2}) {
      %p = kc.gemm %a, %b, %c {trans_b = true, alpha = -2, beta = 3, triangle = "lower"} : (!m, !m, !m) -> !m
      return %p : !m
    }"""
    a, b, c = (rng.integers(-99, 99, shape).astype(float) for shape in ((130, 20), (130, 20), (130, 130)))
    want = np.where(np.tri(130, dtype=bool), 3 * c - 2 * a @ b.T, c)
    a, b = apart(a, b)
    a[::3, -2] = b[:, -1] = 0
    np.testing.assert_array_equal(fallback_counters(kc, a, b, c, program=program)[0], want)
    assert 0.6 < kc.steps("fallback_fraction")[0] < 0.7 < kc.steps("redone_fraction")[0] <= 1


@quick
def test_a_few_rejections_are_redone_alone_and_many_take_their_tile(kc, rng):
    a, b = rng.standard_normal((2, 128, 40))
    a[5, 7] = np.inf
    kc.call(gemm(2, "trans_b = true"), a, b, flags=INT8)
    assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [1 / 128]
    a[np.arange(128) % 4 != 0, 0] = np.nan
    assert "(100% of its work) fell back" in kc.call(gemm(2, "trans_b = true"), a, b, flags=INT8).stderr
    assert (kc.steps("fallback_fraction"), kc.steps("redone_fraction")) == ([0.75], [1])
    kc.call(gemm(2, "trans_b = true"), a, b, flags=[*INT8, "--accuracy=exact"])
    assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [0.75]


@quick
@pytest.mark.only("sm_86", "sm_89", "sm_103", "sm_120")
def test_scattered_rejections_cost_less_than_their_tile(kc, rng):
    a, b = apart(rng.standard_normal((64, 94)), rng.standard_normal((64, 94)))
    whole = fallback_counters(kc, a, b)[1]
    for step in (64, 3):
        some = np.where(np.arange(64)[:, None] % step == 0, a, 0)
        got, counters = fallback_counters(kc, some, b)
        assert_within_bound(got, some, b.T)
        assert kc.steps("fallback_fraction") == kc.steps("redone_fraction") == [np.mean(some[:, 0] != 0)]
        assert not counters or sum(counters["instructions"].values()) < 0.7 * sum(whole["instructions"].values())


@quick
@pytest.mark.only("sm_86", "sm_89", "sm_103", "sm_120")
def test_terms_far_from_a_band_are_left_out(kc, rng):
    k = 480
    flat = spread(rng, 4, 64, k)
    banded = flat * 2.0 ** -abs(np.arange(k) - k // 2)
    instructions = []
    for a in (flat, banded):
        a, b = apart(a, a)
        a[0, -2] = 0  # the first row says where to start
        got, counters = fallback_counters(kc, a, b)
        assert np.all(abs(got - a.astype(np.longdouble) @ b.T) <= k * U * (abs(a) @ abs(b.T)))
        instructions.append(counters and sum(counters["instructions"].values()))
    assert not SIMULATED or instructions[1] < 0.6 * instructions[0]


@pytest.mark.only("sm_100")
@pytest.mark.quick("sm_100")
def test_a_b300_counts_twice_natives_speed_on_a_kernel_matrix(tmp_path, rng, monkeypatch):
    """The small form of bench/counted_decay.py, which names its own architecture."""
    if not SIMULATED:
        pytest.skip("it reads the simulator's profile")
    monkeypatch.syspath_prepend(ROOT / "bench")
    from counted_decay import PRODUCTS, Product, b300_rates  # noqa: PLC0415

    a, b = PRODUCTS["rbf"](rng, 512)
    a, b = a[:192], b[:, :192]
    guarded, normwise = (Product(BINARY, tmp_path, "fp8", accuracy) for accuracy in ("standard", "normwise"))
    counted = guarded.count(a, b)
    assert_within_bound(counted.result[::16], a[::16], b)
    assert counted.step["fallback_fraction"] > 0.5
    assert 2 * counted.seconds <= a.size * b.shape[1] / b300_rates()["fp64"]
    normal = guarded.count(rng.standard_normal(a.shape), rng.standard_normal(b.shape))
    assert normwise.count(a, b).seconds <= 1.02 * normal.seconds
