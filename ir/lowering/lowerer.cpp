// What lowerings share, and the walk over a block's ops.
#include <fmt/format.h>
#include <llvm/Support/Path.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/loop_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using plan::Expression;
using plan::ValueId;

std::string format_place(mlir::Location location, bool with_folder) {
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return "<unknown>";
  const llvm::StringRef file = place.getFilename();
  return fmt::format("{}:{}:{}", (with_folder ? file : llvm::sys::path::filename(file)).str(), place.getLine(),
                     place.getColumn());
}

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

}  // namespace

std::string place_of(mlir::Location location) { return format_place(location, true); }
std::string short_place_of(Operation* op) { return format_place(op->getLoc(), false); }

std::string located(Operation* op, std::string_view message) {
  return fmt::format("{}: {}: {}", place_of(op->getLoc()), op->getName().getStringRef().str(), message);
}

const Lowering* find_lowering(Operation* op) {
  const llvm::StringRef name =
      ir::is_element_op(op) ? llvm::StringRef(kAnyElementOp) : op->getName().getStringRef();
  for (const std::span<const Lowering> family : {
           expert_lowerings(),
           expr_lowerings(),
           gemm_lowerings(),
           loop_lowerings(),
           scalar_lowerings(),
           scaled_lowerings(),
           select_lowerings(),
           solver_lowerings(),
           sparse_lowerings(),
           view_lowerings(),
       }) {
    const auto found = std::ranges::find(family, name, &Lowering::op);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

bool may_overwrite(mlir::OpResult result, mlir::Value operand) {
  Operation* op = result.getOwner();
  if (ir::is_fused(op) && may_store_over(result, operand)) return true;
  const auto rule = find_lowering(op)->may_overwrite;
  return rule != nullptr && rule(op, operand);
}

std::vector<ValueId> Lowerer::ids(mlir::ValueRange values) const {
  std::vector<ValueId> all;
  for (const mlir::Value value : values) all.push_back(id(value));
  return all;
}

ValueId Lowerer::declare(mlir::Value value, Shape shape) {
  if (!has_id(value)) {
    const plan::Type type = ir::plan_type_of(value.getType()).value_or(plan::Type{KC_OPERAND_OPAQUE});
    bind(value, builder.declare(type, std::move(shape)));
  } else if (shapeless_.erase(id(value))) {
    builder.set_shape(id(value), std::move(shape));
  }
  return id(value);
}

ValueId Lowerer::reserve(mlir::Value value) {
  if (!has_id(value)) shapeless_.insert(declare(value, Shape(ir::tensor_type(value).getRank())));
  return id(value);
}

Expression Lowerer::integer(Operation* user, mlir::OpFoldResult value) const {
  if (const auto written = mlir::dyn_cast<mlir::Attribute>(value)) return ir::whole(ir::count_of(written));
  const auto found = integers_.find(mlir::cast<mlir::Value>(value));
  if (found != integers_.end()) return found->second;
  throw ir::Unsupported(located(user, kSizeRule));
}

Shape Lowerer::shape_from(Operation* user, mlir::ShapedType type, mlir::ValueRange sizes) const {
  Shape shape;
  auto next = sizes.begin();
  for (const int64_t size : type.getShape())
    shape.push_back(mlir::ShapedType::isDynamic(size) ? integer(user, *next++) : ir::whole(size));
  return shape;
}

void Lowerer::require(Operation* op, plan::Require require) {
  using enum plan::Require::Relation;
  if (require.left == require.right || (require.relation == kEqualOrOne && ir::is_one(require.left))) return;
  if (ir::is_constant(require.left) && ir::is_constant(require.right)) {
    if (const auto fault = ir::fault_in_constants(require))
      throw ir::InvalidProgram(fmt::format("{}: {}", place_of(op->getLoc()), *fault));
    return;
  }
  if (require.relation == kEqual && !equal_sizes_.join(require.left, require.right)) return;
  require.message = fmt::format("{}: {}", short_place_of(op), require.message);
  builder.require(std::move(require));
}

Shape Lowerer::as_declared(Operation* op, Shape shape) {
  for (const auto [axis, size] : llvm::enumerate(ir::tensor_type(op->getResult(0)).getShape())) {
    if (mlir::ShapedType::isDynamic(size)) continue;
    require(op, {shape[axis], ir::whole(size),
                 op->getName().getStringRef().str() + ": " + ir::declared_size_rule(axis)});
    shape[axis] = ir::whole(size);
  }
  return shape;
}

void Lowerer::on_behalf_of(Operation* op, const std::function<void()>& write) {
  const ir::CpuFallback* cpu_fallback = ir::cpu_fallback_of(op);
  builder.with_cpu_fallback(cpu_fallback != nullptr ? std::optional(cpu_fallback->reason) : std::nullopt, write);
}

void Lowerer::lower_op(Operation* op) {
  const Lowering* lowering = find_lowering(op);
  if (lowering == nullptr || lowering->emit == nullptr)
    throw ir::Unsupported(located(op, "this op is not supported here"));
  if (lowering->shape != nullptr && ir::is_fused(op)) {
    declare_fused_results(*this, op, lowering->shape(*this, op));
  } else if (lowering->shape != nullptr) {
    declare(op->getResult(0), lowering->shape(*this, op));
  }
  on_behalf_of(op, [&] { lowering->emit(*this, op); });
  for (const mlir::OpResult result : op->getResults()) {
    const bool may_be_in_place = lowering->may_overwrite != nullptr || ir::is_fused(op);
    if (may_be_in_place) builder.set_operands(id(result), operands_of(*this, result));
  }
}

void Lowerer::lower_block(mlir::Block& block) {
  for (Operation& op : block.without_terminator()) {
    if (mlir::isa<mlir::func::FuncOp, ir::LoopOp, ir::BranchOp>(block.getParentOp())) counters_.reset();
    lower_op(&op);
  }
}

plan::Steps Lowerer::lower_region(Operation* op, ValueId destination) {
  bind(ir::yielded_by(op).front(), destination);
  return builder.collect([&] { lower_block(op->getRegion(0).front()); });
}

plan::Steps Lowerer::scope(const std::function<void()>& write) {
  ir::EqualSizes outer = equal_sizes_;
  plan::Steps steps = builder.scope(write);
  equal_sizes_ = std::move(outer);
  return steps;
}

int32_t Lowerer::counters() {
  if (!counters_) counters_ = builder.add_counter_set();
  return *counters_;
}

}  // namespace kernelc::codegen
