"""Where the default contract comes from: a flag, the environment, kernelc.toml, or a bundle."""

import json
from pathlib import Path

import pytest

INPUTS = ("random:20x30", "random:30x20", "--check")
HELD = {"20": "bits = 20", "40": "bits = 40"} | {
    name: f"the {name} contract" for name in ("standard", "normwise", "exact")
}


def ask(monkeypatch, file=None, variable=None, flag=None):
    """Sets a contract at each level that has one, and gives the flags."""
    if file:
        Path("kernelc.toml").write_text(f"bits = {file}" if file.isdigit() else f'accuracy = "{file}"')
    if variable:
        monkeypatch.setenv("KERNELC_BITS" if variable.isdigit() else "KERNELC_ACCURACY", variable)
    return ["--bits" if flag.isdigit() else "--accuracy", flag] if flag else []


@pytest.mark.parametrize(
    ("file", "variable", "flag"),
    [
        ("20", None, None),
        ("normwise", None, None),
        ("exact", "20", None),
        ("20", "standard", None),
        ("20", "40", None),
        (None, "20", "normwise"),
        ("normwise", "exact", "40"),
    ],
)
def test_the_highest_level_that_names_a_contract_decides(kernelc, monkeypatch, file, variable, flag):
    flags = ask(monkeypatch, file, variable, flag)
    assert f"{HELD[flag or variable or file]} holds" in kernelc("run", kernelc.gemm(), *INPUTS, *flags).stdout


@pytest.mark.parametrize(("attribute", "held"), [('accuracy = "standard"', "standard"), ("bits = 40", "40")])
def test_an_op_keeps_its_own_contract(kernelc, attribute, held):
    assert f"{HELD[held]} holds" in kernelc("run", kernelc.gemm(attribute), *INPUTS, "--bits", "20").stdout


def test_two_contracts_at_one_level_are_refused(kernelc, monkeypatch):
    run = ["run", kernelc.gemm(), *INPUTS]
    assert "two contracts" in kernelc.refusal(*run, "--bits=20", "--accuracy=exact", status=2)
    with monkeypatch.context() as both:
        both.setenv("KERNELC_BITS", "20")
        both.setenv("KERNELC_ACCURACY", "exact")
        assert "KERNELC_BITS and KERNELC_ACCURACY are two contracts" in kernelc.refusal(*run, status=2)
    Path("kernelc.toml").write_text('accuracy = "exact"\nbits = 20')
    assert "kernelc.toml:2: 'bits' and 'accuracy' are two contracts" in kernelc.refusal(*run)


def test_bad_bits_are_refused(kernelc, monkeypatch):
    run = ["run", kernelc.gemm(), *INPUTS]
    for bad in ("0", "7", "65", "20.5"):
        assert "--bits" in kernelc.refusal(*run, "--bits", bad, status=2)
    assert "can't give bits = 20 (the default in use)" in kernelc.refusal(*run, "--bits=20", "--fp64=native")
    with monkeypatch.context() as bad_variable:
        bad_variable.setenv("KERNELC_BITS", "20x")
        assert "from 8 to 64" in kernelc.refusal(*run, status=2)
    Path("kernelc.toml").write_text("bits = 65")
    assert "from 8 to 64" in kernelc.refusal(*run)


def test_a_bundle_keeps_its_bits(kernelc, monkeypatch):
    kernelc("compile", kernelc.gemm(), "--arch", "cpu", "--bits", "20")
    assert json.loads(kernelc("inspect", "gemm.kcb", "--json").stdout)["options"]["bits"] == "20"
    assert "--bits" in kernelc.refusal("run", "gemm.kcb", *INPUTS, "--bits", "20", status=2)
    ask(monkeypatch, variable="exact")
    done = kernelc("run", "gemm.kcb", *INPUTS)
    assert "bits = 20 holds" in done.stdout
    assert "accuracy = exact has no effect on a bundle, and this one was compiled with bits = 20" in done.stderr


def test_a_program_cannot_write_the_compilers_marks(kernelc):
    assert "only the compiler writes" in kernelc.refusal("run", kernelc.gemm("kcl.sampled"), *INPUTS)
