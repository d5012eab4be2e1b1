// The ops `sparse.format` and `sparse.edge_format`: check a pattern, and group its entries by row, and perhaps by
// column.
#include "backends/cpu/ops/sparse/format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "backends/common/ops/sparse/format.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/sparse/kernels.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kHeaderBytes = 64;
// The first pass of a sort deals this many chunks of entries into this many bands of rows.
constexpr int64_t kMostChunks = 64;
constexpr int64_t kBands = 512;
constexpr int64_t kLeastChunk = 16384;
constexpr double kCyclesForAnEntry = 8;

// A run ends at kRunRows, or because it and the next row are too long together, or it is a piece.
int64_t most_runs(int64_t rows, int64_t entries) {
  return rows / kRunRows + 2 * divide_up(entries, kRunEntries) + most_pieces(entries) + 1;
}

struct Indices : backends::GivenPattern::Indices {
  int64_t operator[](int64_t i) const {
    return is_64_bit ? static_cast<const int64_t*>(data)[i * stride]
                     : static_cast<const int32_t*>(data)[i * stride];
  }
};

void cut_into_runs(const SparseSide& side) {
  int32_t runs = 0;
  int32_t hubs = 0;
  int32_t pieces = 0;
  for (int32_t row = 0; row < side.rows;) {
    const int32_t* start = side.offsets + row;
    const int32_t* limit = start + 1 + lesser(kRunRows, side.rows - row);
    const auto rows =
        static_cast<int32_t>(std::upper_bound(start, limit, int64_t{*start} + kRunEntries) - start - 1);
    if (rows > 0) {
      side.runs[runs++] = {row, rows, *start, start[rows] - *start, Run::kWholeRows};
      row += rows;
      continue;
    }
    side.hubs[hubs++] = {row, pieces, static_cast<int32_t>(divide_up(start[1] - *start, kRunEntries))};
    for (int64_t first = *start; first < start[1]; first += kRunEntries) {
      side.runs[runs++] = {row, 1, static_cast<int32_t>(first),
                           static_cast<int32_t>(lesser(kRunEntries, start[1] - first)), pieces++};
    }
    ++row;
  }
  side.header->runs = runs;
  side.header->hubs = hubs;
  std::fill_n(side.neighbours + side.entries, kSlack, 0);
}

class Builder {
 public:
  Builder(const Machine& machine, const kc_launch& launch, const kc_operand& format,
          const backends::GivenPattern& given)
      : launch_(launch),
        format_(format),
        compressed_(given.compressed),
        entries_(format.shape[2]),
        rows_{given.rows},
        columns_{given.columns},
        team_(machine, kCyclesForAnEntry * static_cast<double>(entries_ + format_.shape[0])),
        starts_(static_cast<int32_t*>(launch.scratch)),
        dealt_(starts_ + chunks_of(entries_) * kBands),
        expanded_rows_(dealt_ + entries_) {}

  static size_t scratch_bytes(int64_t entries, bool transposed) {
    return sizeof(int32_t) * ((transposed ? 2 : 1) * entries + chunks_of(entries) * kBands);
  }

  // Sets the counters if it is not.
  bool is_sound() const {
    const int64_t rows = format_.shape[0];
    const auto is_bad_offset = [&](int64_t row) {
      const int64_t offset = rows_[row];
      if (row == rows && offset != entries_) return true;
      return row == 0 ? offset != 0 : offset < rows_[row - 1] || offset > entries_;
    };
    const auto is_bad_entry = [&](int64_t entry) {
      return columns_[entry] < 0 || columns_[entry] >= format_.shape[1] ||
             (!compressed_ && (rows_[entry] < 0 || rows_[entry] >= rows));
    };
    return (!compressed_ || has_none(KC_COUNTER_BAD_OFFSET, rows + 1, is_bad_offset)) &&
           has_none(KC_COUNTER_BAD_INDEX, entries_, is_bad_entry);
  }

