// Attention for the query heads that share one sequence's key head. Their rows are packed together, query by query,
// so that keys and values are read once for all of them.
#pragma once

#include "backends/common/ops/attention/attention.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/ops/attention/kernels.hpp"
#include "backends/cpu/ops/attention/key_rows.hpp"

namespace kernelc::cpu {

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
  AttentionBuffers(FloatArena& arena, int64_t rows, int64_t keys, int64_t head_size, int64_t value_size,
                   bool is_paged);

  ScaleTable table;
  FloatRows queries;
  FloatRows scores;
  float* key_panels;
  float* value_panels;
  float* gathered;               // a block's keys, or its values, where they lie in several pages
  Evaluator* formula = nullptr;  // on the scores, if the op has one
};

class HeadGroup {
 public:
  HeadGroup(const Machine& machine, const backends::AttentionOp& op, const backends::AttentionOp::Launch& launch,
            const Sequences& sequences, int64_t sequence, int64_t key_head);

  int64_t rows() const { return heads_ * queries_.count; }
  // From the first key that any of the rows sees to the last, and from a multiple of 32.
  Interval keys_seen(const Interval& rows) const { return keys_seen(rows, {0, mask_.keys}); }
  // `keys` starts at a multiple of 32.
  void attend(const Interval& rows, const Interval& keys, AttentionBuffers& buffers, const Attended& to) const;

  int64_t head_of(int64_t row) const { return first_head_ + row % heads_; }
  // In elements, in q, the result or the bias.
  int64_t offset_of(const kc_operand& x, int64_t row) const {
    return queries_.batch * x.strides[0] + head_of(row) * x.strides[1] +
           (queries_.first + row / heads_) * x.strides[2];
  }
  // Calls visit(i, count) for each head that has some of the rows. They are i, i + heads(), and so on, from the
  // first.
  template <class Visit>
  void for_each_head(const Interval& rows, const Visit& visit) const {
    for (int64_t i = 0; i < lesser(heads_, rows.size()); ++i) visit(i, divide_up(rows.size() - i, heads_));
  }
  int64_t heads() const { return heads_; }

 private:
  Interval keys_seen(const Interval& rows, const Interval& among) const;
  Interval keys_of_row(int64_t row) const;
  BiasRow bias_of(int64_t row) const;

  // From that offset on. Under a recipe, `scales` are those of that head.
  GemmOperand operand_at(const kc_operand& x, int64_t offset, int64_t rows, const kc_operand* scales,
                         int64_t head) const;
  // [keys, d] of k, or [dv, keys] of v. It is good until the next piece is asked for.
  Piece piece_of(const kc_operand& x, const Interval& keys, AttentionBuffers& buffers) const;
  void load_queries(const Interval& rows, AttentionBuffers& buffers) const;

  // Turns the products in `buffers.scores` into scores, and those into weights.
  void score(const Interval& rows, const Interval& keys, AttentionBuffers& buffers) const;
  void weigh(const Interval& rows, const Interval& keys, const FloatRows& scores, const Attended& to) const;

  void score_streamed(const Interval& rows, const Interval& keys, const FloatRows& queries,
                      AttentionBuffers& buffers) const;
  void add_streamed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                    const Attended& to) const;
  void add_packed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers, const Attended& to) const;
  void retry_if_not_finite(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                           const Attended& to) const;

  const ProductKernels& kernels_;
  const AttentionKernels& softmax_;
  const backends::AttentionOp& op_;
  const backends::AttentionOp::Launch& launch_;
  int64_t heads_;
  int64_t first_head_;
  numerics::SequenceRows<int64_t> queries_;
  int64_t first_place_;  // of its keys, in the bias and the formula
  numerics::AttentionMask<int64_t> mask_;
  KeyRows key_rows_;
};

}  // namespace kernelc::cpu
