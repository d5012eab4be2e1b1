// What a fused expression needs of one launch, as plain data. Hosts and CUDA kernels both compile this file.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::backends {

// Axes are counted as if every tensor had this many, with axes of size 1 in front of its own.
inline constexpr int kAxes = 8;
inline constexpr int kRowAxis = kAxes - 2;
inline constexpr int kColumnAxis = kAxes - 1;

struct Strided {
  void* data;
  int64_t strides[kAxes];  // in elements

  KC_HD bool is_crossed_along(int axis) const { return strides[axis] == 1 && strides[kColumnAxis] > 1; }
};

// A place in a tensor of this rank or less: `Place<3>{{batch, row, column}}`.
template <int Rank>
struct Place {
  int64_t at[Rank];

  KC_HD int64_t offset_in(const Strided& tensor) const {
    int64_t offset = 0;
    KC_UNROLL
    for (int axis = 0; axis < Rank; ++axis) offset += at[axis] * tensor.strides[kAxes - Rank + axis];
    return offset;
  }

  template <class Element>
  KC_HD Element* in(const Strided& tensor) const {
    return static_cast<Element*>(tensor.data) + offset_in(tensor);
  }
};

// The first place of the row or plane with this number. The last `Inner` axes are left at 0.
template <int Rank, int Inner>
KC_HD Place<Rank> place_numbered(uint64_t number, const int64_t* sizes) {
  Place<Rank> place{};
  KC_UNROLL
  for (int axis = Rank - Inner - 1; axis >= 0; --axis) {
    const auto size = static_cast<uint64_t>(sizes[kAxes - Rank + axis]);
    const uint64_t slower = axis == 0 || number < size ? 0 : number / size;
    place.at[axis] = static_cast<int64_t>(number - slower * size);
    number = slower;
  }
  return place;
}

// The tensors of a `gather`, over the axes of its result.
struct Gathered {
  Strided out;
  Strided table;  // its first row
  Strided indices;
  Strided position;  // its offset is an index's place among the indices
  int64_t rows;
  int64_t row_stride;
};

// ExprSlots says what lies where.
struct ExprArguments {
  static constexpr int kMostTensors = 16;
  static constexpr int kMostUniforms = 32;

  // An index is a tensor with no data, whose offset is its value. So axes can be reordered and merged under it.
  Strided tensors[kMostTensors];
  uint64_t uniforms[kMostUniforms];  // the bits of scalars and parameters, and what indexed tensors need
};

}  // namespace kernelc::backends
