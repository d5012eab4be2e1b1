include "plan/ops/plan_op.td"

def Elementwise : PlanOp<"elementwise"> {
  let summary = "Evaluates a fused expression at each place of its outputs, which may have any rank";
  let sources = ["arith.*", "math.*", "kc.iota", "kc.flip", "kc.pad", "kc.gather_elements"];
  let inputs = [FusedOperands];
  let outputs = [FusedOperands];
  let attributes = [Expr<"formula", "It is handed nothing">];
}
