// Attention's work items: which rows a block takes, in what order, and which tiles of keys they can see.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/ops/attention/arguments.hpp"
#include "numerics/attention/mask.hpp"

namespace kernelc::cuda {

// An AttentionShape, as a type.
template <AttentionInputs Inputs, int Head, int Values, int Rows, bool ByTma>
struct AttentionTile {
  KC_HD static constexpr AttentionShape shape() { return {Inputs, Head, Values, Rows, ByTma}; }

  static constexpr AttentionInputs kInputs = Inputs;
  static constexpr Element kElement = shape().element();
  static constexpr int kHead = Head;
  static constexpr int kValues = Values;
  static constexpr int kRows = Rows;
  static constexpr int kKeys = shape().keys();
  static constexpr int kBytes = shape().element_bytes();
  static constexpr bool k8Bit = shape().is_8_bit();
  static constexpr bool kHasBlocks = shape().has_blocks();
  // The fixed scale of weights in E4M3, which saturates at 448.
  static constexpr float kTopExponent = k8Bit ? 8 : 0;
  // How many numbers a weight is split into, for its product with v.
  static constexpr int kWeightPieces = 1;

  // One tensor-core instruction takes a slice of 32 bytes of K.
  static constexpr int kHeadSlices = Head * kBytes / 32;
  static constexpr int kKeySlices = kKeys * kBytes / 32;
  static constexpr int kHeadRuns = shape().runs(Head);
  static constexpr int kKeyRuns = shape().runs(kKeys);
  static constexpr bool kHasSingleRuns = k8Bit && kHeadRuns == 1 && kKeyRuns == 1;
  static_assert(!k8Bit || kHeadSlices % kHeadRuns == 0);

  using Scale = OperandForm<Element::kE4m3, Inputs == AttentionInputs::kMxfp8 ? ScaleType::kE8m0 : ScaleType::kF32>;
  using Half = typename Either<kElement == Element::kF16, F16, BF16>::Type;
  using Scores = SumFragment<float, kKeys / 8>;
  using Sums = SumFragment<float, Values / 8>;
};

// From `first` up to `end`. It is empty if they are equal.
struct IndexRange {
  int first;
  int end;

  KC_HD bool holds(int from, int count = 1) const { return from >= first && from + count <= end; }
};

using SequenceMask = numerics::AttentionMask<int>;

KC_HD SequenceMask mask_of(const AttentionArguments& job, int batch) {
  const auto length = [&](const SequenceLengths& lengths, int most) {
    return lengths.data == nullptr
               ? most
               : numerics::lesser(numerics::greater(lengths.data[batch * lengths.stride], 0), most);
  };
  return SequenceMask::of(length(job.lengths, job.keys), length(job.query_lengths, job.queries),
                          job.lengths.data != nullptr, job.causal);
}

// A row past the last is never written, and counts as the last so that it makes no warp apply a mask.
KC_HD IndexRange visible_keys(const AttentionArguments& job, const SequenceMask& mask, uint32_t row) {
  const auto [first, end] =
      mask.seen_by(numerics::lesser<int>(row / job.group, job.queries - 1), job.causal, job.window);
  return {first, end};
}

// Of `count` rows from `row`. Both ends rise with the row, up to the padding, which sees nothing.
KC_HD IndexRange keys_visible_to_all(const AttentionArguments& job, const SequenceMask& mask, int row, int count) {
  const IndexRange last = visible_keys(job, mask, row + count - 1);
  return {last.first, numerics::lesser(visible_keys(job, mask, row).end, last.end)};
}

struct AttentionItem {
  int batch;
  int key_head;
  int first_row;
  int end_row;
  int first_value;
  int part;
  SequenceMask mask;
  int first_key;
  int tiles;  // may be 0

  // Sections of heads come one after another. Under a causal mask later rows cost more, and the last section takes
  // them first. The others alternate, so that the cost never jumps, which would unbalance persistent blocks.
  template <class Tile>
  KC_HD static AttentionItem at(const AttentionArguments& job, uint32_t index) {
    AttentionItem item;
    item.part = index % job.parts;
    item.first_value = index / job.parts % job.slices * Tile::kValues;
    const uint32_t tile = index / job.parts / job.slices;
    const uint32_t section = tile / job.section_tiles;
    const uint32_t in_section = tile % job.section_tiles;
    const Divider heads = section + 1 == job.sections ? job.last_section_heads : job.section_heads;
    const uint32_t head = section * job.section_heads.value + in_section % heads;
    const uint32_t step = in_section / heads;
    item.batch = head / job.key_heads;
    item.key_head = head % job.key_heads;
    item.first_row = ((job.sections - section) % 2 == 1 ? job.row_tiles - 1 - step : step) * job.item_rows;
    item.end_row = numerics::lesser(item.first_row + job.item_rows, job.rows());
    item.mask = mask_of(job, item.batch);
    item.choose_tiles<Tile>(job);
    return item;
  }

