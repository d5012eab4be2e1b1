// The rules of the kc dialect that TableGen can't state.
#include <mlir/IR/TypeUtilities.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "ir/dialect/dialect.hpp"
#include "ir/dialect/enums.hpp"
#include "ir/interfaces/cost_text.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;

bool is_flag(mlir::Attribute value) {
  return mlir::isa<mlir::UnitAttr, mlir::BoolAttr>(value) || is_count(value, 0, 1);
}

// What the attribute must be, or nothing if it is. A name means the same on every op.
std::string demand_on(llvm::StringRef name, mlir::Attribute value) {
  const auto one_of = [&](std::span<const std::string_view> words) {
    return mlir::isa<mlir::StringAttr>(value) && is_one_of(word_of(value), words) ? "" : listed(words);
  };
  if (name == "accuracy") return one_of(kAccuracyWords);
  if (name == "fp64") return one_of(kFp64Words);
  if (name == "scaling") return one_of(kScalingWords);
  if (name == "rounding") return one_of(kRoundingWords);
  if (name == "window" && !is_count(value, 1, INT32_MAX)) return "a whole number from 1 to 2147483647";
  if (name.ends_with("block") && !is_counts(value, 0, INT32_MAX)) return "a list of sizes, with 0 for a whole axis";
  if ((name == "trans_a" || name == "trans_b" || name == "causal") && !is_flag(value)) return "true or false";
  if ((name == "alpha" || name == "beta" || name == "scale") && !is_real(value)) return "a finite number";
  if (name == "eps" && (!is_real(value) || real_of(value) < 0)) return "a finite number that is not negative";
  if (name == "perm" && !is_counts(value, 0, std::numeric_limits<int32_t>::max())) return "a list of axes";
  if (name == "bits" && !is_count(value, kLeastBits, kMostBits)) {
    return fmt::format("a whole number from {} to {}", kLeastBits, kMostBits);
  }
  return "";
}

LogicalResult reject_unknown(mlir::Operation* op, llvm::StringRef name) {
  const llvm::ArrayRef<mlir::StringAttr> known = op->getName().getAttributeNames();
  mlir::InFlightDiagnostic error = error_at(op) << "unknown attribute '" << name << "'; it takes ";
  if (known.empty()) error << "none";
  llvm::interleaveComma(known, error, [&](mlir::StringAttr each) { error << each.getValue(); });
  return error;
}

LogicalResult verify_sizes(mlir::Operation* op) {
  const Product product(op);
  for (const Matrix& other : {product.b, product.c, product.result}) {
    if (other.value && other.type().getRank() != product.a.type().getRank()) {
      return error_at(op) << "ranks differ: a is " << product.a.type() << " and " << other.role << " is "
                          << other.type();
    }
  }
  for (const auto& [left, left_axis, right, right_axis, fault] : product.agreements()) {
    const int64_t one = left.declared_size(left_axis);
    const int64_t other = right.declared_size(right_axis);
    if (one != other && !mlir::ShapedType::isDynamic(one) && !mlir::ShapedType::isDynamic(other)) {
      return error_at(op) << fault << ": " << left.role << " is " << left.type() << " and " << right.role << " is "
                          << right.type();
    }
  }
  return success();
}

LogicalResult verify_elements(GemmOp op) {
  const mlir::Type a = op.getA().getType().getElementType();
  const mlir::Type b = op.getB().getType().getElementType();
  const mlir::Type result = op.getType().getElementType();
  const unsigned width = a.getIntOrFloatBitWidth();
  for (const mlir::Type type : {a, b}) {
    if (mlir::isa<mlir::Float8E8M0FNUType>(type))
      return error_at(op) << type << " is only for scales; see kc.dequantize";
  }
  // FP8 units take either format on either side.
  if (a != b && (width != 8 || b.getIntOrFloatBitWidth() != 8)) {
    return error_at(op) << "a and b must have one element type, not " << a << " and " << b;
  }
  if (result != a && result.getIntOrFloatBitWidth() <= width) {
    return error_at(op) << "the result's element type must be " << a << " or wider, not " << result;
  }
  if (op.getC() && op.getC().getType().getElementType() != result) {
    return error_at(op) << "c must have the result's element type, " << result << ", not "
                        << op.getC().getType().getElementType();
  }
  return success();
}

