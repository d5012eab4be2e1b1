"""The two methods of sparse attention on a GPU: their values, and what ptxas and the simulator's counters say."""

import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import sparse_reference as ref
from gpu import ARCHITECTURE, DEVICE_SCALE, SIMULATED
from runner import dynamic, normal, single_op, worst_error
from sparse_reference import PATTERN, TOLERANCE, three_steps

pytestmark = pytest.mark.only("sim:", "cuda")
SECTOR_BYTES = 32


class Counted:
    """One run of a program, and on the simulator the counters of its kernels."""

    def __init__(self, kc, program, *inputs, results=1):
        self.result, self.kernels = kc.counting(lambda: kc.run(program, *inputs, results=results))
        if SIMULATED:
            (self.attention,) = self.named("9attention")
            (self.merge,) = self.named("merge_hubs")
            self.took_tensor_cores = self.attention["tensor_multiply_adds"] > 0

    def assert_method(self, tensor_cores, split_hubs=False):
        """The device chooses it, so only the counters tell."""
        if SIMULATED:
            assert self.took_tensor_cores == tensor_cores
            assert not split_hubs or self.merge["global_store_bytes"] > 0

    def named(self, part):
        return [counters for name, counters in self.kernels.items() if part in name]

    def moved_bytes(self):
        both = self.attention, self.merge
        return SECTOR_BYTES * sum(each["global_load_sectors"] + each["global_store_sectors"] for each in both)

    def busiest_over_mean(self, blocks):
        return self.attention["busiest_block_instructions"] * blocks / sum(self.attention["instructions"].values())


def q_k_v(rng, element, pattern, heads, d, dv=None):
    rows, columns = pattern.shape
    return [normal(rng, element, n, heads, size) for n, size in [(rows, d), (columns, d), (columns, dv or d)]]


def ragged_blocks(rng):
    """Full enough for tensor cores, with an empty row, an empty window, and a last window that is not whole."""
    masks = rng.random((DEVICE_SCALE, 69, 75)) < 0.4
    masks[:, 3] = masks[:, 16:32] = False
    return sorted_pattern(scipy.sparse.block_diag(list(map(scipy.sparse.csr_array, masks))))


def sorted_pattern(matrix):
    return scipy.sparse.csr_array(matrix, dtype=float).sorted_indices().sign()


def with_global_tokens(size=1500, reach=12, tokens=5):
    band = scipy.sparse.diags_array([1.0] * (2 * reach + 1), offsets=range(-reach, reach + 1), shape=(size, size))
    first_rows = scipy.sparse.csr_array(np.ones((tokens, size)))
    first_rows.resize(size, size)
    return sorted_pattern(band + first_rows + first_rows.T)


