// What host and kernel must agree on for attention: the arguments, and the shape of a block's work.
//
// The query heads that share a key head are packed into one list of rows: row r is query r / group, of the
// group's head r % group. So a tile of keys is loaded once for all of them, and decoding fills a tile's rows.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/divider.hpp"
#include "backends/cuda/device/mainloop/tma_arguments.hpp"
#include "numerics/attention/sequences.hpp"

namespace kernelc::cuda {

// The type of q, k and v. The last three are E4M3, under each recipe.
enum class AttentionInputs { kF32, kF16, kBf16, kTensor, kBlock, kMxfp8 };

// [batch, head, row, column], with strides in bytes.
struct HeadTensor {
  uint8_t* data;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t row_stride;
  int64_t column_stride;
  int32_t alignment;  // every row is contiguous and starts at a multiple of this: 16, 4, or else 0

  KC_HD uint8_t* row(int batch, int head, int index) const {
    return data + batch * batch_stride + head * head_stride + index * row_stride;
  }
};

// What the bias does to each tile of scores: a byte for each, in [batch, key head, tile of rows, tile of keys]. An
// axis along which the bias is broadcast has a size of 1 and a stride of 0.
struct BiasSurvey {
  static constexpr uint32_t kSeen = 1;    // some key is not hidden
  static constexpr uint32_t kBiased = 2;  // some key is, or has a term other than 0
  static constexpr int kInWord = 4;       // a line starts at a multiple of this
  static constexpr int kRun = 16;         // the keys that a thread surveys at once
  static constexpr int kThreads = 512;

  HeadTensor findings;  // all null, if there is no survey
  Divider key_heads;
  Divider row_tiles;
  Divider key_tiles;
  Divider row_runs;  // in one row of a tile
  int32_t tiles;

  KC_HD uint8_t* line(int batch, int key_head, int row_tile) const {
    return findings.data == nullptr ? nullptr : findings.row(batch, key_head, row_tile);
  }
};

struct AttentionArguments {
  // A row of `partial` has the sums of values, and then the softmax's base and total.
  static constexpr int kStateColumns = 2;

  HeadTensor q;
  HeadTensor k;
  HeadTensor v;  // in 8 bits it is given transposed: a row is one value of every key
  HeadTensor out;
  HeadTensor q_scales;
  HeadTensor k_scales;
  HeadTensor v_scales;       // transposed likewise
  HeadTensor partial;        // f32, if the keys are split; its batch is [batch, parts]
  const float* value_scale;  // of the whole of v, or null
  const float* sinks;        // or null
  int64_t sink_stride;
  HeadTensor bias;
  BiasSurvey survey;
  numerics::AttentionSequences<int32_t> sequences;
  uint64_t* bad_index;  // the counters, or both null if there is nothing to check
  uint64_t* bad_offset;

  int32_t batch;  // of q
  Divider key_heads;
  Divider group;
  Divider page_size;
  int32_t d;
  int32_t dv;
  int32_t window;  // 0 for none
  float scale;     // times log2(e)
  float natural_scale;
  Element output;

  int32_t tile_rows;      // that are used
  int32_t item_rows;      // those of one tile, or on tcgen05 perhaps of two
  int32_t row_tiles;      // the items that take a head's rows
  Divider slices;         // of the values, where a block can't hold them all
  Divider parts;          // of the keys
  Divider section_heads;  // so many key heads are worked on together, and their keys stay in L2
  Divider last_section_heads;
  Divider section_tiles;
  int32_t sections;
  int32_t items;

  backends::ExprArguments scores;

