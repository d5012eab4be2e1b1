#include "backends/cuda/ops/linear/matmul_subtiles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/cuda/host/expr_source.hpp"

namespace kernelc::cuda {
namespace {

using backends::kColumnAxis;
using backends::kRowAxis;
using backends::Opcode;
using backends::Strided;

constexpr int kBatchAxis = kRowAxis - 1;
constexpr int kLongestBoxRow = 128;
constexpr int kChunkBytes = 16;

// What a thread has beside 128 sums and its place in the work.
constexpr int kSpareRegisters = 72;
// In code_size's units. A longer expression hides the two instructions that a rolled loop adds to each result.
constexpr int kMostUnrolledSize = 20;
// Of one pass through the rolled loop. More would compile slowly, and gain little on the general path.
constexpr int kMostStripSize = 5000;

// Whether each row is contiguous, and starts on a multiple of `alignment` bytes.
bool has_aligned_rows(const Strided& x, const Extent& extent, int element_bytes, int alignment) {
  const int64_t strides = (extent.batch > 1 ? x.strides[kBatchAxis] : 0) | (extent.m > 1 ? x.strides[kRowAxis] : 0);
  return x.strides[kColumnAxis] == 1 &&
         (reinterpret_cast<intptr_t>(x.data) | strides * element_bytes) % alignment == 0;
}

bool is_within_tma(const OperandLayers& x) {
  const auto is_good = [](int64_t size, int64_t stride) {
    return size == 1 || (size <= INT32_MAX && stride > 0 && stride < int64_t{1} << 40);
  };
  return is_good(x.row_bytes, 1) && is_good(x.rows, x.row_stride) && is_good(x.layers, x.layer_stride);
}

}  // namespace

MatmulSubtiles::MatmulSubtiles(const backends::FusedExpr& epilogue, const backends::ScaledOutput& scaled_output)
    : divides_(epilogue.has(Opcode::kDivf)) {
  const backends::ExprSlots slots(epilogue);
  for (int i = 0; const backends::ExprSlots::Slot& slot : slots.tensors()) {
    if (slot.opcode == Opcode::kLoad) loads_.push_back({i, backends::bytes_of(slot.type)});
    if (slot.opcode == Opcode::kStore) results_.push_back({i, backends::bytes_of(slot.type)});
    ++i;
  }
  const auto registers_of = [](const std::vector<Tensor>& tensors) {
    int bytes = 0;
    for (const Tensor& tensor : tensors) bytes += tensor.element_bytes;
    return bytes * Subtile::kThreadValues / 4;
  };
  // A loaded tensor has a pointer for each of two rows, and a division keeps its operands for a second try.
  const int room = kSpareRegisters - registers_of(results_) - 4 * static_cast<int>(loads_.size()) -
                   (divides_ ? Subtile::kThreadValues : 0);

  const int block = scaled_output ? static_cast<int>(scaled_output.block.back()) : 0;
  if (scaled_output) results_.push_back({kData, 1, block});
  for (const Tensor& result : results_)
    row_bytes_ = std::max(row_bytes_, result.box_columns * result.element_bytes);

  const int size = code_size(epilogue);
  const bool is_indexed =
      epilogue.has(Opcode::kIndex) || epilogue.has(Opcode::kLoadAt) || epilogue.has(Opcode::kCheckIndex);
  if (is_indexed || room < 0 || results_.empty() || std::cmp_greater(results_.size(), Subtile::kMostResults) ||
      row_bytes_ > kLongestBoxRow || size * std::max(block, Subtile::kColumns) / 2 > kMostStripSize) {
    return;
  }
  is_unrolled_ = size <= kMostUnrolledSize && !scaled_output;
  // A short expression hides little of its loads' latency, so they all start at once if there is room.
  load_registers_ = registers_of(loads_);
  depth_ = std::min(room / std::max(load_registers_, 1), is_unrolled_ ? 8 : 2);
}

std::string MatmulSubtiles::schedule_type() const {
  if (depth_ == 0) return "SubtileSchedule<>";
  return fmt::format("SubtileSchedule<{}, {}, {}, {}, {}>", depth_, is_unrolled_, divides_, row_bytes_,
                     load_registers_);
}

SubtileArguments MatmulSubtiles::arguments(const MatmulArguments& job, const Extent& extent,
                                           const TensorMaps* maps) const {
  if (depth_ == 0 || job.work.split.parts > 1 || extent.tiles(1, 1) == 0) return {};
  for (const Tensor& load : loads_) {
    const Strided& x = job.epilogue.tensors[load.slot];
    if (extent.m > 1 && std::abs(x.strides[kRowAxis]) > INT32_MAX / Subtile::kRows) return {};
    if (x.strides[kColumnAxis] != 0 && !has_aligned_rows(x, extent, load.element_bytes, 2 * load.element_bytes))
      return {};
  }
  SubtileArguments arguments{.is_aligned = true};
  for (TensorMap* map = arguments.maps; const Tensor& result : results_) {
    const Strided& x = result.slot == kData ? job.data : job.epilogue.tensors[result.slot];
    const int bytes = result.element_bytes;
    if (!has_aligned_rows(x, extent, bytes, kChunkBytes)) return {};
    if (maps == nullptr) continue;
    const OperandLayers layers{x.data,
                               extent.batch,
                               extent.m,
                               extent.n * bytes,
                               x.strides[kRowAxis] * bytes,
                               x.strides[kBatchAxis] * bytes};
    if (!is_within_tma(layers)) return {};
    *map++ = maps->boxes(layers, result.box_columns * bytes, Subtile::kRows);
  }
  return arguments;
}

}  // namespace kernelc::cuda
