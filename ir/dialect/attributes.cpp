#include "ir/dialect/attributes.hpp"

#include <mlir/IR/BuiltinTypes.h>

#include <cmath>

namespace kernelc::ir {

bool is_flag(mlir::Attribute attribute) {
  return mlir::isa<mlir::UnitAttr, mlir::BoolAttr>(attribute) || is_count(attribute, 0, 1);
}

bool is_real(mlir::Attribute attribute) {
  if (mlir::isa<mlir::FloatAttr>(attribute)) return std::isfinite(real_of(attribute));
  return is_count(attribute, INT64_MIN, INT64_MAX);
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

llvm::StringRef string_of(mlir::Attribute attribute) { return mlir::cast<mlir::StringAttr>(attribute).getValue(); }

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

}  // namespace kernelc::ir
