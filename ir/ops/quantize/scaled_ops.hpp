// The classes of scaled_ops.td.
#pragma once

#include "ir/dialect/dialect.hpp"

#define GET_OP_CLASSES
#include "ir/scaled_ops_decls.inc"

namespace kernelc::ir {

// The optional operands of an attention, in the order in which plugins take them.
inline constexpr std::array<std::string_view, 3> kAttentionExtras{"sinks", "lengths", "query_lengths"};

// The operand that a verified op's `with` gives this name, or null.
mlir::Value operand_with(mlir::Operation* op, std::string_view name);

// The blocks of a recipe that scales along the last axis.
std::vector<int64_t> blocks_along_rows(llvm::StringRef recipe, int64_t rank);

// "[1, 32]"
std::string block_text(llvm::ArrayRef<int64_t> block);

}  // namespace kernelc::ir
