// Lowers constants, checks, and the integer arithmetic that sizes and offsets are made of. All other work on
// numbers has become formulas by now.
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "codegen/lowering.hpp"
#include "ir/element_ops.hpp"
#include "ir/signature.hpp"
#include "ir/tensor_ops.hpp"

namespace kernelc::codegen {
namespace {

using ir::whole;
using mlir::Operation;
using plan::Expression;
using Relation = plan::Require::Relation;

// ---- Constants ----

// One for each element, or one in all for a number or a splat.
std::vector<int64_t> bits_of(Operation* op) {
  const mlir::Attribute value = mlir::cast<mlir::arith::ConstantOp>(op).getValue();
  const auto bits_of_number = [](mlir::Attribute number) {
    const auto real = mlir::dyn_cast<mlir::FloatAttr>(number);
    const llvm::APInt bits =
        real ? real.getValue().bitcastToAPInt() : mlir::cast<mlir::IntegerAttr>(number).getValue();
    return static_cast<int64_t>(bits.getLimitedValue());
  };
  if (mlir::isa<mlir::FloatAttr, mlir::IntegerAttr>(value)) return {bits_of_number(value)};
  const auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(value);
  if (!dense || !dense.getElementType().isIntOrFloat())
    throw Error(KC_ERROR_UNSUPPORTED,
                located(op, "its value must be a number, or dense<...> of integers or floats"));
  if (dense.isSplat()) return {bits_of_number(dense.getSplatValue<mlir::Attribute>())};
  std::vector<int64_t> bits;
  for (const mlir::Attribute number : dense.getValues<mlir::Attribute>()) bits.push_back(bits_of_number(number));
  return bits;
}

void emit_constant(Lowerer& lowerer, Operation* op) {
  const mlir::Value result = op->getResult(0);
  if (!ir::is_tensor(result)) {
    const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(op->getAttr("value"));
    if (!integer) return;
    const bool is_truth = result.getType().isInteger(1);
    lowerer.bind_integer(result, whole(is_truth ? int64_t{ir::flag_of(integer)} : ir::count_of(integer)));
    return;
  }
  const mlir::RankedTensorType type = ir::tensor_type(result);
  std::vector<int64_t> bits = bits_of(op);
  const bool is_splat = bits.size() == 1 && type.getRank() > 0;
  const plan::ValueId constant = lowerer.builder.add_constant(
      ir::element_of(result), is_splat ? std::vector<int64_t>{} : type.getShape().vec(), std::move(bits));
  lowerer.bind(result, is_splat ? lowerer.builder.broadcast(constant, lowerer.shape_from(op, type, {})) : constant);
}

plan::Attributes describe_constant(Operation* op) { return {{"bits", bits_of(op)}}; }

// ---- Integers ----

void require_at_most(Lowerer& lowerer, Operation* op, const Expression& left, const Expression& right,
                     std::string_view fault) {
  const std::string message = fmt::format("{}: {}", op->getName().getStringRef().str(), fault);
  lowerer.require(op, {left, right, message, {}, Relation::kAtMost});
}

std::optional<Expression> divide(Lowerer& lowerer, Operation* op, const Expression& x, const Expression& y) {
  const llvm::StringRef name = op->getName().stripDialect();
  if (!name.contains("div") && !name.starts_with("rem")) return std::nullopt;
  require_at_most(lowerer, op, whole(1), y, "the divisor of a size must be positive, not {right}");
  if (name.starts_with("floor")) return floor_divide(x, y);
  if (name.starts_with("ceil")) return divide_up(x, y);
  const Expression truncated = floor_divide(max(x, whole(0)), y) - floor_divide(max(whole(0) - x, whole(0)), y);
  return name.starts_with("rem") ? x - truncated * y : truncated;
}

// Truths are 0 or 1.
Expression compare(llvm::StringRef predicate, const Expression& x, const Expression& y) {
  const auto is_positive = [](const Expression& number) { return min(max(number, whole(0)), whole(1)); };
  if (predicate == "slt") return is_positive(y - x);
  if (predicate == "sgt") return is_positive(x - y);
  if (predicate == "sle") return is_positive(y - x + whole(1));
  if (predicate == "sge") return is_positive(x - y + whole(1));
  const Expression differs = min(max(x - y, y - x), whole(1));
  return predicate == "ne" ? differs : whole(1) - differs;
}

std::optional<Expression> calculate(Lowerer& lowerer, Operation* op, const Shape& x) {
  const llvm::StringRef name = op->getName().stripDialect();
  if (name == "cmpi") return compare(ir::predicate_of(op), x[0], x[1]);
  if (name == "andi") return min(x[0], x[1]);
  if (name == "ori") return max(x[0], x[1]);
  if (name == "xori") return compare("ne", x[0], x[1]);
  if (name == "select") return x[0] * x[1] + (whole(1) - x[0]) * x[2];
  if (name.ends_with("ui")) {
    for (const Expression& operand : x)
      require_at_most(lowerer, op, whole(0), operand, "an unsigned size can't be {right}");
  }
  if (name.starts_with("index_cast") || name.starts_with("ext") || name == "trunci") return x[0];
  if (name == "addi") return x[0] + x[1];
  if (name == "subi") return x[0] - x[1];
  if (name == "muli") return ir::product(x);
  if (name == "maxsi" || name == "maxui") return max(x[0], x[1]);
  if (name == "minsi" || name == "minui") return min(x[0], x[1]);
  return x.size() == 2 ? divide(lowerer, op, x[0], x[1]) : std::nullopt;
}

void emit_integer(Lowerer& lowerer, Operation* op) {
  const mlir::Type type = op->getResult(0).getType();
  Shape operands;
  for (const mlir::Value operand : op->getOperands()) operands.push_back(lowerer.integer(op, operand));
  const std::optional<Expression> result =
      ir::is_host_arithmetic(op) ? calculate(lowerer, op, operands) : std::nullopt;
  if (!result) throw Error(KC_ERROR_UNSUPPORTED, located(op, kSizeRule));
  limit_terms(op, *result);
  if (type.isInteger(32)) {
    require_at_most(lowerer, op, *result, whole(INT32_MAX), "{left} does not fit in i32");
    require_at_most(lowerer, op, whole(INT32_MIN), *result, "{right} does not fit in i32");
  }
  lowerer.bind_integer(op->getResult(0), *result);
}

plan::Attributes describe_element_op(Operation* op) {
  if (const auto fault = ir::element_op_fault(op)) throw Error(KC_ERROR_UNSUPPORTED, located(op, *fault));
  const std::string predicate = ir::predicate_of(op);
  return predicate.empty() ? plan::Attributes{} : plan::Attributes{{"predicate", predicate}};
}

void emit_dim(Lowerer& lowerer, Operation* op) {
  const auto axis = static_cast<size_t>(lowerer.integer(op, op->getOperand(1)).constant);
  lowerer.bind_integer(op->getResult(0), lowerer.shape(op->getOperand(0)).at(axis));
}

void emit_require(Lowerer& lowerer, Operation* op) {
  auto require = mlir::cast<ir::RequireOp>(op);
  const auto relation = llvm::find(ir::kRelationWords, std::string_view(require.getRelation()));
  lowerer.require(op, {lowerer.integer(op, require.getLeft()),
                       lowerer.integer(op, require.getRight()),
                       require.getMessage().str(),
                       {},
                       static_cast<Relation>(relation - ir::kRelationWords.begin())});
}

[[noreturn]] void refuse_as_size(Lowerer& /*lowerer*/, Operation* op) {
  // A number that a loop or a branch carries is read by a tensor.extract that the user did not write.
  if (op->getLoc() == op->getOperand(0).getLoc())
    throw Error(KC_ERROR_UNSUPPORTED, fmt::format("{}: {}", place_of(op->getLoc()), kSizeRule));
  throw Error(KC_ERROR_UNSUPPORTED, located(op, kSizeRule));
}

constexpr auto kScalarLowerings = std::to_array<Lowering>({
    {kAnyElementOp, emit_integer, nullptr, nullptr, describe_element_op},
    {"arith.constant", emit_constant, nullptr, nullptr, describe_constant},
    {"kc.require", emit_require},
    {"tensor.dim", emit_dim, nullptr, nullptr, no_attributes},
    {"tensor.empty", nullptr, nullptr, nullptr, no_attributes},
    {"tensor.extract", refuse_as_size, nullptr, nullptr, no_attributes},
    {"tensor.from_elements", nullptr, nullptr, nullptr, no_attributes},
    {"tensor.splat", nullptr, nullptr, nullptr, no_attributes},
});

}  // namespace

std::span<const Lowering> scalar_lowerings() { return kScalarLowerings; }

}  // namespace kernelc::codegen
