// Lowers constants, checks, and the integer arithmetic that sizes and offsets are made of. All other work on
// numbers has become fused expressions by now.
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/lowering/host_arithmetic.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/tensor_ops.hpp"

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
    throw ir::Unsupported(located(op, "its value must be a number, or dense<...> of integers or floats"));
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
    const bool is_predicate = result.getType().isInteger(1);
    lowerer.bind_integer(result, whole(is_predicate ? int64_t{ir::flag_of(integer)} : ir::count_of(integer)));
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

void emit_integer(Lowerer& lowerer, Operation* op) {
  Shape operands;
  for (const mlir::Value operand : op->getOperands()) operands.push_back(lowerer.integer(op, operand));
  if (!ir::is_host_arithmetic(op)) throw ir::Unsupported(located(op, kSizeRule));
  if (is_division(op)) {
    lowerer.require(op, {whole(1),
                         combine(Expression::Kind::kMinUnsigned, operands[1], whole(1)),
                         fmt::format("{}: its divisor is {{right}}", op->getName().getStringRef().str()),
                         {},
                         Relation::kAtMost});
  }
  const Expression result = host_arithmetic(op, operands);
  const std::optional<Expression> plain = lowerer.forbids_wrapping ? without_wrapping(op, operands) : std::nullopt;
  if (plain) {
    lowerer.require(op,
                    {*plain, result,
                     fmt::format("{}: {{left}} wraps around to {{right}}, so a result can't be written in place",
                                 op->getName().getStringRef().str())});
  }
  lowerer.bind_integer(op->getResult(0), plain.value_or(result));
}

plan::Attributes describe_element_op(Operation* op) {
  if (const auto fault = ir::element_op_fault(op)) throw ir::Unsupported(located(op, *fault));
  const std::string predicate = ir::predicate_of(op);
  return predicate.empty() ? plan::Attributes{} : plan::Attributes{{"predicate", predicate}};
}

void emit_dim(Lowerer& lowerer, Operation* op) {
  const auto axis = static_cast<size_t>(lowerer.integer(op, op->getOperand(1)).integer);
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
    throw ir::Unsupported(fmt::format("{}: {}", place_of(op->getLoc()), kSizeRule));
  throw ir::Unsupported(located(op, kSizeRule));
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
