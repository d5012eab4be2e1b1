// Registers and verifies the ops of expert_ops.td.
#include "ir/ops/experts/expert_ops.hpp"

#include "ir/dialect/enums.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "numerics/experts/routing.hpp"

#define GET_OP_CLASSES
#include "ir/expert_ops_defs.inc"

namespace kernelc::ir {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;
using mlir::Type;
using mlir::Value;

constexpr std::array<std::string_view, 2> kScoreWords{"softmax", "sigmoid"};

struct Elements {
  const char* text;
  bool (*has)(Type);
};

bool is_narrow_float(Type type) { return type.isF32() || type.isF16() || type.isBF16(); }

constexpr Elements kAnything{"any type", [](Type /*type*/) { return true; }};
constexpr Elements kF32{"f32", [](Type type) { return type.isF32(); }};
constexpr Elements kI32{"i32", [](Type type) { return type.isSignlessInteger(32); }};
constexpr Elements kIndices{"i32 or i64",
                            [](Type type) { return type.isSignlessInteger(32) || type.isSignlessInteger(64); }};
constexpr Elements kFloats{"f32, f16 or bf16", is_narrow_float};
constexpr Elements kFactors{"f32, f16, bf16 or FP8", [](Type type) {
                              return is_narrow_float(type) ||
                                     mlir::isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(type);
                            }};

struct Role {
  const char* name;
  Value value;  // null for an operand that is left out
  std::vector<std::string_view> axes;
  Elements elements;
};

LogicalResult verify_roles(Operation* op, std::initializer_list<Role> roles) {
  for (const auto& [name, value, axes, elements] : roles) {
    if (!value) continue;
    const mlir::RankedTensorType type = tensor_type(value);
    if (type.getRank() == std::ssize(axes) && elements.has(type.getElementType())) continue;
    return error_at(op) << fmt::format("{} must be [{}] of {}, not ", name, fmt::join(axes, ", "), elements.text)
                        << type;
  }
  return success();
}

LogicalResult verify_count(Operation* op, llvm::StringRef name, int64_t most, bool is_needed) {
  const mlir::Attribute count = op->getAttr(name);
  if (count ? is_count(count, 1, most) : !is_needed) return success();
  mlir::InFlightDiagnostic error = error_at(op) << name << " must be a whole number from 1 to " << most;
  return count ? error << ", not " << count : error << ", and is missing";
}

Type element_type(Value tensor) { return tensor_type(tensor).getElementType(); }

}  // namespace

void add_expert_ops(mlir::Dialect& dialect) {
  add_ops<
#define GET_OP_LIST
#include "ir/expert_ops_defs.inc"  // NOLINT(readability-duplicate-include): this expands another part of it.
      >(dialect);
}

GroupedOperands::GroupedOperands(GroupedMatmulOp op) : rows{op->getOperand(0)}, weights{op->getOperand(1)} {
  unsigned next = 2;
  if (op.getABlock()) rows.push_back(op->getOperand(next++));
  if (op.getBBlock()) weights.push_back(op->getOperand(next++));
  rows.push_back(op->getOperand(next++));
  if (op.getBias()) weights.push_back(op->getOperand(next));
}

LogicalResult RouteOp::verify() {
  const mlir::Attribute score = getScoreAttr();
  if (score && !(mlir::isa<mlir::StringAttr>(score) && is_one_of(word_of(score), kScoreWords)))
    return error_at(*this) << "score must be " << listed(kScoreWords) << ", not " << score;
  if (failed(verify_count(*this, "top_k", numerics::kMostPicks, true)) ||
      failed(verify_count(*this, "groups", numerics::kMostRouterGroups, false)) ||
      failed(verify_count(*this, "top_groups", getGroups().value_or(1), false)) ||
      failed(verify_roles(*this, {{"logits", getLogits(), {"tokens", "experts"}, kFloats},
                                  {"bias", getBias(), {"experts"}, kFloats},
                                  {"weights", getWeights(), {"tokens", "top_k"}, kF32},
                                  {"experts", getExperts(), {"tokens", "top_k"}, kI32}}))) {
    return failure();
  }
  if (getScore() == "sigmoid" || (!getBias() && getGroups().value_or(1) == 1)) return verify_size_rules(*this);
  return error_at(*this) << "a bias and groups apply only to score = \"sigmoid\"; a bias that should count in a "
                            "softmax must be added to the logits";
}

LogicalResult DispatchOp::verify() {
  if (failed(verify_count(*this, "num_experts", numerics::kMostExperts, true)) ||
      failed(verify_roles(*this, {{"x", getX(), {"tokens", "features"}, kAnything},
                                  {"experts", getExperts(), {"tokens", "top_k"}, kIndices},
                                  {"rows", getRows(), {"tokens * top_k", "features"}, kAnything},
                                  {"offsets", getOffsets(), {"num_experts + 1"}, kI32},
                                  {"slots", getSlots(), {"tokens", "top_k"}, kI32}}))) {
    return failure();
  }
  if (element_type(getRows()) == element_type(getX())) return verify_size_rules(*this);
  return error_at(*this) << "rows must have x's element type, " << element_type(getX()) << ", not "
                         << element_type(getRows());
}

LogicalResult GroupedGemmOp::verify() {
  if (failed(verify_roles(*this,
                          {{"rows", getRows(), {"m", "k"}, kFactors},
                           {"w", getW(), {"groups", getTransB() ? "n" : "k", getTransB() ? "k" : "n"}, kFactors},
                           {"offsets", getOffsets(), {"groups + 1"}, kIndices},
                           {"bias", getBias(), {"groups", "n"}, kFloats},
                           {"the result", getResult(), {"m", "n"}, kFloats}}))) {
    return failure();
  }
  const Type rows = element_type(getRows());
  const Type w = element_type(getW());
  const Type result = element_type(getResult());
  if (rows != w && (is_narrow_float(rows) || is_narrow_float(w)))
    return error_at(*this) << "rows and w must have one element type, not " << rows << " and " << w;
  if (result != rows && result.getIntOrFloatBitWidth() <= rows.getIntOrFloatBitWidth())
    return error_at(*this) << "the result's element type must be " << rows << " or wider, not " << result;
  return verify_size_rules(*this);
}

LogicalResult CombineOp::verify() {
  return success(succeeded(verify_roles(*this, {{"rows", getRows(), {"rows", "features"}, kFloats},
                                                {"slots", getSlots(), {"tokens", "top_k"}, kIndices},
                                                {"weights", getWeights(), {"tokens", "top_k"}, kFloats},
                                                {"the result", getResult(), {"tokens", "features"}, kFloats}})) &&
                 succeeded(verify_size_rules(*this)));
}

}  // namespace kernelc::ir
