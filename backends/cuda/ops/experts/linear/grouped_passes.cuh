// The work list of a grouped product, which one small kernel makes from the offsets, on the device.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/experts/linear/arguments.hpp"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

// One block. A thread takes a group, and the rows past the last offset count as one more. A bad offset is moved to
// the nearest good one, so every row is in exactly one tile whatever the offsets hold.
__global__ void __launch_bounds__(kBlockThreads) list_tiles(const ListTilesArguments job) {
  await_prior_grids();
  const auto report = [&](int64_t place) {
    if (job.bad_offset != nullptr) atomicMax(job.bad_offset, ~static_cast<uint64_t>(place));
  };
  if (threadIdx.x == 0 && job.offsets[0] != 0) report(0);
  int reached = 0;
  uint32_t listed = 0;
#pragma unroll 1
  for (int64_t first = 0; first <= job.groups; first += kBlockThreads) {
    const int64_t group = first + threadIdx.x;
    const int offset = group < job.groups ? job.offsets[(group + 1) * job.offset_stride] : job.rows;
    const int clamped = min(max(offset, 0), job.rows);
    const Scanned highest = scan_block(clamped, [](uint32_t a, uint32_t b) { return max(a, b); });
    const int start = max(reached, static_cast<int>(highest.before));
    if (offset < start || offset > job.rows) report(group + 1);
    reached = max(reached, static_cast<int>(highest.all));

    const bool is_wanted =
        group == job.groups ? job.first_group == 0 : group >= job.first_group && group < job.end_group;
    const int begin = max(start, job.first_row);
    const int rows = is_wanted ? max(min(clamped, job.end_row) - begin, 0) : 0;
    const auto tiles = static_cast<int>(round_up(divide_up(rows, job.tile_rows), job.cluster_blocks));
    const Scanned counted = sum_along_block(tiles);
    RowTile* const own = job.list.tiles + listed + counted.before;
#pragma unroll 1
    for (int i = 0; i < tiles; ++i) {
      own[i] = {group == job.groups ? RowTile::kNoGroup : static_cast<int>(group) - job.first_group,
                begin - job.first_row + i * job.tile_rows, min(max(rows - i * job.tile_rows, 0), job.tile_rows)};
    }
    listed += counted.all;
  }
  if (threadIdx.x == 0) *job.list.count = listed;
}

struct GroupedPass : MatmulPass {
  bool is_in_group;  // if not, it has no terms
  bool is_gate;

  KC_HD const GemmOperand& weights(const GroupedArguments& job) const {
    return is_gate ? job.gate : job.product.work.operands.b;
  }
};

// Calls visit(pass) for each pass of this block. A gate that has a pass of its own comes just before its tile.
//
// Bands run across groups. Within a large group they keep its weights in L2, and small groups read theirs once.
template <class Traits, class Visit>
KC_HD void for_each_grouped_pass(const GroupedArguments& job, const Visit& visit) {
  constexpr uint32_t kPasses = Traits::kGatePass ? 2 : 1;
  const MatmulWork& work = job.product.work;
#pragma unroll 1
  for (uint32_t iteration = 0;; ++iteration) {
    const Extent tiles{1, load_global(job.list.count), job.column_tiles};
    const uint32_t item = blockIdx.x + iteration / kPasses * gridDim.x;
    if (item >= static_cast<uint32_t>(tiles.tiles(1, 1))) return;
    const Tile place = tile_at<1, 1, kProductBand, uint32_t>(tiles, item);
    const auto own = same_bits<RowTile>(load_global(reinterpret_cast<const uint4*>(job.list.tiles + place.row)));
    const int64_t column = place.column * work.operands.tile_columns;
    const bool is_in_group = own.group != RowTile::kNoGroup;
    visit(GroupedPass{{{max(own.group, 0), own.row, column},
                       own.rows,
                       places_inside(column, work.operands.tile_columns, work.extent.n),
                       0,
                       0,
                       is_in_group ? work.operands.size_k : 0},
                      is_in_group,
                      Traits::kGatePass && iteration % kPasses == 0});
  }
}

}  // namespace kernelc::cuda
