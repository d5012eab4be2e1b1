// What lowerings share, and the walk over a block's ops.
#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/control/loops.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using plan::Expression;
using plan::ValueId;

// What the op and its regions read from outside. A tensor may be there several times.
std::vector<BuilderState::Operand> operands_of(const Lowerer& lowerer, mlir::OpResult result) {
  Operation* op = result.getOwner();
  std::vector<BuilderState::Operand> operands;
  op->walk([&](Operation* user) {
    for (mlir::Value operand : user->getOperands()) {
      if (lowerer.has_id(operand) && !op->isAncestor(operand.getParentBlock()->getParentOp()))
        operands.push_back({lowerer.id(operand), may_overwrite(result, operand)});
    }
  });
  return operands;
}

class LoweredSizes : public SizeSource {
 public:
  LoweredSizes(Lowerer& lowerer, Operation* op) : lowerer_(lowerer), op_(op) {}

  Shape of(mlir::Value tensor) override { return lowerer_.sizes_of(tensor); }
  Expression of_integer(mlir::Value integer) override { return lowerer_.integer(op_, integer); }

 private:
  Lowerer& lowerer_;
  Operation* op_;
};

plan::Require::Shown shown_for(Lowerer& lowerer, const Size& size) {
  if (!is_sparse(size.tensor)) return {size.role, lowerer.id(size.tensor)};
  const bool is_heads = size.axis == 2 && dense_type(size.tensor).getRank() == 3;
  if (is_heads) return {"the tensor of its values", sparse_values(lowerer, size.tensor)};
  return {size.role, lowerer.id(pattern_of(size.tensor))};
}

// A fault that doesn't hold the two sizes is followed by the shapes of the tensors that have them.
plan::Require step_for(Lowerer& lowerer, Operation* op, const SizeRules& rules, const SizeRule& rule) {
  plan::Require step{
      rule.left.value, rule.right.value, fmt::format("{}: {}", source_name(op), rule.fault), {}, rule.relation};
  if (rule.fault_has_sizes()) return step;
  std::vector<Size> shown = rules.shown();
  for (const Size& size : {rule.left, rule.right}) {
    const auto is_same = [&](const Size& other) {
      return other.tensor == size.tensor && std::string_view(other.role) == size.role;
    };
    if (!size.tensor || llvm::any_of(shown, is_same)) continue;
    if (size.tensor.getDefiningOp() == op) {
      step.message += fmt::format(" (it declares {})", size.value.integer);
    } else {
      shown.push_back(size);
    }
  }
  for (const Size& size : shown) step.shown.push_back(shown_for(lowerer, size));
  return step;
}

// A sparse result is the tensor of its values: [entries] or [entries, heads].
void declare_sparse_result(Lowerer& lowerer, mlir::Value result, const Shape& sizes) {
  Shape shape{sizes.back()};
  shape.insert(shape.end(), sizes.begin() + 2, sizes.end() - 1);
  lowerer.bind(result, lowerer.builder.declare({KC_OPERAND_TENSOR, element_of(result)}, std::move(shape)));
}

}  // namespace

std::string located(Operation* op, std::string_view message) {
  return fmt::format("{}: {}: {}", place_of(op->getLoc()), ir::written_name(op).str(), message);
}

bool may_overwrite(mlir::OpResult result, mlir::Value operand) {
  Operation* op = result.getOwner();
  if (is_fused(op) && may_store_over(result, operand)) return true;
  auto in_place = mlir::dyn_cast<InPlaceOp>(op);
  return in_place && in_place.may_overwrite(operand);
}

std::vector<ValueId> Lowerer::ids(mlir::ValueRange values) const {
  std::vector<ValueId> all;
  for (const mlir::Value value : values) all.push_back(id(value));
  return all;
}

// The plan value of a sparse argument is its pattern, whose shape is [rows, columns, entries].
Shape Lowerer::sizes_of(mlir::Value value) {
  if (!is_sparse(value)) return shape(value);
  Shape sizes = shape(pattern_of(value));
  if (dense_type(value).getRank() == 3)
    sizes.insert(sizes.begin() + 2, builder.shape(sparse_values(*this, value)).at(1));
  return sizes;
}

