// Writes one function of a plan. It knows each value's shape, and allocates a value just before its first use.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "ir/cost/plan_op.hpp"
#include "ir/lowering/builder_state.hpp"

namespace kernelc::ir {

class FunctionBuilder {
 public:
  // `sizes` has plan::kDynamic for `?`.
  plan::ValueId add_argument(std::string name, plan::Type type, const std::vector<int64_t>& sizes);
  // A value that needs no step, since the runtime gives it its memory.
  plan::ValueId add_given(plan::Type type, Shape shape);
  plan::ValueId add_constant(kc_element element, const std::vector<int64_t>& sizes, plan::Bits bits);
  plan::ValueId add_state(std::string name, int64_t length);
  // Makes a declared value the next result.
  void add_result(plan::Parameter result);
  // For its name and parameters. The steps are put there by close.
  plan::Function& function() { return state_.function; }

  // A value with memory of its own. Its Allocate goes in the list of steps that is open now, even if a nested step
  // is the first to use it.
  plan::ValueId declare(plan::Type type, Shape shape);
  plan::ValueId declare_like(plan::ValueId value) { return declare(type(value), shape(value)); }
  // Replaces the shape by an equal one that is better known.
  void set_shape(plan::ValueId value, Shape shape) { state_.values.at(value).shape = std::move(shape); }
  // Insists on a declared value's order of axes, from the slowest to the fastest.
  void set_order(plan::ValueId value, std::vector<int32_t> order) {
    state_.values.at(value).order = std::move(order);
  }
  // Says what the step that first writes a value reads.
  void set_operands(plan::ValueId value, std::vector<BuilderState::Operand> operands);

  plan::ValueId view(plan::ValueId source, std::vector<int32_t> axes);
  plan::ValueId broadcast(plan::ValueId source, const Shape& shape);
  plan::ValueId part(plan::ValueId source, Shape offsets, const Shape& sizes, Shape steps);
  // Parts that follow one another along an axis.
  std::vector<plan::ValueId> pieces(plan::ValueId source, int32_t axis, const Shape& sizes);
  // The real or the imaginary parts of a complex value.
  plan::ValueId component(plan::ValueId source, bool imaginary);
  // The result must only be read, since a reshape may be a copy.
  plan::ValueId reshape(plan::ValueId source, Shape shape, std::string location);
  // Adds a slice to a tile that is being put together.
  plan::ValueId slice(plan::Tile& tile, plan::ValueId source, std::vector<int32_t> axes);

  const plan::Type& type(plan::ValueId value) const { return state_.function.values.at(value); }
  const Shape& shape(plan::ValueId value) const { return state_.values.at(value).shape; }
  // The value that owns a view's memory.
  plan::ValueId owner(plan::ValueId value) const { return state_.owner(value); }

  // Fills in launch.op, with the types of the launch's values.
  void launch(const PlanOp& launched, plan::Attributes attributes, plan::Launch launch);
  // With a reason, what `write` launches goes to the CPU plugin.
  void with_cpu_fallback(std::optional<std::string> reason, const std::function<void()>& write);
  // Returns the destination.
  plan::ValueId copy(plan::ValueId source, plan::ValueId destination, std::string location);
  // Allocates a tensor that no step will write.
  void allocate(plan::ValueId value) { allocate(value, 0, 0); }
  void add(plan::Step step) { open_.back().unchecked.push_back(std::move(step)); }
  // In the innermost scope, before whatever is being collected.
  void require(plan::Require require);
  // The steps that `write` adds, for a Select or a Tile to hold.
  plan::Steps collect(const std::function<void()>& write);
  // The same for a Loop or a Branch, whose steps may not run: they keep their checks.
  plan::Steps scope(const std::function<void()>& write);
  // Adds a Once of the steps that `write` adds. It holds the Allocates of what they write.
  void once(plan::ValueId source, const std::function<void()>& write);

  int32_t add_counter_set() { return state_.function.counter_sets++; }

  // Hands the function over to the memory passes. No step can be added afterwards.
  BuilderState& close();

  // If set, it may rewrite the steps of each scope as that ends, and add values for them.
  void (*scope_pass)(BuilderState& state, plan::Steps& steps) = nullptr;

 private:
  struct Progress {
    size_t list = 0;       // the open list that defines it
    bool awaited = false;  // that list is still to get its Allocate
  };

  // A list of steps that is being written, cut after its last check.
  struct OpenList {
    plan::Steps checked;
    plan::Steps unchecked;

    plan::Steps& whole() {
      std::ranges::move(unchecked, std::back_inserter(checked));
      unchecked.clear();
      return checked;
    }
  };

  plan::ValueId next_value() const { return static_cast<plan::ValueId>(state_.values.size()); }
  plan::ValueId add_value(plan::Type type, Shape shape, Progress progress);
  plan::ValueId add_view(plan::ValueId source, Shape shape, plan::Step step);
  void allocate(plan::ValueId value, int32_t op, int32_t output);

  BuilderState state_;
  std::optional<std::string> cpu_fallback_;
  std::vector<Progress> progress_;
  std::vector<OpenList> open_{1};  // outermost first
  size_t scope_ = 0;               // the open list that gets checks
  std::optional<size_t> once_in_;  // the open list that gets the Once being written
};

}  // namespace kernelc::ir
