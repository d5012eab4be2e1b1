// One thread's share of a product of narrow operands, summed in f32. It knows nothing of launches or epilogues.
#pragma once

#include "backends/cpu/mainloop/gemm_operand.hpp"

namespace kernelc::cpu {

// Some finished sums of a block.
struct Sums {
  int64_t row;  // of the first, in the block
  int64_t column;
  int64_t rows;
  int64_t columns;
  FloatRows values;
  bool is_transposed = false;  // then there are at most kThinRows columns

  // From others that are laid out alike.
  void add(const float* others) const;
};

class NarrowProduct {
 public:
  // A wide product packs both operands. The others widen the few rows of one, and stream the other past them.
  enum class Form { kWide, kFewRows, kFewColumns };

  // What the scratch holds, for blocks of a product of those sizes. Smaller sizes never need more.
  struct Room {
    Room(const Machine& machine, int64_t m, int64_t n, int64_t k);

    int64_t size_k;
    int64_t a_rows = 0;  // the most in a block of a wide product; 0 if there can be none
    int64_t b_rows = 0;
    int64_t packed_rows = 0;  // of b, at a time. It and b_rows are multiples of 128
    int64_t sum_floats;
  };

  NarrowProduct(const ProductKernels& kernels, const Room& room, FloatArena& arena);

  static Form form_for(int64_t m, int64_t n);
  // The most rows that a block has of a streamed operand.
  static int64_t streamed_rows(const Plane& w);
  static int64_t thin_sum_floats(int64_t m, int64_t n);
  // Where `run` leaves a block's sums.
  static Sums all_of(Form form, int64_t rows, int64_t columns, float* memory);

  // Sums a · bᵀ in `memory`, and calls finish(Sums) for each part while it is still in the cache.
  template <class Finish>
  void run(Form form, const GemmOperand& a, const GemmOperand& b, float* memory, const Finish& finish) {
    const Sums all = all_of(form, a.rows, b.rows, memory);
    if (form == Form::kWide) return run_wide(a, b, all.values, finish);
    run_thin(all.is_transposed ? b : a, all.is_transposed ? a : b, all.values);
    finish(all);
  }

 private:
  // A strip of a stays in the first cache while it meets a block of b from the second.
  template <class Finish>
  void run_wide(const GemmOperand& a, const GemmOperand& b, const FloatRows& sums, const Finish& finish) {
    clear_rows(left_, a.rows, round_up(a.rows, kRowUnit), kLeftStride);
    is_paired_ = kernels_.prefers_pairs() && a.is_like_bf16() && b.is_like_bf16();
    for (int64_t term = 0; term == 0 || term < a.size_k; term += kTileK) {
      const GemmOperand left = a.term_block(term, kTileK);
      load_left(left);
      for (int64_t column = 0; column < b.rows; column += room_.packed_rows) {
        const GemmOperand block = b.row_block(column, room_.packed_rows);
        load_right(left, block.term_block(term, kTileK));
        for (int64_t row = 0; row < a.rows; row += kRowUnit) {
          const Sums strip{row, column, lesser(kRowUnit, a.rows - row), block.rows, sums.from(row, column)};
          multiply(strip, left.size_k, term > 0);
          if (term + kTileK < a.size_k) continue;
          if (table_.met_extremes()) redo_extremes(a.row_block(row, strip.rows), block, strip.values);
          finish(strip);
        }
      }
    }
  }

  void load_left(const GemmOperand& a);
  void load_right(const GemmOperand& a, const GemmOperand& b);
  void multiply(const Sums& strip, int64_t size_k, bool add) const;
  void run_thin(const GemmOperand& x, const GemmOperand& w, const FloatRows& sums);
  void redo_extremes(const GemmOperand& a, const GemmOperand& b, const FloatRows& sums) const;
  float sum_in_doubles(const GemmOperand& a_row, const GemmOperand& b_row) const;

  const ProductKernels& kernels_;
  Room room_;
  ScaleTable table_;
  FloatRows thin_;
  FloatRows left_;
  float* panels_;
  bool is_paired_ = false;  // until a value turns up that pairs of bf16 would not multiply exactly
};

}  // namespace kernelc::cpu
