// The C++ classes of op_interfaces.td. Every generated header of ops includes this one.
#pragma once

#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "ir/dialect/defaults.hpp"
#include "ir/dialect/dialect.hpp"
#include "ir/dialect/schema.hpp"
#include "ir/interfaces/size_rules.hpp"

namespace kernelc::ir {

class FusedRewriter;
class Lowerer;
class ScalingRewriter;

}  // namespace kernelc::ir

#include "ir/interfaces/op_interfaces.decls.inc"

namespace kernelc::ir {

mlir::LogicalResult verify_fused_exprs(mlir::Operation* op);
mlir::LogicalResult verify_complex_is_taken(mlir::Operation* op);

// Whether the call has failed.
struct CallStatus : mlir::SideEffects::Resource::Base<CallStatus> {
  llvm::StringRef getName() final { return "call status"; }
};

using Effects = llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>;

// Two ops with a history each can't be merged, and neither can be moved out of a loop. But only the op's own
// results show its history, so an unused one can be dropped.
void add_history_effects(mlir::Operation* op, Effects& effects);

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): mlir::Op inherits from traits, not the op itself.

// The op has only attributes that it declares, with values that they allow, and complex numbers only if it takes
// them.
template <class Op>
struct CheckedAttributes : mlir::OpTrait::TraitBase<Op, CheckedAttributes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) {
    return mlir::success(succeeded(verify_attributes(op, Op::schema())) && succeeded(verify_complex_is_taken(op)));
  }
};

template <class Op>
struct CheckedSizes : mlir::OpTrait::TraitBase<Op, CheckedSizes> {
  // MLIR calls this one after the op's own verifier, even if the op has no regions.
  static mlir::LogicalResult verifyRegionTrait(mlir::Operation* op) { return verify_size_rules(op); }
};

template <class Op>
struct SizesRequiredByPass : mlir::OpTrait::TraitBase<Op, SizesRequiredByPass> {};

template <class Op>
struct BindsResults : mlir::OpTrait::TraitBase<Op, BindsResults> {};

template <class Op>
struct TakesItsSizes : mlir::OpTrait::TraitBase<Op, TakesItsSizes> {};

template <class Op>
struct HasHandler : mlir::OpTrait::TraitBase<Op, HasHandler> {};

template <class Op>
struct ReadsScaledOperands : mlir::OpTrait::TraitBase<Op, ReadsScaledOperands> {};

template <class Op>
struct TakesComplex : mlir::OpTrait::TraitBase<Op, TakesComplex> {};

template <class Op>
struct ActsOnParts : mlir::OpTrait::TraitBase<Op, ActsOnParts> {};

// See ir/interfaces/fused_op.hpp.
template <class Op>
struct HasFusedExprs : mlir::OpTrait::TraitBase<Op, HasFusedExprs> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_fused_exprs(op); }
};

template <class Op>
struct KeepsHistory : mlir::OpTrait::TraitBase<Op, KeepsHistory> {
  void getEffects(Effects& effects) { add_history_effects(this->getOperation(), effects); }
};

// NOLINTEND(bugprone-crtp-constructor-accessibility)

// Whether programs may write the op.
bool is_source_op(mlir::Operation* op);

// The attributes that a plugin is asked about, for an op that programs may write.
plan::Attributes describe(mlir::Operation* op);

// Each attribute that the op declares, with its default if the program left it out. One that has no value, or is a
// KC_OtherAttr, is not among them.
plan::Attributes declared_attributes(mlir::Operation* op);

// The minor version of the plugin ABI that introduced all that a plugin is told of the op: its name, its attributes
// and their enums' cases.
int since_of(mlir::Operation* op);

// What messages call the op: its own name, or that of the op which a pass made it of.
std::string source_name(mlir::Operation* op);

}  // namespace kernelc::ir
