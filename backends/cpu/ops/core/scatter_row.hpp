// One row of indices of `scatter_into`, as the CPU reads it.
#pragma once

#include <cstdlib>

#include "backends/common/ops/core/scatter_into.hpp"
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

using backends::ScatterTensors;

class IndexRow {
 public:
  IndexRow(const backends::ScatterIntoOp::Launch& launch, const ScatterTensors& tensors, int64_t row)
      : launch_(&launch),
        starts_(tensors.rows.offsets_of(row)),
        indices_(tensors.indices),
        step_(tensors.steps[ScatterTensors::kIndices]),
        position_step_(tensors.steps[ScatterTensors::kPosition]),
        limit_(tensors.limit),
        is_i64_(launch.indices.element == KC_ELEMENT_I64) {}

  // A bad index is reported, and gives the tensors' `limit`.
  int64_t operator[](int64_t place) const {
    const int64_t offset = starts_.in[ScatterTensors::kIndices] + place * step_;
    const uint64_t index =
        is_i64_ ? static_cast<const uint64_t*>(indices_)[offset] : static_cast<const uint32_t*>(indices_)[offset];
    if (index < limit_) [[likely]]
      return static_cast<int64_t>(index);
    note_fault(*launch_, KC_COUNTER_BAD_INDEX, starts_.in[ScatterTensors::kPosition] + place * position_step_);
    return static_cast<int64_t>(limit_);
  }

  int64_t start_in(ScatterTensors::Tensor tensor) const { return starts_.in[tensor]; }

 private:
  const kc_launch* launch_;
  backends::SharedAxes<ScatterTensors::kTensors>::Offsets starts_;
  const void* indices_;
  int64_t step_;
  int64_t position_step_;
  uint64_t limit_;
  bool is_i64_;
};

// Cuts the last axis of the columns into runs, which are folded together.
class ColumnRuns {
 public:
  struct Run {
    int64_t out;  // the offsets of its first column, at place 0 along the scattered axis
    int64_t updates;
    int64_t length;
  };

  ColumnRuns(const ScatterTensors& tensors, int64_t longest)
      : columns_(tensors.columns),
        width_(columns_.sizes[backends::kColumnAxis]),
        longest_(longest),
        across_(divide_up(width_, longest)) {}

  // Whether columns are better taken one at a time, because they are few or lie across memory.
  static bool are_separate(const ScatterTensors& tensors) {
    constexpr int64_t kFew = 4;
    const int64_t stride = tensors.columns.strides[backends::kColumnAxis][ScatterTensors::kOut];
    return tensors.columns.count <= kFew || std::abs(stride) > std::abs(tensors.steps[ScatterTensors::kOut]);
  }

  int64_t count() const { return columns_.count / width_ * across_; }
  int64_t stride(ScatterTensors::Tensor tensor) const { return columns_.strides[backends::kColumnAxis][tensor]; }

  Run of(const IndexRow& row, int64_t number) const {
    const int64_t first = number % across_ * longest_;
    const auto offsets = columns_.offsets_of(number / across_ * width_ + first);
    return {row.start_in(ScatterTensors::kOut) + offsets.in[ScatterTensors::kOut],
            row.start_in(ScatterTensors::kUpdates) + offsets.in[ScatterTensors::kUpdates],
            lesser(longest_, width_ - first)};
  }

 private:
  const backends::SharedAxes<2>& columns_;
  int64_t width_;
  int64_t longest_;
  int64_t across_;
};

// A rough count of a launch's work, from its shapes alone.
inline double scatter_cycles(const backends::ScatterIntoOp::Launch& launch) {
  constexpr double kCyclesForAnIndex = 8;
  const auto elements = [](const kc_operand& tensor) {
    double product = 1;
    for (const int64_t size : backends::shape_of(tensor)) product *= static_cast<double>(size);
    return product;
  };
  return kCyclesForAnIndex * elements(launch.indices) + elements(launch.updates);
}

}  // namespace kernelc::cpu
