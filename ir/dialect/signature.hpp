// The rules for what a module shows to its callers.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <optional>

#include "plan/plan.hpp"

namespace kernelc::ir {

// How a caller passes a value of this type, or nothing if it can't.
std::optional<plan::Type> plan_type_of(mlir::Type type);

// What is wrong with a type that has no plan type.
std::string type_fault(mlir::Type type);

// Of a value that has a plan type.
kc_element element_of(mlir::Value value);

// Checks a verified module's top level and its functions' signatures. Public functions must have their names.
mlir::LogicalResult verify_signatures(mlir::ModuleOp module);

}  // namespace kernelc::ir
