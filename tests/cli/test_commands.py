"""Outputs, --check, bundles and the describing commands, as a user meets them."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from numpy.testing import assert_array_equal

T = "tensor<?x?xf64>"
INPUTS = ("random:20x30", "random:30x10")


def names_here():
    return {path.name for path in Path().iterdir()}


def two_results():
    Path("two.ir").write_text(f"""
      func.func @main(%x: {T}, %n: tensor<?xi32>) -> (tensor<?xi32> {{kc.name = "n"}}, {T} {{kc.name = "x"}}) {{
        return %n, %x : tensor<?xi32>, {T}
      }}""")
    np.savez("in.npz", x=np.array([[0.1, -np.inf, 1e-320], [np.nan, 1 / 3, -0.0]]), n=np.array([1, -2, 3], "i4"))
    return "two.ir", "--inputs", "in.npz"


@pytest.mark.parametrize(("name", "load"), [("o.safetensors", safetensors.numpy.load_file), ("o.npz", np.load)])
def test_one_file_takes_every_result(kernelc, name, load):
    kernelc("run", *two_results(), "-o", name)
    for key in "nx":
        assert_array_equal(load(name)[key], np.load("in.npz")[key], strict=True)


def test_matrix_market_results_lose_nothing(kernelc):
    kernelc("run", *two_results(), "-o", "n.mtx", "-o", "x.MTX")
    assert_array_equal(scipy.io.mmread("n.mtx"), [[1], [-2], [3]])
    assert_array_equal(scipy.io.mmread("x.MTX"), np.load("in.npz")["x"])


def test_with_no_output_each_result_is_summarised(kernelc):
    text = kernelc("run", *two_results()).stdout
    assert "n: 3xi32, min -2, max 3, mean 0.666667, norm 3.74166" in text
    assert "1 NaN, 1 infinite" in text


def test_outputs_are_refused_before_inputs_are_read(kernelc):
    model = kernelc.identity("tensor<?x?x?xf64>")
    assert "1 result, and -o names 2" in kernelc.refusal("run", model, "absent", "-o", "a.npy", "-o", "b.npy")
    assert "nowhere/a.npy: cannot write" in kernelc.refusal("run", model, "absent", "-o", "nowhere/a.npy")
    assert "directory" in kernelc.refusal("run", model, "absent", "--report", ".")
    assert "rank 3" in kernelc.refusal("run", model, "absent", "-o", "a.mtx")
    assert ".csv" in kernelc.refusal("run", model, "absent", "-o", "a.csv", status=2)
    assert names_here() == {model}


def test_a_full_disk_leaves_earlier_files(kernelc):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("c.npy").write_text("earlier")
    run = ("run", kernelc.gemm(), *INPUTS, "-o", "c.npy")
    assert "c.npy: cannot write" in kernelc.refusal(*run, preexec_fn=limit)
    assert "No space" in kernelc.refusal(*run, "--report", "/dev/full")
    assert Path("c.npy").read_text() == "earlier"
    assert names_here() == {"gemm.ir", "c.npy"}


def test_standard_output_carries_a_result_and_nothing_else(kernelc):
    with Path("piped.npy").open("wb") as file:
        done = kernelc("run", kernelc.gemm(), *INPUTS, "-o", "/dev/stdout", "--check", stdout=file)
    assert "holds" in done.stderr
    kernelc.result("gemm.ir", *INPUTS)
    assert Path("piped.npy").read_bytes() == Path("result.npy").read_bytes()


def test_a_terminal_shows_progress_and_an_interrupt_changes_nothing(kernelc):
    Path("c.npy").write_text("earlier")
    ours, theirs = pty.openpty()
    words = ["run", kernelc.gemm(), "random:300x300", "random:300x300", "--repeat", "10000000", "-o", "c.npy"]
    # A shell ignores SIGINT in its background jobs, and a child would inherit that.
    with subprocess.Popen(["env", "--default-signal=INT", kernelc.binary, *words], stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while b"running: 0%" not in shown:
                shown += os.read(ours, 100)
        process.send_signal(signal.SIGINT)
    assert b"error: interrupted" in os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == -signal.SIGINT, shown
    assert Path("c.npy").read_text() == "earlier"
    assert names_here() == {"gemm.ir", "c.npy"}


def test_an_in_place_result_starts_afresh_on_each_repeat(kernelc):
    Path("add.ir").write_text(f"""func.func @main(%a: {T}, %c: {T}) -> ({T} {{kc.alias = 1}}) {{
      %sum = kc.gemm %a, %a, %c : ({T}, {T}, {T}) -> {T}
      return %sum : {T}
    }}""")
    np.save("eye.npy", np.eye(3))
    result = kernelc.result("add.ir", "eye.npy", "eye.npy", "--repeat", 4, "--check", "--report", "report.json")
    assert_array_equal(result, 2 * np.eye(3))
    report = json.loads(Path("report.json").read_text())
    assert report["backend"] == "cpu"
    assert min(report["seconds"], report["prepare_seconds"], report["launches"]) > 0


@pytest.mark.parametrize(
    ("attributes", "contract", "units"),
    [
        ('fp64 = "native", alpha = 0.3', "the standard contract holds", "native"),
        ('fp64 = "int8"', "% of an entry's bound", "int8"),
        ('fp64 = "fp8", accuracy = "exact", alpha = -0.3', "the exact contract holds", "fp8"),
        ('fp64 = "int8", bits = 20', "bits = 20 holds", "int8"),
    ],
)
def test_check_names_the_contract_and_how_it_ran(kernelc, attributes, contract, units):
    done = kernelc("run", kernelc.gemm(attributes), *INPUTS, "-o", "c.npy", "--check", "--workspace", "64MiB")
    assert contract in done.stdout
    assert f"ran on {units}" in done.stdout
    assert done.stderr == ""


def test_check_catches_a_bundle_that_computes_something_else(kernelc):
    kernelc("compile", kernelc.gemm('fp64 = "native"'), "--arch", "cpu")
    with zipfile.ZipFile("gemm.kcb") as honest, zipfile.ZipFile("wrong.kcb", "w") as wrong:
        plan = json.loads(honest.read("cpu/plan.json"))
        for op in plan["ops"]:
            op["attributes"]["alpha"] = 1 + 1e-13
        for name in honest.namelist():
            wrong.writestr(name, json.dumps(plan) if name == "cpu/plan.json" else honest.read(name))
    done = kernelc("run", "wrong.kcb", *INPUTS, "-o", "c.npy", "--check", status=1)
    assert "c: the standard contract is BROKEN" in done.stdout
    assert "error: the contract is broken for 'c'" in done.stderr
    assert "c.npy" not in names_here()


def test_a_function_with_a_scalar_and_no_results(kernelc):
    Path("idle.ir").write_text("func.func @main(%x: f32) { return }")
    assert kernelc("run", "idle.ir", 0.5).stdout == ""
    assert "no results" in kernelc.refusal("run", "idle.ir", 0.5, "-o", "all.npz")


def test_a_fallback_is_never_silent(kernelc):
    grades = np.ldexp(1.1, np.arange(-400, 400, 25))
    np.savez("in.npz", a=np.tile(grades, (4, 1)), b=np.tile(1 / grades, (4, 1)).T)
    done = kernelc("run", kernelc.gemm('fp64 = "int8"'), "--inputs", "in.npz", "-o", "c.npy")
    assert done.stderr.count("\n") == 1
    assert "100% of the entries" in done.stderr


def test_a_bundle_is_known_by_its_content(kernelc):
    kernelc("compile", "--arch", "cpu", kernelc.gemm(), "--accuracy", "exact")
    Path("gemm.kcb").rename("bundle.ir")
    assert_array_equal(
        kernelc.result("bundle.ir", *INPUTS), kernelc.result("gemm.ir", *INPUTS, "--accuracy", "exact")
    )
    assert "--fp64" in kernelc.refusal("run", "bundle.ir", *INPUTS, "--fp64", "int8", status=2)
    assert "is a bundle" in kernelc.refusal("compile", "bundle.ir", "--arch", "cpu")
    assert f"@main(a: {T}, b: {T}) -> (c: {T})" in kernelc("inspect", "bundle.ir").stdout
    assert json.loads(kernelc("inspect", "bundle.ir", "--json").stdout)["targets"][0]["architecture"] == "cpu"
    assert "not a bundle" in kernelc.refusal("inspect", "gemm.ir")


@pytest.mark.parametrize(
    "words",
    [
        "",
        "explode",
        "compile gemm.ir",
        "compile gemm.ir --arch pdp11",
        "compile gemm.ir --arch cpu --emit ir -o x",
        "compile gemm.ir --arch cpu -o gemm.ir",
        "run gemm.ir 1 2 --fp64 int4",
        "run gemm.ir 1 2 --backend abacus",
        "run gemm.ir 1 2 --repeat 0",
        "run gemm.ir 1 2 --workspace lots",
        "run gemm.ir 1 2 --frobnicate",
        "cache burn",
    ],
)
def test_a_wrong_call_has_status_2(kernelc, words):
    kernelc.gemm()
    kernelc.refusal(*words.split(), status=2)
    assert names_here() == {"gemm.ir"}


def test_doctor_says_why_a_plugin_was_rejected(kernelc, monkeypatch):
    Path("plugins").mkdir()
    Path("plugins/broken.toml").write_text("name = ")
    monkeypatch.setenv("KERNELC_PLUGIN_PATH", str(Path("plugins").absolute()))
    text = kernelc("doctor").stdout
    assert "device 0:" in text
    rejected = [
        plugin for plugin in json.loads(kernelc("doctor", "--json").stdout)["plugins"] if plugin["rejected"]
    ]
    assert f"rejected: {rejected[0]['rejected']}" in text


def test_config_and_version(kernelc):
    Path("mine.toml").write_text("")
    assert "mine.toml" in kernelc("doctor", "--config", "mine.toml").stdout
    assert "absent.toml" in kernelc.refusal("--config", "absent.toml", "doctor")
    assert kernelc("--version").stdout.split() == [
        "kernelc",
        json.loads(kernelc("doctor", "--json").stdout)["version"],
    ]


@pytest.mark.simulator
def test_the_cache_fills_and_is_cleared(kernelc, cold_cache):
    kernelc("compile", kernelc.gemm('fp64 = "native"'), "--arch", "sm_80", "cpu")
    assert json.loads(kernelc("cache", "info", "--json").stdout)["entries"] > 0
    assert "removed" in kernelc("cache", "clear").stdout
    assert "0 bytes" in kernelc("cache").stdout


def test_bench_times_each_step(kernelc, cold_cache):
    words = ("bench", kernelc.gemm('fp64 = "int8"'), "random:40x30", "random:30x20", "--repeat", 2)
    steps = json.loads(kernelc(*words, "--json").stdout)["steps"]
    assert [step["shape"] for step in steps if step["op"] == "residue.product"] == ["1x40x20"]
    assert all(step["seconds"] > 0 for step in steps)
    assert " ms  in all, on " in kernelc(*words, "--tune").stdout


@pytest.mark.simulator
def test_the_simulator_shows_no_time_and_is_never_tuned(kernelc):
    words = ("bench", kernelc.gemm('fp64 = "native"'), "random:4x4", "random:4x4", "--backend", "sim:sm_80")
    assert " ms" not in kernelc(*words).stdout
    assert "real device" in kernelc.refusal(*words, "--tune")
