// What the compiler knows of an op that plugins run: its cost, and the layout that it wants. A lowering launches
// nothing but a PlanOp, and none can be made without a cost. For an op that only moves data, this is all it takes:
//
//     const PlanOp kCopy("copy", memory_bound);
//
// Costs belong to launches and not to the IR's ops, so that fusion, removed copies and prepared weights count as
// they really are. docs/internals/cost-model.md gives the formulas.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/cost/kernel_cost.hpp"
#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

// One launch, with its sizes as expressions of the function's arguments.
struct LaunchView {
  struct Operand {
    Shape shape;
    Shape stored;  // the shape of what memory holds, which a broadcast doesn't enlarge
  };

  const plan::Op& op;
  const plan::Launch& step;
  const plan::Target& target;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::function<plan::Expression(size_t)> parameter;

  const Shape& input(size_t index) const { return inputs.at(index).shape; }
  // An attribute, or 0 if the op lacks it.
  int64_t integer(const std::string& name) const;
  // An attribute, or "" if the op lacks it.
  std::string text(const std::string& name) const;

  // What the fused expression in this attribute takes for one place. Nothing, if the op lacks it.
  Instructions fused(const std::string& name) const;
  bool yields_f64(const std::string& name) const;

  // The memory traffic of reading each input so many times, and writing each output once.
  plan::Expression bytes(int passes = 1) const;
  // The same, for a launch that touches each tensor at no more places than a range has.
  plan::Expression bytes_within(const Shape& range) const;
  // The time of so many multiply-adds on the unit that the first input's type and the recipe select. It is 0 if the
  // target lists no such unit, since that work is then the same in every version that is compared.
  plan::Expression multiply_add_seconds(const plan::Expression& count) const;

  // These are for a launch whose sizes are constants.
  double size(size_t index, size_t axis) const { return static_cast<double>(input(index).at(axis).integer); }
  double elements(size_t index, size_t first_axis = 0) const;
};

// A launch takes the longer of its compute time and its memory time, and the device's latency for each kernel.
struct LaunchCost {
  plan::Expression compute_seconds;
  plan::Expression bytes;
  int kernels = 1;
  Arithmetic arithmetic;  // its time adds to compute_seconds

  // Adds so many instructions for each element of a shape.
  LaunchCost with(const Instructions& each, const Shape& shape) &&;
};

// One kernel that reads each input and writes each output once, and whose arithmetic hides behind that.
LaunchCost memory_bound(const LaunchView& launch);
// The same, with its attribute `epilogue` for each element of its first output.
LaunchCost memory_and_epilogue(const LaunchView& launch);

// The optional parts of a PlanOp.
struct PlanOpTraits {
  // The inputs that matrix units read. Their rows are padded for vector loads where the workspace holds them.
  std::vector<size_t> (*aligned_inputs)(const plan::Op& op) = nullptr;

  // The rest is for `kernelc explain`, which prices an f64 op by every method that could run it. The launch's sizes
  // are constants, and `helpers` are the ops that prepared for it.
  Fp64Work (*fp64_work)(const LaunchView& launch, std::span<const plan::Op* const> helpers) = nullptr;
  bool is_helper = false;        // it is reported as a part of the next launch that is not a helper
  std::string_view reported_as;  // if not under its own name
};

// Define one for each name, as a constant at namespace scope. It registers itself.
class PlanOp {
 public:
  PlanOp(std::string_view name, LaunchCost (&price)(const LaunchView&), const PlanOpTraits& traits = {}) noexcept;
  template <class Lambda>
    requires std::is_class_v<Lambda>
  PlanOp(std::string_view name, Lambda price, const PlanOpTraits& traits = {}) noexcept
      : PlanOp(name, *+price, traits) {}
  PlanOp(const PlanOp&) = delete;
  PlanOp& operator=(const PlanOp&) = delete;
  ~PlanOp() = default;

  // The one that a plan's op was launched as. Throws std::logic_error unless just one has its name.
  static const PlanOp& of(const plan::Op& op);

  std::string_view name() const { return name_; }
  LaunchCost cost(const LaunchView& launch) const { return price_(launch); }
  const PlanOpTraits& traits() const { return traits_; }

 private:
  std::string_view name_;
  LaunchCost (*price_)(const LaunchView&);
  PlanOpTraits traits_;
  const PlanOp* earlier_;  // in the list of all
};

}  // namespace kernelc::ir
