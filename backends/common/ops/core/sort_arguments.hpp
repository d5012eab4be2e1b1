// The tensors of one launch of `sort` or `scatter_into`, as plain data. Hosts and CUDA kernels both compile this.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "numerics/functions/scatter_updates.hpp"

namespace kernelc::backends {

// Some axes that `Count` tensors share. Their places are numbered in row-major order.
template <int Count>
struct SharedAxes {
  struct Offsets {
    int64_t in[Count];  // in elements
  };

  int64_t count;  // of places
  int64_t sizes[kAxes];
  int64_t strides[kAxes][Count];

  KC_HD Offsets offsets_of(uint64_t number) const {
    Offsets offsets{};
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int axis = kColumnAxis; number != 0; --axis) {
      const auto size = static_cast<uint64_t>(sizes[axis]);
      const uint64_t slower = number < size ? 0 : number / size;
      KC_UNROLL
      for (int i = 0; i < Count; ++i)
        offsets.in[i] += static_cast<int64_t>(number - slower * size) * strides[axis][i];
      number = slower;
    }
    return offsets;
  }
};

// A row runs along the sorted axis.
struct SortTensors {
  enum Tensor { kX, kValues, kIndices, kTensors };

  SharedAxes<kTensors> rows;
  int64_t steps[kTensors];  // along a row
  const void* x;
  void* values;  // either result is null if it isn't wanted
  void* indices;
  int64_t length;  // of a row of x
  int64_t kept;    // the length of a row of the results
  numerics::SortOrder order;
  bool has_i64_indices;
};

// One row of those. `Bits` is the unsigned integer of an element's size.
template <class Bits>
class SortRow {
 public:
  using Key = numerics::SortKey<Bits>;
  using Item = numerics::SortItem<Key>;

  KC_HD SortRow(const SortTensors& tensors, int64_t row)
      : tensors_(tensors), starts_(tensors.rows.offsets_of(row)) {}

  KC_HD const Bits* x() const { return static_cast<const Bits*>(tensors_.x) + starts_.in[SortTensors::kX]; }
  KC_HD Bits bits_at(uint32_t place) const { return x()[place * tensors_.steps[SortTensors::kX]]; }

  KC_HD void write_result(uint32_t at, const Item& item) const {
    if (tensors_.values != nullptr) {
      const numerics::SortOrder& order = tensors_.order;
      static_cast<Bits*>(tensors_.values)[offset(SortTensors::kValues, at)] =
          order.is_ambiguous(item.key) ? bits_at(item.place) : static_cast<Bits>(order.bits_of_key(item.key));
    }
    if (tensors_.indices == nullptr) return;
    if (tensors_.has_i64_indices) {
      static_cast<uint64_t*>(tensors_.indices)[offset(SortTensors::kIndices, at)] = item.place;
    } else {
      static_cast<uint32_t*>(tensors_.indices)[offset(SortTensors::kIndices, at)] = item.place;
    }
  }

 private:
  KC_HD int64_t offset(SortTensors::Tensor tensor, uint32_t at) const {
    return starts_.in[tensor] + at * tensors_.steps[tensor];
  }

  const SortTensors& tensors_;
  SharedAxes<SortTensors::kTensors>::Offsets starts_;
};

// Apart from the scattered axis, an axis either has different indices at each place or repeats the same ones. The
// first kind number the *rows* of indices. The second kind number the *columns*, which one index moves together.
struct ScatterTensors {
  // An offset in `kPosition` is an index's row-major place among the indices, by which a bad one is reported.
  enum Tensor { kOut, kUpdates, kIndices, kPosition, kTensors };

  SharedAxes<kTensors> rows;
  SharedAxes<2> columns;    // of kOut and kUpdates
  int64_t steps[kTensors];  // along the scattered axis
  void* out;
  const void* updates;
  const void* indices;
  int64_t length;  // of a row of indices
  uint64_t limit;  // an index is good if, taken as unsigned, it is below this
  numerics::SortOrder order;
};

}  // namespace kernelc::backends
