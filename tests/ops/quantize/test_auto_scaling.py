"""scaling = "auto": what the cost model picks, and what --calibrate picks from measured errors."""

import json
import re

import numpy as np
import pytest
from gpu import ARCHITECTURE
from runner import dynamic, normal, single_op, worst_error

PRODUCT = single_op("kc.gemm", [dynamic(2, "bf16")] * 2, [dynamic(2, "f32")], 'scaling = "auto"')

# The second product's result is a hundredth of the first's, and so is its share of the error.
TWO_PRODUCTS = """!m = tensor<?x?xbf16>
!y = tensor<?x?xf32>
func.func @main(%x: !m, %w: !m, %u: !m, %v: !m) -> !y {
  %small = kc.gemm %u, %v {alpha = 0.01} : (!m, !m) -> !y
  %y = kc.gemm %x, %w, %small : (!m, !m, !y) -> !y
  return %y : !y
}"""


def fixed_product(m, n, k):
    return single_op("kc.gemm", [f"tensor<{m}x{k}xbf16>", f"tensor<{k}x{n}xbf16>"], [f"tensor<{m}x{n}xbf16>"])


def versions(kc, program, architecture, *flags):
    """For each version that is compiled, the recipes of its products and attentions."""
    functions = kc.emit(program, "ir", architecture, *flags).split("func.func")[1:]
    return [re.findall(r'kcl\.(?:matmul|fused_attention) .*scaling = "(\w+)"', text) for text in functions]


def slow_device(kc):
    """Flags for a device that is so slow that sizes which the simulator can run are large to it."""
    figures = {"fp64_tflops": 1e-5, "int8_tops": 1e-3, "fp8_tflops": 1e-3, "f16_tflops": 2.5e-4, "fp32_tflops": 1}
    figures |= {"bandwidth_gbs": 1000, "launch_us": 100}
    lines = [f'{name} = {{ value = {value}, source = "test" }}' for name, value in figures.items()]
    head = ["[sources]", 'test = "made up"', "[[device]]", 'name = "slow"', f'architecture = "{ARCHITECTURE}"']
    (kc.folder / "devices.toml").write_text("\n".join(head + lines))
    (kc.folder / "slow.toml").write_text('device_table = "devices.toml"')
    return ["--config", "slow.toml", "--device", "slow"]


@pytest.mark.only("cpu")
def test_the_cpu_stays_in_16_bits(kc, rng):
    a = normal(rng, "bf16", 64, 64)
    assert worst_error(kc.run(PRODUCT, a, a), a @ a) < 1e-6
    assert kc.steps("scaling") == ["none"]


@pytest.mark.only("sm_90")
@pytest.mark.quick("sm_90")
@pytest.mark.parametrize(
    "architecture,sizes,recipes",
    [
        ("sm_90", (8192, 8192, 8192), ["none", "block"]),
        ("sm_100", (8192, 8192, 8192), ["none", "mxfp8"]),
        ("sm_80", (8192, 8192, 8192), ["none"]),
        ("sm_90", (64, 256, 256), ["none"]),
        ("sm_80", (1, 16384, 16384), ["none", "block"]),
    ],
)
def test_the_choice_follows_architecture_and_shape(kc, architecture, sizes, recipes):
    assert versions(kc, fixed_product(*sizes), architecture, "--scaling", "auto") == [[name] for name in recipes]


@pytest.mark.only("sm_90")
@pytest.mark.quick("sm_90")
def test_attention_stays_in_16_bits_unless_it_is_calibrated(kc):
    program = single_op(
        "kc.attention", ["tensor<1x8x?x128xbf16>"] * 3, ["tensor<1x8x?x128xbf16>"], 'scaling = "auto"'
    )
    assert versions(kc, program, "sm_90") == [["none"]]
    flags = ["--tolerance", "0.2", "--calibrate", *["random:1x8x16x128"] * 3]
    assert versions(kc, program, "sm_90", *flags) == [["none"], ["block"]]


@pytest.mark.only("sm_90", "sm_100")
def test_one_bundle_chooses_at_each_call_and_an_outlier_row_spares_the_others(kc, rng):
    flags = slow_device(kc)
    kc.command("compile", kc.saved("model", PRODUCT), "--arch", ARCHITECTURE, *flags)
    bundle, flags = kc.folder / "model.kcb", flags[:2]
    a, b = normal(rng, "bf16", 64, 256), normal(rng, "bf16", 256, 128)
    a[3], a[4] = a[3] * 2.0**40, 0
    assert 0.02 < worst_error(kc.run(bundle, a, b, flags=flags), a @ b) < 0.06
    assert kc.steps("scaling") in (["block"], ["mxfp8"])
    assert worst_error(kc.run(bundle, a[:2], b[:, :8], flags=flags), a[:2] @ b[:, :8]) < 1e-5
    assert kc.steps("scaling") == ["none"]
    assert "inner sizes differ: a has 256 and b has 64" in kc.refusal(bundle, a, a, flags=flags)


