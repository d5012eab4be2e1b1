// A *mark* is an attribute named "kcl.NAME", which one pass leaves on an op for another. No program may write one.
#pragma once

#include <mlir/IR/BuiltinAttributes.h>

namespace kernelc::ir {

inline bool is_mark(mlir::NamedAttribute attribute) { return attribute.getName().getValue().starts_with("kcl."); }

}  // namespace kernelc::ir
