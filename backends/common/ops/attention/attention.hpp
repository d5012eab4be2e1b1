// The op `attention`.
#pragma once

#include "backends/common/ops/core/row_ops.hpp"

namespace kernelc::backends {

struct AttentionOp {
  static constexpr int64_t kLargestHead = 256;
  static constexpr int kFirstScales = 3;  // the input that holds q's; those of k and v follow

  explicit AttentionOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;
  double scale_for(int64_t d) const;
  // The values that share a scale, along d or the keys; 0 for all.
  int64_t block() const;

  Scaling scaling;  // never kDelayed
  kc_element element;
  kc_element out;
  bool causal;
  int64_t window;  // 0 for none
  std::optional<double> scale;
  std::optional<int> sinks_input;
  std::optional<int> lengths_input;
  std::optional<int> query_lengths_input;
  int64_t head_size;  // 0 if it is known only at run time
  int64_t value_size;
};

}  // namespace kernelc::backends
