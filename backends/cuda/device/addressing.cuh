// The two ways in which a bandwidth-bound kernel finds its elements. Its Traits name one as `Addressing`, and
// host/addressing.hpp picks the instantiation at each launch. A policy has
//
//   Index, Offset, Place<Rank>    the types of a coordinate, of a stride or an offset, and of a place
//   numbered<Rank, Inner>(...)    the first place of the row or plane with a number, as backends::place_numbered
//   count<N>(first, end)          how many places of a run lie before `end`
//   filled<N>(count)              the same count for a run that is known not to be empty, as a constant if it is
//   one
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/divider.hpp"

namespace kernelc::cuda {

using backends::kColumnAxis;
using backends::kRowAxis;
using backends::Place;
using backends::Strided;

template <int N>
KC_HD int clamped_count(int64_t left) {
  return static_cast<int>(numerics::lesser<int64_t>(numerics::greater<int64_t>(left, 0), N));
}

// Any sizes, strides and alignment.
struct GeneralAddressing {
  static constexpr bool kIsAligned = false;
  using Index = int64_t;
  using Offset = int64_t;
  template <int Rank>
  using Place = backends::Place<Rank>;

  template <int Rank, int Inner>
  KC_HD static Place<Rank> numbered(uint64_t number, const int64_t* sizes, const Divider& /*rows*/) {
    return backends::place_numbered<Rank, Inner>(number, sizes);
  }
  template <int N>
  KC_HD static int count(Index first, Index end) {
    return clamped_count<N>(end - first);
  }
  template <int N>
  KC_HD static int filled(int count) {
    return count;
  }
};

// A place whose offset in every tensor fits 32 bits. The sums wrap around, so strides may be negative.
template <int Rank>
struct AlignedPlace {
  uint32_t at[Rank];

  KC_HD int32_t offset_in(const Strided& tensor) const {
    return offset_by(tensor, static_cast<uint32_t>(tensor.strides[kColumnAxis]));
  }

  template <class Element>
  KC_HD Element* in(const Strided& tensor) const {
    return static_cast<Element*>(tensor.data) + offset_in(tensor);
  }

  // For a tensor whose rows are contiguous.
  template <class Element>
  KC_HD Element* in_rows_of(const Strided& tensor) const {
    return static_cast<Element*>(tensor.data) + offset_by(tensor, 1);
  }

 private:
  KC_HD int32_t offset_by(const Strided& tensor, uint32_t column_stride) const {
    uint32_t offset = at[Rank - 1] * column_stride;
#pragma unroll
    for (int axis = 0; axis < Rank - 1; ++axis)
      offset += at[axis] * static_cast<uint32_t>(tensor.strides[backends::kAxes - Rank + axis]);
    return static_cast<int32_t>(offset);
  }
};

// Rows are whole runs. Each run of several elements is contiguous and aligned, or is one element that is broadcast.
struct AlignedAddressing {
  static constexpr bool kIsAligned = true;
  using Index = uint32_t;
  using Offset = int32_t;
  template <int Rank>
  using Place = AlignedPlace<Rank>;

  template <int Rank, int Inner>
  KC_HD static Place<Rank> numbered(uint32_t number, const int64_t* /*sizes*/, const Divider& rows) {
    static_assert(Rank - Inner <= 2, "there is a divider for one axis");
    if constexpr (Rank - Inner == 2) return {{number / rows, number % rows}};
    return {{Rank > Inner ? number : 0}};
  }
  template <int N>
  KC_HD static int count(Index first, Index end) {
    return first < end ? N : 0;
  }
  template <int N>
  KC_HD static int filled(int /*count*/) {
    return N;
  }
};

// A thread's run: its first place, and how many of its places exist.
template <int Rank, class Addressing = GeneralAddressing>
struct Spot {
  typename Addressing::template Place<Rank> first;
  int count;
};

}  // namespace kernelc::cuda
