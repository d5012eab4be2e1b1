"""The conformance suite passes sound plugins, and says what is wrong with others."""

import pytest


def test_the_cpu_plugin_conforms_and_runs_every_case_itself(kernelc):
    text = kernelc("check-plugin", kernelc.build / "lib/kernelc/plugins/libkernelc_cpu.so").stdout
    assert text.endswith("conforms\n")
    assert "on the cpu plugin" not in text


@pytest.mark.parametrize(
    ("change", "library"),
    [
        ("", "examples/plugin/libtoy.so"),
        ("", "tests/plugins/libtoy_of_abi_1_0.so"),
        ("sealed", "tests/plugins/libaltered_toy.so"),
        ("host_memory", "tests/plugins/libaltered_toy.so"),
    ],
)
def test_a_plugin_with_few_ops_conforms(kernelc, toy, change, library):
    lines = {
        line[:32].strip(): line[32:] for line in kernelc("check-plugin", toy(change, library)).stdout.splitlines()
    }
    assert lines["f64 product"] == "ok"
    assert "on the cpu plugin, as toy1 doesn't take kc.gemm: it only multiplies f64" in lines["f32 product"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("wrong_result", "f64 product: wrong result"),
        ("overrun", "overrun: it wrote outside result0"),
        ("writes_input", "it changed argument 'a'"),
        ("wrong_major", "built for plugin ABI 2"),
        ("crash", "the plugin crashed"),
    ],
)
def test_a_faulty_plugin_fails_with_the_reason(kernelc, toy, change, reason):
    assert reason in kernelc.refusal("check-plugin", toy(change))


def test_a_missing_symbol_library_or_manifest_is_named(kernelc, toy):
    no_entry = "tests/runtime/libfaulty_NO_ENTRY.so"
    assert "doesn't export kc_plugin_entry" in kernelc.refusal("check-plugin", toy(library=no_entry))
    assert "libabsent.so" in kernelc.refusal("check-plugin", toy(library="libabsent.so"))
    assert "no manifest" in kernelc.refusal("check-plugin", kernelc.build / no_entry)
    assert "no such file" in kernelc.refusal("check-plugin", "absent.toml")
