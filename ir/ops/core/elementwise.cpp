// The element-wise ops of arith and math, and the kcl.elementwise that each becomes. Integer arithmetic that sizes
// and offsets are made of also stays as it is, for the host to work out.
#include "ir/ops/core/elementwise.hpp"

#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/external_models.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/host_arithmetic.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/elementwise.td.hpp"

namespace kernelc::ir {

const PlanOp kElementwise("elementwise", [](const LaunchView& launch) {
  constexpr double kInstructionsForEachByte = 0.7;
  const bool stores_at_indices = launch.text("formula").find("store_at") != std::string::npos;
  const Shape& range = stores_at_indices ? launch.input(0) : launch.outputs.at(0).shape;
  LaunchCost cost{.bytes = launch.bytes_within(range)};
  cost.arithmetic.add({kInstructionsForEachByte}, cost.bytes);
  return std::move(cost).with(launch.fused("formula"), range);
});

namespace {

using mlir::Operation;
using mlir::Value;
using plan::Expression;

void lower_on_host(Lowerer& lowerer, Operation* op) {
  Shape operands;
  for (const mlir::Value operand : op->getOperands()) operands.push_back(lowerer.integer(op, operand));
  if (!is_host_arithmetic(op)) throw Unsupported(located(op, kSizeRule));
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

// Any op for which is_element_op holds.
class ElementOp {
 public:
  explicit ElementOp(Operation* op) : op_(op) {}

  void sizes(SizeRules& rules) {
    if (!is_tensor(op_->getResult(0))) return;
    const Shape shape = rules.common_shape(op_->getOperands());
    for (const Value result : op_->getResults()) rules.result(result, shape);
  }

  plan::Attributes describe() {
    if (const auto fault = element_op_fault(op_)) throw Unsupported(located(op_, *fault));
    const std::string predicate = predicate_of(op_);
    return predicate.empty() ? plan::Attributes{} : plan::Attributes{{"predicate", predicate}};
  }

  // An op on numbers stays too, in case sizes need it.
  void to_fused(FusedRewriter& rewriter) {
    if (const auto fault = element_op_fault(op_)) return rewriter.fail(*fault);
    const auto type = mlir::dyn_cast<mlir::RankedTensorType>(op_->getResult(0).getType());
    FusedExpr expr;
    FusedOperands operands;
    if (type) operands.own = rewriter.sizes.values_for(type, rewriter.result_shape());
    std::vector<int> given;
    for (Value operand : op_->getOperands()) {
      if (!is_tensor(operand)) operand = rewriter.as_tensor(operand);
      if (type && tensor_type(operand).getRank() < type.getRank())
        operand = rewriter.sizes.broadcast(rewriter.builder, operand, type, rewriter.result_shape());
      given.push_back(operands.load(expr, operand));
    }
    llvm::SmallVector<mlir::Type> types;
    for (const auto [result, value] : llvm::zip(op_->getResults(), add_element_op(expr, op_, given))) {
      expr.store(static_cast<int>(types.size()), value);
      types.push_back(type ? result.getType() : rank_0_type(result));
    }
    auto made = ElementwiseOp::create(rewriter.builder, op_->getLoc(), types, operands.all(), expr.text());
    for (auto [result, replacement] : llvm::zip(op_->getResults(), made.getResults())) {
      rewriter.sizes.of(replacement);
      if (type) {
        result.replaceAllUsesWith(replacement);
      } else {
        rewriter.set_tensor(result, replacement);
      }
    }
  }

  void lower(Lowerer& lowerer) { lower_on_host(lowerer, op_); }

 private:
  Operation* op_;
};

void attach_element_models(mlir::MLIRContext& context) {
  for (const mlir::RegisteredOperationName name : context.getRegisteredOperations()) {
    const llvm::StringRef dialect = name.getDialectNamespace();
    const bool is_arithmetic = (dialect == "arith" || dialect == "math") && name.getStringRef() != "arith.constant";
    if (is_arithmetic || name.getStringRef() == "tensor.bitcast") attach_models_to<ElementOp>(name);
  }
}

const Registration<ModelLoader> kElementModels(attach_element_models);

}  // namespace

void ElementwiseOp::sizes(SizeRules& rules) {
  rules.range(rules.from_operands(tensor_type(getOutputs().front()), FusedValues(*this).own_inputs));
}

void ElementwiseOp::lower(Lowerer& lowerer) { launch_fused(lowerer, *this, kElementwise, {}, {}); }

}  // namespace kernelc::ir