  void group_by_rows(const SparseSide& side) const {
    if (compressed_) {
      in_chunks(side.rows + 1, [&](int64_t, int64_t first, int64_t last) {
        for (int64_t row = first; row < last; ++row) side.offsets[row] = static_cast<int32_t>(rows_[row]);
      });
      in_chunks(entries_, [&](int64_t, int64_t first, int64_t last) {
        for (int64_t entry = first; entry < last; ++entry)
          side.neighbours[entry] = static_cast<int32_t>(columns_[entry]);
      });
      side.header->in_host_order = true;
    } else {
      sort(rows_, columns_, side);
    }
  }

  void group_by_columns(const SparseSide& by_rows, const SparseSide& side) const {
    if (!compressed_) return sort(columns_, rows_, side);
    team_.run(launch_, by_rows.header->runs, [&](int64_t task, char*) {
      const Run& run = by_rows.runs[task];
      for (int32_t entry = run.first, row = run.row; entry < run.first + run.entries; ++entry) {
        while (by_rows.offsets[row + 1] <= entry) ++row;
        expanded_rows_[entry] = row;
      }
    });
    sort(columns_, {{expanded_rows_, false, 1}}, side);
  }

 private:
  static int64_t chunks_of(int64_t count) { return std::clamp<int64_t>(count / kLeastChunk, 1, kMostChunks); }

  // Calls work(chunk, first, last).
  template <class Work>
  void in_chunks(int64_t count, const Work& work) const {
    const int64_t chunks = chunks_of(count);
    team_.run(launch_, chunks,
              [&](int64_t chunk, char*) { work(chunk, count * chunk / chunks, count * (chunk + 1) / chunks); });
  }

  // The first place that passes the test, or `count`.
  template <class Test>
  int64_t find(int64_t count, const Test& test) const {
    std::array<int64_t, kMostChunks> found{};
    found.fill(count);
    in_chunks(count, [&](int64_t chunk, int64_t first, int64_t last) {
      while (first < last && !test(first)) ++first;
      if (first < last) found[chunk] = first;
    });
    return std::ranges::min(found);
  }

  template <class Test>
  bool has_none(kc_counter counter, int64_t count, const Test& is_bad) const {
    const int64_t place = find(count, is_bad);
    if (place < count && launch_.counters != nullptr) launch_.counters[counter] = UINT64_MAX - place;
    return place == count;
  }

  // A stable counting sort in two passes, so that threads share no counter and each pass stays in the cache.
  void sort(Indices keys, Indices others, const SparseSide& side) const {
    const int shift = std::bit_width(static_cast<uint64_t>(side.rows / kBands));
    const std::array<int32_t, kBands + 1> bands = deal_into_bands(keys, shift, side.neighbours);
    team_.run(launch_, kBands, [&](int64_t band, char*) {
      const int64_t first_row = lesser(band << shift, side.rows);
      const std::span next(side.offsets + first_row, side.offsets + lesser((band + 1) << shift, side.rows));
      const int32_t first = bands[band];
      const int32_t last = bands[band + 1];
      std::ranges::fill(next, 0);
      for (int32_t at = first; at < last; ++at) ++side.offsets[side.neighbours[at]];
      // Each row is filled from its end, which leaves its offset at its start.
      int32_t end = first;
      for (int32_t& offset : next) offset = end += offset;
      for (int32_t at = last; at-- > first;) side.places[--side.offsets[side.neighbours[at]]] = dealt_[at];
      for (int32_t at = first; at < last; ++at) side.neighbours[at] = static_cast<int32_t>(others[side.places[at]]);
    });
    side.offsets[side.rows] = static_cast<int32_t>(entries_);
    side.header->in_host_order =
        find(entries_, [&](int64_t entry) { return side.places[entry] != entry; }) == entries_;
  }

