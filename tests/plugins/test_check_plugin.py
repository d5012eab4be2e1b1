"""The conformance suite passes sound plugins, and says what is wrong with others."""

import re

import pytest


def test_the_cpu_plugin_conforms_and_the_cases_cover_every_plan_op(kernelc):
    text = kernelc("check-plugin", kernelc.build / "lib/kernelc/plugins/libkernelc_cpu.so").stdout
    assert text.endswith("conforms\n")
    assert "on the cpu plugin" not in text
    listed = (kernelc.build / "generated/plan/ops/op_list.gen.hpp").read_text()
    declared, ran = re.findall(r'"([\w.]+)"', listed), re.search(r"plan ops that it ran +ok \((.*)\)", text)[1]
    assert "copy" in declared
    assert sorted(ran.split(", ")) == sorted(declared), "add a program to tools/kernelc/conformance/ops/"
    assert re.search(r"what it does not read +ok \(\d+ refusals", text)


@pytest.mark.parametrize(
    ("change", "library"),
    [
        ("", "examples/plugin/libtoy.so"),
        ("", "tests/plugins/libtoy_of_abi_1_0.so"),
        ("", "tests/plugins/libtoy_recompiled.so"),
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
        ("ignores_attributes", "with an unknown attribute"),
        ("ignores_types", "with an unknown element type"),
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
