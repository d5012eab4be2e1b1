"""Where "auto" chose residues, a sample may skip them. `explain` predicts the same from files."""

import json

import numpy as np
import pytest
from fp64_reference import U, spread
from gpu import ARCHITECTURE, BACKEND
from ozaki.product_data import GPUS, decaying, emulating_device, gemm
from runner import dynamic, single_op

ON = "cpu" if BACKEND == "cpu" else ARCHITECTURE


def assert_standard(got, a, b):
    assert np.all(np.abs(got - a.astype(np.longdouble) @ b) <= (a.shape[-1] + 2) * U * (np.abs(a) @ np.abs(b)))


def opposed(rng, m, n, k):
    """Each row's large entries meet each column's small ones, so the guard rejects everything."""
    scales = 2.0 ** np.linspace(-200, 200, k)
    return rng.standard_normal((m, k)) * scales, rng.standard_normal((k, n)) / scales[:, None]


def outcome(kc):
    [step] = (step for step in kc.report["steps"] if "moduli" in step)
    return step


@pytest.mark.quick(*GPUS)
def test_residues_that_would_be_wasted_are_skipped(kc, rng):
    a, b = opposed(rng, 200, 150, 130)
    flags = emulating_device(kc)
    got, counters = kc.counting(lambda: kc.run(gemm(), a, b, flags=flags))
    assert_standard(got, a, b)
    step = outcome(kc)
    assert (step["skipped_fraction"], step["fallback_fraction"], step["products"], step["moduli"]) == (1, 1, 0, 0)
    assert kc.report["host_syncs"] == 0
    if counters is None:
        return
    stored = {symbol: kernel["global_store_bytes"] for symbol, kernel in counters.items()}
    assert [count for symbol, count in stored.items() if "split" in symbol or "residue_product" in symbol] == [0, 0]
    # Where FP64 is fast, the native product's large tiles write every entry.
    whole = sum(count for symbol, count in stored.items() if "fallback_whole" in symbol)
    assert whole == (got.nbytes if ARCHITECTURE in ("sm_80", "sm_90", "sm_100") else 0)


def test_residues_that_pay_are_kept(kc, rng):
    flags = emulating_device(kc)
    one_bad_tile = rng.standard_normal((2, 256, 256))
    one_bad_tile[0, :64], one_bad_tile[1, :, :64] = opposed(rng, 64, 64, 256)
    for a, b in [rng.standard_normal((2, 128, 128)), spread(rng, 6, 2, 128, 128), one_bad_tile]:
        assert_standard(kc.run(gemm(), a, b, flags=flags), a, b)
        assert outcome(kc)["skipped_fraction"] == 0
    assert outcome(kc)["fallback_fraction"] >= 1 / 16


def test_few_entries_that_crowd_every_tile_count_as_those_tiles(kc, rng):
    a, b = rng.standard_normal((2, 128, 128))
    a[::2], b[:, ::2] = opposed(rng, 64, 64, 128)
    kc.run(gemm(), a, b, flags=["--fp64=int8"])
    assert outcome(kc)["fallback_fraction"] < 0.3
    assert_standard(kc.run(gemm(), a, b, flags=emulating_device(kc)), a, b)
    # The integer fallback takes so few alone.
    assert outcome(kc)["skipped_fraction"] == (BACKEND == "cpu" or ARCHITECTURE in ("sm_80", "sm_90", "sm_100"))


@pytest.mark.parametrize("flag", ["--fp64=int8", "--accuracy=exact", "--accuracy=normwise", "--bits=40"])
def test_only_auto_under_the_standard_contract_samples(kc, rng, flag):
    a, b = opposed(rng, 64, 64, 64)
    got = kc.run(gemm(), a, b, flags=[*emulating_device(kc), flag])
    assert outcome(kc)["skipped_fraction"] == 0
    assert outcome(kc)["products"] > 0
    np.testing.assert_array_equal(got, kc.run(gemm(), a, b, flags=list({flag, "--fp64=int8"})))


@pytest.mark.parametrize("triangle", ["full", "lower"])
@pytest.mark.parametrize("element", ["f64", "complex<f64>"])
def test_a_skipped_batch_in_place(kc, rng, element, triangle):
    a, b = (np.array(side) for side in zip(opposed(rng, 130, 67, 70), opposed(rng, 130, 67, 70), strict=True))
    c = rng.standard_normal((2, 130, 67))
    if element != "f64":
        a, b, c = (x * np.exp(1j * rng.uniform(0, 7, x.shape)) for x in (a, b, c))
    a[1, 5, 3] = np.nan
    matrices = f"tensor<?x?x?x{element}>"
    attributes = f'trans_a = true, trans_b = true, alpha = -0.5, beta = 2.0, triangle = "{triangle}"'
    program = gemm(attributes, 3, element, 3).replace(f"-> ({matrices})", f"-> ({matrices} {{kc.alias = 2}})", 1)
    got = kc.run(program, a.mT.copy(), b.mT.copy(), c, flags=emulating_device(kc))
    assert (outcome(kc)["skipped_fraction"], outcome(kc)["fallback_fraction"]) == (1, 1)
    inside = np.tri(130, 67, dtype=bool) | (triangle == "full")
    np.testing.assert_allclose(got, np.where(inside, -0.5 * a @ b + 2 * c, c), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["x0", "x1"])