LogicalResult verify_contract(GemmOp op) {
  for (const llvm::StringRef name : {"accuracy", "bits", "fp64"}) {
    if (!op.is_fp64() && op->getAttr(name)) {
      return error_at(op) << name << " applies only to f64 operands, not " << op.getA().getType().getElementType();
    }
  }
  if (op.is_fp64() && is_one_of(op.getScaling().value_or("none"), kRecipeWords))
    return error_at(op) << "scaling = " << op.getScalingAttr()
                        << " applies only to f32, f16 and bf16 operands, not f64";
  if (op.getBits() && op.getAccuracy()) return error_at(op) << "bits and accuracy are two contracts; give only one";
  return verify_native(op, false, false);
}

LogicalResult verify_yield(mlir::Operation* op, mlir::TypeRange types) {
  auto yield = mlir::dyn_cast<YieldOp>(op->getRegion(0).front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), types))
    return error_at(op) << "its region must yield " << types;
  return success();
}

mlir::Type tile_type(mlir::Operation* op) {
  constexpr int64_t kAny = mlir::ShapedType::kDynamic;
  return mlir::RankedTensorType::get({kAny, kAny, kAny}, mlir::Float64Type::get(op->getContext()));
}

LogicalResult verify_tile_arguments(mlir::Operation* op) {
  const auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != op->getNumOperands() || llvm::count(types, tile_type(op)) != op->getNumOperands()) {
    return error_at(op) << "its region must take one " << tile_type(op) << " for each operand";
  }
  return success();
}

LogicalResult verify_addend(mlir::Operation* op, mlir::Value c, double beta) {
  if (static_cast<bool>(c) != (beta != 0)) return error_at(op) << "it must have a c exactly when beta is not 0";
  return success();
}

bool is_split_of_side(mlir::Value digits, int64_t side) {
  mlir::Operation* split = digits.getDefiningOp();
  // It may not have been verified yet.
  return mlir::isa_and_present<SplitOp, PrepareOp>(split) && split->hasAttr("side") &&
         is_count(split->getAttr("side"), side, side);
}

}  // namespace

