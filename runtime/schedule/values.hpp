// What a plan's values are in one call: their shapes, and where they lie. It runs the steps that only look at
// sizes or make views.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "runtime/execute/binding.hpp"

namespace kernelc::runtime {

// An operand whose address is not known yet, so that a schedule can serve every call with the same shapes.
struct Placed {
  enum class Memory { kWorkspace, kArgument, kEntries, kResult, kDerived, kConstant, kState };

  kc_operand operand{};
  Memory memory = Memory::kWorkspace;
  size_t index = 0;    // among the function's of that kind; for kEntries, the sparse argument
  int64_t offset = 0;  // in bytes
  size_t opaque_bytes = 0;
};

// One axis of the current tile.
struct TileRange {
  int64_t extent;
  int64_t size;
  int64_t start = 0;
};

class Values : plan::Environment {
 public:
  struct Value : Placed {
    std::array<int64_t, KC_PLUGIN_MAX_RANK> origin{};
  };

  struct Iteration {
    int64_t number = 0;
    bool was_read = false;
  };

  // Without `keeping`, no argument counts as bound.
  Values(const Function& function, std::span<const Given> arguments, bool keeping);

  Value& operator[](plan::ValueId value) { return values_[value]; }
  bool is_bound(plan::ValueId value) const override;
  // Whether their offsets count from one address. A result that is written in place lies where its argument does.
  bool share_memory(const Placed& x, const Placed& y) const;
  // By argument, the scalars that sizes have depended on.
  const std::map<size_t, uint64_t>& scalars_read() const { return scalars_read_; }
  // One for each Loop around the present step, the outermost first.
  std::vector<Iteration>& iterations() { return iterations_; }

  double real(const plan::Expression& expression) const { return plan::evaluate(expression, *this); }
  int64_t integer(const plan::Expression& expression) const { return plan::evaluate_integer(expression, *this); }
  int64_t size(const plan::Expression& expression) const;

  // The value has no strides and no memory yet.
  Value& give_shape(const plan::Allocate& step);
  void run(const plan::Require& step) const;
  void run(const plan::View& step);
  void run(const plan::Broadcast& step);
  void run(const plan::Part& step);
  void run(const plan::Component& step);
  void cut(const plan::Tile::Slice& slice, std::span<const TileRange> ranges);
  // Views `source`, which stands for the step's own, and says whether its strides allowed that.
  bool try_reshape(const plan::Reshape& step, plan::ValueId source);
  // For when only the shape matters.
  void give_shape(const plan::Reshape& step);

  [[noreturn]] void refuse_plan(std::string_view fault) const;

 private:
  int64_t extent(plan::ValueId value, int32_t axis) const override { return values_[value].operand.shape[axis]; }
  int64_t origin(plan::ValueId value, int32_t axis) const override { return values_[value].origin.at(axis); }
  double spec(const std::string& name) const override;
  int64_t scalar(plan::ValueId argument) const override;
  int64_t iteration(int32_t depth) const override {
    iterations_[depth].was_read = true;
    return iterations_[depth].number;
  }

  void place_fixed(plan::ValueId id, std::span<const int64_t> shape, Placed::Memory memory, size_t index);
  std::vector<int64_t> sizes(const std::vector<plan::Expression>& expressions) const;
  std::string show(const plan::Require::Shown& shown) const;

  const Function& function_;
  std::span<const Given> arguments_;
  bool keeping_;
  std::vector<Value> values_;
  mutable std::map<size_t, uint64_t> scalars_read_;
  mutable std::vector<Iteration> iterations_;
};

std::vector<kc_operand> result_shapes(const Function& function, std::span<const Given> arguments);

}  // namespace kernelc::runtime
