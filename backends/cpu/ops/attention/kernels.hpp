// The vector loops of attention's bias and online softmax.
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

// One query's bias, by the keys of its sequence.
struct BiasRow {
  const void* data;
  kc_element element;
  int64_t offset;  // of key 0, in elements
  int64_t stride;
};

// Some queries of one head. The scores start at the first key.
struct BiasJob {
  BiasRow bias;  // of the first query
  int64_t query_stride;
  int64_t queries;
  int64_t first_key;
  int64_t end_key;
  FloatRows scores;
};

struct AttentionKernels {
  void (*scale)(const FloatRows& x, int64_t rows, int64_t columns, float factor);
  // The first of these keys that the bias doesn't hide, or `end`; and one past the last, or `first`.
  int64_t (*first_shown)(const BiasRow& bias, int64_t first, int64_t end);
  int64_t (*end_of_shown)(const BiasRow& bias, int64_t first, int64_t end);
  // A hidden key's score becomes minus infinity, whatever it was.
  void (*add_bias)(const BiasJob& job);
  void (*weigh)(const WeighJob& job, Running& running);
};

KC_TABLE_OF_EACH_PATH(AttentionKernels, attention_kernels)

}  // namespace kernelc::cpu
