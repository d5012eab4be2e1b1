// Checks a pattern, and turns its sorted entries into lines, slots and lists of pieces.
#pragma once

#include "backends/cuda/ops/sparse/find_tiles.cuh"
#include "backends/cuda/ops/sparse/sort.cuh"

namespace kernelc::cuda::sparse {

KC_HD void report_bad(uint64_t* counter, int64_t place) {
  if (counter != nullptr) atomicMax(counter, ~static_cast<uint64_t>(place));
}

KC_HD void check_offsets(const PatternArguments& job) {
  for (int64_t row = thread_in_grid(); row <= job.rows.limit; row += threads_in_grid()) {
    const int64_t offset = job.rows.given(row);
    const bool in_order = row == 0 ? offset == 0 : offset >= job.rows.given(row - 1);
    const bool in_range = row == job.rows.limit ? offset == job.entries : offset <= job.entries;
    if (!in_order || !in_range) report_bad(job.bad_offset, row);
  }
}

// The last row from `low` to `high` that starts at or before the entry. Whatever the offsets hold, a later entry
// never gets an earlier row.
KC_HD int32_t row_of(const Indices& offsets, int64_t entry, int32_t low, int32_t high) {
  while (low < high) {
    const int32_t middle = high - (high - low) / 2;
    if (offsets.given(middle) <= entry) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

__global__ void __launch_bounds__(kThreads) read_pattern(const PatternArguments job) {
  await_prior_grids();
  const bool compressed = job.expanded_rows != nullptr;
  if (compressed) check_offsets(job);
  for (int64_t first = warp_in_grid() * kTileEntries; first < job.entries;
       first += warps_in_grid() * kTileEntries) {
    const int64_t end = lesser(first + kTileEntries, job.entries);
    // Each entry then searches only its tile's rows.
    const int32_t bound = compressed ? row_of(job.rows, lane_index() == 0 ? first : end, 0, job.rows.limit - 1) : 0;
    const int32_t low = __shfl_sync(kWholeWarp, bound, 0);
    const int32_t high = __shfl_sync(kWholeWarp, bound, 1);
#pragma unroll 1
    for (int64_t entry = first + lane_index(); entry < end; entry += kWarpThreads) {
      if (!job.columns.allows(job.columns.given(entry)) ||
          (!compressed && !job.rows.allows(job.rows.given(entry)))) {
        report_bad(job.bad_index, entry);
      }
      if (compressed) job.expanded_rows[entry] = row_of(job.rows, entry, low, high);
    }
  }
}

// `previous` is the line of the entry before, or -1.
KC_HD void mark_boundary(Range* ranges, int32_t previous, int32_t line, uint32_t at) {
  if (line == previous) return;
  ranges[line].begin = at;
  if (previous >= 0) ranges[previous].end = at;
}

__global__ void __launch_bounds__(kThreads) find_lines(const LinesArguments job) {
  await_prior_grids();
  for (int64_t entry = thread_in_grid(); entry < job.entries; entry += threads_in_grid()) {
    const int32_t place = job.places[entry];
    const int32_t line = job.own[place];
    job.others[entry] = job.other[place];
    mark_boundary(job.ranges, entry == 0 ? -1 : job.own[job.places[entry - 1]], line, entry);
    if (entry + 1 == job.entries) job.ranges[line].end = job.entries;
  }
}

// ---- Windows ----

KC_HD bool full_enough(uint32_t slots, int64_t entries) {
  return slots > 0 && int64_t{slots} * kLeastSlotEntries <= entries;
}

struct WindowEntry {
  KC_HD WindowEntry(const SlotsArguments& job, int64_t entry) {
    if (entry >= job.entries) return;
    const int32_t place = job.places[entry];
    const int32_t place_before = job.places[greater<int64_t>(entry - 1, 0)];
    const int32_t row_before = job.rows[place_before];
    row = job.rows[place];
    column = job.columns[place];
    window_before = entry == 0 ? -1 : row_before / kWindowRows;
    opens_slot = row / kWindowRows != window_before || column != job.columns[place_before] || row == row_before;
  }

  int32_t row = 0;
  int32_t column = 0;
  int32_t window_before = 0;
  bool opens_slot = false;
};

__global__ void __launch_bounds__(kThreads) count_slots(const SlotsArguments job) {
  await_prior_grids();
  for (int64_t tile = warp_in_grid(); tile * kTileEntries < job.entries; tile += warps_in_grid()) {
    uint32_t count = 0;
#pragma unroll 2
    for (int i = lane_index(); i < kTileEntries; i += kWarpThreads) {
      count += WindowEntry(job, tile * kTileEntries + i).opens_slot ? 1 : 0;
    }
    count = __reduce_add_sync(kWholeWarp, count);
    if (lane_index() == 0) job.counts[tile] = count;
  }
}

__global__ void __launch_bounds__(kThreads) fill_slots(const SlotsArguments job) {
  await_prior_grids();
  if (!full_enough(*job.total, job.entries)) return;
  for (int64_t tile = warp_in_grid(); tile * kTileEntries < job.entries; tile += warps_in_grid()) {
    uint32_t opened = job.counts[tile];
#pragma unroll 1
    for (int i = lane_index(); i < kTileEntries; i += kWarpThreads) {
      const int64_t entry = tile * kTileEntries + i;
      const WindowEntry own(job, entry);
      const uint32_t openers = __ballot_sync(kWholeWarp, own.opens_slot);
      const uint32_t slot = opened + count_before(openers) - (own.opens_slot ? 0 : 1);
      opened += __popc(openers);
      if (entry >= job.entries) continue;
      atomicOr(&job.slots[slot].rows, 1U << (own.row % kWindowRows));
      if (own.opens_slot) {
        job.slots[slot].column = own.column;
        job.first_entries[slot] = entry;
      }
      mark_boundary(job.ranges, own.window_before, own.row / kWindowRows, slot);
      if (entry + 1 == job.entries) job.ranges[own.row / kWindowRows].end = slot + 1;
    }
  }
}

// ---- Lists of pieces ----
//
// Atomics hand out the places in a list, so lines of one level come in any order. No result depends on that.

// How finely lines may be cut.
struct Cutting {
  KC_HD explicit Cutting(const ListArguments& job) : most_pieces(most_partial_rows(job.entries)) {
    if (job.slot_count == nullptr) return;
    // A window's piece has 16 rows of partial results, which should be few beside the rows that are gathered.
    constexpr uint32_t kSlotsForEachPiece = 512;
    wanted = full_enough(*job.slot_count, job.entries);
    most_pieces = lesser(most_pieces / kWindowRows, *job.slot_count / kSlotsForEachPiece);
    least_level = 7;
    step = kWindowRows;
  }

  bool wanted = true;
  uint32_t most_pieces;
  int least_level = 4;
  uint32_t step = kBatchEntries;  // what a kernel takes at a time
};

KC_HD int level_of(const Range& range) { return 32 - __clz(greater(range.end - range.begin, 1U) - 1); }
KC_HD uint32_t pieces_at(const Range& range, int level) { return ((range.end - range.begin - 1) >> level) + 1; }

// Gives each lane a different number, counting up from its counter. A level of -1 takes none.
KC_HD uint32_t take_ticket(uint32_t* counters, int level) {
  const uint32_t alike = __match_any_sync(kWholeWarp, level);
  const uint32_t first = level >= 0 && count_before(alike) == 0 ? atomicAdd(counters + level, __popc(alike)) : 0;
  return __shfl_sync(kWholeWarp, first, __ffs(alike) - 1) + count_before(alike);
}

__global__ void __launch_bounds__(kThreads) count_lines(const ListArguments job) {
  await_prior_grids();
  const Cutting cutting(job);
  if (!cutting.wanted) return;
  for (int64_t line = thread_in_grid(); line < round_up(job.line_count, kWarpThreads); line += threads_in_grid()) {
    const Range range = line < job.line_count ? job.ranges[line] : Range{};
    const int level = line < job.line_count ? level_of(range) : -1;
    take_ticket(job.state->lines, level);
    for (int cut = cutting.least_level; __any_sync(kWholeWarp, cut < level); ++cut) {
      const uint32_t pieces = __reduce_add_sync(kWholeWarp, cut < level ? pieces_at(range, cut) : 0);
      if (lane_index() == 0) atomicAdd(job.state->hub_pieces + cut, pieces);
    }
  }
}

KC_HD void cut_hub(const ListArguments& job, int32_t line, const Range& range, uint32_t count, uint32_t step) {
  const int32_t first = atomicAdd(&job.lines->hub_piece_count, static_cast<int32_t>(count));
  const int32_t hub = atomicAdd(&job.lines->hub_count, 1);
  job.layout.hubs.in(job.format)[hub] = {line, first, static_cast<int32_t>(count)};
  const uint32_t length = ((range.end - range.begin - 1) / (count * step) + 1) * step;
  Piece* pieces = job.layout.pieces.in(job.format) + first;
#pragma unroll 1
  for (uint32_t begin = range.begin; begin < range.end; begin += length) {
    *pieces++ = {line, begin, lesser(begin + length, range.end), hub};
  }
}

KC_HD void publish(const ListArguments& job, uint32_t piece_count, uint32_t long_count) {
  Lines& lines = *job.lines;
  lines.long_count = long_count;
  lines.piece_count = piece_count;
  lines.pieces = job.layout.pieces;
  lines.hubs = job.layout.hubs;
  lines.places = job.layout.places;
  lines.others = job.layout.others;
  lines.slots = job.layout.slots;
  lines.first_entries = job.layout.first_entries;
}

__global__ void __launch_bounds__(kThreads) list_pieces(const ListArguments job) {
  await_prior_grids();
  const Cutting cutting(job);
  if (!cutting.wanted) return;
  // Each lane looks after one level.
  const int lane = lane_index();
  const bool fits = lane >= cutting.least_level && job.state->hub_pieces[lane] <= cutting.most_pieces;
  const int cut = __ffs(__ballot_sync(kWholeWarp, fits)) - 1;
  const uint32_t whole = lane <= cut ? job.state->lines[lane] : 0;
  const uint32_t piece_count = job.state->hub_pieces[cut] + __reduce_add_sync(kWholeWarp, whole);
  const uint32_t level_start = piece_count - sum_before(whole) - whole;
  const uint32_t long_count = __shfl_sync(kWholeWarp, level_start, kLongLevel);
  if (thread_in_grid() == 0) publish(job, piece_count, long_count);

  for (int64_t line = thread_in_grid(); line < round_up(job.line_count, kWarpThreads); line += threads_in_grid()) {
    const Range range = line < job.line_count ? job.ranges[line] : Range{};
    const int level = level_of(range);
    const bool is_whole = line < job.line_count && level <= cut;
    const uint32_t start = __shfl_sync(kWholeWarp, level_start, level);
    const uint32_t place = start + take_ticket(job.state->placed, is_whole ? level : -1);
    if (is_whole)
      job.layout.pieces.in(job.format)[place] = {static_cast<int32_t>(line), range.begin, range.end, -1};
    if (level > cut) cut_hub(job, line, range, pieces_at(range, cut), cutting.step);
  }
}

}  // namespace kernelc::cuda::sparse
