"""kernelc explain, the cost model against the simulator's counters, and kernelc bench --sweep."""

import json
import xml.etree.ElementTree as ET
from operator import itemgetter

import numpy as np
import pytest
import scipy.sparse
from linear.test_thin import by_vectors, gemm
from runner import BACKEND, BINARY, ROOT
from sparse.test_spmv import spmv
from stencil.test_stencil import BOX, SEVEN, stencil

WARP = 32


def explained(kc, program, *words):
    return json.loads(kc.command("explain", kc.saved("model", program), *words, "--json").stdout)


def methods(op):
    return {row["method"]: row for row in op["methods"]}


def seven_points():
    return stencil(3, "f64", SEVEN, [0.4, *[0.1] * 6])


def banded(rng, rows, length):
    diagonals = [rng.standard_normal(rows) for _ in range(length)]
    return scipy.sparse.diags_array(diagonals, offsets=range(length), shape=(rows, rows + length)).tocsr()


def sweep(rng, kind, size):
    """A program, its inputs, and a word of its kernel's name."""
    if kind == "stencil":
        offsets = SEVEN if size == 7 else BOX
        program = stencil(3, "f64", offsets, rng.uniform(0.1, 1, size).round(5))
        return program, [rng.standard_normal((128, 16, 64))]
    if kind == "spmv":
        return spmv(), [banded(rng, 8192, size), rng.standard_normal(8192 + size)]
    return by_vectors(size), [rng.standard_normal((128, 1024)), rng.standard_normal((1024, size))]


def executed_and_predicted(kc, program, inputs, flags):
    kernels = kc.machine_code(program, *inputs, flags=flags)
    files = [kc.saved(f"input{i}", value) for i, value in enumerate(inputs)]
    [op] = explained(kc, program, *files, "--arch", BACKEND.removeprefix("sim:"), *flags)["ops"]
    return kernels, op, methods(op)[op["fp64"]]


def total(counters, word, amount):
    return sum(amount(kernel) for symbol, kernel in counters.items() if word in symbol)


def about_the_instructions_of(kernels, word):
    return pytest.approx(WARP * sum(kernel.count() for kernel in kernels if word in kernel.symbol), rel=0.15)


SWEEPS = [("stencil", 7), ("stencil", 27), ("spmv", 7), ("spmv", 27), ("thin", 1), ("thin", 8)]
METHODS = ["native", "int64", "int8", "fp8"]


@pytest.mark.only("sm_89", "sm_90")
@pytest.mark.parametrize(
    "kind,size,method",
    [(*each, method) for each in SWEEPS for method in METHODS],
)
def test_a_fused_kernel_does_what_the_model_counts(kc, rng, kind, size, method):
    program, inputs = sweep(rng, kind, size)
    kernels, op, predicted = executed_and_predicted(kc, program, inputs, ["--fp64", method])
    assert sum(predicted["instructions"].values()) == about_the_instructions_of(kernels, kind)
    assert predicted["beta"] == 1
    counters = kc.counted(program, *inputs, flags=["--fp64", method])
    native = kc.counted(program, *inputs, flags=["--fp64=native"])
    for way in ("global_load_sectors", "global_store_sectors"):
        assert total(counters, kind, itemgetter(way)) <= 1.1 * total(native, kind, itemgetter(way))
    if kind == "spmv":
        return  # sparse/test_spmv_traffic.py accounts for each of its bytes
    moved = total(counters, kind, lambda kernel: kernel["global_load_bytes"] + kernel["global_store_bytes"])
    # The model has each number of b read once, and the cache serves the rest. A tile's halo is read twice.
    repeated = 0.25 * op["bytes"] if kind == "stencil" else op["operations"] / 32
    assert moved - repeated <= 1.1 * op["bytes"]


@pytest.mark.only("sm_90")
def test_an_exact_spmv_does_what_the_model_counts(kc, rng):
    kernels, _, predicted = executed_and_predicted(kc, *sweep(rng, "spmv", 16), ["--accuracy", "exact"])
    assert predicted["instructions"]["spmv"] == about_the_instructions_of(kernels, "spmv")


@pytest.mark.only("sm_90")
@pytest.mark.parametrize("accuracy", ["standard", "exact"])
@pytest.mark.parametrize("units", ["int8", "fp8"])
def test_a_product_by_residues_does_what_the_model_counts(kc, rng, units, accuracy):
    inputs = [rng.standard_normal((256, 1024)), rng.standard_normal((1024, 256))]
    kernels, _, predicted = executed_and_predicted(kc, gemm(), inputs, ["--fp64", units, "--accuracy", accuracy])
    for word in ["summarize", "split", "reconstruct"]:
        modelled = sum(count for name, count in predicted["instructions"].items() if word in name)
        assert modelled == about_the_instructions_of(kernels, word), word


