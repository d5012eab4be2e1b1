// The op `attention`.
#pragma once

#include "backends/common/fusion/scaled_output.hpp"
#include "plan/ops/attention/attention.gen.hpp"

namespace kernelc::backends {

struct AttentionOp : ops::Attention {
  static constexpr int64_t kLargestHead = 256;

  explicit AttentionOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  double scale_for(int64_t d) const;
  // The values that share a scale, along d or the keys; 0 for all.
  int64_t block() const;

  kc_element element = types.q.element;  // of k and v too, unless they are an FP8 cache
};

}  // namespace kernelc::backends
