// Depthwise convolution and pooling, in which each channel of the result reads one of x. Vectors run along the
// channels, and a task is some pixels of some channels.
#pragma once

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/convolution/kernels.hpp"
#include "backends/cpu/ops/convolution/pixels.hpp"
#include "backends/cpu/ops/convolution/terms.hpp"

namespace kernelc::cpu {

struct ChannelwiseWork {
  const kc_operand& x;
  const kc_operand* w;  // null unless the fold is weighted
  backends::WindowForm::ResultShape shape;
  Fold fold;
  bool averages = false;
};

class Channelwise {
 public:
  Channelwise(const Machine& machine, const backends::WindowForm& form, const Interpreter& epilogue)
      : machine_(machine), form_(form), epilogue_(epilogue), terms_(form.window, 1) {}

  size_t scratch_size(const backends::WindowForm::ResultShape& shape) const {
    return team_for(shape).scratch_bytes();
  }
  void run(const kc_launch& launch, const ChannelwiseWork& work) const;

 private:
  template <class Real>
  class Task;

  Team team_for(const backends::WindowForm::ResultShape& shape) const;

  const Machine& machine_;
  const backends::WindowForm& form_;
  const Interpreter& epilogue_;
  Terms terms_;
};

}  // namespace kernelc::cpu
