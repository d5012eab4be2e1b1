// The rules of the dense solves' operands.
#include "ir/ops/linear/solve/solves.hpp"

#include <fmt/format.h>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/transforms/defaults.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;
using mlir::Value;

int64_t rank_of(Value tensor) { return tensor_type(tensor).getRank(); }

LogicalResult verify_contract(Operation* op, mlir::Type element) {
  for (const llvm::StringRef name : {"accuracy", "bits", "fp64"}) {
    if (!part_type(element).isF64() && op->getAttr(name))
      return error_at(op) << name << " applies only to f64 and complex<f64> operands, not " << element;
  }
  if (op->getAttr("bits") && op->getAttr("accuracy"))
    return error_at(op) << "bits and accuracy are two contracts; give only one";
  return verify_native(op, false, false);
}

// The matrix is every op's first operand. `role` is its name.
LogicalResult verify_matrix(Operation* op, const char* role) {
  const Value matrix = op->getOperand(0);
  if (rank_of(matrix) != 2 && rank_of(matrix) != 3)
    return error_at(op) << role << " must be a matrix or a batch of matrices, not " << matrix.getType();
  return success(succeeded(verify_same_element(op, role, matrix)) &&
                 succeeded(verify_contract(op, tensor_type(matrix).getElementType())));
}

// b is the last operand.
LogicalResult verify_system(Operation* op, const char* role) {
  if (failed(verify_matrix(op, role))) return mlir::failure();
  const Value matrix = op->getOperand(0);
  const Value b = op->getOperands().back();
  if (rank_of(b) != rank_of(matrix) && (rank_of(b) != 1 || rank_of(matrix) != 2)) {
    return error_at(op) << "b must be " << (rank_of(matrix) == 2 ? "a vector or a matrix" : "a batch of matrices")
                        << ", since " << role << " is " << matrix.getType() << ", but it is " << b.getType();
  }
  if (tensor_type(b).getElementType() == tensor_type(matrix).getElementType()) return success();
  return error_at(op) << role << " and b must have one element type, not " << tensor_type(matrix).getElementType()
                      << " and " << tensor_type(b).getElementType();
}

void require_square(SizeRules& rules, const char* role, Value matrix) {
  rules.equal(rules.of(role, matrix, -2), rules.of(role, matrix, -1), fmt::format("{} is not square", role));
}

void system_sizes(SizeRules& rules, Operation* op, const char* role, SolveSide side = SolveSide::kLeft) {
  const Value matrix = op->getOperand(0);
  const Value b = op->getOperands().back();
  require_square(rules, role, matrix);
  if (rank_of(matrix) == 3) rules.equal(rules.of(role, matrix, 0), rules.of("b", b, 0), "batch sizes differ");
  const bool meets_rows = side == SolveSide::kLeft && rank_of(b) > 1;
  const char* lines = meets_rows ? "rows" : rank_of(b) == 1 ? "entries" : "columns";
  rules.equal(rules.of(role, matrix, -1), rules.of("b", b, meets_rows ? -2 : -1),
              fmt::format("b must have as many {} as {} has rows", lines, role));
  rules.result(op->getResult(0), rules.of(b));
}

}  // namespace

void factor_sizes(SizeRules& rules, Operation* op) {
  const Shape a = rules.of(op->getOperand(0));
  Shape batch(a.begin(), a.end() - 2);
  rules.result(op->getResult(0), a);
  rules.result(op->getResults().back(), batch);
  if (op->getNumResults() == 2) return;
  batch.push_back(min(a.end()[-2], a.back()));
  rules.result(op->getResult(1), std::move(batch));
}

// ---- kc.triangular_solve and kc.triangular_multiply ----

LogicalResult TriangularSolveOp::verify() { return verify_system(*this, "a"); }

void TriangularSolveOp::sizes(SizeRules& rules) { system_sizes(rules, *this, "a", getSide()); }

LogicalResult TriangularSolveOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getA(), defaults);
}

LogicalResult TriangularMultiplyOp::verify() { return verify_system(*this, "a"); }

void TriangularMultiplyOp::sizes(SizeRules& rules) { system_sizes(rules, *this, "a", getSide()); }

LogicalResult TriangularMultiplyOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getA(), defaults);
}

// ---- kc.cholesky and kc.cholesky_solve ----

LogicalResult CholeskyOp::verify() { return verify_matrix(*this, "a"); }

void CholeskyOp::sizes(SizeRules& rules) {
  require_square(rules, "a", getA());
  factor_sizes(rules, *this);
}

LogicalResult CholeskyOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getA(), defaults);
}

LogicalResult CholeskySolveOp::verify() { return verify_system(*this, "factor"); }

void CholeskySolveOp::sizes(SizeRules& rules) { system_sizes(rules, *this, "factor"); }

LogicalResult CholeskySolveOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getFactor(), defaults);
}

// ---- kc.lu and kc.lu_solve ----

LogicalResult LuOp::verify() { return verify_matrix(*this, "a"); }

void LuOp::sizes(SizeRules& rules) {
  rules.require(rules.of("a", getA(), -2), Relation::kAtMost, INT32_MAX,
                "a has {left} rows, and pivots can name at most {right}");
  factor_sizes(rules, *this);
}

LogicalResult LuOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getA(), defaults);
}

LogicalResult LuSolveOp::verify() {
  if (failed(verify_system(*this, "lu"))) return mlir::failure();
  if (rank_of(getPivots()) == rank_of(getLu()) - 1) return success();
  return error_at(*this) << "pivots must have one axis less than lu, which is " << getLu().getType()
                         << ", but it is " << getPivots().getType();
}

void LuSolveOp::sizes(SizeRules& rules) {
  system_sizes(rules, *this, "lu");
  if (rank_of(getLu()) == 3)
    rules.equal(rules.of("lu", getLu(), 0), rules.of("pivots", getPivots(), 0), "batch sizes differ");
  rules.equal(rules.of("lu", getLu(), -1), rules.of("pivots", getPivots(), -1),
              "there must be a pivot for each row of lu");
}

LogicalResult LuSolveOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getLu(), defaults);
}

}  // namespace kernelc::ir
