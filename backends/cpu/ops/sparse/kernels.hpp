// The innermost loops of the sparse ops, which each vector path compiles. `Sum` is float or double.
#pragma once

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

// How many entries ahead a gathered row is prefetched.
inline constexpr int64_t kLookahead = 16;
// Every array that these loops take has this many more elements. In an array of indices, they are valid.
inline constexpr int64_t kSlack = 32;

// The rows of one head of a dense operand. Strides are in elements.
struct Features {
  const void* data;
  int64_t row_stride;
  int64_t stride;
  int64_t size;
  int64_t prefetched_bytes;  // of each row, by `dots`
};

// Row i has the entries from bounds[i] up to bounds[i + 1].
struct Segments {
  const int32_t* bounds;
  int64_t rows;
};

// The dot products at some entries.
struct DotsJob {
  Features left;
  const int32_t* left_rows;
  Features right;
  const int32_t* right_rows;
  int64_t count;
  Features next;  // the caller will soon read its `right_rows`. It may be all zeros
};

template <class Sum>
struct SumRows {
  Sum* data;
  int64_t stride;
  bool is_streamed;  // past the caches, which needs rows of whole, aligned cache lines
};

// Of some scores.
template <class Sum>
struct Spread {
  Sum top;    // the highest
  Sum total;  // of exp(score - top), which is 0 if all are minus infinity
};

template <class Sum>
struct SumKernels {
  // out[i] = scale · left[left_rows[i]] · right[right_rows[i]]. Swapping the sides changes no bit.
  void (*dots)(const DotsJob& job, Sum scale, Sum* out);
  // Each row of `out` becomes the sum of weights[i] · x[x_rows[i]] over its entries, in their order.
  void (*sum_rows)(const Segments& segments, const Sum* weights, const Features& x, const int32_t* x_rows,
                   const SumRows<Sum>& out);
  // The softmax of each row. The arrays must not overlap.
  void (*normalize)(const Segments& segments, const Sum* scores, Sum* weights, Spread<Sum>* spreads);
  void (*exponentiate)(Sum* values, int64_t count);
  bool (*has_minus_infinity)(const Sum* values, int64_t count);
};

// By the element type of the dense operands.
struct SparseKernels {
  SumKernels<double> f64;
  SumKernels<float> f32;
  SumKernels<float> f16;
  SumKernels<float> bf16;
};

KC_TABLE_OF_EACH_PATH(SparseKernels, sparse_kernels)

}  // namespace kernelc::cpu
