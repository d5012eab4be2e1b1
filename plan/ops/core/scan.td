include "plan/ops/core/reduce_kind.td"

def Scan : PlanOp<"scan", 1> {
  let summary = "Running sums, products or extremes along one axis of what a fused expression yields";
  let description = [{
    It takes any rank from 1 up, and both fused expressions range over the shape of its first output. It works in the
    type that `prologue` yields: f64, f32 (also for a narrower float), i64 or i32. Integers are signed, and wrap around.
  }];
  let sources = ["kc.scan"];
  let inputs = [FusedOperands];
  let outputs = [FusedOperands];
  let attributes = [
    Enum<"kind", ReduceKind, "", only = ["sum", "prod", "max", "min"]>,
    Int<"axis", "The one that is scanned", min = 0, max = 7>,
    Bool<"exclusive", "Each result leaves out its own term, so the first is the identity">,
    Bool<"reverse", "The scan starts at the axis's end">,
    Expr<"prologue", "Yields the terms">,
    Expr<"epilogue", "It is handed each result, in the working type">,
  ];
}
