// What host and kernel must agree on for attention on an FP8 cache: a block's tile and its shared memory.
#pragma once

#include "backends/cuda/ops/attention/arguments.hpp"

namespace kernelc::cuda {

// A stage holds a tile of k, one of v, and then the scales of both. At the end of an item, the warps' sums and
// softmax states take the stages' place.
struct CacheShape {
  static constexpr int kWarps = AttentionShape::kMmaThreads / kWarpThreads;
  static constexpr int kRows = 16 * kWarps;
  static constexpr int kStages = 2;
  static constexpr int kStateBytes = 4 * sizeof(float);  // of a thread

  int head;  // d and dv, padded
  int values;

  KC_HD constexpr int keys() const { return key_bytes() <= 256 ? 128 : 64; }
  KC_HD constexpr int stage_bytes() const { return keys() * (key_bytes() + 2 * int{sizeof(float)}); }
  // For the largest heads, registers have no room for q. It then follows the stages.
  KC_HD constexpr int q_bytes() const { return head + values > 256 ? kRows * head * 2 : 0; }
  KC_HD constexpr int sum_bytes() const { return kRows * values * int{sizeof(float)}; }
  KC_HD constexpr int shared_bytes() const {
    return numerics::greater(kStages * stage_bytes() + q_bytes(),
                             sum_bytes() + AttentionShape::kMmaThreads * kStateBytes);
  }

 private:
  KC_HD constexpr int key_bytes() const {
    return static_cast<int>(round_up(head, AttentionShape::kPanelBytes) +
                            round_up(values, AttentionShape::kPanelBytes));
  }
};

}  // namespace kernelc::cuda
