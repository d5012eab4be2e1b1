#include "ir/dialect/dialect.hpp"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/dialect/kc.defs.inc"
#include "ir/dialect/kcl.defs.inc"
#include "ir/dialect/locations.hpp"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attrdef.defs.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/typedef.defs.inc"

namespace kernelc::ir {

// NOLINTBEGIN(readability-duplicate-include): each inclusion expands another part of the file.
void KCDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/dialect/attrdef.defs.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/dialect/typedef.defs.inc"
      >();
  for (const OpLoader load : Registration<OpLoader>::all()) load(*this);
}
// NOLINTEND(readability-duplicate-include)

void KCLDialect::initialize() {
  for (const OpLoader load : Registration<OpLoader>::all()) load(*this);
}

llvm::SmallVector<int64_t> declared_shape(mlir::Value value) {
  llvm::SmallVector<int64_t> sizes(dense_type(value).getShape());
  if (is_sparse(value)) sizes.push_back(mlir::ShapedType::kDynamic);
  return sizes;
}

// An op that gives a sparse value has the pattern of its first operand, if that is sparse.
mlir::Value pattern_of(mlir::Value sparse) {
  while (sparse.getDefiningOp() != nullptr && is_sparse(sparse.getDefiningOp()->getOperand(0)))
    sparse = sparse.getDefiningOp()->getOperand(0);
  return sparse;
}

mlir::InFlightDiagnostic error_at(mlir::Operation* op) { return op->emitError(written_name(op) + ": "); }

}  // namespace kernelc::ir
