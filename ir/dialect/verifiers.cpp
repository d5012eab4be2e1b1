#include "ir/dialect/verifiers.hpp"

#include <fmt/format.h>

#include "ir/dialect/complex.hpp"
#include "ir/ops/core/control/select.td.hpp"

namespace kernelc::ir {

using mlir::LogicalResult;
using mlir::success;

LogicalResult verify_same_element(mlir::Operation* op, const char* role, mlir::Value operand) {
  const mlir::Type given = tensor_type(operand).getElementType();
  const mlir::Type result = tensor_type(op->getResult(0)).getElementType();
  if (given == result) return success();
  return error_at(op) << "the result must have " << role << "'s element type, " << given << ", not " << result;
}

LogicalResult verify_summed_elements(mlir::Operation* op, mlir::Type terms, llvm::StringRef f64_only) {
  const mlir::Type result = tensor_type(op->getResult(0)).getElementType();
  const mlir::Type part = part_type(result);
  const bool is_wider = is_complex(result) == is_complex(terms) && (part.isF64() || part.isF32()) &&
                        part.getIntOrFloatBitWidth() > part_type(terms).getIntOrFloatBitWidth();
  if (result != terms && !is_wider)
    return error_at(op) << "the result's element type must be " << terms << " or wider, not " << result;
  if (!part_type(terms).isF64() && op->getAttr(f64_only))
    return error_at(op) << f64_only << " applies only to f64 operands, not " << terms;
  return success();
}

LogicalResult verify_size_operands(mlir::Operation* op, mlir::ValueRange sizes) {
  const mlir::RankedTensorType result = tensor_type(op->getResult(0));
  if (sizes.size() == result.getNumDynamicDims()) return success();
  return error_at(op) << "it must have a size for each ? of " << result;
}

LogicalResult verify_yield(mlir::Operation* op, mlir::TypeRange types) {
  auto yield = mlir::dyn_cast<YieldOp>(op->getRegion(0).front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), types))
    return error_at(op) << "its region must yield " << types;
  return success();
}

LogicalResult verify_native(mlir::Operation* op, bool default_fp64, bool default_contract) {
  const auto is = [&](llvm::StringRef name, llvm::StringRef spelt) {
    return op->getAttr(name) && string_of(op->getAttr(name)) == spelt;
  };
  const mlir::Attribute bits = op->getAttr("bits");
  if (!is("fp64", "native") || (!bits && !is("accuracy", "exact"))) return success();
  const auto origin = [](bool is_default) { return is_default ? " (the default in use)" : ""; };
  const std::string asked = bits ? fmt::format("bits = {}", count_of(bits)) : "accuracy = \"exact\"";
  return error_at(op) << "fp64 = \"native\"" << origin(default_fp64) << " can't give " << asked
                      << origin(default_contract) << "; use fp64 = \"auto\", \"int8\" or \"fp8\"";
}

}  // namespace kernelc::ir
