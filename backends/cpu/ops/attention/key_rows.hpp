// The rows of k, of v or of their scales that belong to one head of one sequence, whether in a run or in pages.
#pragma once

#include "backends/cpu/mainloop/gemm_operand.hpp"
#include "backends/cpu/ops/attention/interval.hpp"
#include "numerics/attention/sequences.hpp"

namespace kernelc::cpu {

using Sequences = numerics::AttentionSequences<int64_t>;

class KeyRows {
 public:
  KeyRows(const Sequences& sequences, int64_t sequence, int64_t head)
      : sequences_(sequences), sequence_(sequence), head_(head), run_(sequences.keys_of(sequence)) {}

  // The end of those of the keys that lie evenly spaced from the first.
  int64_t end_of_run(const Interval& keys) const {
    if (!sequences_.page_table.is_given) return keys.end;
    return lesser(keys.end, round_down(keys.first, sequences_.page_size) + sequences_.page_size);
  }

  // In elements.
  int64_t offset_of(const kc_operand& x, int64_t key) const {
    const bool is_paged = sequences_.page_table.is_given;
    const int64_t batch = is_paged ? sequences_.page_of(sequence_, key / sequences_.page_size) : run_.batch;
    const int64_t row = is_paged ? key % sequences_.page_size : run_.first + key;
    return batch * x.strides[0] + head_ * x.strides[1] + row * x.strides[2];
  }

  // Multiplies a row's scores or weights by the scales of those keys of an FP8 cache.
  void scale(const kc_operand& scales, const Interval& keys, float* row) const {
    for (int64_t key = keys.first; key < keys.end;) {
      const float* next = static_cast<const float*>(scales.data) + offset_of(scales, key);
      for (const int64_t end = end_of_run({key, keys.end}); key < end; ++key, next += scales.strides[2])
        *row++ *= *next;
    }
  }

 private:
  const Sequences& sequences_;
  int64_t sequence_;
  int64_t head_;
  numerics::SequenceRows<int64_t> run_;
};

}  // namespace kernelc::cpu
