// How a sparse format lies in device memory, and the arguments of the kernels that build and read it.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/radix_arguments.hpp"

namespace kernelc::cuda::sparse {

inline constexpr int kThreads = 128;  // of a block
inline constexpr int kWarps = kThreads / kWarpThreads;

// ---- The format ----
//
// A *line* is a row, a column, or a window of 16 rows. The entries of a row or column are consecutive, and so are
// the slots of a window. A *hub* is a line that is cut into several pieces; any other line is one piece.

inline constexpr int kWindowRows = 16;
inline constexpr int kSectionBytes = 256;
inline constexpr int kLongLevel = 6;

// An array that follows the header.
template <class T>
struct Section {
  uint32_t start;  // in units of kSectionBytes

  KC_HD T* in(const void* format) const {
    return reinterpret_cast<T*>(static_cast<char*>(const_cast<void*>(format)) + int64_t{start} * kSectionBytes);
  }
};

struct alignas(16) Piece {
  int32_t line;
  uint32_t begin;
  uint32_t end;
  int32_t hub;  // or -1
};

struct Hub {
  int32_t line;
  int32_t first_piece;
  int32_t pieces;
};

// A column of a window that is not empty. Parallel edges take a slot each.
struct alignas(8) Slot {
  int32_t column;
  uint32_t rows;  // a bit for each row of the window that has an entry here
};

// Each entry's place in the host's order. With no array, the entries are in that order.
struct Places {
  const int32_t* array;

  KC_HD int32_t operator[](int64_t entry) const {
    return array == nullptr ? static_cast<int32_t>(entry) : array[entry];
  }
};

struct alignas(16) Lines {
  int32_t piece_count;
  Section<Piece> pieces;            // those of hubs first, and then from long to short
  Section<int32_t> places;          // starts at 0 if the entries are in the host's order
  Section<int32_t> others;          // not of windows: each entry's column in a row, or row in a column
  Section<Slot> slots;              // of windows only
  Section<uint32_t> first_entries;  // where each slot's entries start in `places`; they go down the rows
  int32_t hub_count;
  int32_t hub_piece_count;
  Section<Hub> hubs;
  int32_t long_count;  // the first pieces: those of hubs, and those of more than 2^kLongLevel entries

  KC_HD Places places_in(const void* format) const { return {places.start == 0 ? nullptr : places.in(format)}; }
};

struct alignas(8) Range {
  uint32_t begin;
  uint32_t end;
};

// A *dense tile* is any 64 neighbouring columns of a *tile row*, which is 8 windows. Tiles cover all the entries of
// a tile row, or it has none.
inline constexpr int kDenseWindows = 8;
inline constexpr int kDenseRows = kDenseWindows * kWindowRows;
inline constexpr int kDenseColumns = 64;
// On average over a tile row. The first is a quarter of a full tile's, which take about as many instructions by
// windows as a tile does. The second bounds the maps' memory.
inline constexpr int kLeastDenseSlots = 128;
inline constexpr int kLeastDenseEntries = 1024;

// A bit for each place of a tile, in the order of the accumulators of a block in which a warp has two windows.
struct TileMap {
  static constexpr int kPartColumns = 32;
  static constexpr int kParts = kDenseColumns / kPartColumns;

  struct alignas(4) Part {
    uint16_t windows[2];
  };

  Part parts[kParts][kThreads];
};

struct alignas(16) DenseTiles {
  uint32_t count;
  Section<Range> rows;       // the tiles of each tile row
  Section<int32_t> columns;  // the first of each tile
  Section<TileMap> maps;
};

// Lines that were not asked for have no pieces. Nor have the windows, unless they are full enough to use.
struct Header {
  Lines rows;
  Lines columns;
  Lines windows;
  DenseTiles tiles;
};

// Tensor cores are used if a slot holds this many entries on average.
inline constexpr int kLeastSlotEntries = 2;

// How many rows of partial results the pieces of hubs may have between them. Hubs are cut as finely as this allows.
KC_HD constexpr int64_t most_partial_rows(int64_t entries) {
  return numerics::lesser<int64_t>(entries / 64 + int64_t{2} * kWindowRows, 8192);
}

// ---- Building it ----

// A warp checks or counts this many entries at a time.
inline constexpr int kTileEntries = 512;

// A row or column for each place in the host's order.
struct Indices {
  const void* data;
  int32_t is_64_bit;
  int32_t limit;
  int64_t stride;

