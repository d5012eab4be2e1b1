"""The model of the instructions outside the matrix units, against the code that runs; and bench on loops."""

import json

import numpy as np
import pytest
import scipy.sparse
from models.test_explain import WARP, explained, seven_points
from runner import BACKEND, BINARY, dynamic, single_op

FP64_UNITS = r"D(ADD|MUL|FMA|SETP|MNMX)|(F2F|F2I|I2F|FRND)\S*F64"
needs_cuda_plugins = pytest.mark.skipif(
    not (BINARY.parents[1] / "lib/libptxsim.so").exists(), reason="it needs the CUDA plugins"
)


def chain(element, ops, rank=1, first=""):
    """Applies each op to the result of the last. One of two operands takes the argument as its second."""
    type = dynamic(rank, element)
    lines = [first or f"%v0 = arith.negf %x : {type}"]
    for i, op in enumerate(ops):
        second = ", %x" if op.endswith("f") and op != "math.erf" else ""
        lines.append(f"%v{i + 1} = {op} %v{i}{second} : {type}")
    return f"func.func @main(%x: {type}) -> {type} {{\n" + "\n".join(lines) + f"\nreturn %v{len(ops)} : {type}\n}}"


HEAVY = ["math.exp", "math.sin", "math.powf", "math.erf", "arith.divf"]


def case(name, element, rng):
    rows, vector, x = dynamic(2, element), dynamic(1, element), rng.standard_normal((64, 4096))
    if name == "formula":
        return chain(element, ["math.exp", "math.sqrt", "math.erf", "math.atan", "arith.divf"]), [rng.random(8192)]
    if name == "softmax":
        return single_op("kc.softmax", [rows], [rows]), [x]
    if name == "layer_norm":
        return single_op("kc.layer_norm", [rows, vector, vector], [rows]), [x, x[0], x[1]]
    if name == "scan":
        return single_op("kc.scan", [rows], [rows], 'kind = "sum", axis = 1'), [x]
    if name == "sum":
        return single_op("kc.reduce", [vector], [dynamic(0, element)], 'kind = "sum"'), [rng.random(1 << 20)]
    matrix = scipy.sparse.random_array((512, 512), density=1 / 16, rng=rng).tocsr()
    return single_op("kc.spmm", [f"!kc.sparse<?x?x{element}>", rows], [rows]), [matrix, rng.random((512, 64))]


@pytest.mark.only("sm_90")
@pytest.mark.parametrize("element", ["f64", "f32"])
@pytest.mark.parametrize("name", ["formula", "softmax", "layer_norm", "scan", "sum", "spmm"])
def test_a_kernel_does_about_what_the_model_counts(kc, rng, name, element):
    program, inputs = case(name, element, rng)
    kernel = max(kc.machine_code(program, *inputs), key=lambda each: each.count())
    files = [kc.saved(f"input{i}", value) for i, value in enumerate(inputs)]
    op = explained(kc, program, *files, "--arch", "sm_90")["ops"][-1]
    assert op["instructions"] == pytest.approx(WARP * kernel.count(), rel=0.25)
    assert op["fp64_instructions"] == pytest.approx(WARP * kernel.count(FP64_UNITS), rel=0.25)


@pytest.mark.quick("sm_90")
@pytest.mark.only("sm_90")
def test_the_fp64_instructions_of_a_formula_are_those_that_run(kc, rng):
    program, x = chain("f64", HEAVY), rng.uniform(0.1, 0.9, 2048)
    [counted] = kc.counted(program, x).values()
    [op] = explained(kc, program, "2048", "--arch", "sm_90")["ops"]
    assert op["fp64_instructions"] == pytest.approx(WARP * counted["instructions"]["fp64"], rel=0.15)


@needs_cuda_plugins
@pytest.mark.only("cpu")
class TestWeakFp64:
    def test_a_formula_is_bound_by_the_fp64_units(self, kc):
        told = explained(kc, chain("f64", HEAVY), "100000000", "--device", "b300")
        [heavy] = told["ops"]
        assert heavy["limit"] == "fp64 units"
        assert heavy["seconds"] == pytest.approx(2 * heavy["fp64_instructions"] / told["figures"]["fp64"], rel=0.01)
        [light] = explained(kc, chain("f64", []), "100000000", "--device", "b300")["ops"]
        assert light["limit"] == "memory"
        assert heavy["seconds"] > 100 * light["seconds"]

    def test_an_epilogue_costs_what_it_would_alone(self, kc):
        grid = dynamic(3, "f64")
        first = f"%v0 = kc.stencil %x {{offsets = [[0, 0, 1]], weights = [0.5]}} : ({grid}) -> {grid}"
        [fused], [alone], [bare] = (
            explained(kc, program, "512x512x512", "--device", "b300")["ops"]
            for program in (chain("f64", HEAVY, 3, first), chain("f64", HEAVY, 3), seven_points())
        )
        assert fused["limit"] == "fp64 units"
        assert alone["seconds"] < fused["seconds"] < alone["seconds"] + bare["seconds"]

    def test_a_gather_pays_for_the_rows_that_it_takes(self, kc):
        table = dynamic(2, "f32")
        program = single_op("kc.gather", [table, dynamic(1, "i32")], [table])
        [op] = explained(kc, program, "1000000x1024", "8", "--device", "b300")["ops"]
        assert op["bytes"] == 2 * 8 * 1024 * 4 + 8 * 4


HALVING = """!v = tensor<?xf64>
func.func @main(%x: !v, %limit: f64) -> (!v {kc.alias = 0}) {
  %r = scf.while (%now = %x) : (!v) -> !v {
    %top = kc.reduce %now {kind = "max"} : (!v) -> tensor<f64>
    %largest = tensor.extract %top[] : tensor<f64>
    %goes_on = arith.cmpf ogt, %largest, %limit : f64
    scf.condition(%goes_on) %now : !v
  } do {
  ^bb0(%now: !v):
    %half = kc.stencil %now {offsets = [[0]], weights = [0.5]} : (!v) -> !v
    scf.yield %half : !v
  }
  return %r : !v
}"""


@pytest.mark.quick("sm_90")
def test_bench_times_every_iteration_of_a_while_loop_from_the_same_start(kc):
    words = [kc.saved("model", HALVING), kc.saved("x", np.full(100, 2.0**37)), "1", "--repeat=3"]
    told = json.loads(kc.command("bench", *words, "--backend", BACKEND, "--json").stdout)
    assert sum(step["count"] for step in told["steps"] if step["op"] == "stencil") == 37
    assert told["simulated"] or told["seconds"] > 0
