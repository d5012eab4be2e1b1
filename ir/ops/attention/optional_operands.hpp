// The operands of an attention that its `with` names.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

// The optional operands, in the order in which plugins take them.
inline constexpr std::array<std::string_view, 3> kAttentionExtras{"sinks", "lengths", "query_lengths"};

// The operand that a verified op's `with` gives this name, or null.
inline mlir::Value operand_with(mlir::Operation* op, std::string_view name) {
  const auto names = op->getAttrOfType<mlir::ArrayAttr>("with");
  if (!names) return nullptr;
  for (const auto [each, operand] : llvm::zip(names, op->getOperands().take_back(names.size()))) {
    if (string_of(each) == llvm::StringRef(name)) return operand;
  }
  return nullptr;
}

}  // namespace kernelc::ir
