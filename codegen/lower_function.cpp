// Lowers a function: its signature, and the way in which each result reaches the caller's memory.
#include "codegen/lower_function.hpp"

#include <fmt/format.h>

#include "codegen/memory/copy_elision.hpp"
#include "codegen/memory/finish.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::codegen {
namespace {

using ir::add_sparse_argument;
using ir::BuilderState;
using ir::FunctionBuilder;
using ir::Lowerer;
using ir::short_place_of;
using ir::sparse_values;
using plan::ValueId;

std::vector<int64_t> declared_sizes(mlir::Type type) {
  std::vector<int64_t> sizes;
  if (const auto sparse = mlir::dyn_cast<ir::SparseType>(type)) type = sparse.getDense();
  if (const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) sizes = tensor.getShape();
  std::ranges::replace(sizes, mlir::ShapedType::kDynamic, plan::kDynamic);
  return sizes;
}

class FunctionLowering {
 public:
  FunctionLowering(mlir::func::FuncOp function, bool forbids_wrapping)
      : function_(function), return_(&function.front().back()) {
    lowerer_.forbids_wrapping = forbids_wrapping;
    builder_.scope_pass = elide_copies;
  }

  // Returns whether each result that updates a part of its argument leaves the rest where it is.
  bool lower() {
    builder_.function().name = function_.getName().str();
    for (const mlir::BlockArgument argument : function_.getArguments()) add_argument(argument);
    lowerer_.lower_block(function_.front());
    for (unsigned i = 0; i < function_.getNumResults(); ++i) add_result(i);
    copy_results();
    state_ = &builder_.close();
    elide_copies(*state_, state_->function.steps);
    for (const auto [result, returned] : llvm::zip(results(), return_->getOperands())) {
      if (result.alias) note_if_copied(*state_, result, returned);
    }
    return copied_.empty();
  }

  plan::Function finish(std::vector<plan::Op>& ops, bool may_merge) && {
    for (const auto& [op, remark] : copied_) mlir::emitRemark(op->getLoc(), remark);
    return finish_function(std::move(*state_), ops, may_merge);
  }

 private:
  const std::vector<plan::Parameter>& results() { return builder_.function().results; }
  const plan::Parameter& argument_under(const plan::Parameter& result) {
    return builder_.function().arguments[result.alias.value()];
  }

  void add_argument(mlir::BlockArgument argument) {
    const std::string name = ir::string_of(function_.getArgAttr(argument.getArgNumber(), ir::kNameAttribute)).str();
    const mlir::Type type = argument.getType();
    if (ir::is_sparse(argument)) return add_sparse_argument(lowerer_, argument, name, declared_sizes(type));
    lowerer_.bind(argument, builder_.add_argument(name, ir::plan_type_of(type).value(), declared_sizes(type)));
    if (type.isIntOrIndex()) lowerer_.bind_integer(argument, plan::scalar(lowerer_.id(argument)));
  }

  ValueId tensor_of(mlir::Value returned) {
    return ir::is_sparse(returned) ? sparse_values(lowerer_, returned) : lowerer_.id(returned);
  }

  void add_result(unsigned index) {
    const mlir::Value returned = return_->getOperand(index);
    plan::Parameter result{.name = ir::string_of(function_.getResultAttr(index, ir::kNameAttribute)).str(),
                           .value = builder_.declare_like(tensor_of(returned)),
                           .shape = declared_sizes(function_.getResultTypes()[index])};
    if (ir::is_sparse(returned)) {
      const auto pattern = mlir::dyn_cast<mlir::BlockArgument>(ir::pattern_of(returned));
      if (!pattern) {
        throw ir::Unsupported(
            ir::located(return_, "a sparse result must have an argument's pattern; return its values instead"));
      }
      result.pattern = pattern.getArgNumber();
    }
    if (const auto alias = function_.getResultAttr(index, ir::kAliasAttribute)) {
      result.alias = ir::count_of(alias);
      const plan::Parameter& argument = argument_under(result);
      for (const auto [axis, size] : llvm::enumerate(builder_.shape(result.value))) {
        lowerer_.require(return_,
                         {size, builder_.shape(argument.value)[axis],
                          fmt::format("{} can't be written over {}, as their sizes along axis {} are {{left}} "
                                      "and {{right}}",
                                      result.name, argument.name, axis)});
      }
    }
    builder_.add_result(std::move(result));
  }

  // Copies into aliased arguments come last, and none of them may read what another overwrites.
  void copy_results() {
    const std::string place = short_place_of(return_);
    std::vector<std::pair<ValueId, ValueId>> in_place;
    for (const auto [result, returned] : llvm::zip(results(), return_->getOperands())) {
      const ValueId source = tensor_of(returned);
      if (!result.alias) {
        builder_.copy(source, result.value, place);
      } else if (source != argument_under(result).value) {
        in_place.emplace_back(source, result.value);
      }
    }
    for (auto& [source, result] : in_place) {
      const ValueId memory = builder_.owner(source);
      if (llvm::any_of(in_place, [&](const auto& copy) { return builder_.owner(copy.second) == memory; }))
        source = builder_.copy(source, builder_.declare_like(source), place);
    }
    for (const auto& [source, result] : in_place) builder_.copy(source, result, place);
  }

  // A result that is its argument with some slices replaced should not cost a copy of the rest.
  void note_if_copied(const BuilderState& state, const plan::Parameter& result, mlir::Value value) {
    const plan::Parameter& argument = argument_under(result);
    mlir::Operation* stray = nullptr;
    while (const mlir::Value earlier = ir::memory_source_through_control(value)) {
      if (!ir::is_view(value.getDefiningOp()) && state.owner(lowerer_.id(value)) != argument.value)
        stray = stray == nullptr ? value.getDefiningOp() : stray;
      value = earlier;
    }
    const bool is_rejoined = ir::keeps_a_piece(lowerer_, state, value, argument.value);
    if (is_rejoined && stray == nullptr && state.owner(lowerer_.id(value)) != argument.value)
      stray = value.getDefiningOp();
    if (stray == nullptr || (!is_rejoined && lowerer_.id(value) != argument.value)) return;
    const std::string& obstacle = state.values[state.owner(lowerer_.id(stray->getResult(0)))].obstacle;
    const std::string reason = obstacle.empty() ? "the views between them don't keep each element in its place"
                                                : fmt::format("what it overwrites is still needed at {}", obstacle);
    copied_.emplace_back(stray,
                         fmt::format("{}: {} is made in the workspace and then copied over {}, since {}",
                                     stray->getName().getStringRef().str(), result.name, argument.name, reason));
  }

  mlir::func::FuncOp function_;
  mlir::Operation* return_;
  Lowerer lowerer_;
  FunctionBuilder& builder_ = lowerer_.builder;
  BuilderState* state_ = nullptr;
  std::vector<std::pair<mlir::Operation*, std::string>> copied_;  // each with a remark that says why
};

}  // namespace

plan::Function lower_function(mlir::func::FuncOp function, std::vector<plan::Op>& ops, bool may_merge) {
  FunctionLowering plain(function, /*forbids_wrapping=*/false);
  if (!plain.lower()) {
    // Slices at i32 offsets such as n and n + 1 are seen to lie side by side only if the sum can't wrap around.
    FunctionLowering checked(function, /*forbids_wrapping=*/true);
    if (checked.lower()) return std::move(checked).finish(ops, may_merge);
  }
  return std::move(plain).finish(ops, may_merge);
}

}  // namespace kernelc::codegen
