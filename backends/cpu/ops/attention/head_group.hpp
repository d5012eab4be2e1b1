// Attention for the query heads that share one sequence's key head. Their rows are packed together, query by query,
// so that keys and values are read once for all of them.
#pragma once

#include "backends/common/ops/attention/attention.hpp"
#include "backends/cpu/mainloop/gemm_operand.hpp"
#include "backends/cpu/ops/attention/kernels.hpp"
#include "numerics/attention/mask.hpp"

namespace kernelc::cpu {

struct Interval {
  int64_t first;
  int64_t end;

  int64_t size() const { return end - first; }
  // Its part in `bounds`, counted from their start.
  Interval within(const Interval& bounds) const {
    const int64_t start = lesser(greater(first, bounds.first), bounds.end);
    return {start - bounds.first, greater(lesser(end, bounds.end), start) - bounds.first};
  }
};

// What some keys have contributed to some rows.
struct Attended {
  Running* running;
  FloatRows sums;  // of values, weighted by exp(score - top)

  Attended(FloatArena& arena, int64_t rows, int64_t value_size)
      : running(reinterpret_cast<Running*>(arena.take(2 * rows))),
        sums(arena.take_rows(rows, spaced(value_size))) {}

  Attended from(int64_t row) const {
    Attended later = *this;
    later.running += row;
    later.sums = sums.from(row, 0);
    return later;
  }
};

// One thread's scratch, for blocks of that many rows.
struct AttentionBuffers {
  AttentionBuffers(FloatArena& arena, int64_t rows, int64_t keys, int64_t head_size, int64_t value_size);

  ScaleTable table;
  FloatRows queries;
  FloatRows scores;
  float* key_panels;
  float* value_panels;
};

class HeadGroup {
 public:
  HeadGroup(const Machine& machine, const backends::AttentionOp& op, const backends::AttentionOp::Launch& launch,
            int64_t batch, int64_t key_head);

  // The keys that any of the rows sees, from a multiple of 32.
  Interval keys_seen(const Interval& rows) const;
  // `keys` starts at a multiple of 32.
  void attend(const Interval& rows, const Interval& keys, AttentionBuffers& buffers, const Attended& to) const;

  int64_t head_of(int64_t row) const { return first_head_ + row % heads_; }
  int64_t query_of(int64_t row) const { return row / heads_; }

 private:
  // With `is_transposed`, the tokens are K.
  GemmOperand head_operand(const kc_operand& x, const kc_operand* scales, int64_t head,
                           bool is_transposed = false) const;
  // Multiplies a row's scores or weights by the scales of those keys of an FP8 cache.
  void scale_by_keys(const kc_operand& scales, const Interval& keys, float* row) const;
  Interval keys_of_row(int64_t row) const;
  void load_queries(const Interval& rows, AttentionBuffers& buffers) const;
  void weigh(const Interval& rows, const Interval& keys, const FloatRows& scores, Running* running,
             const FloatRows& sums) const;
  void add_streamed(const Interval& rows, const Interval& keys, const FloatRows& queries, AttentionBuffers& buffers,
                    const Attended& to) const;
  void retry_if_not_finite(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                           const Attended& to) const;
  void add_packed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers, const Attended& to) const;

  const ProductKernels& kernels_;
  const AttentionKernels& softmax_;
  const backends::AttentionOp& op_;
  const backends::AttentionOp::Launch& launch_;
  int64_t batch_;
  int64_t heads_;
  int64_t first_head_;
  int64_t queries_;
  numerics::AttentionMask<int64_t> mask_;
  GemmOperand keys_;    // [keys, d]
  GemmOperand values_;  // [dv, keys]
};

}  // namespace kernelc::cpu
