// The type !kc.sparse, and what its ops share.
#include "ir/ops/sparse/sparse.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/complex.hpp"
#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/values.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

// Patterns and what is f64 already stay as they are.
Value with_f64_values(mlir::OpBuilder& builder, mlir::Location place, Value value) {
  mlir::RankedTensorType narrow = dense_type(value);
  if (!narrow.getElementType().isFloat() || narrow.getElementType().isF64()) return value;
  const mlir::RankedTensorType wide = narrow.clone(builder.getF64Type());
  if (!is_sparse(value)) return mlir::arith::ExtFOp::create(builder, place, wide, value);
  llvm::SmallVector<int64_t> entries{mlir::ShapedType::kDynamic};
  llvm::append_range(entries, narrow.getShape().drop_front(2));
  const Value values = ValuesOp::create(builder, place, narrow.clone(entries), value);
  return WithValuesOp::create(builder, place, SparseType::get(builder.getContext(), wide), value,
                              with_f64_values(builder, place, values));
}

}  // namespace

LogicalResult SparseType::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error,
                                 mlir::RankedTensorType dense) {
  const mlir::Type type = dense.getElementType();
  if (dense.getRank() != 2 && dense.getRank() != 3)
    return error() << "a sparse matrix must have rows, columns and perhaps heads, not " << dense.getRank()
                   << " sizes";
  if (!is_sparse_float(part_type(type)) && !type.isInteger(1))
    return error() << "a sparse matrix must hold f64, f32, f16, bf16, complex numbers or i1, not " << type;
  if (type.isInteger(1) && dense.getRank() == 3)
    return error() << "a pattern holds no values, so it can't have heads";
  return mlir::success();
}

mlir::Type SparseType::parse(mlir::AsmParser& parser) {
  const llvm::SMLoc place = parser.getCurrentLocation();
  llvm::SmallVector<int64_t> shape;
  mlir::Type type;
  if (parser.parseLess() || parser.parseDimensionList(shape) || parser.parseType(type) || parser.parseGreater())
    return {};
  const auto error = [&] { return parser.emitError(place); };
  const auto dense = mlir::RankedTensorType::getChecked(error, llvm::ArrayRef(shape), type, mlir::Attribute());
  return dense && succeeded(verify(error, dense)) ? get(parser.getContext(), dense) : SparseType();
}

void SparseType::print(mlir::AsmPrinter& printer) const {
  printer << '<';
  printer.printDimensionList(getDense().getShape());
  printer << 'x' << getDense().getElementType() << '>';
}

mlir::FloatType sum_type_of(Value value) {
  mlir::Builder builder(value.getContext());
  return dense_type(value).getElementType().isF64() ? builder.getF64Type() : builder.getF32Type();
}

void widen_sparse_operands(Operation* op, unsigned first) {
  if (!dense_type(op->getResult(0)).getElementType().isF64()) return;
  mlir::OpBuilder builder(op);
  for (mlir::OpOperand& operand : op->getOpOperands().drop_front(first))
    operand.set(with_f64_values(builder, op->getLoc(), operand.get()));
}

}  // namespace kernelc::ir
