// An attention that a program spells as a product, element-wise work, a softmax and a second product.
#pragma once

#include "ir/ops/linear/gemm.td.hpp"
#include "ir/patterns/matcher.hpp"

namespace kernelc::ir {

struct WrittenAttention {
  // Nothing, unless the op is the second product of one whose scores and weights nothing else reads.
  static std::optional<WrittenAttention> ending_in(Matcher& matcher, GemmOp op);

  GemmOp first;
  GemmOp second;
  std::vector<mlir::Operation*> work;  // from the first product to `scores`, in order. Its views move no score
  mlir::Value scores;                  // what the softmax takes, but for the sinks
  Term sinks;   // if a column for each head is joined to the scores, and cut from the weights
  Shape range;  // of the scores, with 4 axes or more: the batch, the heads, queries and keys
};

}  // namespace kernelc::ir
