#include "ir/fusion/indexed_expr.hpp"

#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/merging.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/elementwise.td.hpp"

namespace kernelc::ir {

std::vector<int> IndexedExpr::indices(int64_t rank) {
  std::vector<int> all(rank);
  for (int64_t axis = 0; axis < rank; ++axis) all[axis] = expr.index(axis);
  return all;
}

int IndexedExpr::size(const plan::Expression& size) {
  return is_constant(size) ? expr.integer(KC_ELEMENT_I64, size.integer)
                           : operands.load(expr, sizes_.value_of(size));
}

int IndexedExpr::linear(llvm::ArrayRef<int> coordinates, llvm::ArrayRef<plan::Expression> shape) {
  if (coordinates.empty()) return size(whole(0));
  int number = coordinates.front();
  for (size_t axis = 1; axis < coordinates.size(); ++axis)
    number = apply("addi", apply("muli", number, size(shape[axis])), coordinates[axis]);
  return number;
}

int IndexedExpr::load_at(mlir::Value tensor, std::vector<int> coordinates) {
  return expr.load_at(element_of(tensor), slot_among(operands.indexed, tensor), std::move(coordinates));
}

void IndexedExpr::replace(FusedRewriter& rewriter, mlir::Operation* op, int value) {
  const mlir::RankedTensorType type = tensor_type(op->getResult(0));
  operands.own = sizes_.values_for(type, rewriter.result_shape());
  expr.store(0, value);
  rewriter.replace(
      ElementwiseOp::create(rewriter.builder, op->getLoc(), mlir::TypeRange{type}, operands.all(), expr.text())
          .getResult(0));
}

std::string check_message(mlir::Operation* op, std::string_view fault) {
  return fmt::format("{}: {}: {}", short_place_of(op), source_name(op), fault);
}

}  // namespace kernelc::ir