def test_a_bound_operand(kc, rng, name):
    a, b = opposed(rng, 70, 80, 90)
    assert_standard(kc.run(gemm(), a, b, flags=[*emulating_device(kc), "--bind", name]), a, b)
    assert outcome(kc)["skipped_fraction"] == 1
    assert kc.steps("op").count("residue.split") == 1


def test_each_tile_decides_for_itself(kc, rng):
    a, b = (
        np.array(side) for side in zip(opposed(rng, 128, 128, 128), rng.standard_normal((2, 128, 128)), strict=True)
    )
    flags = emulating_device(kc)
    kc.run(gemm(rank=3), a, b, flags=flags)
    flags += ["--workspace", str(kc.report["workspace_bytes"] - 1)]
    got = kc.run(gemm(rank=3), a, b, flags=flags)
    assert outcome(kc)["skipped_fraction"] == outcome(kc)["fallback_fraction"] == 0.5
    assert_standard(got, a, b)


def test_the_decision_and_the_bits_never_change(kc, rng):
    a, flags = decaying(rng, "kernel", 130), emulating_device(kc)
    results = []
    for seed in (1, 2):
        kc.environment["PTXSIM_SEED"] = str(seed)
        results.append(kc.run(gemm(), a, a, flags=[*flags, "--threads", seed, "--repeat", seed]))
        assert outcome(kc)["skipped_fraction"] == 1
    np.testing.assert_array_equal(*results)


def predicted(kc, program, inputs, *flags):
    words = [
        kc.saved(f"input{i}", value) if isinstance(value, np.ndarray) else value for i, value in enumerate(inputs)
    ]
    told = json.loads(
        kc.command("explain", kc.saved("model", program), *words, "--arch", ON, *flags, "--json").stdout
    )
    op = told["ops"][-1]
    return next(row for row in op["methods"] if row["method"] == op["fp64"])


@pytest.mark.only("cpu", "sm_90", "sm_103")
@pytest.mark.parametrize(
    "flags", [["--fp64=int8"], ["--fp64=fp8"], ["--fp64=int8", "--accuracy=exact"], []], ids=str
)
@pytest.mark.parametrize("kind", ["normal", "kernel", "green", "banded"])
def test_explain_predicts_what_falls_back(kc, rng, kind, flags):
    n = 320 if BACKEND == "cpu" else 192
    a = rng.standard_normal((n, n)) if kind == "normal" else decaying(rng, kind, n)
    flags = flags or emulating_device(kc)
    kc.run(gemm(), a, a, flags=flags)
    fallback = predicted(kc, gemm(), [a, a], *flags)["fallback"]
    assert fallback["skipped_fraction"] == outcome(kc)["skipped_fraction"]
    assert fallback["fallback_fraction"] == pytest.approx(outcome(kc)["fallback_fraction"], abs=0.03)
    # The model has a GPU's tiles.
    assert fallback["redone_fraction"] == pytest.approx(
        outcome(kc)["redone_fraction"], abs=0.25 if ON == "cpu" else 0.12
    )


@pytest.mark.only("cpu")
def test_explain_adds_the_fallback_to_the_time(kc, rng):
    a, b = opposed(rng, 100, 90, 80)
    blind, told = (predicted(kc, gemm(), inputs, "--fp64=int8") for inputs in (["100x80", "80x90"], [a, b]))
    assert blind["fallback"] is None
    assert told["fallback"]["redone_fraction"] == 1
    assert told["seconds"] > blind["seconds"] + told["fallback"]["seconds"] > blind["seconds"]
    text = kc.command("explain", "model.ir", "input0.npy", "input1.npy", "--fp64=int8").stdout
    assert "100% of the entries fall back, which redoes 100% of the work" in text
    assert predicted(kc, gemm(), [a, b], "--fp64=int8", "--accuracy=normwise")["fallback"]["seconds"] == 0


@pytest.mark.only("cpu")
def test_explain_follows_views_and_nothing_that_is_computed(kc, rng):
    a, b = opposed(rng, 64, 64, 80)
    program = """!m = tensor<?x?xf64>
    func.func @main(%x: !m, %b: !m, %first: index) -> tensor<64x?xf64> {
      %y = STEP
      %a = tensor.extract_slice %y[%first, 0] [64, 80] [1, 1] : !m to tensor<64x80xf64>
      %c = kc.gemm %a, %b {fp64 = "int8"} : (tensor<64x80xf64>, !m) -> tensor<64x?xf64>
      return %c : tensor<64x?xf64>
    }"""
    x = np.vstack([np.zeros((64, 80)), a])
    viewed = program.replace("STEP", "kc.transpose %x : (!m) -> !m")
    for first, share in [(0, 0), (32, 0.5), (64, 1)]:
        fallback = predicted(kc, viewed, [x.T.copy(), b, first])["fallback"]
        assert fallback["fallback_fraction"] == pytest.approx(share, abs=0.02)
    assert predicted(kc, program.replace("STEP", "math.exp %x : !m"), [x, b, 0])["fallback"] is None


@pytest.mark.only("cpu")
def test_explain_follows_each_part_of_a_complex_operand(kc, rng):
    a, b = opposed(rng, 64, 64, 80)
    matrix = dynamic(2, "complex<f64>")
    program = single_op("kc.gemm", [dynamic(2, "f64"), matrix], [matrix], 'fp64 = "int8"')
    # The last product is that of the imaginary parts.
    for z, share in [(b + 0j, 0), (1j * b, 1)]:
        assert predicted(kc, program, [a, z])["fallback"]["fallback_fraction"] == share
