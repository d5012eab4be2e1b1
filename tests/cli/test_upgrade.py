"""Bundles of an older kernelc. Those in stored/ were compiled by kernelc 0.1.0: never make them again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

STORED = Path(__file__).parent / "stored"
MATRIX = 3 * np.eye(20) - np.eye(20, k=1) - np.eye(20, k=-1)


def members_of(path):
    with zipfile.ZipFile(path) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def manifest_of(path):
    return json.loads(members_of(path)["manifest.json"])


def rewrite(path, members):
    with zipfile.ZipFile(path, "w") as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)


def as_format_1(path, to):
    """Format 1 doesn't name the function that was calibrated."""
    manifest = manifest_of(path) | {"format": 1, "producer": "kernelc 0.1.0"}
    manifest["options"] = {key: word for key, word in manifest["options"].items() if "calibrated" not in key}
    rewrite(to, members_of(path) | {"manifest.json": json.dumps(manifest)})


def add_target_of_an_absent_plugin(path):
    members, manifest = members_of(path), manifest_of(path)
    manifest["targets"].append({"architecture": "abacus", "plugin": "beads", "files": []})
    plan = json.loads(members["cpu/plan.json"]) | {"architecture": "abacus"}
    rewrite(path, members | {"manifest.json": json.dumps(manifest), "abacus/plan.json": json.dumps(plan)})


@pytest.fixture
def solver(kernelc):
    """examples/conjugate_gradients.ir for the CPU, and its inputs."""
    shutil.copy(STORED / "format-1.kcb", "old.kcb")
    np.save("a.npy", MATRIX)
    np.save("b.npy", np.ones(20))
    return "old.kcb", "a.npy", "b.npy", 1e-12, 100


def test_an_older_bundle_is_compiled_again_and_says_so_once(kernelc, solver):
    done = kernelc("run", *solver, "-o", "out.npz", "--repeat", 2)
    np.testing.assert_allclose(MATRIX @ np.load("out.npz")["x"], 1)
    for told in (done.stderr, kernelc("bench", *solver, "--repeat", 1).stderr):
        assert told.count("\n") == 1
        assert "compiled for cpu each time; `kernelc upgrade old.kcb`" in told
    assert Path("old.kcb").read_bytes() == (STORED / "format-1.kcb").read_bytes()


def test_an_older_plan_need_not_be_readable(kernelc, solver):
    rewrite("old.kcb", members_of("old.kcb") | {"cpu/plan.json": '{"steps": "of another kind"}'})
    kernelc("run", *solver, "-o", "out.npz")
    np.testing.assert_allclose(MATRIX @ np.load("out.npz")["x"], 1)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("sim:sm_90", marks=pytest.mark.simulator)])
def test_each_target_of_an_older_bundle_runs(kernelc, backend):
    np.savez("in.npz", x=[1.0, 2, 3], y=[10.0, 20, 30])
    words = ("--inputs", "in.npz", "--backend", backend, "--report", "report.json")
    assert_array_equal(kernelc.result(STORED / "format-1-cuda.kcb", *words), [11, 24, 39])
    assert json.loads(Path("report.json").read_text())["launches"] == 2, "it was compiled with --fusion off"


@pytest.mark.simulator
def test_upgrading_gives_what_compiling_gives_whatever_is_configured(kernelc, monkeypatch):
    shutil.copy(STORED / "format-1-cuda.kcb", "old.kcb")
    Path("square_plus.ir").write_bytes(members_of("old.kcb")["source.ir"])
    flags = ("--fusion", "off", "--accuracy", "exact", "--device", "h100")
    kernelc("compile", "square_plus.ir", "--arch", "cpu", "sm_90", *flags)
    monkeypatch.setenv("KERNELC_FP64", "int8")
    assert kernelc("upgrade", "old.kcb").stdout == "old.kcb: upgraded\n"
    assert Path("old.kcb").read_bytes() == Path("square_plus.kcb").read_bytes()
    assert manifest_of("old.kcb")["format"] > 1


def test_upgrading_to_another_file_and_a_current_bundle(kernelc, solver):
    kernelc("upgrade", "old.kcb", "-o", "new.kcb")
    assert Path("old.kcb").read_bytes() == (STORED / "format-1.kcb").read_bytes()
    assert json.loads(kernelc("inspect", "old.kcb", "--json").stdout)["format"] == 1
    assert kernelc("run", "new.kcb", *solver[1:]).stderr == ""
    before = Path("new.kcb").stat()
    assert kernelc("upgrade", "new.kcb", "old.kcb").stdout == "new.kcb: already current\nold.kcb: upgraded\n"
    assert Path("new.kcb").stat().st_ino == before.st_ino
    kernelc("upgrade", "new.kcb", "-o", "copy.kcb")
    assert Path("copy.kcb").read_bytes() == Path("new.kcb").read_bytes() == Path("old.kcb").read_bytes()
    assert "one bundle" in kernelc.refusal("upgrade", "new.kcb", "old.kcb", "-o", "x.kcb", status=2)
    assert "not a bundle" in kernelc.refusal("upgrade", kernelc.gemm())


