#include "backends/cuda/ops/linear/matmul_operand.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/host/tensor_map.hpp"

namespace kernelc::cuda {
namespace {

constexpr int kChunkBytes = PackArguments::kChunkBytes;

// An axis of one element gets a stride of 0, since its own means nothing.
ByteMatrices view_of(const kc_operand& x, int element_bytes) {
  const auto stride = [&](int axis) { return x.shape[axis] > 1 ? x.strides[axis] * element_bytes : 0; };
  return {static_cast<const uint8_t*>(x.data), stride(0), stride(1), stride(2)};
}

bool rows_are_closer(const ByteMatrices& x) {
  return x.row_bytes != 0 && std::abs(x.row_bytes) < std::abs(x.term_bytes);
}

struct OperandAxis {
  int64_t size;
  int64_t bytes;
};

// Whether the lines are contiguous, follow one another upwards, and each start on a multiple of `alignment`.
bool has_aligned_lines(const ByteMatrices& x, OperandAxis along, OperandAxis across, int element_bytes,
                       int alignment) {
  const auto starts = reinterpret_cast<intptr_t>(x.data) | x.matrix_bytes | across.bytes;
  return (along.size == 1 || along.bytes == element_bytes) && (across.size == 1 || across.bytes > 0) &&
         x.matrix_bytes >= 0 && starts % alignment == 0;
}

}  // namespace

// Even a row without terms gets a chunk, because a tensor map can't be empty.
int64_t MatmulOperand::Part::padded_bytes() const {
  return round_up(std::max<int64_t>(size_k * element_bytes, 1), kChunkBytes);
}

MatmulOperand::MatmulOperand(const kc_operand& values, const kc_operand* scales, const MatmulKernels& kernels,
                             Limits limits)
    : pack_kernel_(kernels.pack_kernel()),
      batch_(values.shape[0]),
      rows_(values.shape[1]),
      is_fp4_(!backends::is_float(values.element)) {
  using enum MatmulKernels::Loop;
  const auto part_of = [](const kc_operand& x) -> Part {
    const int bytes = backends::bytes_of(x.element);
    return {view_of(x, bytes), bytes, x.shape[2]};
  };
  const auto lies_by_rows = [&](const Part& x, int alignment) {
    return x.size_k > 0 && has_aligned_lines(x.view, {x.size_k, x.view.term_bytes}, {rows_, x.view.row_bytes},
                                             x.element_bytes, alignment);
  };
  values_ = part_of(values);
  if (scales != nullptr) scales_ = part_of(*scales);

  values_.may_be_packed = kernels.loop != kFma;
  if (!values_.may_be_packed) {
    transposed_ = rows_are_closer(values_.view);
  } else if (!lies_by_rows(values_, kChunkBytes)) {
    transposed_ = limits.may_transpose && kernels.reads_either_axis && values_.size_k > 0 &&
                  has_aligned_lines(values_.view, {rows_, values_.view.row_bytes},
                                    {values_.size_k, values_.view.term_bytes}, values_.element_bytes, kChunkBytes);
    values_.is_packed = !transposed_;
  }
  // The TMA pipeline copies a step's four E8M0 scales as one word.
  scales_.may_be_packed = kernels.loop == kTma && scales != nullptr && scales->element == KC_ELEMENT_F8E8M0FNU;
  scales_.is_packed = scales_.may_be_packed && !lies_by_rows(scales_, sizeof(uint32_t));

  const int64_t most_row_bytes =
      (values_.may_be_packed ? values_.padded_bytes() : 0) + (scales_.may_be_packed ? scales_.padded_bytes() : 0);
  const int64_t whole = size_product({batch_, rows_, most_row_bytes});
  room_bytes_ =
      round_up(std::min(whole, std::max(limits.panel_bytes, kPanelRows * most_row_bytes)), kScratchAlignment);
}

int64_t MatmulOperand::row_bytes() const {
  return (values_.is_packed ? values_.padded_bytes() : 0) + (scales_.is_packed ? scales_.padded_bytes() : 0);
}

int64_t MatmulOperand::panel_matrices() const {
  return bytes() <= room_bytes_ ? batch_ : std::max<int64_t>(room_bytes_ / (rows_ * row_bytes()), 1);
}

int64_t MatmulOperand::panel_rows() const {
  // TMA's coordinates have 32 bits, and may count bytes.
  constexpr int64_t kMostRows = int64_t{1} << 29;
  if (rows_ * row_bytes() <= room_bytes_) return std::min(rows_, kMostRows);
  return room_bytes_ / row_bytes() / kPanelRows * kPanelRows;
}

ByteMatrices MatmulOperand::pack(const Part& part, const Panel& panel, uint8_t* to, Queue& queue) const {
  ByteMatrices from = part.view;
  from.data = from.at(panel.first_matrix, panel.first_row, 0);
  if (!part.is_packed) return from;
  const int64_t pitch = part.padded_bytes();
  const int64_t matrices = from.matrix_bytes == 0 ? 1 : panel.matrices;
  if (panel != last_panel_) {
    queue.start(pack_kernel_, divide_up(matrices * panel.rows * pitch / kChunkBytes, kBlockThreads),
                PackArguments{from, to, matrices, panel.rows, static_cast<int32_t>(part.size_k), part.element_bytes,
                              static_cast<int32_t>(pitch / kChunkBytes), rows_are_closer(from)});
  }
  return {to, matrices == 1 ? 0 : panel.rows * pitch, pitch, part.element_bytes};
}

GemmOperand MatmulOperand::place(const Panel& panel, Queue& queue) {
  GemmOperand placed{pack(values_, panel, room_, queue), scales_.view, panel.first_row, transposed_};
  if (scales_.is_packed) {
    const int64_t taken = values_.is_packed ? panel.matrices * panel.rows * values_.padded_bytes() : 0;
    placed.scales = pack(scales_, panel, room_ + taken, queue);
    placed.first_row = 0;
  } else {
    placed.scales.data = scales_.view.at(panel.first_matrix, 0, 0);
  }
  if (tensor_scales_ != nullptr) {
    placed.tensor_scale_stride = tensor_scales_->strides[0];
    placed.tensor_scales = data_of<const float>(*tensor_scales_) + panel.first_matrix * placed.tensor_scale_stride;
  }
  last_panel_ = panel;
  return placed;
}

TensorMap MatmulOperand::tensor_map(const GemmOperand& placed, int tile_rows, const Queue& queue,
                                    MainLoop loop) const {
  const ByteMatrices& x = placed.values;
  const int64_t size_k = std::max<int64_t>(values_.size_k, 1);
  OperandLayers layers{.data = x.data,
                       .layers = x.matrix_bytes == 0 ? 1 : last_panel_.matrices,
                       .rows = transposed_ ? size_k : last_panel_.rows,
                       .row_bytes = (transposed_ ? last_panel_.rows : size_k) * values_.element_bytes,
                       .row_stride = transposed_ ? x.term_bytes : x.row_bytes,
                       .layer_stride = x.matrix_bytes};
  // An axis of one element still needs a stride that the driver accepts.
  if (layers.row_stride == 0) layers.row_stride = round_up(layers.row_bytes, kChunkBytes);
  if (layers.layer_stride == 0) layers.layer_stride = layers.rows * layers.row_stride;
  if (is_fp4_) return TensorMaps(queue.driver(), loop).boxes(layers, TmaShape::kStepBytes / 2, tile_rows);
  return TensorMaps(queue.driver(), loop).operand(layers, transposed_ ? TmaShape::kBoxSide : tile_rows);
}

}  // namespace kernelc::cuda
