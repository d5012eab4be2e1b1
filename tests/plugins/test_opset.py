"""A plugin is sent nothing newer than the opset that it declares."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

RECORDER = "tests/plugins/librecording_plugin.so"
HEADS = "tensor<?x?x?x8xf32>"


def attention(extra):
    return f"""func.func @main(%q: {HEADS}, %n: tensor<?xi32>) -> {HEADS} {{
      %o = kc.attention %q, %q, %q, %n {{with = ["{extra}"]}}
          : ({HEADS}, {HEADS}, {HEADS}, tensor<?xi32>) -> {HEADS}
      %t = math.tanh %o : {HEADS}
      return %t : {HEADS}
    }}"""


TRANSPOSED_BYTES = """func.func @main(%x: tensor<?x?xi8>) -> tensor<?x?xi8> {
  %t = kc.transpose %x : (tensor<?x?xi8>) -> tensor<?x?xi8>
  return %t : tensor<?x?xi8>
}"""
NARROWED_WITHIN = """func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %narrow = arith.trunci %x : tensor<?xi32> to tensor<?xi16>
  %wide = arith.extui %narrow : tensor<?xi16> to tensor<?xi32>
  return %wide : tensor<?xi32>
}"""
PRODUCT = """func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %p = kc.reduce %x {kind = "prod"} : (tensor<?xf32>) -> tensor<f32>
  return %p : tensor<f32>
}"""
INTEGER_SUM = PRODUCT.replace("f32", "i32").replace("prod", "sum")
SCAN = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %s = kc.scan %x {kind = "sum"} : (tensor<?xf32>) -> tensor<?xf32>
  return %s : tensor<?xf32>
}"""
# Each program, its inputs, and the word that a plugin of opset 0 must never see.
NEWER = {
    "op": (SCAN, ["random:40"], "scan"),
    "enum value": (PRODUCT, ["random:9"], "prod"),
    "attribute of the plan alone": (INTEGER_SUM, ["random:40"], "integer_terms"),
    "attribute": (attention("query_lengths"), ["random:2x1x5x8", "lengths.npy"], "query_lengths"),
    "copied type": (TRANSPOSED_BYTES, ["random:3x5"], "i8"),
    "type in an expression": (NARROWED_WITHIN, ["random:40"], "i16"),
}


def run(kernelc, model, inputs, backend):
    """The result, and the steps of the report."""
    np.save("lengths.npy", np.array([2, 4], np.int32))
    result = kernelc.result(model, *inputs, "--backend", backend, "--report", "r.json")
    return result, json.loads(Path("r.json").read_text())["steps"]


def words_sent():
    return set(re.findall(r"\w+", Path("sent.txt").read_text()))


@pytest.mark.parametrize("opset", [0, 1])
@pytest.mark.parametrize("name", NEWER)
def test_what_is_newer_runs_on_the_cpu_plugin(kernelc, toy, name, opset):
    program, inputs, word = NEWER[name]
    toy(str(opset), RECORDER)
    Path("model.ir").write_text(program)
    got, steps = run(kernelc, "model.ir", inputs, "toy")
    assert (word in words_sent()) == (opset == 1)
    reasons = [step["handover"] for step in steps if "handover" in step]
    assert len(reasons) == (opset == 0)
    assert all("needs opset 1, and the plugin declares 0" in reason for reason in reasons)
    np.testing.assert_array_equal(got, run(kernelc, "model.ir", inputs, "cpu")[0])


DECODING = """!m = tensor<?x?xbf16>
!heads = tensor<?x?x?x8xbf16>
!cache = tensor<?x?x?x8xf8E4M3FN>
func.func @main(%x: !m, %b: !m, %c: !m, %q: !heads, %data: !cache, %scale: tensor<f32>) -> (!m, !m, !heads) {
  %one = kc.gemm %x, %b : (!m, !m) -> !m
  %other = kc.gemm %x, %c : (!m, !m) -> !m
  %k = kc.dequantize %data, %scale : (!cache, tensor<f32>) -> !heads
  %o = kc.attention %q, %k, %k : (!heads, !heads, !heads) -> !heads
  return %one, %other, %o : !m, !m, !heads
}"""


