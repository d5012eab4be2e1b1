#include "ir/dialect/schema.hpp"

#include "ir/dialect/dialect.hpp"
#include "ir/dialect/marks.hpp"

namespace kernelc::ir {

mlir::LogicalResult verify_attributes(mlir::Operation* op, const OpSchema& schema) {
  const llvm::ArrayRef<mlir::StringAttr> known = op->getName().getAttributeNames();
  for (const mlir::NamedAttribute attribute : op->getDiscardableAttrs()) {
    if (llvm::is_contained(known, attribute.getName()) || is_mark(attribute)) continue;
    mlir::InFlightDiagnostic error = error_at(op);
    error << "unknown attribute '" << attribute.getName().getValue() << "'; it takes ";
    if (known.empty()) error << "none";
    llvm::interleaveComma(known, error, [&](mlir::StringAttr each) { error << each.getValue(); });
    return error;
  }
  for (const AttributeSchema& attribute : schema.attributes) {
    const mlir::Attribute value = op->getAttr(attribute.name);
    if (value ? attribute.allows(value) : !attribute.is_required) continue;
    mlir::InFlightDiagnostic error = error_at(op);
    error << llvm::StringRef(attribute.name) << " must be " << llvm::StringRef(attribute.demand);
    return value ? error << ", not " << value : error << ", and is missing";
  }
  return mlir::success();
}

}  // namespace kernelc::ir
