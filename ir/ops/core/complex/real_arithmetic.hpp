// Real values of the IR with C++'s operators, so that a formula on the parts of complex numbers reads as one.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/complex.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {

// A number or a tensor, of floats or of i1. The operands of an operator have one type.
class Real {
 public:
  Real(Pieces& pieces, mlir::Value value) : pieces_(&pieces), value_(value) {}

  mlir::Value value() const { return value_; }
  bool is_f64() const { return element_type(value_.getType()).isF64(); }

  // Of this one's type and shape.
  Real constant(double number) const {
    if (is_tensor(value_)) return {*pieces_, pieces_->filled(number, value_)};
    return {*pieces_, pieces_->make<mlir::arith::ConstantOp>(mlir::FloatAttr::get(value_.getType(), number))};
  }

  // The op of arith or math, with this as its first operand.
  template <class Op, class... Others>
  Real apply(const Others&... others) const {
    return {*pieces_, pieces_->make<Op>(value_, others.value_...)};
  }

  Real operator-() const { return apply<mlir::arith::NegFOp>(); }
  Real operator+(const Real& other) const { return apply<mlir::arith::AddFOp>(other); }
  Real operator-(const Real& other) const { return apply<mlir::arith::SubFOp>(other); }
  Real operator*(const Real& other) const { return apply<mlir::arith::MulFOp>(other); }
  Real operator/(const Real& other) const { return apply<mlir::arith::DivFOp>(other); }
  Real operator*(double factor) const { return *this * constant(factor); }

  Real operator<(const Real& other) const { return compare(mlir::arith::CmpFPredicate::OLT, other); }
  Real operator<(double limit) const { return *this < constant(limit); }
  Real operator>(double limit) const { return constant(limit) < *this; }
  Real equals(const Real& other) const { return compare(mlir::arith::CmpFPredicate::OEQ, other); }
  Real equals(double number) const { return equals(constant(number)); }
  Real differs(const Real& other) const { return compare(mlir::arith::CmpFPredicate::UNE, other); }

  // These take predicates.
  Real operator&(const Real& other) const { return apply<mlir::arith::AndIOp>(other); }
  Real operator|(const Real& other) const { return apply<mlir::arith::OrIOp>(other); }
  Real select(const Real& if_so, const Real& otherwise) const {
    return apply<mlir::arith::SelectOp>(if_so, otherwise);
  }

 private:
  Real compare(mlir::arith::CmpFPredicate predicate, const Real& other) const {
    return {*pieces_, pieces_->make<mlir::arith::CmpFOp>(predicate, value_, other.value_)};
  }

  Pieces* pieces_;
  mlir::Value value_;
};

}  // namespace kernelc::ir
