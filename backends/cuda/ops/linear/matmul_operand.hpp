// One operand of a `matmul` launch: where it lies, and how it is packed if its main loop can't read it there.
#pragma once

#include "backends/cuda/ops/linear/matmul_arguments.hpp"
#include "backends/cuda/ops/linear/matmul_kernels.hpp"

namespace kernelc::cuda {

inline constexpr int64_t kScratchAlignment = 256;

// Some rows of some matrices.
struct Panel {
  int64_t first_matrix = 0;
  int64_t matrices = 0;
  int64_t first_row = 0;
  int64_t rows = 0;

  bool operator==(const Panel&) const = default;
};

class MatmulOperand {
 public:
  // A panel that isn't a whole matrix has a multiple of this many rows, and so of every tile's.
  static constexpr int64_t kPanelRows = 256;

  // Enough for panels of 2048 rows at k = 8192, whose product fills a large device.
  static constexpr int64_t kMostPanelBytes = 32 << 20;

  struct Limits {
    int64_t panel_bytes;
    bool may_transpose;
  };

  // `scales` is null for a plain operand.
  MatmulOperand(const kc_operand& values, const kc_operand* scales, const MatmulKernels& kernels,
                Limits limits = {kMostPanelBytes, true});
  // For NVFP4. Null stands for none.
  void set_tensor_scales(const kc_operand* scales) { tensor_scales_ = scales; }

  // The scratch in which it is packed, which holds the whole operand or kPanelRows at least. Strides aren't known
  // when the scratch is sized, so there is always room.
  int64_t room() const { return room_bytes_; }
  void set_room(uint8_t* memory) { room_ = memory; }

  bool is_transposed() const { return transposed_; }
  // What packing takes for a row, given the strides. It is 0 if the operand is read in place.
  int64_t row_bytes() const;
  int64_t bytes() const { return batch_ * rows_ * row_bytes(); }

  int64_t panel_matrices() const;
  int64_t panel_rows() const;

  // Packs the panel, unless it need not be or is there already.
  GemmOperand place(const Panel& panel, Queue& queue);
  // Of what place() last gave.
  TensorMap tensor_map(const GemmOperand& placed, int tile_rows, const Queue& queue, MainLoop loop) const;

 private:
  // The values or the scales.
  struct Part {
    ByteMatrices view{};
    int element_bytes = 0;
    int64_t size_k = 0;
    bool may_be_packed = false;
    bool is_packed = false;

    int64_t padded_bytes() const;
  };

  ByteMatrices pack(const Part& part, const Panel& panel, uint8_t* to, Queue& queue) const;

  size_t pack_kernel_;
  int64_t batch_;
  int64_t rows_;
  Part values_;
  Part scales_;
  const kc_operand* tensor_scales_ = nullptr;
  bool is_fp4_;
  bool transposed_ = false;
  uint8_t* room_ = nullptr;
  int64_t room_bytes_ = 0;
  Panel last_panel_;
};

}  // namespace kernelc::cuda