@pytest.mark.parametrize(
    ("opset", "ops"), [(0, ["matmul", "matmul", "dequantize", "attention"]), (1, ["matmul_siblings", "attention"])]
)
def test_an_older_plugin_gets_the_ops_that_newer_ones_stand_for(kernelc, toy, opset, ops):
    toy(str(opset), RECORDER)
    Path("model.ir").write_text(DECODING)
    inputs = [f"random:{shape}" for shape in ("2x8", "8x8", "8x16", "1x2x1x8", "1x1x9x8")]
    kernelc("run", "model.ir", *inputs, "0.5", "--backend", "toy", "--report", "r.json")
    steps = json.loads(Path("r.json").read_text())["steps"]
    assert [(step["op"], step.get("handover")) for step in steps] == [(op, None) for op in ops]


@pytest.mark.parametrize("opset", [0, 1])
def test_an_older_plugin_is_sent_the_standard_contract_for_normwise(kernelc, toy, opset):
    toy(str(opset), RECORDER)
    model = kernelc.gemm('accuracy = "normwise", fp64 = "int8"')
    _, steps = run(kernelc, model, ["random:20x30", "random:30x20", "--check"], "toy")
    assert not any("handover" in step for step in steps)
    assert ("normwise" in words_sent()) == (opset == 1)
    # Nor is it asked to sample.
    plan = kernelc("compile", kernelc.gemm(), "--arch", "toy1", "--emit", "plan").stdout
    assert ("sampled" in plan) == (opset == 1)
    assert "needs opset" not in plan


def test_a_newer_attribute_that_has_its_default_is_left_out(kernelc, toy):
    toy("0", RECORDER)
    Path("model.ir").write_text(attention("sinks").replace("i32", "f32"))
    _, steps = run(kernelc, "model.ir", ["random:2x1x5x8", "random:1"], "toy")
    assert [(step["op"], step.get("handover")) for step in steps] == [("attention", None), ("elementwise", None)]
    assert "sinks" in words_sent() and "query_lengths" not in words_sent()


def test_an_attribute_whose_meaning_has_changed_is_newer_too(kernelc, toy):
    toy("0", RECORDER)
    Path("model.ir").write_text(attention("lengths"))
    _, (first, second) = run(kernelc, "model.ir", NEWER["attribute"][1], "toy")
    assert "the present meaning of attribute 'lengths' needs opset 1" in first["handover"]
    assert "handover" not in second


@pytest.mark.parametrize("name", NEWER)
def test_a_bundle_for_a_later_version_of_the_plugin_is_refused(kernelc, toy, name):
    program, inputs, word = NEWER[name]
    toy("1", RECORDER)
    Path("model.ir").write_text(program)
    kernelc("compile", "model.ir", "--arch", "toy1")
    run(kernelc, "model.kcb", inputs, "toy")
    Path("sent.txt").write_text("")
    toy("0", RECORDER)
    message = kernelc.refusal("run", "model.kcb", *inputs, "--backend", "toy")
    assert word in message and "needs opset 1, and the plugin declares 0" in message
    assert word not in words_sent()


@pytest.mark.parametrize("library", ["libtoy_of_abi_1_0.so", "libtoy_recompiled.so"])
def test_the_first_example_plugin_is_never_given_a_newer_type_to_copy(kernelc, toy, library):
    toy(library=f"tests/plugins/{library}")
    Path("model.ir").write_text(TRANSPOSED_BYTES)
    x = np.arange(-7, 8, dtype=np.int8).reshape(3, 5)
    np.save("x.npy", x)
    got, (step,) = run(kernelc, "model.ir", ["x.npy"], "toy")
    np.testing.assert_array_equal(got, x.T, strict=True)
    assert step["backend"] == "cpu"


def test_a_plugin_of_the_first_version_gets_only_the_parts_of_complex_numbers(kernelc, toy):
    toy("0", RECORDER)
    Path("model.ir").write_text("""!z = tensor<?x?xcomplex<f64>>
    func.func @main(%z: !z) -> !z {
      %p = kc.gemm %z, %z {fp64 = "native"} : (!z, !z) -> !z
      %s = kc.complex_math %p, %z {kind = "add"} : (!z, !z) -> !z
      %y = tensor.concat dim(0) %s, %z : (!z, !z) -> !z
      return %y : !z
    }""")
    np.save("z.npy", np.eye(2) * 1j)
    _, steps = run(kernelc, "model.ir", ["z.npy"], "toy")
    assert [step["op"] for step in steps if "handover" in step] == ["gemm", "copy"]
    assert [step["op"] for step in steps if "handover" not in step] == ["elementwise"]