def test_a_target_whose_plugin_is_missing_is_never_dropped(kernelc, solver):
    add_target_of_an_absent_plugin("old.kcb")
    before = Path("old.kcb").read_bytes()
    assert "abacus target can't be compiled again, as plugin beads" in kernelc.refusal("upgrade", "old.kcb")
    assert Path("old.kcb").read_bytes() == before
    assert "x: 20xf64" in kernelc("run", *solver).stdout


@pytest.mark.simulator
def test_kernels_of_another_interface_are_compiled_again_and_other_targets_kept(kernelc):
    Path("model.ir").write_bytes(members_of(STORED / "format-1-cuda.kcb")["source.ir"])
    kernelc("compile", "model.ir", "--arch", "cpu", "sm_90")
    add_target_of_an_absent_plugin("model.kcb")
    current = members_of("model.kcb")
    interface = manifest_of("model.kcb")["targets"][1]["kernel_interface"].encode()
    rewrite("old.kcb", {name: content.replace(interface, b"earlier") for name, content in current.items()})
    np.savez("in.npz", x=[1.0, 2, 3], y=[10.0, 20, 30])
    words = ("run", "old.kcb", "--inputs", "in.npz", "-o", "sum.npy", "--backend")
    assert "another interface" in kernelc(*words, "sim:sm_90").stderr
    assert_array_equal(np.load("sum.npy"), [11, 24, 39])
    assert kernelc(*words, "cpu").stderr == ""
    assert "abacus target is kept unchecked" in kernelc("upgrade", "old.kcb").stderr
    assert manifest_of("old.kcb") == manifest_of("model.kcb")
    assert members_of("old.kcb")["sm_90/files/index.txt"] == current["sm_90/files/index.txt"]
    assert kernelc(*words, "sim:sm_90").stderr == ""


def test_a_device_that_only_another_machine_knows_stays_named(kernelc):
    kernelc("compile", kernelc.gemm(), "--arch", "cpu")
    manifest = manifest_of("gemm.kcb") | {"format": 1}
    manifest["options"]["device"] = "ours"
    rewrite("old.kcb", members_of("gemm.kcb") | {"manifest.json": json.dumps(manifest)})
    assert 'unknown device "ours"' in kernelc("upgrade", "old.kcb").stderr
    assert manifest_of("old.kcb")["options"] == manifest["options"]


def two_products(name, alpha):
    return f"""func.func @{name}(%a: !m, %b: !m) -> !y {{
      %small = kc.gemm %a, %b {{alpha = {alpha}}} : (!m, !m) -> !y
      %large = kc.gemm %b, %a : (!m, !m) -> !y
      %sum = arith.addf %small, %large : !y
      return %sum : !y
    }}"""


@pytest.mark.simulator
def test_calibrated_recipes_go_to_the_function_that_was_calibrated(kernelc):
    types = "!m = tensor<?x?xbf16>\n!y = tensor<?x?xf32>\n"
    Path("two.ir").write_text(types + two_products("other", 0.5) + two_products("tuned", 0.01))
    samples = ("--entry", "tuned", "--tolerance", 0.01, "--calibrate", "random:64x64", "random:64x64")
    kernelc("compile", "two.ir", "--arch", "sm_90", *samples)
    assert manifest_of("two.kcb")["options"]["recipes.sm_90"] == "block,none"
    as_format_1("two.kcb", "old.kcb")
    manifest = manifest_of("old.kcb")
    manifest["options"]["recipes.sm_90"] = "block"
    rewrite("unfit.kcb", members_of("old.kcb") | {"manifest.json": json.dumps(manifest)})
    kernelc("upgrade", "old.kcb")
    assert members_of("old.kcb") == members_of("two.kcb")
    assert "unfit.kcb: its source can't be compiled again" in kernelc.refusal("upgrade", "unfit.kcb")


def test_a_calibrated_product_with_an_f64_result_gives_up_its_recipe(kernelc):
    Path("wide.ir").write_text("""!m = tensor<?x?xbf16>
    func.func @f(%a: !m, %b: !m) -> (tensor<?x?xf64>, tensor<?x?xf32>) {
      %wide = kc.gemm %a, %b : (!m, !m) -> tensor<?x?xf64>
      %narrow = kc.gemm %b, %a : (!m, !m) -> tensor<?x?xf32>
      return %wide, %narrow : tensor<?x?xf64>, tensor<?x?xf32>
    }""")
    kernelc("compile", "wide.ir", "--arch", "cpu", "--tolerance", 0.1, "--calibrate", "random:8x8", "random:8x8")
    as_format_1("wide.kcb", "old.kcb")
    manifest = manifest_of("old.kcb")
    assert manifest["options"]["recipes.cpu"] == "none"
    manifest["options"]["recipes.cpu"] = "block,none"
    rewrite("old.kcb", members_of("old.kcb") | {"manifest.json": json.dumps(manifest)})
    kernelc("upgrade", "old.kcb")
    assert members_of("old.kcb") == members_of("wide.kcb")
