// sparse.format and sparse.edge_format: sort the entries by row, by column and by window, and list the pieces of
// each order.
#include <bit>
#include <utility>

#include "backends/common/ops/sparse/format.hpp"
#include "backends/cuda/host/radix_pass.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

enum Step { kRead = kRadixKernels, kFindLines, kCountSlots, kFillSlots, kReductionState, kList, kFindTiles };

// In the order of Step, but for the last, whose blocks are larger.
constexpr std::string_view kKernels[] = {"sparse::read_pattern", "sparse::find_lines",  "sparse::count_slots",
                                         "sparse::fill_slots",   "sparse::count_lines", "sparse::list_pieces"};

// The orders that are built besides the one by rows.
struct Orders {
  bool blocks;
  bool transposed;
};

struct FormatLayout {
  FormatLayout(const Orders& orders, const Pattern& pattern) {
    sections.add<Header>(1);
    header.rows = add_entries(pattern.rows, pattern.entries);
    if (orders.transposed) header.columns = add_entries(pattern.columns, pattern.entries);
    if (!orders.blocks) return;
    header.windows = add_lines(pattern.windows(), pattern.entries);
    header.windows.slots = sections.add<Slot>(pattern.entries / kLeastSlotEntries);
    header.windows.first_entries = sections.add<uint32_t>(pattern.entries / kLeastSlotEntries);
    if (!pattern.may_have_dense_tiles()) return;
    header.tiles = {.rows = sections.add<Range>(pattern.tile_rows()),
                    .columns = sections.add<int32_t>(pattern.entries / kLeastDenseEntries),
                    .maps = sections.add<TileMap>(pattern.entries / kLeastDenseEntries)};
  }

  Lines add_lines(int64_t lines, int64_t entries) {
    return {.pieces = sections.add<Piece>(lines + most_partial_rows(entries)),
            .places = sections.add<int32_t>(entries),
            .hubs = sections.add<Hub>(most_hubs(entries))};
  }

  Lines add_entries(int64_t line_count, int64_t entries) {
    Lines lines = add_lines(line_count, entries);
    lines.others = sections.add<int32_t>(entries);
    return lines;
  }

  Sections sections;
  Header header{};
};

// An instance keeps this beside a bound format, so arrays of entries borrow room in the format instead.
struct ScratchLayout {
  ScratchLayout(const Orders& orders, const Pattern& pattern)
      : tiles(divide_up(pattern.entries, kTileEntries)),
        counts(sections.add<uint32_t>(std::max(tiles, most_digit_counts(1, pattern.entries)))),
        totals(sections.add<uint32_t>(most_digit_totals(1))),
        state(sections.add<ReductionState>(1)),
        ranges(sections.add<Range>(orders.transposed ? std::max(pattern.rows, pattern.columns) : pattern.rows)) {}

  Sections sections;
  int64_t tiles;
  Section<uint32_t> counts;
  Section<uint32_t> totals;
  Section<ReductionState> state;
  Section<Range> ranges;  // right after the reduction state, so that they are zeroed together
};

// The bits of the keys from `first_bit` up.
struct SortKey {
  Indices keys;
  int first_bit = 0;

  int passes() const {
    const int bits = std::bit_width(static_cast<uint32_t>(keys.limit - 1) >> first_bit);
    return std::max<int>(divide_up(bits, kRadixBits), 1);
  }
};

class Builder {
 public:
  Builder(const Orders& orders, const kc_launch& launch, const kc_operand& format, Queue& queue)
      : orders_(orders),
        launch_(launch),
        queue_(queue),
        pattern_(format),
        layout_(FormatLayout(orders, pattern_).header),
        scratch_(orders, pattern_),
        format_(data_of<Header>(format)) {}

  void build(const backends::GivenPattern& given) {
    queue_.zero(format_, sizeof(Header));
    read_pattern(given);
    // No entry can then be in range, so none is kept.
    if (pattern_.rows == 0 || pattern_.columns == 0) pattern_.entries = 0;
    if (!given.compressed) sort({}, layout_.rows, {{rows_}});
    if (orders_.transposed) {
      sort(layout_.rows.places_in(format_), layout_.columns, {{columns_}});
      finish_lines(layout_.columns, &format_->columns, columns_, rows_);
    }
    if (orders_.blocks && pattern_.entries >= kLeastSlotEntries) build_windows();
    // Last, since the sorts borrow its `others`.
    finish_lines(layout_.rows, &format_->rows, rows_, columns_);
  }

 private:
  template <class T>
  T* scratch(Section<T> section) const {
    return section.in(launch_.scratch);
  }

  int64_t tile_blocks() const { return divide_up(scratch_.tiles, kWarps); }

  void read_pattern(const backends::GivenPattern& given) {
    const auto below = [](int64_t limit, const backends::GivenPattern::Indices& indices) {
      return Indices{indices.data, indices.is_64_bit ? 1 : 0, static_cast<int32_t>(limit), indices.stride};
    };
    const bool compressed = given.compressed;
    rows_ = below(pattern_.rows, given.rows);
    columns_ = below(pattern_.columns, given.columns);
    // CSR is in order already, which frees the room for its places.
    int32_t* expanded = compressed ? std::exchange(layout_.rows.places, {}).in(format_) : nullptr;
    queue_.start(
        kRead, std::max(tile_blocks(), compressed ? divide_up(pattern_.rows + 1, kThreads) : 0),
        PatternArguments{rows_, columns_, pattern_.entries, expanded, counter_of(launch_, KC_COUNTER_BAD_INDEX),
                         counter_of(launch_, KC_COUNTER_BAD_OFFSET)});
    if (compressed) rows_ = {expanded, 0, rows_.limit, 1};
  }