def slots_of(pattern):
    return len(np.unique(ref.rows_of(pattern) // 16 * pattern.shape[1] + pattern.indices))


def attend(kc, rng, element, pattern, *sizes):
    inputs = q_k_v(rng, element, pattern, *sizes)
    run = Counted(kc, three_steps(element, heads=True), pattern, *inputs)
    assert worst_error(run.result, ref.attention(pattern, *inputs, 0.25)) < TOLERANCE[element]
    return run


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_windows_with_any_heads_and_feature_sizes(kc, rng, element):
    for sizes in [(2, 8, 72), (1, 128, 128), (1, 264, 200), (3, 1, 17), (1, 150, 131), (2, 0, 9)]:
        attend(kc, rng, element, ragged_blocks(rng), *sizes).assert_method(tensor_cores=True)


def test_a_hub_window_is_split_and_gives_the_same_bits_in_any_order(kc, rng):
    pattern = with_global_tokens(1500 * DEVICE_SCALE)
    inputs = q_k_v(rng, "f16", pattern, 2, 16)
    want, results = kc.run(three_steps("f64", heads=True), pattern, *inputs, backend="cpu"), []
    for seed, completion in [(0, "late"), (7, "early")]:
        kc.environment |= {"PTXSIM_SEED": str(seed), "PTXSIM_COMPLETION": completion}
        run = Counted(kc, three_steps("f16", heads=True), pattern, *inputs)
        assert worst_error(run.result, want) < TOLERANCE["f16"]
        run.assert_method(tensor_cores=True, split_hubs=True)
        results.append(run.result)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("size", [72, 67])
def test_infinities_and_nan_in_a_window_reach_only_neighbours(kc, rng, size):
    pattern = ragged_blocks(rng)
    q, k, v = q_k_v(rng, "f16", pattern, 1, 8, size)
    v[5, 0, 3], v[40, 0, 66], v[74, 0, 9] = np.nan, np.inf, -np.inf
    run = Counted(kc, three_steps("f16", heads=True), pattern, q, k, v)
    run.assert_method(tensor_cores=True)
    np.testing.assert_allclose(run.result, ref.attention(pattern, q, k, v, 0.25), rtol=2e-3, atol=1e-3)


def test_windows_take_a_bias_and_give_a_wide_result_its_precision(kc, rng):
    dense, sums = dynamic(3, "bf16"), dynamic(2, "f32")
    program = single_op("kc.sparse_attention", [PATTERN, *[dense] * 3, sums], [dynamic(3, "f32"), sums])
    for pattern, heads, d in [(ragged_blocks(rng), 3, 10), (with_global_tokens(900), 1, 16)]:
        q, k, v = q_k_v(rng, "bf16", pattern, heads, d)
        bias = normal(rng, "f32", pattern.nnz, heads)
        bias[(rng.random(pattern.nnz) < 0.2) | (ref.rows_of(pattern) == 2)] = -np.inf
        run = Counted(kc, program, pattern, q, k, v, bias, results=2)
        out, lse = run.result
        run.assert_method(tensor_cores=True)
        assert worst_error(out, ref.attention(pattern, q, k, v, 1, bias)) < 5e-5
        np.testing.assert_allclose(lse, ref.log_sum_exp(pattern, ref.sddmm(pattern, q, k) + bias), atol=2e-5)


def test_scores_beyond_f16_keep_their_bits_without_a_softmax(kc, rng):
    program = three_steps("f16", heads=True, softmax=False)
    for pattern, score_size, value_size in [
        (with_global_tokens(900), 2.0**9, 2.0**-14),
        (ragged_blocks(rng), 2.0**-11, 2.0**12),
    ]:
        q, k, v = q_k_v(rng, "f16", pattern, 1, 16)
        q, k, v = (np.float64(np.float16(x)) for x in (q * score_size, k * score_size, v * value_size))
        run = Counted(kc, program, pattern, q, k, v)
        run.assert_method(tensor_cores=True)
        assert worst_error(run.result, ref.spmm(pattern, ref.sddmm(pattern, q, k, 0.25), v)) < TOLERANCE["f16"]


def check_traffic(run, pattern, record_property):
    """For d = 128. The least is q, the output, each gathered row of k and v once, and the format."""
    rows, row_bytes = pattern.shape[0], 256
    gathered, format_bytes, blocks = pattern.nnz, 4 * pattern.nnz + 16 * rows, run.attention["blocks"]
    if run.took_tensor_cores:
        # The grid is large enough for rows, and a block takes 4 windows. The rest leave at once.
        gathered, blocks = slots_of(pattern), rows / 64
        format_bytes = 8 * gathered + rows
    least = 2 * (rows + gathered) * row_bytes + format_bytes
    record_property("traffic", run.moved_bytes() / least)
    record_property("busiest block", run.busiest_over_mean(blocks))
    assert least <= run.moved_bytes() <= 1.15 * least
    assert run.busiest_over_mean(blocks) <= 8
    assert not any(run.attention["shared_bank_conflicts"].values())


@pytest.mark.quick("sm_90")
def test_traffic_and_balance_on_tensor_cores(kc, rng, record_property):
    pattern = with_global_tokens()
    run = attend(kc, rng, "f16", pattern, 1, 128)
    run.assert_method(tensor_cores=True)
    if SIMULATED:
        check_traffic(run, pattern, record_property)


@pytest.mark.parametrize("name", [pytest.param("cora", marks=pytest.mark.quick("sm_90")), "pubmed", "github"])
@pytest.mark.only("sm_90", "cuda")
def test_traffic_and_balance_on_real_graphs(kc, rng, name, record_property):
    path = Path(os.environ.get("KERNELC_SHARED_DIR", "absent"), f"data/graphs/{name}.mtx").absolute()
    if not path.exists():
        pytest.skip("KERNELC_SHARED_DIR does not name a folder with data/graphs")
    pattern = scipy.sparse.csr_array(scipy.io.mmread(path))
    features = Path(f"random:{pattern.shape[0]}x1x128")
    run = Counted(kc, three_steps("f16", heads=True), path, features, features, features)
    want = kc.run(three_steps("f16", heads=True), path, features, features, features, backend="cpu")
    assert worst_error(run.result, want) < TOLERANCE["f16"]
    run.assert_method(tensor_cores=False, split_hubs=True)
    if SIMULATED:
        check_traffic(run, pattern, record_property)


@pytest.mark.skipif(not SIMULATED, reason="it reads the simulator's counters")
def test_the_format_takes_work_in_proportion_to_the_entries(kc, rng):
    def work_for_an_entry(rows):
        pattern = ref.with_degrees(rng, np.minimum(rng.zipf(2, rows) + 6, 300), 300)
        run = attend(kc, rng, "f16", pattern, 1, 8)
        building = [each for each in run.kernels.values() if each not in (run.attention, run.merge)]
        return sum(sum(each["instructions"].values()) for each in building) / pattern.nnz

    assert work_for_an_entry(4000) <= work_for_an_entry(400)


EVERY_KERNEL = f"""!dense = tensor<?x?x?xELEMENT>
!sums = tensor<?x?xSUM>
!scores = !kc.sparse<?x?x?xSUM>
func.func @main(%g: {PATTERN}, %x: !dense, %bias: !sums) -> (!dense, !dense, !dense, !sums, !dense, !sums) {{
  %out, %lse = kc.sparse_attention %g, %x, %x, %x, %bias
      : ({PATTERN}, !dense, !dense, !dense, !sums) -> (!dense, !sums)
  %dq, %dk, %dv, %dbias = kc.sparse_attention_grad %g, %x, %x, %x, %out, %lse, %x, %bias
      : ({PATTERN}, !dense, !dense, !dense, !dense, !sums, !dense, !sums) -> (!dense, !dense, !dense, !sums)
  %s = kc.sddmm %g, %x, %x : ({PATTERN}, !dense, !dense) -> !scores
  %p = kc.softmax %s : (!scores) -> !scores
  %y = kc.spmm %p, %x : (!scores, !dense) -> !dense
  %weights = kc.values %p : (!scores) -> !sums
  return %dq, %dk, %dv, %dbias, %y, %weights : !dense, !dense, !dense, !sums, !dense, !sums
}}"""


def every_kernel(element):
    return EVERY_KERNEL.replace("ELEMENT", element).replace("SUM", "f64" if element == "f64" else "f32")


@pytest.mark.only("sm_90", "cuda")
def test_every_kernel_on_many_rows_with_hubs_agrees_with_the_cpu(kc, rng):
    size = 1200 * DEVICE_SCALE + 1
    rows = np.repeat(np.arange(size), np.minimum(rng.zipf(1.8, size) - 1, 2000))
    columns = (size * rng.random(len(rows)) ** 4).astype(int)
    pattern = sorted_pattern(scipy.sparse.coo_array((np.ones(len(rows)), (rows, columns)), (size, size)))
    inputs = pattern, rng.standard_normal((size, 2, 12)) / 2, rng.standard_normal((pattern.nnz, 2))
    program = every_kernel("f64")
    on_cpu = kc.run(program, *inputs, results=6, backend="cpu")
    for got, want in zip(kc.run(program, *inputs, results=6), on_cpu, strict=True):
        assert ref.error(got, want) < TOLERANCE["f64"]


@pytest.mark.parametrize("element", ["f64", "f32", "f16", "bf16"])
def test_no_kernel_spills(kc, element):
    kc.command("compile", kc.saved("model", every_kernel(element)), "--arch", ARCHITECTURE)
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        reports = [bundle.read(name).decode() for name in bundle.namelist() if re.search(r"sparse_\w+\.log$", name)]
    assert len(reports) == 6
    for report in reports:
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
        assert "warning" not in report
