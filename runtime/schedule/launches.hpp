// Turns a plan's Launch into a scheduled one, with the operands and parameters that it has in this call.
#pragma once

#include "runtime/schedule/schedule.hpp"

namespace kernelc::runtime {

// Whether it would write no element, or copy a tensor onto itself.
bool does_nothing(const plan::Op& op, const plan::Launch& step, Values& values);

// It has no scratch memory yet.
ScheduledLaunch bind_launch(const plan::Op& op, const plan::Launch& step, Values& values);

}  // namespace kernelc::runtime
