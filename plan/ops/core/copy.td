include "plan/ops/plan_op.td"

def : Section<"Core", 0>;

def Copy : PlanOp<"copy"> {
  let summary = "Copies a tensor of any rank and element type";
  let description = "Every plugin has this op.";
  // These only make views, which are copied where they must be.
  let sources = ["kc.broadcast", "kc.transpose", "kc.reshape", "kc.real", "kc.imag", "kc.complex", "tensor.*"];
  let inputs = [Tensor<"x", "[shape...]">];
  let outputs = [Tensor<"out", "[shape...]", "Of x's element type">];
}