  KC_HD int queries() const { return sequences.queries; }
  KC_HD int keys() const { return sequences.keys; }
  KC_HD int rows() const { return queries() * group.value; }
};

// Each map is [batch][row][head][byte].
struct TmaAttentionArguments {
  TensorMap q;
  TensorMap k;
  TensorMap v;
  int32_t page_box_lines;  // of k and v, if they are paged
  AttentionArguments job;
};

// Shared memory holds buffers of q, then stages of k, then stages of v. Each is a tile and then its scales. A tile
// is cut into panels of 128 bytes of every line, swizzled as TMA does it.
struct AttentionShape {
  static constexpr int kPanelBytes = TmaShape::kStepBytes;
  static constexpr int kMmaThreads = 4 * kWarpThreads;
  static constexpr int kTmaThreads = kWgmmaThreads;

  AttentionInputs inputs;
  int head;  // d and dv, padded
  int values;
  int rows;
  bool by_tma;

  bool operator==(const AttentionShape&) const = default;

  KC_HD constexpr bool is_8_bit() const { return inputs >= AttentionInputs::kTensor; }
  KC_HD constexpr bool has_blocks() const { return inputs >= AttentionInputs::kBlock; }
  KC_HD constexpr Element element() const {
    if (is_8_bit()) return Element::kE4m3;
    if (inputs == AttentionInputs::kF32) return Element::kF32;
    return inputs == AttentionInputs::kF16 ? Element::kF16 : Element::kBf16;
  }
  KC_HD constexpr int element_bytes() const {
    if (is_8_bit()) return 1;
    return inputs == AttentionInputs::kF32 ? 4 : 2;
  }

  KC_HD constexpr int keys() const {
    if (by_tma) return is_8_bit() || (values <= 128 && head <= 192) ? 128 : 64;
    if (inputs == AttentionInputs::kF32) return head <= 128 ? 32 : 16;
    return rows * values <= 64 * 128 ? 64 : 32;
  }

  // In 8 bits, a run of so many terms is summed from zero, and has one scale.
  KC_HD constexpr int run() const { return inputs == AttentionInputs::kMxfp8 ? 32 : 128; }
  KC_HD constexpr int runs(int size_k) const { return static_cast<int>(divide_up(size_k, run())); }
  KC_HD constexpr int panels(int size_k) const {
    return static_cast<int>(divide_up(int64_t{size_k} * element_bytes(), kPanelBytes));
  }

  KC_HD constexpr int buffer_bytes(int lines, int size_k) const {
    const int scales = has_blocks() ? runs(size_k) * lines * int{sizeof(float)} : 0;
    return panels(size_k) * lines * kPanelBytes + static_cast<int>(round_up(scales, TmaShape::kSwizzleBytes));
  }
  KC_HD constexpr int q_bytes() const { return buffer_bytes(rows, head); }
  KC_HD constexpr int k_bytes() const { return buffer_bytes(keys(), head); }
  KC_HD constexpr int v_bytes() const {
    return is_8_bit() ? buffer_bytes(values, keys()) : buffer_bytes(keys(), values);
  }
  // The lines of v in one box of TMA.
  KC_HD constexpr int v_box_lines() const { return is_8_bit() ? values : TmaShape::kBoxSide; }

  KC_HD constexpr int q_buffers() const {
    return by_tma && 2 * (q_bytes() + k_bytes() + v_bytes()) <= kTmaBytes ? 2 : 1;
  }
  // That an item may have on tcgen05. Each takes a buffer of q, and tensor memory for its sums.
  KC_HD constexpr int most_row_tiles() const { return values <= 128 ? q_buffers() : 1; }
  KC_HD constexpr int stages() const {
    return by_tma ? numerics::lesser(4, (kTmaBytes - q_buffers() * q_bytes()) / (k_bytes() + v_bytes())) : 1;
  }
  // TMA needs room to align the first buffer.
  KC_HD constexpr int shared_bytes() const {
    return q_buffers() * q_bytes() + stages() * (k_bytes() + v_bytes()) +
           (by_tma ? TmaShape::kSwizzleBytes + TmaShape::kBarrierBytes : 0);
  }

 private:
  static constexpr int kTmaBytes = 224 * 1024;
};

}  // namespace kernelc::cuda
