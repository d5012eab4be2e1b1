include "plan/ops/plan_op.td"

def Gather : PlanOp<"gather"> {
  let summary = "Copies the rows of x that the indices name";
  let description = "An index that is out of range gives zeros, and sets the counter `BAD_INDEX`.";
  let sources = ["kc.gather"];
  let inputs = [Tensor<"x", "", "Of one axis at least">, Tensor<"indices", "", "Of any rank", ["i64", "i32"]>];
  let outputs = [Tensor<"out", "", "Of the indices' shape, and then that of a row of x">];
}
