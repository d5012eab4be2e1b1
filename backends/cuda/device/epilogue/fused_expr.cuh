// Evaluates the fused expressions that host/expr_source.hpp generates. A generated struct F has
//
//   Yield                       the type that `compute` returns: what it yields, or float if narrower or none
//   kStores                     whether it stores anything
//   Values<N>                   for N places, a Run of each tensor that it loads or stores, and each index
//   each_load(values, visit)    calls visit(slot, member) for each of its loads and indices
//   each_store(values, visit)   the same for its stores
//   compute(arguments, values, i, in)   pure arithmetic on place i of the values; call it for every i, in order
//   kIsIndexed                  whether it has `load_at`, `store_at` or `check_index`, and then
//   load_indexed(arguments, values, first, count)    fills the Runs of its `load_at`, after all other loads
//   store_indexed(arguments, values, first, count)   writes those of its `store_at`
//
// A slot is a place in ExprArguments::tensors. Most kernels need only `evaluate` or ExprRun. One that moves
// data in its own way, through shared memory say, gives `each_load` or `each_store` its own visitor.
#pragma once

#include "backends/cuda/device/epilogue/indexed.cuh"
#include "backends/cuda/device/epilogue/pairs.cuh"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cuda {

using backends::ExprArguments;
namespace opcodes = numerics::opcodes;

// The values of `index` along a run.
struct IndexRun {
  int64_t first;
  int64_t step;

  KC_HD int64_t operator[](int i) const { return first + i * step; }

  // The rest is as in Run.
  template <class At>
  KC_HD void load_whole(const Strided& index, const At& place) {
    *this = {place.offset_in(index), index.strides[kColumnAxis]};
  }
  template <class At>
  KC_HD void load(const Strided& index, const At& place, int /*count*/) {
    load_whole(index, place);
  }
  template <class At>
  KC_HD void load_unless_broadcast(const Strided& index, const At& place, int /*count*/) {
    load_whole(index, place);
  }
  template <class At>
  KC_HD void load_broadcast(const Strided& /*index*/, const At& /*place*/, int /*count*/) {}
  KC_HD static bool is_broadcast(const Strided& /*index*/) { return false; }
};

// For a fused expression that is handed two values: it stands for `in T 0`, and `second` for `in T 1`.
struct HandedPair {
  float first;
  float second;

  KC_HD operator float() const { return first; }
};

// An f32 division is eight instructions with a branch for operands near the ends of the range, and the branch keeps
// the compiler from overlapping one place's work with the next's. Handed this as its `in`, an expression divides
// with no branch, and lowers `least` to each dividend's and quotient's magnitude. Unless that is still kLeast or
// more, its results must be computed again in the usual way.
struct BranchlessDivision : HandedPair {
  static constexpr float kLeast = 0x1p-100F;

  float& least;
};

// N consecutive places along the last axis, of which the first `count` exist. The others compute garbage.
// Loading several runs before computing any keeps more loads in flight. `At` is a Place or an AlignedPlace.
template <class F, int N>
struct ExprRun {
  typename F::template Values<N> values;

  template <class At>
  KC_HD void load(const ExprArguments& arguments, const At& first, int count) {
    F::each_load(values, [&](int slot, auto& run) { run.load(arguments.tensors[slot], first, count); });
    if constexpr (F::kIsIndexed) F::load_indexed(arguments, values, first, count);
  }

  // Replaces each `in` with what is yielded for it. A fused expression with no `in` reads none, and one with no
  // yield gives 0.
  template <class Real>
  KC_HD void compute(const ExprArguments& arguments, Real (&handed)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) handed[i] = static_cast<Real>(F::compute(arguments, values, i, handed[i]));
  }

  KC_HD void compute(const ExprArguments& arguments, float (&handed)[N], const float (&second)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) handed[i] = F::compute(arguments, values, i, HandedPair{handed[i], second[i]});
  }

  template <class At>
  KC_HD void store(const ExprArguments& arguments, const At& first, int count) {
    F::each_store(values, [&](int slot, auto& run) { run.store(arguments.tensors[slot], first, count); });
    if constexpr (F::kIsIndexed) F::store_indexed(arguments, values, first, count);
  }
};

// All three steps: `evaluate<Epilogue>(job.epilogue, Place<3>{{batch, row, column}}, columns - column, sums)`.
template <class F, class At, class Real, int N>
KC_HD void evaluate(const ExprArguments& arguments, const At& first, int count, Real (&handed)[N]) {
  ExprRun<F, N> run;
  run.load(arguments, first, count);
  run.compute(arguments, handed);
  run.store(arguments, first, count);
}

// The rest is for generated code.

template <class T>
KC_HD T from_bits(uint64_t bits) {
  return same_bits<T>(static_cast<Chunk<sizeof(T)>>(bits));
}

template <class Real>
KC_HD Real maximumf(Real a, Real b) {
  if constexpr (sizeof(Real) == sizeof(float)) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return isnan(a) || isnan(b) ? a + b : fmax(a, b);
  }
}

template <class Real>
KC_HD Real minimumf(Real a, Real b) {
  if constexpr (sizeof(Real) == sizeof(float)) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return isnan(a) || isnan(b) ? a + b : fmin(a, b);
  }
}

template <class In>
KC_HD float quotient(const In& /*in*/, float a, float b) {
  return a / b;
}

// The steps of ptxas's own `div.rn`, which round correctly unless one leaves the range. A reciprocal that does so
// makes the quotient 0 or NaN, and so does any overflow before the last step. The remainder is exact above kLeast.
KC_HD float quotient(const BranchlessDivision& in, float a, float b) {
  float rough;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(b));
  const float reciprocal = __fmaf_rn(rough, __fmaf_rn(-b, rough, 1), rough);
  const float near = a * reciprocal;
  const float nearest = __fmaf_rn(reciprocal, __fmaf_rn(-b, near, a), near);
  in.least = minimumf(minimumf(in.least, fabsf(a)), fabsf(nearest));
  return nearest;
}

}  // namespace kernelc::cuda