  // One of the item's tiles of rows, of which it has at most `Most`, with those of its tiles of keys that these
  // rows see. It may have no rows.
  template <class Tile, int Most>
  KC_HD AttentionItem row_tile(const AttentionArguments& job, int index) const {
    if constexpr (Most == 1) return *this;
    AttentionItem own = *this;
    own.first_row = numerics::lesser(first_row + index * job.tile_rows, end_row);
    own.end_row = numerics::lesser(own.first_row + job.tile_rows, end_row);
    const IndexRange seen = own.keys_visible_to_some(job);
    const auto offset = [&](int key) -> uint32_t {
      return numerics::lesser(numerics::greater(key - first_key, 0), tiles * Tile::kKeys);
    };
    const int skipped = offset(seen.first) / Tile::kKeys;
    const bool sees = own.first_row < own.end_row && seen.first < seen.end;
    own.first_key += skipped * Tile::kKeys;
    own.tiles = sees ? (offset(seen.end) + Tile::kKeys - 1) / Tile::kKeys - skipped : 0;
    return own;
  }

  // Which of the item's tiles of keys are those of such a tile of rows.
  template <class Tile>
  KC_HD IndexRange key_tiles_of(const AttentionItem& own) const {
    const int first = static_cast<uint32_t>(own.first_key - first_key) / Tile::kKeys;
    return {first, first + own.tiles};
  }

  KC_HD int query_head(const AttentionArguments& job, uint32_t row) const {
    return key_head * job.group.value + row % job.group;
  }

  // The start of a packed row, in q or its scales.
  KC_HD uint8_t* row_of(const AttentionArguments& job, const HeadTensor& x, uint32_t row) const {
    return x.row(batch, query_head(job, row), row / job.group);
  }

 private:
  KC_HD IndexRange keys_visible_to_some(const AttentionArguments& job) const {
    const int real_end = numerics::lesser<int>(end_row, mask.queries * job.group.value);
    return {visible_keys(job, mask, first_row).first,
            visible_keys(job, mask, numerics::greater(real_end - 1, first_row)).end};
  }

  // Tiles end at the last visible key, so the first may start before key 0, where every loader gives zeros. Thus
  // nothing past the length is read. In 8 bits they must follow v's blocks instead, and v is 0 past the length.
  template <class Tile>
  KC_HD void choose_tiles(const AttentionArguments& job) {
    constexpr uint32_t kKeys = Tile::kKeys;
    const IndexRange seen = keys_visible_to_some(job);
    const uint32_t first = seen.first;
    uint32_t end = seen.end;
    if constexpr (Tile::k8Bit) end = (end + kKeys - 1) / kKeys * kKeys;
    const uint32_t all = (end - first + kKeys - 1) / kKeys;
    const uint32_t each = (all + job.parts.value - 1) / job.parts;
    const uint32_t left = all - numerics::lesser(each * part, all);
    tiles = numerics::lesser(each, left);
    first_key = end - left * kKeys;
  }
};

// Calls visit(item) for each of this block's items. Every other round goes backwards through the blocks, which
// evens out their loads.
template <class Tile, class Visit>
KC_HD void for_each_attention_item(const AttentionArguments& job, const Visit& visit) {
  uint32_t place = blockIdx.x;
#pragma unroll 1
  for (uint32_t first = 0; first + place < job.items; first += gridDim.x, place = gridDim.x - 1 - place) {
    visit(AttentionItem::at<Tile>(job, first + place));
  }
}

// Every thread of the grid must call it.
KC_HD void report_bad_lengths(const AttentionArguments& job) {
  const auto report = [&](const SequenceLengths& lengths, int most) {
    if (lengths.data == nullptr || lengths.fault == nullptr || blockIdx.x != 0) return;
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < job.batch; i += blockDim.x) {
      const int length = lengths.data[int64_t{i} * lengths.stride];
      if (length >= 0 && length <= most) continue;
      atomicMax(reinterpret_cast<unsigned long long*>(lengths.fault), ~uint64_t{0} - i);
    }
  };
  report(job.lengths, job.keys);
  report(job.query_lengths, job.queries);
}

}  // namespace kernelc::cuda
