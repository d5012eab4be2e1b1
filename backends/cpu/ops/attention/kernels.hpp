// The vector loop of attention's online softmax.
#pragma once

#include "backends/cpu/mainloop/product_kernels.hpp"

namespace kernelc::cpu {

// The online softmax of one row, so far.
struct Running {
  float top;    // the highest score
  float total;  // of exp(score - top)
};

// The next keys of one row. Their scores become weights, and what was summed before is brought to the new top.
struct WeighJob {
  float* scores;
  int64_t count;  // a multiple of kColumnUnit
  int64_t first_seen;
  int64_t end_seen;
  bool rounds_to_fp8;
  float* sums;
  int64_t sum_count;
};

struct AttentionKernels {
  void (*weigh)(const WeighJob& job, Running& running);
};

KC_TABLE_OF_EACH_PATH(AttentionKernels, attention_kernels)

}  // namespace kernelc::cpu
