// The vector loops of stencils, reductions and thin products. Each takes contiguous runs of any length.
#pragma once

#include "backends/common/ops/core/reduce.hpp"
#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

using ReduceKind = backends::ReduceOp::Kind;

// What is kept of one result's terms, in f64 whatever their type. A sum or an extreme uses the first number, and a
// 2-norm all three, as numerics::NormState does.
inline constexpr int kReductionStateParts = 3;
using ReductionState = std::array<double, kReductionStateParts>;

// The most terms that `peel` takes.
inline constexpr int64_t kPeeledTerms = 2048;

struct Peeled {
  double sums[2];
  enum { kAll, kSome, kNone } taken;
};

template <class Real>
struct RealKernels {
  // out[i] = the sum of weights[p] · rows[p][i], by fused multiply-adds in that order. The `count` numbers at
  // `next` are prefetched.
  void (*weigh_rows)(const Real* const* rows, const Real* weights, int64_t taps, Real* out, int64_t count,
                     const Real* next);
  // Adds the terms to one reduction state.
  void (*fold)(ReduceKind kind, const Real* terms, int64_t count, ReductionState& state);
  // Adds each column to its own reduction state. Part p of column j's is parts[p · part_stride + j], with room for
  // whole vectors.
  void (*fold_down)(ReduceKind kind, const Real* terms, int64_t stride, int64_t rows, int64_t columns,
                    double* parts, int64_t part_stride);
};

struct SolverKernels {
  RealKernels<double> f64;
  RealKernels<float> f32;
  // Copies past the caches. A fence must follow before another thread reads.
  void (*stream)(void* to, const void* from, int64_t bytes);
  void (*fence)();

  // Takes the leading bits of the terms into two exact sums, and leaves the rest in `rest`, which may be `terms`.
  // It takes none of terms that are huge or not finite. The `count` doubles at `next` are prefetched.
  Peeled (*peel)(const double* terms, int64_t count, double* rest, const double* next);
  // Each product as the exact sum of two doubles. False if that can't hold one of them.
  bool (*split_products)(const double* a, const double* b, int64_t count, double* high, double* low);

  // Both add a · b to sums[vector · sum_stride + row]. b is [vectors, terms], with contiguous terms. In the first,
  // a has those too, and in the second contiguous rows.
  using Multiply = void (*)(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride);
  Multiply multiply_along_k;
  Multiply multiply_along_rows;

  template <class Real>
  const RealKernels<Real>& of() const {
    if constexpr (std::is_same_v<Real, double>) {
      return f64;
    } else {
      return f32;
    }
  }
};

KC_TABLE_OF_EACH_PATH(SolverKernels, solver_kernels)

}  // namespace kernelc::cpu
