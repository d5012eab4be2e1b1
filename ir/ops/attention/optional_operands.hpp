// The operands of an attention that its `with` names.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

// The optional operands, in the order in which plugins take them.
inline constexpr std::array<std::string_view, 7> kAttentionExtras{
    "sinks", "lengths", "query_lengths", "query_offsets", "key_offsets", "page_table", "bias"};

inline constexpr int64_t kLargestHead = 256;

// The operand that a verified op's `with` gives this name, or null.
inline mlir::OpOperand* use_with(mlir::Operation* op, std::string_view name) {
  const auto names = op->getAttrOfType<mlir::ArrayAttr>("with");
  if (!names) return nullptr;
  for (auto [each, use] : llvm::zip(names, op->getOpOperands().take_back(names.size()))) {
    if (string_of(each) == llvm::StringRef(name)) return &use;
  }
  return nullptr;
}

inline mlir::Value operand_with(mlir::Operation* op, std::string_view name) {
  const mlir::OpOperand* use = use_with(op, name);
  return use != nullptr ? use->get() : nullptr;
}

}  // namespace kernelc::ir
