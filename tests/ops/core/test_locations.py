"""Messages and reports keep the loc(...) that a front end gave."""

import numpy as np
import pytest

pytestmark = pytest.mark.only("cpu")

SUM = """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = kc.gemm %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32> loc(GIVEN)
  return %y : tensor<2x3xf32>
}
#later = loc("model.py":12:3)"""


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("unknown", ""),
        ('"src/model.py":12:3', " (from src/model.py:12:3)"),
        ("#later", " (from model.py:12:3)"),
        ('"model.py":12:0', " (from model.py:12)"),
        ('"attn.q"', " (from attn.q)"),
        ('"attn.q"("model.py":12:3)', " (from attn.q at model.py:12:3)"),
        ('callsite("a.py":1:2 at "b.py":3:4)', " (from a.py:1:2, called from b.py:3:4)"),
        ('fused<"pass">["a.py":1:2, unknown, "b"]', " (from a.py:1:2 and b)"),
        ('fused["a", "b", "c", "d", "e", "f"]', " (from a and b and c and d, ...)"),
        ('"a\\0ab\\1b\\ff"', " (from a?b?\ufffd)"),
    ],
)
def test_a_compile_error_shows_each_kind(kc, given, shown):
    assert f"model.ir:2:8{shown}: kc.gemm: inner sizes differ" in kc.refusal(SUM.replace("GIVEN", given))


LAYER = """!v = tensor<?xf32>
func.func private @add(%a: !v, %b: !v) -> !v {
  %sum = arith.addf %a, %b : !v loc("/src/ops.py":5:9)
  %root = math.sqrt %sum : !v
  return %root : !v
}
func.func @main(%x: !v, %y: !v, %at: tensor<?xi32>) -> !v {
  %z = call @add(%x, %y) : (!v, !v) -> !v loc("/src/model.py":20:1)
  %r = kc.gather %z, %at : (!v, tensor<?xi32>) -> !v loc("pick"("/src/model.py":21:1))
  return %r : !v
}"""


def test_errors_of_a_call_show_it_through_inlining_and_fusion(kc):
    x = np.ones(3)
    assert "model.ir:3:10 (from ops.py:5:9, called from model.py:20:1): arith.addf: " in kc.refusal(
        LAYER, x, np.ones(4), np.array([0])
    )
    assert "model.ir:9:8 (from pick at model.py:21:1): kc.gather: " in kc.refusal(LAYER, x, x, np.array([3]))


def test_reports_and_explain_show_it(kc):
    x = np.ones(3)
    kc.call(LAYER, x, x, np.array([0]), flags=["--fusion=off"])
    places = [
        "model.ir:3:10 (from ops.py:5:9, called from model.py:20:1)",
        "model.ir:4:11 (from model.py:20:1)",
        "model.ir:9:8 (from pick at model.py:21:1)",
    ]
    assert kc.steps("location") == places
    told = kc.command("explain", "model.ir", "input0.npy", "input1.npy", "input2.npy", "--fusion=off").stdout
    assert all(place in told for place in places)
