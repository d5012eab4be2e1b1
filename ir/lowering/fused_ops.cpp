// What the lowerings of all ops with fused expressions share.
#include <fmt/format.h>
#include <numeric>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/lowering/scaled_output.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using plan::ValueId;

// Gives what fused expressions load and store their places in a launch.
class OperandWriter {
 public:
  OperandWriter(Lowerer& lowerer, Operation* op, plan::Launch& launch, int32_t rank)
      : lowerer_(lowerer), op_(op), launch_(launch), rank_(rank) {}

  void add_input(mlir::Value value) {
    if (lowerer_.has_id(value)) {
      sources_.push_back({"load", KC_ELEMENT_NONE, {}, std::to_string(launch_.inputs.size())});
      launch_.inputs.push_back(raised(value));
    } else {
      sources_.push_back({"parameter", KC_ELEMENT_NONE, {}, std::to_string(launch_.parameters.size())});
      launch_.parameters.push_back(lowerer_.integer(op_, value));
    }
  }

  void add_indexed(mlir::ValueRange tensors) {
    first_indexed_ = static_cast<int>(launch_.inputs.size());
    for (const mlir::Value tensor : tensors) launch_.inputs.push_back(lowerer_.id(tensor));
  }

  void add_outputs(mlir::ValueRange values) {
    first_output_ = static_cast<int>(launch_.outputs.size());
    for (const mlir::Value value : values) launch_.outputs.push_back(raised(value));
  }

  // Its stores are the outputs that were added last.
  std::string text_of(llvm::StringRef name, const FusedExpr& expr) const {
    const FusedExpr checked = expr.with_numbered_checks(launch_.bad_index);
    FusedExpr placed = checked.rewritten([&](FusedExpr& changed, FusedExpr::Instruction each) {
      // The axes that the range gets in front shift its own.
      if (each.opcode == "index" && rank_ > range_rank(op_, name))
        each.literal = std::to_string(each.slot() + rank_ - range_rank(op_, name));
      if (each.opcode == "load_at") each.literal = std::to_string(first_indexed_ + each.slot());
      if (each.opcode != "load") return changed.add(each);
      FusedExpr::Instruction source = sources_[each.slot()];
      source.type = each.type;
      return changed.add(source);
    });
    for (const auto& [output, value] : std::exchange(placed.stores, {}))
      placed.store(first_output_ + output, value);
    return placed.text();
  }

 private:
  ValueId raised(mlir::Value value) {
    const plan::Type type = lowerer_.builder.type(lowerer_.id(value));
    if (type.kind != KC_OPERAND_TENSOR || type.rank >= rank_) return lowerer_.id(value);
    std::vector<int32_t> axes(rank_, plan::kNoAxis);
    std::iota(axes.end() - type.rank, axes.end(), 0);
    return lowerer_.builder.view(lowerer_.id(value), std::move(axes));
  }

  Lowerer& lowerer_;
  Operation* op_;
  plan::Launch& launch_;
  int32_t rank_;
  std::vector<FusedExpr::Instruction> sources_;
  int first_indexed_ = 0;
  int first_output_ = 0;
};

}  // namespace

void declare_fused_results(Lowerer& lowerer, Operation* op, const Shape& range, const Shape& terms) {
  const FusedValues parts(op);
  const auto range_of = [&](mlir::Value tensor) -> const Shape& {
    return tensor_type(tensor).getRank() == std::ssize(range) ? range : terms;
  };
  for (const mlir::Value loaded : llvm::make_filter_range(parts.loaded, is_tensor)) {
    for (const auto [axis, size] : llvm::enumerate(range_of(loaded))) {
      lowerer.require(op,
                      {lowerer.shape(loaded)[axis], size,
                       fmt::format("along axis {}, an operand has size {{left}} and the result {{right}}", axis)});
    }
  }
  for (const mlir::Value stored : parts.stored) lowerer.declare(stored, range_of(stored));
  if (parts.own_outputs.empty()) return;
  lowerer.declare(parts.own_outputs[0], range);
  lowerer.declare(parts.own_outputs[1], blocks_in(range, scaled_block(op)));
}

// A prologue may run more than once for a place, and before the epilogue loads.
bool may_store_over(mlir::OpResult result, mlir::Value operand) {
  const FusedParts parts(result.getOwner());
  const auto output = static_cast<int>(result.getResultNumber() - parts.own_outputs.size());
  if (llvm::is_contained(parts.own_inputs, operand) || llvm::is_contained(parts.indexed, operand)) return false;
  return llvm::any_of(parts.exprs, [&](const auto& named) {
    return named.first != kPrologue && named.second.stores.contains(output);
  });
}

void launch_fused(Lowerer& lowerer, Operation* op, const PlanOp& launched, plan::Attributes attributes,
                  plan::Launch launch, int32_t rank) {
  const FusedParts parts(op);
  OperandWriter writer(lowerer, op, launch, rank);
  attributes = with_scaled_output(op, std::move(attributes));
  if (op->hasAttr(kScaledOutput)) writer.add_outputs(parts.own_outputs);
  for (const mlir::Value loaded : parts.loaded) writer.add_input(loaded);
  writer.add_indexed(parts.indexed);
  writer.add_outputs(parts.stored);
  for (const auto& [attribute, expr] : parts.exprs) attributes[attribute.str()] = writer.text_of(attribute, expr);
  if (!launch.bad_index.empty() && !launch.counters) launch.counters = lowerer.counters();
  launch.location = short_place_of(op);
  lowerer.builder.launch(launched, std::move(attributes), std::move(launch));
}

}  // namespace kernelc::ir
