"""The CPU plugin runs the ops that a third party's lacks."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse

MIXED = """!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> !m {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  %t = math.tanh %c : !m
  %d = kc.gemm %t, %b {trans_b = true} : (!m, !m) -> !m
  return %d : !m
}"""

EXAMPLES = {
    "residual": "random:30x30 random:30x8 random:30x8",
    "heat": "random:6x7x8 random:6x7x8 5",
    "conjugate_gradients": "matrix.npz random:40 1e-10 100",
    "masked_attention": "matrix.npz random:40x4x64 random:40x4x64 random:40x4x64",
    "linear": "random:9x64 random:24x64 random:24 --scaling delayed",
    "layer_norm_mlp": "random:9x64 random:64 random:64 random:96x64 random:96 random:64x96 random:64"
    " --scaling mxfp8 --bind *.weight",
    "gpt_oss_experts": "random:16x96 random:32x96 random:32 random:32x64x96 random:32x64 random:32x96x32"
    " random:32x96 --scaling block",
}


def test_the_report_and_a_warning_say_who_ran_each_op(kernelc, toy):
    toy("sealed")
    Path("mixed.ir").write_text(MIXED)
    a, b = np.random.default_rng(0).standard_normal((2, 20, 20))
    np.savez("in.npz", a=a, b=b)
    assert "the cpu plugin runs it" in kernelc("compile", "mixed.ir", "--arch", "toy1").stderr
    done = kernelc(
        "run", "mixed.kcb", "--inputs", "in.npz", "--backend", "toy", "-o", "d.npy", "--report", "r.json"
    )
    assert "toy1 doesn't take math.tanh" in done.stderr
    np.testing.assert_allclose(np.load("d.npy"), np.tanh(a @ b) @ b.T, atol=1e-13)
    report = json.loads(Path("r.json").read_text())
    assert report["backend"] == "toy"
    assert [step.get("backend", step["kernel"]) for step in report["steps"]] == ["toy_gemm", "cpu", "toy_gemm"]
    assert report["steps"][1]["location"] == "mixed.ir:4:8"
    assert report["host_syncs"] == 1


@pytest.mark.parametrize("change", ["sealed", "host_memory"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_gives_the_cpu_plugins_bits(kernelc, toy, change, example):
    toy(change)
    scipy.sparse.save_npz("matrix.npz", scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(40, 40)))
    for backend in ("cpu", "toy"):
        words = [*EXAMPLES[example].split(), "--backend", backend, "-o", f"{backend}.npz"]
        kernelc("run", kernelc.examples / f"{example}.ir", *words)
    assert Path("toy.npz").read_bytes() == Path("cpu.npz").read_bytes()


def test_a_dense_solve_is_handed_over_with_its_products(kernelc, toy):
    toy("sealed")
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((70, 70)), rng.standard_normal((70, 3))
    np.savez("in.npz", a=a, b=b)
    words = ("--inputs", "in.npz", "--backend", "toy", "-o", "x.npy", "--report", "r.json")
    assert "toy1 doesn't take kc.lu" in kernelc("run", kernelc.examples / "dense_solve.ir", *words).stderr
    np.testing.assert_allclose(a @ np.load("x.npy"), b, atol=1e-11)
    steps = json.loads(Path("r.json").read_text())["steps"]
    assert [step["op"] for step in steps if step["op"] != "copy" and "handover" not in step] == ["gemm"]


def test_a_bad_index_is_found_in_an_op_that_was_handed_over(kernelc, toy):
    toy("sealed")
    Path("rows.ir").write_text("""func.func @main(%x: tensor<?xf32>, %i: tensor<?xi32>) -> tensor<?xf32> {
      %y = kc.gather %x, %i : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    safetensors.numpy.save_file({"x": np.ones(3, "f4"), "i": np.array([0, 3], "i4")}, "in.safetensors")
    assert "out of range" in kernelc.refusal("run", "rows.ir", "--inputs", "in.safetensors", "--backend", "toy")


def test_explain_and_bench_take_ops_that_were_handed_over(kernelc, toy):
    toy("sealed")
    Path("mixed.ir").write_text(MIXED)
    words = ("mixed.ir", "random:20x20", "random:20x20")
    assert "doesn't take math.tanh" in kernelc("explain", *words, "--arch", "toy1").stderr
    steps = json.loads(kernelc("bench", *words, "--backend", "toy", "--json").stdout)["steps"]
    assert [step["op"] for step in steps] == ["gemm", "elementwise", "gemm"]


@pytest.mark.parametrize(
    ("variables", "backend", "device"),
    [
        ({}, "toy", "Toy 0"),
        ({"SLURM_LOCALID": "1"}, "toy", "Toy 1"),
        ({"SLURM_LOCALID": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "3"}, "toy", "Toy 1"),
        ({"MPI_LOCALRANKID": "2"}, "toy", "Toy 0"),
        ({"LOCAL_RANK": "1"}, "toy:0", "Toy 0"),
    ],
)
def test_a_rank_takes_the_device_of_its_local_rank(kernelc, toy, monkeypatch, variables, backend, device):
    toy()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    kernelc("run", kernelc.identity(), "random:2x2", "--backend", backend, "--report", "r.json")
    assert json.loads(Path("r.json").read_text())["device"] == device


def test_a_scatter_that_the_cpu_runs_keeps_the_elements_that_it_does_not_name(kernelc, toy):
    toy("sealed")
    Path("best.ir").write_text("""!x = tensor<?xf32>
    !i = tensor<?xi64>
    func.func @main(%x: !x) -> (!x {kc.alias = 0}) {
      %best, %places = kc.top_k %x {k = 2} : (!x) -> (!x, !i)
      %y = kc.scatter %x, %places, %best {kind = "add"} : (!x, !i, !x) -> !x
      return %y : !x
    }""")
    np.save("x.npy", np.array([1, 5, 2, 4], "f4"))
    assert kernelc.result("best.ir", "x.npy", "--backend", "toy").tolist() == [1, 10, 2, 8]