bool is_real(mlir::Attribute attribute) {
  if (mlir::isa<mlir::FloatAttr>(attribute)) return std::isfinite(real_of(attribute));
  return is_count(attribute, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

LogicalResult verify_result_shape(mlir::Operation* op, llvm::ArrayRef<int64_t> shape) {
  const mlir::RankedTensorType declared = tensor_type(op->getResult(0));
  if (succeeded(mlir::verifyCompatibleShape(shape, declared.getShape()))) return success();
  return error_at(op) << "the result is declared as " << declared << ", but the operands give "
                      << declared.clone(shape);
}

LogicalResult verify_attributes(mlir::Operation* op) {
  for (const mlir::NamedAttribute attribute : op->getAttrs()) {
    const llvm::StringRef name = attribute.getName().getValue();
    if (!llvm::is_contained(op->getName().getAttributeNames(), attribute.getName()))
      return reject_unknown(op, name);
    const std::string demand = demand_on(name, attribute.getValue());
    if (!demand.empty()) return error_at(op) << name << " must be " << demand << ", not " << attribute.getValue();
  }
  return success();
}

LogicalResult verify_same_scheme(mlir::Operation* op) {
  mlir::Operation* stranger = nullptr;
  const auto compare = [&](mlir::Operation* other) {
    if (other->getAttr("scheme") && other->getAttr("scheme") != op->getAttr("scheme")) stranger = other;
  };
  for (const mlir::Value operand : op->getOperands()) {
    // The walk reaches into a kc.tile_terms.
    if (mlir::Operation* maker = operand.getDefiningOp()) maker->walk(compare);
  }
  if (stranger == nullptr) return success();
  return error_at(op) << "its scheme is not that of the " << stranger->getName().getStringRef() << " before it";
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the declaration is generated.
LogicalResult SchemeAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error, llvm::StringRef units,
                                 mlir::DenseI64ArrayAttr moduli, mlir::DenseI64ArrayAttr radices,
                                 int64_t digit_limit, llvm::StringRef accuracy, int64_t bits) {
  if (units != "int8" && units != "fp8")
    return error() << "units must be \"int8\" or \"fp8\", not \"" << units << '"';
  if (moduli.empty() || moduli.size() != radices.size())
    return error() << "a scheme needs moduli, and a radix for each";
  if (digit_limit < 1) return error() << "digit_limit must be positive, not " << digit_limit;
  if (accuracy == "bits" ? bits < kLeastBits || bits > kMostBits
                         : bits != 0 || !is_one_of(accuracy, kAccuracyWords)) {
    return error() << "accuracy = \"" << accuracy << "\" with bits = " << bits << " is no contract";
  }
  for (int64_t i = 0; i < moduli.size(); ++i) {
    if (moduli[i] < 2) return error() << "a modulus must be at least 2, not " << moduli[i];
    for (int64_t j = 0; j < i; ++j) {
      if (std::gcd(moduli[i], moduli[j]) != 1) {
        return error() << "the moduli " << moduli[j] << " and " << moduli[i] << " are not coprime";
      }
    }
  }
  return success();
}

LogicalResult GemmOp::verify() {
  return success(succeeded(verify_sizes(*this)) && succeeded(verify_elements(*this)) &&
                 succeeded(verify_contract(*this)));
}

LogicalResult verify_native(mlir::Operation* op, bool default_fp64, bool default_contract) {
  const auto is = [&](llvm::StringRef name, llvm::StringRef word) {
    return op->getAttr(name) && word_of(op->getAttr(name)) == word;
  };
  const mlir::Attribute bits = op->getAttr("bits");
  if (!is("fp64", "native") || (!bits && !is("accuracy", "exact"))) return success();
  const auto origin = [](bool is_default) { return is_default ? " (the default in use)" : ""; };
  const std::string asked = bits ? fmt::format("bits = {}", count_of(bits)) : "accuracy = \"exact\"";
  return error_at(op) << "fp64 = \"native\"" << origin(default_fp64) << " can't give " << asked
                      << origin(default_contract) << "; use fp64 = \"auto\", \"int8\" or \"fp8\"";
}

LogicalResult SelectOp::verifyRegions() {
  if (getBody()->empty() || !llvm::all_of(*getBody(), llvm::IsaPred<AlternativeOp>)) {
    return error_at(*this) << "its region must hold one or more kc.alternative ops, and nothing else";
  }
  return success();
}

LogicalResult AlternativeOp::verifyRegions() {
  for (const llvm::StringRef text : {getSeconds(), getWhen().value_or("1")}) {
    if (!parse_cost(text)) return error_at(*this) << "\"" << text << "\" is not a formula";
  }
  return verify_yield(*this, getParentOp().getResultTypes());
}

LogicalResult TileProductOp::verifyRegions() {
  return success(succeeded(verify_sizes(*this)) && succeeded(verify_tile_arguments(*this)) &&
                 succeeded(verify_yield(*this, tile_type(*this))));
}

LogicalResult TileKOp::verifyRegions() {
  return success(succeeded(verify_tile_arguments(*this)) && succeeded(verify_yield(*this, getType())));
}

LogicalResult SplitOp::verify() {
  if (getSide() > 1) return error_at(*this) << "side must be 0 or 1, not " << getSideAttr().getInt();
  const auto scales = mlir::dyn_cast<mlir::OpResult>(getScales());
  if (scales && mlir::isa<ScaleOp>(scales.getOwner()) && scales.getResultNumber() != getSide() + 1) {
    return error_at(*this) << "its scales are the other side's";
  }
  return success();
}

LogicalResult ProductOp::verify() {
  if (!is_split_of_side(getDigitsA(), 0) || !is_split_of_side(getDigitsB(), 1)) {
    return error_at(*this) << "its digits must come from a split of side 0, then one of side 1";
  }
  return success();
}

LogicalResult ReconstructOp::verify() { return verify_addend(*this, getC(), getBeta()); }

LogicalResult FallbackOp::verify() {
  auto reconstruct = getAccepted().getDefiningOp<ReconstructOp>();
  if (!reconstruct || getRejected().getDefiningOp() != reconstruct) {
    return error_at(*this) << "the accepted and the rejected entries must come from one kc.residue_reconstruct";
  }
  return verify_addend(*this, getC(), getBeta());
}

}  // namespace kernelc::ir
