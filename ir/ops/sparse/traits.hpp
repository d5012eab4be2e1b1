// The C++ of traits.td.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

template <class Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op inherits from traits, not the op itself.
struct ReadsFormat : mlir::OpTrait::TraitBase<Op, ReadsFormat> {};

}  // namespace kernelc::ir
