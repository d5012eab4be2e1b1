include "plan/ops/plan_op.td"

def Sort : PlanOp<"sort", 1> {
  let summary = "Sorts x along an axis, and writes the first elements of that order and where they came from";
  let description = [{
    The outputs have x's shape, except that they may be shorter along `axis`, which makes it a top-k. The sort is stable in
    either direction. Every NaN is equal to any other and above every number, and -0 is equal to +0. x has fewer than 2^31
    elements along `axis`. There is one output at least.
  }];
  let sources = ["kc.sort", "kc.top_k"];
  let inputs = [Tensor<"x", "", "Of one axis at least">];
  let outputs = [
    Tensor<"values", "", "The elements, bit for bit", when = ["with_values"]>,
    Tensor<"indices", "", "Their places along `axis` in x", ["i64", "i32"], when = ["with_indices"]>,
  ];
  let attributes = [
    Int<"axis", "", min = 0, max = 7>,
    Bool<"descending", "">,
    Bool<"with_values", "">,
    Bool<"with_indices", "">,
  ];
}
