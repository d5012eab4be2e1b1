// kc.real, kc.imag, kc.complex and kc.conj.
#include "ir/ops/core/complex/parts.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

LogicalResult verify_part(Operation* op) {
  return verify_result_element(op, part_type(element_type(op->getOperand(0).getType())));
}

// The part of a tensor, or of a number that the host gives, stays as it is. Other numbers are tensors of rank 0.
void part_to_fused(FusedRewriter& rewriter, Operation* op) {
  const Value x = op->getOperand(0);
  if (is_tensor(x) || mlir::isa<mlir::BlockArgument>(x)) return;
  rewriter.set_tensor(op->getResult(0),
                      part_of(rewriter.builder, op->getLoc(), rewriter.as_tensor(x), mlir::isa<ImagOp>(op)));
}

// Whether the tensor has a place already, so that no launch can write it into a complex one.
bool lies_elsewhere(Value tensor) {
  while (is_view(tensor.getDefiningOp()) && !mlir::isa<RealOp, ImagOp, BroadcastToOp>(tensor.getDefiningOp()))
    tensor = memory_source(tensor);
  Operation* maker = tensor.getDefiningOp();
  return maker == nullptr || is_view(maker) || mlir::isa<mlir::arith::ConstantOp>(maker);
}

void lower_part(Lowerer& lowerer, Operation* op) {
  const Value result = op->getResult(0);
  const plan::ValueId view = lowerer.builder.component(lowerer.id(op->getOperand(0)), mlir::isa<ImagOp>(op));
  if (is_tensor(result)) lowerer.builder.set_shape(view, lowerer.result_shape(result));
  lowerer.bind(result, view);
}

}  // namespace

Value part_of(mlir::OpBuilder& builder, mlir::Location place, Value z, bool imaginary) {
  const mlir::Type type = part_type(z.getType());
  return imaginary ? ImagOp::create(builder, place, type, z).getResult()
                   : RealOp::create(builder, place, type, z).getResult();
}

Value joined(mlir::OpBuilder& builder, mlir::Location place, Value real, Value imag) {
  return ComplexOp::create(builder, place, complex_type(real.getType()), real, imag);
}

LogicalResult verify_same_rank(Operation* op) {
  const auto rank = [](Value value) { return is_tensor(value) ? tensor_type(value).getRank() : -1; };
  for (const Value operand : op->getOperands()) {
    if (rank(operand) == rank(op->getResult(0))) continue;
    return error_at(op) << "its operands and its result must all be numbers, or tensors of one shape, not "
                        << operand.getType() << " and " << op->getResult(0).getType();
  }
  return mlir::success();
}

LogicalResult verify_result_element(Operation* op, mlir::Type element) {
  const mlir::Type given = element_type(op->getResult(0).getType());
  if (given != element) return error_at(op) << "the result's element type must be " << element << ", not " << given;
  return verify_same_rank(op);
}

void elementwise_sizes(SizeRules& rules, Operation* op) {
  if (is_tensor(op->getResult(0))) rules.result(op->getResult(0), rules.common_shape(op->getOperands()));
}

LogicalResult RealOp::verify() { return verify_part(*this); }
void RealOp::sizes(SizeRules& rules) { elementwise_sizes(rules, *this); }
Value RealOp::viewed() { return getX(); }
void RealOp::to_fused(FusedRewriter& rewriter) { part_to_fused(rewriter, *this); }
void RealOp::lower(Lowerer& lowerer) { lower_part(lowerer, *this); }

LogicalResult ImagOp::verify() { return verify_part(*this); }
void ImagOp::sizes(SizeRules& rules) { elementwise_sizes(rules, *this); }
Value ImagOp::viewed() { return getX(); }
void ImagOp::to_fused(FusedRewriter& rewriter) { part_to_fused(rewriter, *this); }
void ImagOp::lower(Lowerer& lowerer) { lower_part(lowerer, *this); }

LogicalResult ComplexOp::verify() {
  const mlir::Type real = element_type(getReal().getType());
  const mlir::Type imag = element_type(getImag().getType());
  if (real != imag)
    return error_at(*this) << "both parts must have one element type, not " << real << " and " << imag;
  return verify_result_element(*this, complex_type(real));
}

void ComplexOp::sizes(SizeRules& rules) { elementwise_sizes(rules, *this); }

void ComplexOp::to_fused(FusedRewriter& rewriter) {
  if (!is_tensor(getResult())) {
    const Value real = rewriter.as_tensor(getReal());
    return rewriter.set_tensor(getResult(),
                               joined(rewriter.builder, getLoc(), real, rewriter.as_tensor(getImag())));
  }
  // A part that must be copied is copied by a fused expression, which kc-fuse can merge with the other part's.
  for (mlir::OpOperand& part : (*this)->getOpOperands()) {
    if (!lies_elsewhere(part.get())) continue;
    const mlir::RankedTensorType type = tensor_type(part.get());
    FusedExpr expr;
    FusedOperands operands{.own = rewriter.sizes.values_for(type, rewriter.result_shape())};
    expr.store(0, operands.load(expr, part.get()));
    part.set(ElementwiseOp::create(rewriter.builder, getLoc(), mlir::TypeRange(type), operands.all(), expr.text())
                 .getResult(0));
    rewriter.sizes.of(part.get());
  }
}

// Copy elision then has most parts computed in their places.
void ComplexOp::lower(Lowerer& lowerer) {
  for (const bool imaginary : {false, true}) {
    lowerer.builder.copy(lowerer.id(imaginary ? getImag() : getReal()),
                         lowerer.builder.component(lowerer.id(getResult()), imaginary), short_place_of(*this));
  }
}

LogicalResult ConjOp::verify() { return verify_result_element(*this, element_type(getX().getType())); }

void ConjOp::sizes(SizeRules& rules) { elementwise_sizes(rules, *this); }

llvm::SmallVector<Value> ConjOp::decompose(mlir::OpBuilder& builder) {
  if (!is_complex(getX())) return {getX()};
  const Value real = part_of(builder, getLoc(), getX(), false);
  const Value imag = part_of(builder, getLoc(), getX(), true);
  return {joined(builder, getLoc(), real, mlir::arith::NegFOp::create(builder, getLoc(), imag))};
}

}  // namespace kernelc::ir