@pytest.mark.only("sm_90")
def test_versions_share_results_that_are_written_in_place(kc, rng):
    program = """!m = tensor<?x?xbf16>
    !y = tensor<?x?xf32>
    func.func @main(%a: !m, %b: !m, %c: !y) -> (!y {kc.alias = 2}, !m) {
      %y = kc.gemm %a, %b, %c {scaling = "auto"} : (!m, !m, !y) -> !y
      return %y, %a : !y, !m
    }"""
    a, b, c = normal(rng, "bf16", 64, 256), normal(rng, "bf16", 256, 128), 16 * normal(rng, "f32", 64, 128)
    y, same = kc.run(program, a, b, c, flags=[*slow_device(kc), "--bind", "b"], results=2)
    assert worst_error(y, a @ b + c) < 0.05 and np.array_equal(same, a)
    assert sorted(kc.steps("op")) == ["copy", "matmul", "quantize"]


def calibrated(kc, tolerance, program=TWO_PRODUCTS, architecture="sm_90"):
    """The last version's recipes, and the explanation."""
    words = ["--arch", architecture, "--calibrate", *["random:64x64"] * 4, "--tolerance", tolerance, "--emit", "ir"]
    done = kc.command("compile", kc.saved("model", program), *words)
    return re.findall(r'kcl\.matmul .*scaling = "(\w+)"', done.stdout.split("func.func")[-1]), done.stderr


@pytest.mark.only("sm_90")
@pytest.mark.quick("sm_90")
@pytest.mark.parametrize(
    "tolerance,recipes,reason",
    [
        (0.1, ["block", "block"], "model.ir:5:8: kc.gemm with w: block, as it is the fastest"),
        (0.01, ["block", "none"], "model.ir:5:8: kc.gemm with w: none, as its error alone is above"),
        (1e-5, ["none", "none"], "The error is 0, and the tolerance 1e-05"),
    ],
)
def test_calibrating_scales_the_ops_whose_errors_the_results_can_bear(kc, tolerance, recipes, reason):
    chosen, explanation = calibrated(kc, tolerance)
    assert chosen == recipes and reason in explanation
    assert float(re.search(r"The error is (\S+),", explanation)[1]) <= tolerance


@pytest.mark.only("sm_90")
@pytest.mark.quick("sm_90")
def test_errors_that_pass_alone_must_pass_together(kc):
    # Each of two equal products has an error of about 0.026 in their sum, and both have 0.037.
    chosen, explanation = calibrated(kc, 0.032, TWO_PRODUCTS.replace("0.01", "1.0"))
    assert sorted(chosen) == ["block", "none"] and "none, as it gives way" in explanation


@pytest.mark.only("cpu")
def test_calibrating_measures_the_error_that_the_recipe_has(kc, rng):
    a, b = normal(rng, "bf16", 32, 200), normal(rng, "bf16", 200, 48)
    weights = kc.checkpoint("weights", {"x1": b})
    words = ["--calibrate", kc.saved("a", a), "--inputs", weights, "--bind", "x1", "--tolerance", "0.5"]
    explanation = kc.command("compile", kc.saved("model", PRODUCT), "--arch", "cpu", *words).stdout
    assert "none, as the architecture has no faster unit" in explanation
    options = json.loads(kc.command("inspect", "model.kcb", "--json").stdout)["options"]
    assert (options["recipes.cpu"], options["tolerance"]) == ("none", "0.5")
    for recipe in ("block", "mxfp8"):
        error = np.linalg.norm(kc.run(PRODUCT.replace("auto", recipe), a, b) - a @ b) / np.linalg.norm(a @ b)
        assert float(re.search(rf"{recipe} ([\d.]+)", explanation)[1]) == pytest.approx(error, rel=0.01)


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "words,status,message",
    [
        (["--calibrate", "random:2x2", "random:2x2"], 2, "--calibrate requires --tolerance"),
        (["--tolerance", "0.1"], 2, "--tolerance requires --calibrate"),
        (["--calibrate", "random:2x2", "random:2x2", "--tolerance=-1"], 2, "the tolerance must be a finite number"),
        (["--calibrate", "random:2x3", "random:2x2", "--tolerance", "1"], 1, "inner sizes differ"),
        (["--calibrate", "--tolerance", "1"], 1, "x0"),
    ],
)
def test_a_wrong_calibration_is_refused(kc, words, status, message):
    assert (
        message in kc.command("compile", kc.saved("model", PRODUCT), "--arch", "cpu", *words, status=status).stderr
    )
    assert not (kc.folder / "model.kcb").exists()