  // Lists the keys and the places band by band, and gives where each band starts.
  std::array<int32_t, kBands + 1> deal_into_bands(Indices keys, int shift, int32_t* dealt_keys) const {
    in_chunks(entries_, [&](int64_t chunk, int64_t first, int64_t last) {
      int32_t* counts = starts_ + chunk * kBands;
      std::fill_n(counts, kBands, 0);
      for (int64_t entry = first; entry < last; ++entry) ++counts[keys[entry] >> shift];
    });
    std::array<int32_t, kBands + 1> bands{};
    for (int64_t band = 0; band < kBands; ++band) {
      int32_t end = bands[band];
      for (int64_t chunk = 0; chunk < chunks_of(entries_); ++chunk)
        end += std::exchange(starts_[chunk * kBands + band], end);
      bands[band + 1] = end;
    }
    in_chunks(entries_, [&](int64_t chunk, int64_t first, int64_t last) {
      for (int64_t entry = first; entry < last; ++entry) {
        const int64_t key = keys[entry];
        const int32_t at = starts_[chunk * kBands + (key >> shift)]++;
        dealt_keys[at] = static_cast<int32_t>(key);
        dealt_[at] = static_cast<int32_t>(entry);
      }
    });
    return bands;
  }

  const kc_launch& launch_;
  const kc_operand& format_;
  bool compressed_;
  int64_t entries_;
  Indices rows_;
  Indices columns_;
  Team team_;
  int32_t* starts_;  // [chunk][band]
  int32_t* dealt_;
  int32_t* expanded_rows_;  // only for the transposed side
};

template <class Op>
class Format : public OperationOf<Op> {
  using Launch = typename Op::Launch;
  using OperationOf<Op>::op_;

 public:
  using OperationOf<Op>::OperationOf;

  size_t opaque_size(size_t /*output*/, const kc_operand& format) const override {
    return SparseSide::bytes_for(format.shape[0], format.shape[2]) +
           (op_.transposed ? SparseSide::bytes_for(format.shape[1], format.shape[2]) : 0);
  }

  size_t scratch_size(const Launch& launch) const override {
    return Builder::scratch_bytes(launch.sizes.entries, op_.transposed);
  }

  // A bad pattern gives a format with no runs, so nothing reads it.
  void run(const Launch& launch) const override {
    const kc_operand& format = launch.format;
    const SparseSide rows = SparseSide::by_rows(format);
    *rows.header = {.has_transposed = op_.transposed};
    if (op_.transposed) *SparseSide::by_columns(format).header = {};
    const Builder builder(this->machine_, launch, format, Op::given(launch));
    if (!builder.is_sound()) return;
    builder.group_by_rows(rows);
    cut_into_runs(rows);
    if (!op_.transposed) return;
    const SparseSide columns = SparseSide::by_columns(format);
    builder.group_by_columns(rows, columns);
    cut_into_runs(columns);
  }
};

}  // namespace

SparseSide::SparseSide(void* memory, int64_t row_count, int64_t entry_count)
    : rows(row_count),
      entries(entry_count),
      header(static_cast<Header*>(memory)),
      offsets(reinterpret_cast<int32_t*>(static_cast<char*>(memory) + kHeaderBytes)),
      neighbours(offsets + rows + 1),
      places(neighbours + entries + kSlack),
      hubs(reinterpret_cast<Hub*>(places + entries)),
      runs(reinterpret_cast<Run*>(hubs + most_hubs(entries))) {}

int64_t SparseSide::bytes_for(int64_t rows, int64_t entries) {
  return round_up(kHeaderBytes + sizeof(int32_t) * (rows + 1 + 2 * entries + kSlack) +
                      sizeof(Hub) * most_hubs(entries) + sizeof(Run) * most_runs(rows, entries),
                  kHeaderBytes);
}

SparseSide SparseSide::by_columns(const kc_operand& format) {
  backends::require(by_rows(format).header->has_transposed, "sparse.format", "it was made without `transposed`");
  return {static_cast<char*>(format.data) + bytes_for(format.shape[0], format.shape[2]), format.shape[1],
          format.shape[2]};
}

std::unique_ptr<Operation> make_sparse_format(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Format<backends::SparseFormatOp>>(machine, op);
}

std::unique_ptr<Operation> make_sparse_edge_format(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Format<backends::SparseEdgeFormatOp>>(machine, op);
}

}  // namespace kernelc::cpu
