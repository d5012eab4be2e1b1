include "plan/ops/plan_op.td"

def ScatterKind : EnumType<[Case<"set">, Case<"add">, Case<"max">, Case<"min">]>;

def ScatterInto : PlanOp<"scatter_into", 1> {
  let summary = "Folds updates into the elements of a tensor that indices name along an axis, in place";
  let description = [{
    The three operands have one rank. The update at a place goes to the same place of `out`, but with its index for the
    coordinate along `axis`. The op reads `out`, and leaves alone every element that no index names. An index that is
    negative or too large sets the counter `BAD_INDEX` to its row-major place among the indices, and its updates are skipped.

    An element's updates are taken in their order along `axis`.
    [`scatter_updates.hpp`](../../numerics/functions/scatter_updates.hpp) is the arithmetic. Floats narrower than f32 are
    summed in f32 and rounded once, integers wrap around, and a sum of i1 is their `or`.
  }];
  let sources = ["kc.scatter", "kc.scatter_elements"];
  let inputs = [
    Tensor<"indices", "", "Of the updates' size along `axis`, which is below 2^31, and along any other axis of that size or 1",
           ["i64", "i32"]>,
    Tensor<"updates", "", "Of the element of `out`, and of its shape except along `axis`">,
  ];
  let outputs = [Tensor<"out", "", "Of one axis at least. It overlaps no input">];
  let attributes = [Int<"axis", "", min = 0, max = 7>, Enum<"kind", ScatterKind, "">];
}