ValueId Lowerer::declare(mlir::Value value, Shape shape) {
  if (!has_id(value)) {
    const plan::Type type = plan_type_of(value.getType()).value_or(plan::Type{KC_OPERAND_OPAQUE});
    bind(value, builder.declare(type, std::move(shape)));
  } else if (shapeless_.erase(id(value))) {
    builder.set_shape(id(value), std::move(shape));
  }
  return id(value);
}

ValueId Lowerer::reserve(mlir::Value value) {
  if (!has_id(value)) shapeless_.insert(declare(value, Shape(tensor_type(value).getRank())));
  return id(value);
}

Expression Lowerer::integer(Operation* user, mlir::OpFoldResult value) const {
  if (const auto written = mlir::dyn_cast<mlir::Attribute>(value)) return whole(count_of(written));
  const auto found = integers_.find(mlir::cast<mlir::Value>(value));
  if (found != integers_.end()) return found->second;
  throw Unsupported(located(user, kSizeRule));
}

Shape Lowerer::shape_from(Operation* user, mlir::ShapedType type, mlir::ValueRange sizes) const {
  Shape shape;
  auto next = sizes.begin();
  for (const int64_t size : type.getShape())
    shape.push_back(mlir::ShapedType::isDynamic(size) ? integer(user, *next++) : whole(size));
  return shape;
}

void Lowerer::require(Operation* op, plan::Require require) {
  using enum plan::Require::Relation;
  if (require.left == require.right || (require.relation == kEqualOrOne && is_one(require.left))) return;
  if (is_constant(require.left) && is_constant(require.right)) {
    if (const auto fault = fault_in_constants(require))
      throw InvalidProgram(fmt::format("{}: {}", place_of(op->getLoc()), *fault));
    return;
  }
  if (require.relation == kEqual && !equal_sizes_.join(require.left, require.right)) return;
  require.message = fmt::format("{}: {}", short_place_of(op), require.message);
  builder.require(std::move(require));
}

void Lowerer::apply_sizes(Operation* op) {
  LoweredSizes source(*this, op);
  const SizeRules rules(op, source);
  for (const SizeRule& rule : rules.all()) {
    if (rule.result || !op->hasTrait<SizesRequiredByPass>()) require(op, step_for(*this, op, rules, rule));
  }
  if (is_fused(op)) return declare_fused_results(*this, op, rules.epilogue_range(), rules.prologue_range());
  for (const mlir::Value result : op->getResults()) {
    const Shape* shape = rules.shape_of(result);
    if (shape == nullptr) continue;
    if (mlir::isa<ViewOp>(op) || op->hasTrait<BindsResults>()) {
      result_shapes_[result] = *shape;
    } else if (is_sparse(result)) {
      declare_sparse_result(*this, result, *shape);
    } else {
      declare(result, *shape);
    }
  }
}

void Lowerer::on_behalf_of(Operation* op, const std::function<void()>& write) {
  const CpuFallback* cpu_fallback = cpu_fallback_of(op);
  builder.with_cpu_fallback(cpu_fallback != nullptr ? std::optional(cpu_fallback->reason) : std::nullopt, write);
}

void Lowerer::lower_op(Operation* op) {
  auto lowerable = mlir::dyn_cast<LowerableOp>(op);
  if (!lowerable) throw Unsupported(located(op, "this op is not supported here"));
  if (mlir::isa<SizedOp>(op) && op->getNumRegions() == 0) apply_sizes(op);
  on_behalf_of(op, [&] { lowerable.lower(*this); });
  if (!mlir::isa<InPlaceOp>(op) && !is_fused(op)) return;
  for (const mlir::OpResult result : op->getResults()) builder.set_operands(id(result), operands_of(*this, result));
}

void Lowerer::lower_block(mlir::Block& block) {
  for (Operation& op : block.without_terminator()) {
    if (mlir::isa<mlir::func::FuncOp>(block.getParentOp()) || is_control(block.getParentOp())) counters_.reset();
    lower_op(&op);
  }
}

plan::Steps Lowerer::lower_region(Operation* op, ValueId destination) {
  bind(yielded_by(op).front(), destination);
  return builder.collect([&] { lower_block(op->getRegion(0).front()); });
}

plan::Steps Lowerer::scope(const std::function<void()>& write) {
  EqualSizes outer = equal_sizes_;
  plan::Steps steps = builder.scope(write);
  equal_sizes_ = std::move(outer);
  return steps;
}

int32_t Lowerer::counters() {
  if (!counters_) counters_ = builder.add_counter_set();
  return *counters_;
}

}  // namespace kernelc::ir
