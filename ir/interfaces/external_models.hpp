// Gives the interfaces of op_interfaces.td to the ops of MLIR's own dialects. A class that derives from such an op
// defines the same methods as an op of ours would, and gets each interface whose method it has:
//
//     struct Concat : mlir::tensor::ConcatOp {
//       using ConcatOp::ConcatOp;
//       void sizes(SizeRules& rules);
//       void lower(Lowerer& lowerer);
//     };
//     const Registration<ModelLoader> kConcatModels(attach_models<Concat>);
//
// Programs may write exactly those upstream ops that have been attached.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {
namespace models {

template <class Op>
struct Described : DescribedOp::FallbackModel<Described<Op>> {
  plan::Attributes describe(mlir::Operation* op) const {
    if constexpr (requires { &Op::describe; }) return Op(op).describe();
    return {};
  }
};

template <class Op>
struct Sized : SizedOp::FallbackModel<Sized<Op>> {
  void sizes(mlir::Operation* op, SizeRules& rules) const { Op(op).sizes(rules); }
};

template <class Op>
struct Lowerable : LowerableOp::FallbackModel<Lowerable<Op>> {
  void lower(mlir::Operation* op, Lowerer& lowerer) const { Op(op).lower(lowerer); }
};

template <class Op>
struct Decomposable : DecomposableOp::FallbackModel<Decomposable<Op>> {
  llvm::SmallVector<mlir::Value> decompose(mlir::Operation* op, mlir::OpBuilder& builder) const {
    return Op(op).decompose(builder);
  }
};

template <class Op>
struct Fusible : FusibleOp::FallbackModel<Fusible<Op>> {
  void to_fused(mlir::Operation* op, FusedRewriter& rewriter) const { Op(op).to_fused(rewriter); }
};

template <class Op>
struct View : ViewOp::FallbackModel<View<Op>> {
  mlir::Value viewed(mlir::Operation* op) const { return Op(op).viewed(); }
};

template <class Op>
struct Update : UpdateOp::FallbackModel<Update<Op>> {
  mlir::Value updated(mlir::Operation* op) const { return Op(op).updated(); }
};

}  // namespace models

// For a class that serves several ops.
template <class Op>
void attach_models_to(mlir::OperationName name) {
  name.attachInterface<models::Described<Op>>();
  if constexpr (requires { &Op::sizes; }) name.attachInterface<models::Sized<Op>>();
  if constexpr (requires { &Op::lower; }) name.attachInterface<models::Lowerable<Op>>();
  if constexpr (requires { &Op::decompose; }) name.attachInterface<models::Decomposable<Op>>();
  if constexpr (requires { &Op::to_fused; }) name.attachInterface<models::Fusible<Op>>();
  if constexpr (requires { &Op::viewed; }) name.attachInterface<models::View<Op>>();
  if constexpr (requires { &Op::updated; }) name.attachInterface<models::Update<Op>>();
}

template <class... Ops>
void attach_models(mlir::MLIRContext& context) {
  (attach_models_to<Ops>(mlir::OperationName(Ops::getOperationName(), &context)), ...);
}

}  // namespace kernelc::ir
