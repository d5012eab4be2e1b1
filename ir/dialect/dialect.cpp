// Registers the kc dialect, and holds the code that TableGen writes for it.
#include "ir/dialect/dialect.hpp"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/dialect_defs.inc"
#include "ir/ops/core/loop_ops.hpp"
#define GET_ATTRDEF_CLASSES
#include "ir/attrdef_defs.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef_defs.inc"
#define GET_OP_CLASSES
#include "ir/op_defs.inc"

namespace kernelc::ir {
namespace {

// Prints each scheme once, at the top of the file.
struct SchemeAliases : mlir::OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream& name) const override {
    const auto scheme = mlir::dyn_cast<SchemeAttr>(attribute);
    if (!scheme) return AliasResult::NoAlias;
    name << scheme.getUnits() << '_' << scheme.getAccuracy();
    return AliasResult::FinalAlias;
  }
};

Matrix matrix(const char* role, mlir::Value value, bool swapped) {
  if (!value) return {role};
  const auto last = static_cast<int32_t>(mlir::cast<mlir::RankedTensorType>(value.getType()).getRank()) - 1;
  return {role, value, {last - 2, swapped ? last : last - 1, swapped ? last - 1 : last}};
}

bool is_set(mlir::Operation* op, llvm::StringRef flag) {
  const mlir::Attribute attribute = op->getAttr(flag);
  return attribute && flag_of(attribute);
}

}  // namespace

// NOLINTBEGIN(readability-duplicate-include): each inclusion expands another part of the file.
void KCDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/attrdef_defs.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/typedef_defs.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "ir/op_defs.inc"
      >();
  add_loop_ops(*this);
  add_sparse_ops(*this);
  add_scaled_ops(*this);
  add_solver_ops(*this);
  add_expert_ops(*this);
  add_tensor_ops(*this);
  addInterfaces<SchemeAliases>();
}
// NOLINTEND(readability-duplicate-include)

mlir::InFlightDiagnostic error_at(mlir::Operation* op) {
  return op->emitError(op->getName().getStringRef() + ": ");
}

bool flag_of(mlir::Attribute attribute) {
  return mlir::isa<mlir::UnitAttr>(attribute) || !mlir::cast<mlir::IntegerAttr>(attribute).getValue().isZero();
}

double real_of(mlir::Attribute attribute) {
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(attribute)) return real.getValueAsDouble();
  return static_cast<double>(count_of(attribute));
}

int64_t count_of(mlir::Attribute attribute) {
  const auto integer = mlir::cast<mlir::IntegerAttr>(attribute);
  const llvm::APInt value = integer.getValue();
  return integer.getType().isUnsignedInteger() ? static_cast<int64_t>(value.getZExtValue()) : value.getSExtValue();
}

llvm::StringRef word_of(mlir::Attribute attribute) { return mlir::cast<mlir::StringAttr>(attribute).getValue(); }

std::vector<int64_t> counts_of(mlir::Attribute attribute) {
  if (const auto dense = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute)) return dense.asArrayRef().vec();
  std::vector<int64_t> counts;
  for (const mlir::Attribute each : mlir::cast<mlir::ArrayAttr>(attribute)) counts.push_back(count_of(each));
  return counts;
}

bool is_counts(mlir::Attribute attribute, int64_t least, int64_t most) {
  if (const auto dense = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute))
    return llvm::all_of(dense.asArrayRef(), [&](int64_t each) { return each >= least && each <= most; });
  const auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute);
  return list && llvm::all_of(list, [&](mlir::Attribute each) { return is_count(each, least, most); });
}

bool is_count(mlir::Attribute attribute, int64_t least, int64_t most) {
  const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute);
  if (!integer || integer.getValue().getBitWidth() <= 1) return false;
  const llvm::APInt value = integer.getValue();
  const bool fits = integer.getType().isUnsignedInteger() ? value.isIntN(63) : value.isSignedIntN(64);
  return fits && count_of(attribute) >= least && count_of(attribute) <= most;
}

Product::Product(mlir::Operation* op)
    : a(matrix("a", op->getOperand(0), is_set(op, "trans_a"))),
      b(matrix("b", op->getOperand(1), !is_set(op, "trans_b"))),
      c(matrix("c", op->getNumOperands() > 2 ? op->getOperand(2) : nullptr, false)),
      result(matrix("the result", op->getResult(0), false)) {}

std::vector<Agreement> Product::agreements() const {
  std::vector<Agreement> all{{a, 0, b, 0, "batch sizes differ"}, {a, 2, b, 2, "inner sizes differ"}};
  if (c.value) {
    all.push_back({a, 0, c, 0, "c's batch size is not the product's"});
    all.push_back({a, 1, c, 1, "c's rows are not as many as the product's"});
    all.push_back({b, 1, c, 2, "c's columns are not as many as the product's"});
  }
  all.push_back({a, 0, result, 0, "the result's declared batch size is not the product's"});
  all.push_back({a, 1, result, 1, "the result's declared rows are not as many as the product's"});
  all.push_back({b, 1, result, 2, "the result's declared columns are not as many as the product's"});
  return all;
}

}  // namespace kernelc::ir
