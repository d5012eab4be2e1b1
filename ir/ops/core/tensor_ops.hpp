// The classes of tensor_ops.td.
#pragma once

#include "ir/dialect/dialect.hpp"

#define GET_OP_CLASSES
#include "ir/tensor_ops_decls.inc"

namespace kernelc::ir {

// How kc.require spells each plan::Require::Relation.
inline constexpr std::array<std::string_view, 4> kRelationWords{"is", "is at most", "is 1 or", "is a multiple of"};

}  // namespace kernelc::ir
