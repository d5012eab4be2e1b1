// Builds ops for an op's `decompose`. Each gets the place of the op that it is a piece of.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

class Pieces {
 public:
  Pieces(mlir::OpBuilder& builder, mlir::Operation* whole) : builder_(builder), place_(whole->getLoc()) {}

  // With the arguments of one of the op's builders, as in make<mlir::arith::AddFOp>(x, y).
  template <class Op, class... Arguments>
  mlir::Value make(Arguments&&... arguments) {
    return Op::create(builder_, place_, std::forward<Arguments>(arguments)...);
  }

  // As a program writes it: with only the attributes that it names.
  template <class Op>
  mlir::Value write(mlir::Type type, mlir::ValueRange operands,
                    llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return make<Op>(mlir::TypeRange(type), operands, attributes);
  }

  // A tensor of floats, extended or rounded to a float type that is its own or has another width.
  mlir::Value converted(mlir::Value x, mlir::Type element);
  // x with the `?` of another tensor of its shape, since the ops of arith and math take operands of one type.
  mlir::Value typed_like(mlir::Value x, mlir::Value other);
  // x in the shape of `like`, by NumPy's rule. It may be a number.
  mlir::Value broadcast(mlir::Value x, mlir::Value like);
  // A tensor of the shape and the element type of `like`, which holds floats.
  mlir::Value filled(double value, mlir::Value like);
  // A kc.reduce of this kind, under the standard contract whatever the default is.
  mlir::Value reduced(mlir::Value x, llvm::StringRef kind, llvm::ArrayRef<int64_t> axes);

 private:
  mlir::OpBuilder& builder_;
  mlir::Location place_;
};

// The type that sums of this tensor's floats are kept in: f64 for f64, and else f32.
mlir::FloatType working_float(mlir::Value x);

}  // namespace kernelc::ir
