// What the rules of `arith` and `math` share.
#pragma once

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {

using Operands = std::array<Real, 3>;

// Gives result `index` the value of compute(operands, at) at each place. An operand may be a single number.
template <class Compute>
Value map_elements(const Call& call, const Compute& compute, size_t index = 0) {
  const Value result = call.result(call.inputs.back().shape(), index);
  Operands operands{};
  for (int64_t at = 0; at < result.count(); ++at) {
    for (size_t i = 0; i < call.inputs.size(); ++i)
      operands[i] = call.inputs[i][call.inputs[i].shape().empty() ? 0 : at];
    result[at] = compute(operands, at);
  }
  return result;
}

}  // namespace kernelc::check::plain