@pytest.mark.only("cpu")
@pytest.mark.skipif(not (BINARY.parents[1] / "lib/libptxsim.so").exists(), reason="it needs the CUDA plugins")
class TestExplain:
    def test_auto_stays_native_where_fp64_is_strong(self, kc):
        for program, sizes in [
            (seven_points(), ["512x512x512"]),
            (spmv(), ["10000000x10000000:70000000", "10000000"]),
            (gemm(), ["16384x16384", "16384x8"]),
        ]:
            [op] = explained(kc, program, *sizes, "--device", "h100")["ops"]
            assert (op["fp64"], op["limit"]) == ("native", "memory")
            assert op["seconds"] == min(row["seconds"] for row in op["methods"])

    def test_auto_emulates_where_that_is_predicted_to_win(self, kc):
        [thin] = explained(kc, gemm(), "16384x16384", "16384x8", "--device", "b300")["ops"]
        [square] = explained(kc, gemm(), "8192x8192", "8192x8192", "--device", "b300")["ops"]
        for op in (thin, square):
            assert op["seconds"] == min(row["seconds"] for row in op["methods"])
        assert (thin["fp64"], square["fp64"]) == ("int64", "fp8")
        assert methods(square)["fp8"]["alpha"] > 20
        assert methods(square)["fp8"]["beta"] > 2

    def test_the_papers_figures_stand_beside_ours(self, kc):
        words = ["explain", kc.saved("model", gemm()), "16384x16384", "16384x16384", "--device", "b300"]
        text = kc.command(*words).stdout
        assert "prediction" in text
        assert "The paper projects 380×" in text  # noqa: RUF001
        assert "The paper" not in kc.command(*words, "--alpha", "14").stdout
        all_of_it = json.loads(kc.command(*words, "--json").stdout)
        rates = all_of_it["figures"]
        assert all_of_it["ops"][0]["ideal"]["speedup"] == pytest.approx(rates["fp8"] / 10 / rates["fp64"])

    def test_a_file_and_its_sizes_give_the_same(self, kc, rng):
        files = [kc.saved("a", banded(rng, 100, 3)), kc.saved("x", np.ones(103))]
        from_files = explained(kc, spmv(), *files, "--device", "a100")
        assert from_files == explained(kc, spmv(), "100x103:300", "103", "--device", "a100")

    def test_a_loop_counts_its_iterations(self, kc):
        ops = explained(kc, ROOT / "examples/heat.ir", "64x64x64", "64x64x64", "50", "--device", "h100")["ops"]
        assert [op["times"] for op in ops if op["op"] == "stencil"] == [50]

    def test_a_loop_that_runs_to_an_outer_index_counts_its_mean(self, kc):
        triangle = """!v = tensor<?xf64>
        func.func @main(%a: !v, %k: index) -> !v {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c0 to %k step %c1 iter_args(%x = %a) -> (!v) {
            %s = scf.for %j = %c0 to %i step %c1 iter_args(%y = %x) -> (!v) {
              %z = kc.stencil %y {offsets = [[0], [1]], weights = [0.5, 0.5]} : (!v) -> !v
              scf.yield %z : !v
            }
            scf.yield %s : !v
          }
          return %r : !v
        }"""
        for count, is_too_long in ((100, False), (100001, True)):
            told = explained(kc, triangle, "1000", str(count), "--device", "h100")
            assert [op["times"] for op in told["ops"] if op["op"] == "stencil"] == [sum(range(count))]
            assert told["takes_middle_iteration"] == is_too_long

    def test_the_roofline_is_svg_whatever_the_files_name(self, kc):
        model = kc.saved("a<b>&c", seven_points())
        kc.command("explain", model, "64x64x64", "--device", "b300", "--plot", "roof.svg")
        words = " ".join(ET.parse(kc.folder / "roof.svg").getroot().itertext())
        assert "predicted, not measured" in words
        assert "a<b>&c.ir" in words

    def test_sizes_that_do_not_fit_are_refused(self, kc):
        model = kc.saved("model", gemm())
        assert "30x40" in kc.command("explain", model, "30x40", "41x50", "--device", "h100", status=1).stderr
        assert "H100" in kc.command("explain", model, "4x4", "4x4", "--device", "h10", status=2).stderr

    def test_a_device_with_no_plugin_borrows_an_architecture(self, kc):
        words = ["explain", kc.saved("model", gemm()), "4096x4096", "4096x4096", "--device", "rubin"]
        assert "--arch" in kc.command(*words, status=2).stderr
        assert "Rubin" in kc.command(*words, "--arch", "sm_103").stdout


@pytest.mark.only("cpu")
def test_a_sweep_fits_a_line_to_its_own_points(kc):
    words = ["bench", kc.saved("model", gemm()), "random:bx64", "random:64x64", "--backend", "cpu", "--sweep"]
    fit = json.loads(kc.command(*words, "--batches", "3:40", "--json", "--plot", "sweep.svg").stdout)
    batches, seconds = (np.array([point[key] for point in fit["points"]]) for key in ("batch", "seconds"))
    assert list(batches) == [3, 6, 12, 24, 40]
    fitted = fit["seconds_per_item"] * batches + fit["fixed_seconds"]
    assert np.max(np.abs(fitted / seconds - 1)) == pytest.approx(fit["worst_error"])
    assert "t = F·b + C" in " ".join(ET.parse(kc.folder / "sweep.svg").getroot().itertext())
    words[2] = "random:8x64"
    assert "t = F·b + C" in kc.command(*words, "--batches", "1:4").stdout
