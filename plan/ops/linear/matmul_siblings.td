include "plan/ops/linear/matmul.td"

class SiblingCounts<string name, string what> : Ints<name, "How many " # what # " each product has", min = 0, max = 64>;

def MatmulSiblings : PlanOp<"matmul_siblings", 1> {
  let summary = "Two or three `matmul`s with one a, which may run at once";
  let description = [{
    Each product is a [`matmul`](#matmul) without a scaled output, and must give the bits of that op. The inputs, outputs
    and parameters are those of the first product, then those of the second, and so on. An epilogue counts its own
    product's.

    All have the same a and `a_scales`, and the same types of b and `b_scales`. None writes memory that another reads or
    writes. The compiler merges products only where a has at most 128 rows.
  }];
  let sources = ["kc.gemm"];
  let inputs = [FusedOperands];
  let outputs = [FusedOperands];
  let attributes = [
    SiblingCounts<"input_counts", "inputs">,
    SiblingCounts<"output_counts", "outputs">,
    SiblingCounts<"parameter_counts", "parameters">,
    Ints<"a_block", "As in `matmul`, for every product", min = 0, max = 0x7fffffff, optional = true>,
    Ints<"b_block", "Likewise", min = 0, max = 0x7fffffff, optional = true>,
    TensorScaled,
    Expr<"epilogue_0", "Of the first product">,
    Expr<"epilogue_1", "Of the second">,
    Expr<"epilogue_2", "Of the third, if there is one", optional = true>,
  ];
}
