// Lowers kcl.loop and kcl.branch. A tensor that they only replace slices of stays in one place. Any other that a
// loop carries has two, as a double buffer.
#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/control/loops.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::ValueId;

ValueId copy_of(FunctionBuilder& builder, ValueId source, Operation* op) {
  return builder.copy(source, builder.declare_like(source), short_place_of(op));
}

void require_shape(Lowerer& lowerer, Operation* op, Value value, ValueId place, std::string_view fault) {
  for (size_t axis = 0; axis < lowerer.shape(value).size(); ++axis) {
    lowerer.require(op, {lowerer.builder.shape(place)[axis], lowerer.shape(value)[axis],
                         fmt::format("{}: along axis {} it has {{left}} and then {{right}}", fault, axis)});
  }
}

class LoopLowering {
 public:
  LoopLowering(Lowerer& lowerer, LoopOp op) : lowerer_(lowerer), op_(op) {}

  void emit() && {
    for (unsigned index = 0; index < op_.getNumResults(); ++index) start_carrying(index);
    if (op_.is_counted()) {
      loop_.count = lowerer_.integer(op_, op_.getOperand(0));
      lowerer_.bind_integer(op_.getBody()->getArgument(0), plan::iteration(loops_around(op_)));
    } else {
      loop_.condition = lowerer_.id(op_.getResult(0));
    }
    loop_.location = place_;
    loop_.steps = lowerer_.scope([&] { lower_body(); });
    for (unsigned index = 0; index < op_.getNumResults(); ++index)
      builder_.set_operands(lowerer_.id(op_.getResult(index)), {{lowerer_.id(op_.initial()[index]), true}});
    builder_.add({std::move(loop_)});
  }

 private:
  bool stays(unsigned index) {
    return updated_within(op_.getResult(index)) != nullptr && (index > 0 || op_.is_counted());
  }

  void start_carrying(unsigned index) {
    const ValueId current = copy_of(builder_, lowerer_.id(op_.initial()[index]), op_);
    lowerer_.bind(op_.carried()[index], current);
    lowerer_.bind(op_.getResult(index), current);
    if (stays(index)) return destinations_.push_back(current);
    const ValueId next = destinations_.emplace_back(builder_.declare_like(current));
    for (const ValueId place : {current, next}) builder_.set_order(place, row_major(builder_.type(place).rank));
    builder_.allocate(next);
    loop_.carried.push_back({current, next, builder_.collect([&] { builder_.copy(next, current, place_); })});
  }

  // Tensors that are updated in place are written last, since the other results may be views of their old values.
  void lower_body() {
    lowerer_.lower_block(*op_.getBody());
    for (const bool in_place : {false, true}) {
      for (const auto [index, value] : llvm::enumerate(yielded_by(op_))) {
        if (stays(index) != in_place) continue;
        require_shape(lowerer_, op_, value, destinations_[index],
                      "a tensor that the loop carries changes its shape");
        builder_.copy(lowerer_.id(value), destinations_[index], place_);
      }
    }
  }

  Lowerer& lowerer_;
  FunctionBuilder& builder_ = lowerer_.builder;
  LoopOp op_;
  std::string place_ = short_place_of(op_);
  plan::Loop loop_;
  std::vector<ValueId> destinations_;
};

}  // namespace

void LoopOp::lower(Lowerer& lowerer) { LoopLowering(lowerer, *this).emit(); }

// Both regions see each tensor that they update as the result that holds a copy of it.
void BranchOp::lower(Lowerer& lowerer) {
  Operation* op = getOperation();
  FunctionBuilder& builder = lowerer.builder;
  llvm::MapVector<Value, std::pair<ValueId, ValueId>> updated;  // with its own place, and the result's
  for (const Value result : op->getResults()) {
    const Value source = updated_within(result);
    if (!source || updated.contains(source)) {
      lowerer.reserve(result);
      continue;
    }
    lowerer.bind(result, copy_of(builder, lowerer.id(source), op));
    updated[source] = {lowerer.id(source), lowerer.id(result)};
    lowerer.bind(source, lowerer.id(result));
  }
  const auto is_in_place = [&](Value result) {
    return llvm::any_of(updated, [&](const auto& entry) { return entry.second.second == lowerer.id(result); });
  };
  const auto steps_of = [&](mlir::Block& block) {
    return lowerer.scope([&] {
      lowerer.lower_block(block);
      for (const bool in_place : {false, true}) {
        for (const auto [value, result] : llvm::zip(block.back().getOperands(), op->getResults())) {
          if (is_in_place(result) != in_place) continue;
          const ValueId place = lowerer.declare(result, lowerer.shape(value));
          require_shape(lowerer, op, value, place, "a result's shape differs between the two branches");
          builder.copy(lowerer.id(value), place, short_place_of(op));
        }
      }
    });
  };
  plan::Branch branch{.taken = steps_of(getTaken().front()),
                      .otherwise = steps_of(getOtherwise().front()),
                      .location = short_place_of(op)};
  for (const auto& [source, places] : updated) {
    lowerer.bind(source, places.first);
    builder.set_operands(places.second, {{places.first, true}});
  }
  if (is_tensor(getCondition())) {
    branch.condition = lowerer.id(getCondition());
  } else {
    branch.test = lowerer.integer(op, getCondition());
  }
  builder.add({std::move(branch)});
}

}  // namespace kernelc::ir
