// The vector loops of reductions and exact sums. Each takes contiguous runs of any length.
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

// How many dot products `round_short_dots` takes at once.
inline constexpr int kShortDots = 8;

struct Peeled {
  double sums[2];
  enum { kAll, kSome, kNone } taken;
};

template <class Real>
struct RealKernels {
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

  // Takes the leading bits of the terms into two exact sums, and leaves the rest in `rest`, which may be `terms`.
  // It takes none of terms that are huge or not finite. The `count` doubles at `next` are prefetched.
  Peeled (*peel)(const double* terms, int64_t count, double* rest, const double* next);
  // Each product as the exact sum of two doubles. False if that can't hold one of them.
  bool (*split_products)(const double* a, const double* b, int64_t count, double* high, double* low);
  // Term t of dot product d is a[t · kShortDots + d] times the same of b. Gives a bit for each sum that may not be
  // correctly rounded.
  uint32_t (*round_short_dots)(const double* a, const double* b, int64_t terms, double* sums);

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