  // The last key matters most, and ties keep their order.
  void sort(Places from, const Lines& to, std::initializer_list<SortKey> keys) {
    if (pattern_.entries == 0) return;
    RowParts cut = cut_rows(1, pattern_.entries);
    cut.counts = scratch(scratch_.counts);
    cut.totals = scratch(scratch_.totals);
    int passes_left = 0;
    for (const SortKey& key : keys) passes_left += key.passes();
    for (const SortKey& key : keys) {
      for (int pass = 0; pass < key.passes(); ++pass) {
        int32_t* next = (--passes_left % 2 == 0 ? to.places : layout_.rows.others).in(format_);
        start_radix_pass(queue_, PlaceSortArguments{cut, key.keys, key.first_bit + pass * kRadixBits, from, next});
        from = {next};
      }
    }
  }

  Range* cleared_ranges(int64_t lines) {
    queue_.zero(scratch(scratch_.state), round_up(sizeof(ReductionState), kSectionBytes) + lines * sizeof(Range));
    return scratch(scratch_.ranges);
  }

  void finish_lines(const Lines& layout, Lines* lines, const Indices& own, const Indices& other) {
    queue_.start(kFindLines, divide_up(pattern_.entries, kThreads),
                 LinesArguments{own, other, pattern_.entries, layout.places_in(format_), layout.others.in(format_),
                                cleared_ranges(own.limit)});
    list_pieces(layout, lines, own.limit, nullptr);
  }

  void build_windows() {
    const Lines& windows = layout_.windows;
    const SortKey by_window{rows_, std::countr_zero(unsigned{kWindowRows})};
    if (orders_.transposed) {
      sort(layout_.columns.places_in(format_), windows, {by_window});
    } else {
      sort(layout_.rows.places_in(format_), windows, {{columns_}, by_window});
    }
    const SlotsArguments job{rows_,
                             columns_,
                             pattern_.entries,
                             windows.places.in(format_),
                             scratch(scratch_.counts),
                             scratch(scratch_.totals),
                             windows.slots.in(format_),
                             windows.first_entries.in(format_),
                             cleared_ranges(pattern_.windows())};
    queue_.zero(job.slots, pattern_.entries / kLeastSlotEntries * sizeof(Slot));
    queue_.start(kCountSlots, tile_blocks(), job);
    start_count_scan(queue_, {job.counts, scratch(scratch_.totals), 1, scratch_.tiles});
    queue_.start(kFillSlots, tile_blocks(), job);
    list_pieces(windows, &format_->windows, pattern_.windows(), job.total);
    if (!pattern_.may_have_dense_tiles()) return;
    queue_.start(
        kFindTiles, pattern_.tile_rows(),
        DenseTileArguments{job.ranges, pattern_.windows(), job.slots, job.first_entries, format_, layout_.tiles});
  }

  void list_pieces(const Lines& layout, Lines* lines, int64_t line_count, const uint32_t* slot_count) {
    const ListArguments job{scratch(scratch_.ranges),
                            line_count,
                            pattern_.entries,
                            slot_count,
                            scratch(scratch_.state),
                            format_,
                            lines,
                            layout};
    queue_.start(kReductionState, divide_up(line_count, kThreads), job);
    queue_.start(kList, divide_up(line_count, kThreads), job);
  }

  Orders orders_;
  const kc_launch& launch_;
  Queue& queue_;
  Pattern pattern_;
  Header layout_;
  ScratchLayout scratch_;
  Header* format_;
  Indices rows_{};
  Indices columns_{};
};

template <class Op>
class Format : public OperationOf<Op> {
  using Launch = typename Op::Launch;

 public:
  using OperationOf<Op>::OperationOf;

  TranslationUnit unit() const override {
    TranslationUnit unit{"sparse_format", "sparse/format.cuh", radix_kernels("sparse::PlacePass")};
    for (const std::string_view kernel : kKernels) unit.kernels.emplace_back(kernel, "", kThreads);
    unit.kernels.emplace_back("sparse::find_tiles");
    return unit;
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return FormatLayout(orders(), Pattern(operand)).sections.bytes();
  }

  size_t scratch_size(const Launch& launch) const override {
    return ScratchLayout(orders(), Pattern(launch.format)).sections.bytes();
  }

  void launch(const Launch& launch, Queue& queue) const override {
    Builder(orders(), launch, launch.format, queue).build(Op::given(launch));
  }

 private:
  Orders orders() const { return {this->op().blocks, this->op().transposed}; }
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_format(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Format<backends::SparseFormatOp>>(target, op);
}

std::unique_ptr<Operation> make_sparse_edge_format(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Format<backends::SparseEdgeFormatOp>>(target, op);
}

}  // namespace kernelc::cuda