  KC_HD int64_t given(int64_t place) const {
    const int64_t at = place * stride;
    return is_64_bit != 0 ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }
  KC_HD bool allows(int64_t index) const { return index >= 0 && index < limit; }
  // A bad index counts as 0.
  KC_HD int32_t operator[](int64_t place) const {
    const int64_t index = given(place);
    return allows(index) ? static_cast<int32_t>(index) : 0;
  }
};

struct PatternArguments {
  Indices rows;  // the offsets, if it is compressed
  Indices columns;
  int64_t entries;
  int32_t* expanded_rows;  // null unless it is compressed
  uint64_t* bad_index;     // both counters, or neither, may be null
  uint64_t* bad_offset;
};

// One pass of a stable radix sort of places.
struct PlaceSortArguments {
  RowParts cut;
  Indices keys;
  int32_t shift;
  Places from;
  int32_t* to;
};

struct LinesArguments {
  Indices own;
  Indices other;
  int64_t entries;
  Places places;  // sorted by `own`
  int32_t* others;
  Range* ranges;  // of each line; zeroed
};

struct SlotsArguments {
  Indices rows;
  Indices columns;
  int64_t entries;
  const int32_t* places;  // sorted by window, column and row
  uint32_t* counts;       // [tile]
  uint32_t* total;
  Slot* slots;  // zeroed
  uint32_t* first_entries;
  Range* ranges;  // of each window; zeroed
};

struct DenseTileArguments {
  const Range* ranges;  // of each window's slots
  int64_t windows;
  const Slot* slots;
  const uint32_t* first_entries;
  Header* format;  // its count of tiles is zeroed
  DenseTiles layout;
};

// A line's level is the least n with 2^n at or above its length.
struct ReductionState {
  uint32_t lines[kWarpThreads];       // of each level
  uint32_t hub_pieces[kWarpThreads];  // that there would be, if the lines above each level were cut
  uint32_t placed[kWarpThreads];
};

struct ListArguments {
  const Range* ranges;
  int64_t line_count;
  int64_t entries;
  const uint32_t* slot_count;  // null unless the lines are windows
  ReductionState* state;       // zeroed
  Header* format;
  Lines* lines;  // in the header; zeroed
  Lines layout;
};

// ---- Reading it ----

// A lane holds two vectors of 16 bytes of a row where strides and sizes allow, and else four single elements.
inline constexpr int kVectorBytes = 16;
KC_HD constexpr int lane_vectors(int width) { return width == 1 ? 4 : 2; }
// The lanes that share a piece take this many entries at a time, and are at least as many.
inline constexpr int kBatchEntries = 4;
// A block merges this many features of a hub.
inline constexpr int kMergeFeatures = 128;
// The tensor-core kernel takes this many features of q and k at a time, and a warp sums this many of v.
inline constexpr int kWindowFeatures = 128;

// [lines or entries, heads, size].
struct Features {
  void* data;
  int64_t row_stride;
  int64_t head_stride;
  int64_t stride;
  int32_t size;

  template <class T>
  KC_HD T* at(int64_t row, int head) const {
    return static_cast<T*>(data) + row * row_stride + head * head_stride;
  }
};

// A task is a piece, a head, and a chunk of the result's features. A group of lanes does it.
struct Work {
  const Header* format;
  int32_t by_columns;
  int32_t heads;
  int32_t chunks;
  int32_t lane_bits;  // a group is 2^lane_bits lanes
};

// Where sums go. The pieces of hubs leave theirs in scratch, and a second kernel merges them.
struct SumTargets {
  Features out;
  Features lse;  // its data may be null
  Features partial_sums;
  Features partial_norms;  // a maximum and a total each
  int32_t rows;            // of `out`
};

// Which heads of which windows an earlier kernel has done as dense tiles.
struct FinishedWindows {
  uint8_t* marks;  // null if there was no such kernel
  int32_t heads;

  KC_HD uint8_t& of(int64_t window, int head) const { return marks[window * heads + head]; }
  KC_HD bool has(int64_t window, int head) const { return marks != nullptr && of(window, head) != 0; }
};

struct MergeSumsArguments {
  Work work;
  SumTargets targets;
  int32_t prefers_windows;
  FinishedWindows finished;
};

struct SddmmArguments {
  Work work;
  Features q;
  Features k;
  Features out;
  double scale;
};

struct SoftmaxArguments {
  Work work;
  Features values;
  Features out;
  Features partial_norms;
};

struct SpmmArguments {
  Work work;
  Features values;
  Features x;
  SumTargets targets;
};

}  // namespace kernelc::cuda::sparse
