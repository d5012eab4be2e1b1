"""Sparse attention's dense tiles on a GPU: their values, and which of the two kernels takes which rows."""

import numpy as np
import pytest
import scipy.sparse
import sparse_reference as ref
from gpu import SIMULATED
from runner import dynamic, normal, single_op, worst_error
from sparse_reference import PATTERN, TOLERANCE, three_steps

pytestmark = pytest.mark.only("sim:", "cuda")


def pattern_of(mask):
    return scipy.sparse.csr_array(mask, dtype=float)


def sliding_window(rows=350, columns=365, reach=170):
    """It has full tiles and partial ones, and neither side is whole."""
    behind = np.subtract.outer(np.arange(rows) + columns - rows, np.arange(columns))
    return (behind >= 0) & (behind < reach)


def q_k_v(rng, element, mask, heads, d, dv):
    rows, columns = mask.shape
    return [normal(rng, element, n, heads, size) for n, size in [(rows, d), (columns, d), (columns, dv)]]


def run_by(kc, methods, program, mask, *inputs, results=1):
    """Checks which of "tiles" and "windows" multiplied. Gives the result, and the first one's counters."""
    result, kernels = kc.counting(lambda: kc.run(program, pattern_of(mask), *inputs, results=results))
    if not SIMULATED:
        return result, None
    used = {
        "tiles" if "_tiles" in name else "windows": each
        for name, each in kernels.items()
        if each["tensor_multiply_adds"]
    }
    assert set(used) == set(methods.split())
    return result, used.get("tiles")


def attend(kc, methods, element, mask, inputs, scale=0.25):
    got, counters = run_by(kc, methods, three_steps(element, heads=True, scale=scale), mask, *inputs)
    assert worst_error(got, ref.attention(pattern_of(mask), *inputs, scale)) < TOLERANCE[element]
    return got, counters


@pytest.mark.quick("sm_90")
def test_a_sliding_window_takes_only_tiles_in_few_instructions(kc, rng):
    mask = sliding_window(384, 640, 300)
    _, counters = attend(kc, "tiles", "f16", mask, q_k_v(rng, "f16", mask, 1, 128, 128))
    assert kc.steps("kernel") == ["sparse::attention_tiles<VectorLoads, 128, 128>"]
    if SIMULATED:
        # A warp leaves out the parts of tiles in which it has no entry.
        assert counters["tensor_multiply_adds"] <= 1.2 * mask.sum() * 256
        assert sum(counters["instructions"].values()) <= 10 * counters["tensor_multiply_adds"] / (16 * 8 * 16)
        assert not any(counters["shared_bank_conflicts"].values())


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_any_heads_and_sizes_give_the_same_bits_in_any_order(kc, rng, element):
    mask = sliding_window()
    for sizes in [(3, 64, 64), (1, 8, 24), (2, 72, 40), (1, 128, 120)]:
        inputs, results = q_k_v(rng, element, mask, *sizes), []
        for seed, completion in [(0, "late"), (7, "early")]:
            kc.environment |= {"PTXSIM_SEED": str(seed), "PTXSIM_COMPLETION": completion}
            results.append(attend(kc, "tiles", element, mask, inputs)[0])
        np.testing.assert_array_equal(*results)


def test_rows_that_are_not_aligned_or_too_long_go_by_windows(kc, rng):
    mask = sliding_window(128, 140)
    for sizes in [(1, 20, 16), (1, 136, 16), (1, 16, 136)]:
        attend(kc, "windows", "f16", mask, q_k_v(rng, "f16", mask, *sizes))


def test_fixed_sizes_and_the_log_sum_exp_with_empty_rows(kc, rng):
    mask = np.kron(rng.random((6, 9)) < 0.5, np.ones((64, 64))) * rng.random((384, 576)) > 0.3
    mask[5] = mask[32:64] = mask[144:160] = False
    keys, values = "tensor<?x?x80xbf16>", "tensor<?x?x48xbf16>"
    program = single_op("kc.sparse_attention", [PATTERN, keys, keys, values], [values, dynamic(2, "f32")])
    q, k, v = q_k_v(rng, "bf16", mask, 2, 80, 48)
    (out, lse), _ = run_by(kc, "tiles", program, mask, q, k, v, results=2)
    assert kc.steps("kernel") == ["sparse::attention_tiles<VectorLoads, 96, 64>"]
    pattern = pattern_of(mask)
    assert worst_error(out, ref.attention(pattern, q, k, v, 1)) < TOLERANCE["bf16"]
    np.testing.assert_allclose(lse, ref.log_sum_exp(pattern, ref.sddmm(pattern, q, k)), atol=2e-5)


def test_each_tile_row_takes_its_own_method(kc, rng):
    """The first is too long for one block, the second too thin, and the third has hubs that need no merging."""
    mask = np.zeros((512, 2200), bool)
    mask[:48] = mask[256:304, :2000] = mask[384:, 70:200] = True
    mask[128:256, 500:628] = np.eye(128, dtype=bool)
    _, counters = attend(kc, "tiles windows", "f16", mask, q_k_v(rng, "f16", mask, 1, 8, 8))
    assert not SIMULATED or counters["global_store_bytes"] == 256 * 8 * 2 + 512 / 16


def test_infinities_and_nan_reach_only_neighbours(kc, rng):
    mask = sliding_window()
    q, k, v = q_k_v(rng, "f16", mask, 2, 16, 16)
    v[5, 0, 3], v[360, 0, 9], k[200, 1, 1] = np.nan, -np.inf, np.nan
    got, _ = run_by(kc, "tiles windows", three_steps("f16", heads=True), mask, q, k, v)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, ref.attention(pattern_of(mask), q, k, v, 0.25), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(("scale", "methods"), [(0.0, "tiles"), (-0.5, "tiles"), (1e9, "tiles windows")])
def test_scores_of_any_size(kc, rng, scale, methods):
    mask = sliding_window(128, 140)
    q, k, v = q_k_v(rng, "f16", mask, 1, 8, 8)
    # A row's huge scores are all equal, so that they give the mean.
    q, k = (np.sign(q), np.ones_like(k)) if scale > 1 else (q, k)
    got, _ = run_by(kc, methods, three_steps("f16", heads=True, scale=scale), mask, q, k, v)
    assert worst_error(got, ref.attention(pattern_of(mask), q, k, v, min(scale, 0))) < TOLERANCE["f16"]


def test_work_on_the_scores_is_fused(kc, rng):
    mask = sliding_window()
    pattern, (q, k, v) = pattern_of(mask), q_k_v(rng, "f16", mask, 2, 16, 16)
    got, _ = run_by(kc, "tiles", three_steps("f16", True, "%worked = math.tanh %plain : !values"), mask, q, k, v)
    want = ref.spmm(pattern, ref.softmax(pattern, np.tanh(ref.sddmm(pattern, q, k, 0.25))), v)
    assert worst_error(got, want) < TOLERANCE["f16"]


def test_no_kernel_spills(kc):
    kc.assert_nothing_spills(three_steps("f16", heads=True))
