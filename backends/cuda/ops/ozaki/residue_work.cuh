// What a residue product must multiply, and the epilogue that reduces its sums. Neither depends on the main loop.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "numerics/ozaki/guard.hpp"

namespace kernelc::cuda {

// The products that go into one slot of the residues. One block does them all for a tile, so none needs an atomic.
struct SlotWork {
  int slot;
  int first_plane;
  int planes;  // 0 if this run of K has nothing for the slot
  int size_k;
  const ModulusTable* modulus;  // null for a guard product
};

// For each part.
KC_HD int slots_to_fill(const numerics::Choice& choice) {
  return choice.count + (choice.magnitude_terms > 0 ? 2 : choice.pattern_terms > 0 ? 1 : 0);
}

// The longest work comes first, so that the last blocks to start are short: moduli from the last, then the guard.
KC_HD SlotWork slot_work(const ProductArguments& product, int iteration) {
  const SchemeTables& tables = *product.tables;
  const int doubling = product.is_complex;
  const int count = product.choice->count << doubling;
  if (iteration < count) {
    const int slot = count - 1 - iteration;
    const ModulusTable& modulus = tables.moduli[slot >> doubling];
    return {slot, modulus.first_plane + (slot & doubling) * modulus.planes, modulus.planes, product.size_k,
            &modulus};
  }
  const int guard = iteration - count;
  const int size_k =
      places_inside(product.first_term, product.size_k, guard_terms(*product.choice, guard >> doubling));
  return {(tables.scheme.count << doubling) + guard, tables.first_guard_plane + (guard << doubling),
          size_k > 0 ? 1 << doubling : 0, size_k, nullptr};
}

// As many terms of one plane, for one tile, as can be summed exactly.
struct ResiduePass {
  const SlotWork& work;
  const Tile& tile;
  int rows;  // of the tile that lie inside the matrix; the second block of a pair may have none
  int columns;
  int plane_in_slot;
  uint32_t first_term;  // in this run of K
  int size_k;           // at least 1

  KC_HD int plane() const { return work.first_plane + plane_in_slot; }
};

// Whether a tile of the TriangleOrder has work. The blocks of a pair must agree, so they judge both of their tiles.
template <int Columns>
KC_HD bool meets_triangle(const ProductArguments& product, const Tile& tile) {
  const int64_t top = tile.row & -int64_t{product.cluster_rows};
  return top < product.a.rows && tile.column < product.b.rows &&
         product.triangle.meets(top, tile.column, product.cluster_rows, Columns);
}

// Visits this block's passes. The blocks take neighbouring tiles of one slot, so that they share operands in L2.
// `tiled` is the product's extent, with rows for whole pairs of tiles if blocks work in pairs.
template <int Rows, int Columns, class Visit>
KC_HD void for_each_residue_pass(const ProductArguments& product, const Extent& tiled, const Visit& visit) {
  const bool is_whole = product.order.tiles == 0;
  const auto tiles = is_whole ? static_cast<uint32_t>(tiled.tiles(Rows, Columns)) : product.order.tiles;
  const uint32_t items = tiles * slots_to_fill(*product.choice) << product.is_complex;
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < items; item += gridDim.x) {
    const SlotWork work = slot_work(product, static_cast<int>(item / tiles));
    Tile tile;
    if (is_whole) {
      tile = tile_at<Rows, Columns, kProductBand, uint32_t>(tiled, item % tiles);
    } else {
      const TriangleOrder::Place place = product.order[item % tiles];
      tile = {place.matrix, int64_t{place.row} * Rows, int64_t{place.column} * Columns};
      if (!meets_triangle<Columns>(product, tile)) continue;
    }
    const int rows = places_inside(tile.row, Rows, product.a.rows);
    const int columns = places_inside(tile.column, Columns, product.b.rows);
#pragma unroll 1
    for (int plane = 0; plane < work.planes; ++plane) {
#pragma unroll 1
      for (uint32_t first = 0; first < static_cast<uint32_t>(work.size_k); first += product.exact_terms) {
        const int size_k = numerics::lesser<int>(work.size_k - first, product.exact_terms);
        visit(ResiduePass{work, tile, rows, columns, plane, first, size_k});
      }
    }
  }
}

