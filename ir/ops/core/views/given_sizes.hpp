// For ops that are given a size for each `?` of their result.
#pragma once

#include "ir/dialect/dialect.hpp"
#include "ir/interfaces/size_rules.hpp"

namespace kernelc::ir {

// The result's shape. It requires that a tensor can have that shape.
inline Shape shape_as_given(SizeRules& rules, mlir::Value result, mlir::ValueRange sizes) {
  Shape checked;
  for (const int64_t size : tensor_type(result).getShape()) {
    if (!mlir::ShapedType::isDynamic(size)) checked.push_back(whole(size));
  }
  for (const mlir::Value given : sizes) {
    const plan::Expression size = rules.integer(given);
    if (size.kind != plan::Expression::Kind::kExtent) {
      rules.require(0, Relation::kAtMost, size, "a size is {right}, which is negative");
      rules.require(size, Relation::kAtMost, floor_divide(whole(kMostElements), max(product(checked), whole(1))),
                    "a size is {left}, and no tensor can have so many elements");
    }
    checked.push_back(size);
  }
  return rules.result(result, rules.from_operands(tensor_type(result), sizes));
}

}  // namespace kernelc::ir
