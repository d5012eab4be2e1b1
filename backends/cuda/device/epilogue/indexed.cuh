// The opcodes `load_at`, `store_at` and `check_index`, for one thread's run of N places. Generated code gives each
// a function that computes a place's coordinates, so they never leave the registers.
#pragma once

#include "backends/cuda/device/run.cuh"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cuda {

template <int Count>
struct Integers {
  static constexpr int kCount = Count;
  int64_t values[Count > 0 ? Count : 1];

  // As unsigned, a negative coordinate is beyond every size, and sums may wrap around.
  KC_HD uint64_t operator[](int i) const { return static_cast<uint64_t>(values[i]); }
};

// The size and then the stride of each axis whose coordinate is computed.
struct ComputedAxes {
  const uint64_t* pairs;

  template <int Count>
  KC_HD bool hold(const Integers<Count>& at) const {
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < Count; ++axis) is_inside &= at[axis] < pairs[int64_t{2} * axis];
    return is_inside;
  }

  template <int Count>
  KC_HD int64_t offset_of(const Integers<Count>& at) const {
    uint64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < Count; ++axis) offset += at[axis] * pairs[2 * axis + 1];
    return static_cast<int64_t>(offset);
  }

  // Whether the places of a whole run are all inside the tensor, and evenly spaced. The first two bound the
  // spacing, so those between cannot have wrapped around.
  template <int N, class At>
  KC_HD bool hold_line(const At& at) const {
    const auto first = at(0);
    const auto second = at(1);
    bool is_line = hold(first) & hold(second) & hold(at(N - 1));
#pragma unroll
    for (int i = 2; i < N; ++i) {
#pragma unroll
      for (int axis = 0; axis < first.kCount; ++axis)
        is_line &= at(i)[axis] - at(i - 1)[axis] == second[axis] - first[axis];
    }
    return is_line;
  }
};

// Calls line(first element, stride) if the run is one, as a row of an embedding or the inside of a pad is.
// Otherwise calls single(i, whether the place exists and is inside the tensor, element) for each.
template <class T, int N, int Rank, class At, class Line, class Single>
KC_HD void visit_indexed(const Strided& tensor, ComputedAxes axes, const Place<Rank>& first, int count,
                         const At& at, const Line& line, const Single& single) {
  T* origin = first.template in<T>(tensor);
  const int64_t stride = tensor.strides[kColumnAxis];
  if constexpr (N > 1) {
    if (count >= N && axes.hold_line<N>(at)) {
      const int64_t offset = axes.offset_of(at(0));
      return line(origin + offset, stride + axes.offset_of(at(1)) - offset);
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i, origin += stride)
    single(i, i < count && axes.hold(at(i)), origin + axes.offset_of(at(i)));
}

template <class T, int N, int Rank, class At>
KC_HD void load_at(Run<T, N>& run, const Strided& tensor, const uint64_t* axes, const Place<Rank>& first, int count,
                   const At& at) {
  using Bits = typename Run<T, N>::Bits;
  visit_indexed<T, N>(
      tensor, {axes}, first, count, at, [&](const T* from, int64_t stride) { run.load(from, stride, N); },
      [&](int i, bool is_inside, const T* from) {
        run.set(i, same_bits<T>(is_inside ? *reinterpret_cast<const Bits*>(from) : Bits{}));
      });
}

template <class T, int N, int Rank, class At>
KC_HD void store_at(const Run<T, N>& run, const Strided& tensor, const uint64_t* axes, const Place<Rank>& first,
                    int count, const At& at) {
  visit_indexed<T, N>(
      tensor, {axes}, first, count, at, [&](T* to, int64_t stride) { run.store(to, stride, N); },
      [&](int i, bool is_inside, T* to) {
        if (is_inside) *to = run[i];
      });
}

// `at` gives an index, its limit, and the place to report. `counter` is the address of BAD_INDEX, or 0.
template <int N, class At>
KC_HD void check_indices(uint64_t counter, int count, const At& at) {
  const auto is_bad = [&](int i) {
    return (i < count) & ((at(i).values[0] < 0) | (at(i).values[0] >= at(i).values[1]));
  };
  bool has_bad = false;
#pragma unroll
  for (int i = 0; i < N; ++i) has_bad |= is_bad(i);
  if (!has_bad || counter == 0) return;
  uint64_t code = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) code = is_bad(i) ? numerics::greater(code, ~at(i)[2]) : code;
  atomicMax(reinterpret_cast<uint64_t*>(counter), code);
}

// The opcode `remsi`. A GPU takes about a hundred instructions to divide 64-bit integers, and a coordinate that
// wraps around is seldom more than two periods from its place.
KC_HD int64_t near_remainder(int64_t x, int64_t period) {
  namespace opcodes = numerics::opcodes;
  int64_t rest = x;
#pragma unroll
  for (int i = 0; i < 2; ++i) rest = opcodes::minui(rest, opcodes::subi(rest, period));
  // Below 2^61, two periods cannot bring a negative x into range.
  const uint64_t limit = period >> 61 == 0 ? period : 0;
  return opcodes::as_unsigned(rest) < limit ? rest : opcodes::remsi(x, period);
}

}  // namespace kernelc::cuda