// Adds a pass's exact sums to its slot. Each thread stores 16 bytes at a time, and a warp whole sectors.
template <class Residue>
class ResidueEpilogue {
 public:
  KC_HD ResidueEpilogue(const ProductArguments& product, const ResiduePass& pass)
      : corner_(product.residues.at<Residue>(pass.work.slot, pass.tile.matrix, pass.tile.row, pass.tile.column)),
        strip_entries_(product.residues.rows * kStrip),
        rows_(pass.rows),
        overwrite_(product.first_term == 0 && pass.plane_in_slot == 0 && pass.first_term == 0),
        is_guard_(pass.work.modulus == nullptr) {
    if (is_guard_) return;
    divisor_ = pass.work.modulus->divisor;
    weight_ = pass.work.modulus->weights[pass.plane_in_slot];
  }

  template <class Fragment>
  KC_HD void operator()(int row, int column, const Fragment& sums) const {
    if (is_guard_) {
      update(row, column, sums, overwrite_,
             [](int32_t sum, uint32_t before) { return numerics::extend_guard_sum(before, sum); });
    } else if constexpr (sizeof(Residue) > 1) {
      update(row, column, sums, overwrite_, [&](int32_t sum, uint32_t before) {
        return divisor_.reduce(divisor_.reduce_signed(sum) * weight_ + before);
      });
    } else {
      // A modulus whose residues fit a byte has one plane, of weight 1. So it nearly always overwrites, and that
      // case has code of its own.
      const auto add = [&](int32_t sum, uint32_t before) { return divisor_.reduce_signed(sum + before); };
      if (overwrite_) {
        update(row, column, sums, true, add);
      } else {
        update(row, column, sums, false, add);
      }
    }
  }

 private:
  static constexpr int kStrip = ResidueSlots::kStripColumns;
  static constexpr int kRun = ResidueSlots::kRunBytes / sizeof(Residue);
  using Run = Packed<8 * sizeof(Residue), kRun>;

  // All loads come before any store, so that they are in flight together.
  template <class Fragment, class Combine>
  KC_HD void update(int row, int column, const Fragment& sums, bool overwrite, const Combine& combine) const {
    static_assert(Fragment::kInRow % kRun == 0 && kStrip % Fragment::kColumns == 0);
    constexpr int kRuns = Fragment::kInRow / kRun;
    Residue* const first = corner_ + column / kStrip * strip_entries_ + column % kStrip +
                           (row + Fragment::row(0)) * kStrip + lane_index() % 4 * kRun;
    const auto place = [&](int i) {
      return reinterpret_cast<Run*>(first + i / kRuns * 8 * kStrip) + i % kRuns * 4;
    };
    const auto inside = [&](int i) { return row + Fragment::row(i / kRuns) < rows_; };
    Run before[2 * kRuns] = {};
#pragma unroll
    for (int i = 0; i < 2 * kRuns; ++i) {
      if (!overwrite && inside(i)) before[i] = *place(i);
    }
#pragma unroll
    for (int i = 0; i < 2 * kRuns; ++i) {
      const Run after = Run::of([&](int j) {
        return combine(static_cast<int32_t>(sums.at(i / kRuns, i % kRuns * kRun + j)), before[i][j]);
      });
      if (inside(i)) *place(i) = after;
    }
  }

  Residue* corner_;
  int64_t strip_entries_;
  int rows_;
  bool overwrite_;
  bool is_guard_;
  numerics::Divisor divisor_{};
  uint32_t weight_ = 0;
};

}  // namespace kernelc::cuda
