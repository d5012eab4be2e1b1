// What attention on wgmma and on tcgen05 share: rings of q, k and v in shared memory, and the warps that fill them.
//
// A block has two warpgroups that take the rows, and then one whose first three warps load q, k and v.
// Each role walks through the block's items for itself, so the next item loads while this one is finished.
#pragma once

#include "backends/cuda/device/mainloop/tma_pipeline.cuh"
#include "backends/cuda/ops/attention/finish.cuh"

namespace kernelc::cuda {

// Fragments that lie side by side, as one.
template <int Count>
KC_HD SumFragment<float, 8 * Count> joined(const SumFragment<float, 8> (&fragments)[Count]) {
  SumFragment<float, 8 * Count> all;
#pragma unroll
  for (int i = 0; i < 32 * Count; ++i) all.blocks[i / 4][i % 4] = fragments[i / 32].blocks[i / 4 % 8][i % 4];
  return all;
}

// Arrives once for a whole warp.
KC_HD void arrive_as_warp(Mbarrier barrier) {
  __syncwarp();
  if (lane_index() == 0) barrier.arrive();
}

// Barrier 0 is that of __syncthreads.
KC_HD void sync_two_warpgroups(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(2 * kWarpgroupThreads) : "memory");
}

// With `Atoms`, scales are stored for tcgen05 and not as f32. An item has at most `RowTiles` tiles of rows, and
// each that sees some key takes a buffer of q.
template <class Tile, bool Atoms = false, int RowTiles = 1>
class AttentionPipeline {
  using Buffers = AttentionBuffers<Tile>;
  using KeyRing = Ring<Buffers::kStages>;

  Buffers buffers_{(dynamic_shared_address() + TmaShape::kSwizzleBytes - 1) &
                   ~uint32_t{TmaShape::kSwizzleBytes - 1}};

 public:
  using QueryRing = Ring<Buffers::kQueryBuffers>;
  static constexpr int kStages = Buffers::kStages;
  static constexpr int kRowWarps = Tile::kRows / 16;
  static constexpr int kLoaders = 3;
  static constexpr int kSpareBytes = TmaShape::kBarrierBytes - QueryRing::kBytes - 2 * KeyRing::kBytes;
  static_assert(kRowWarps == 8 && kStages >= 2 && kSpareBytes >= 0);

  QueryRing queries{buffers_.end()};
  KeyRing keys{buffers_.end() + QueryRing::kBytes};
  KeyRing values{buffers_.end() + QueryRing::kBytes + KeyRing::kBytes};

  // Each ring's current buffer.
  KC_HD auto q(const QueryRing& ring) const { return buffers_.q(ring.index()); }
  KC_HD auto q() const { return q(queries); }
  KC_HD auto k() const { return buffers_.k(keys.index()); }
  KC_HD auto v() const { return buffers_.v(values.index()); }

  // Where the step of v starts that holds a slice of the keys. In 16 bits it is square boxes, side by side.
  KC_HD uint32_t v_step(int slice) const {
    return v().address + slice / kStepSlices * Buffers::Values::kPanels * TmaShape::kBoxBytes;
  }

  // Shared memory for the kernel's own use.
  KC_HD uint32_t spare() const { return buffers_.end() + TmaShape::kBarrierBytes - kSpareBytes; }

  // For one thread, as Ring::init. A buffer is refilled after `readers` arrivals.
  KC_HD void init(const TmaAttentionArguments& arguments, uint32_t readers) const {
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1]; prefetch.tensormap [%2];" ::"l"(&arguments.q),
                 "l"(&arguments.k), "l"(&arguments.v)
                 : "memory");
    constexpr int kFillers = Tile::kHasBlocks ? 1 + kWarpThreads : 1;
    queries.init(kFillers, readers);
    keys.init(kFillers, readers);
    values.init(kFillers, readers);
  }

  // For whole warpgroups. Between them they share out exactly the registers that the block starts with.
  KC_HD static void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
  }
  KC_HD static void take_registers() {
    constexpr int kAtStart = 65536 / AttentionShape::kTmaThreads / 8 * 8;
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"((3 * kAtStart - kLoaderRegisters) / 2));
  }

  // The whole life of the warp that is that loader.
  KC_HD void produce(int loader, const TmaAttentionArguments& arguments) {
    if (!kLoadsAsWarp && !elect_one()) return;
    for_each_attention_item<Tile>(arguments.job, [&](const AttentionItem& item) {
      if (loader == 0) {
#pragma unroll 1
        for (int index = 0; index < RowTiles; ++index) {
          const AttentionItem rows = item.row_tile<Tile, RowTiles>(arguments.job, index);
          if (rows.tiles > 0) load_queries(arguments, rows);
        }
        return;
      }
#pragma unroll 1
      for (int tile = 0; tile < item.tiles; tile = item.seen_from<Tile>(tile + 1).index) {
        if (loader == 1) {
          load_keys(arguments, item, item.first_key + tile * Tile::kKeys);
        } else {
          load_values(arguments, item, item.first_key + tile * Tile::kKeys);
        }
      }
    });
  }

 private:
  // TMA would bring what v holds past the length, and a NaN there would send every row to the slow second pass.
  static constexpr bool kCopiesLastTile = Tile::kPassesLength && !Tile::k8Bit;
  // Otherwise one thread of the warp does it all.
  static constexpr bool kLoadsAsWarp = Tile::kHasBlocks || kCopiesLastTile;
  // A loader of atoms has 16 scales in flight, and one of several runs' scales up to as many. On wgmma the others
  // leave all they can to the warpgroups, which hold scores, products and sums at once.
  static constexpr bool kIsTight =
      __CUDA_ARCH__ == 900 && (!Tile::kHasBlocks || Tile::kHasSingleRuns) && !kCopiesLastTile;
  static constexpr int kLoaderRegisters = Atoms ? 56 : kIsTight ? 24 : 40;
  static constexpr int kLineBytes = AttentionShape::kPanelBytes;

  struct Corner {
    int byte;
    int head;
    int row;
    int batch;
  };

  // Boxes that follow one another along the rows of the tensor, `pitch` apart in shared memory.
  template <int Boxes>
  KC_HD static void copy_boxes(uint32_t to, int pitch, const TensorMap& map, Corner corner, Mbarrier full) {
#pragma unroll
    for (int box = 0; box < Boxes; ++box) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to + box * pitch),
          "l"(&map), "r"(corner.byte + box * kLineBytes), "r"(corner.head), "r"(corner.row), "r"(corner.batch),
          "r"(full.address)
          : "memory");
    }
  }

  // copy(full) starts the copies of that many bytes.
  template <class AnyRing, class To, class Scales, class Copy>
  KC_HD static void fill(AnyRing& ring, To to, int bytes, const Scales& scales, const Copy& copy) {
    ring.await_empty();
    if (!kLoadsAsWarp || elect_one()) {
      ring.full().arrive_expecting(bytes);
      copy(ring.full());
    }
    if constexpr (Atoms) {
      to.load_atoms(scales);
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    } else if constexpr (Tile::kHasBlocks) {
      to.template load_scales<kWarpThreads>(lane_index(), scales);
    }
    if constexpr (Tile::kHasBlocks) ring.full().arrive();
    if constexpr (kLoadsAsWarp) __syncwarp();
    ring.advance();
  }

  // The same for a tile of paged keys, with a box for each panel of each piece of a page. line_at(line) is where
  // the first panel of a line goes. The lanes look up the pages at once, and past the length TMA gives zeros.
  template <class To, class LineAt>
  KC_HD static void fill_from_pages(KeyRing& ring, const TmaAttentionArguments& arguments, const TensorMap& map,
                                    const AttentionItem& item, int key, int pitch, const LineAt& line_at) {
    const AttentionArguments& job = arguments.job;
    const int lines = arguments.page_box_lines;
    const int own_key = key + numerics::lesser(lane_index() * lines, Tile::kKeys - lines);
    const int own_page = own_key < item.mask.end_key() ? item.page_of(job, own_key) : -1;
    ring.await_empty();
    if (elect_one()) ring.full().arrive_expecting(To::kBytes);
#pragma unroll 1
    for (int box = 0, line = 0; line < Tile::kKeys; ++box, line += lines) {
      const Corner corner{0, item.key_head, static_cast<int>((key + line) % job.page_size),
                          __shfl_sync(kWholeWarp, own_page, box)};
      if (elect_one()) copy_boxes<To::kPanels>(line_at(line), pitch, map, corner, ring.full());
    }
    __syncwarp();
    ring.advance();
  }

  // By cp.async, with zeros past the length.
  KC_HD void copy_last_values(const AttentionArguments& job, const AttentionItem& item, int key) {
    values.await_empty();
#pragma unroll 1
    for (int line = 0; line < Tile::kKeys; line += TmaShape::kBoxSide) {
      const SharedTile<Tile, TmaShape::kBoxSide, Tile::kValues> step{v_step(line / 16)};
      step.load_by_warp(value_source<Tile>(job, item, job.v, key + line));
    }
    commit_copies();
    await_copies<0>();
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    arrive_as_warp(values.full());
    values.advance();
  }

  // A box is whole queries, each with all the heads of the group. What any further lines hold reaches no result.
  KC_HD void load_queries(const TmaAttentionArguments& arguments, const AttentionItem& item) {
    using To = typename Buffers::Queries;
    const AttentionArguments& job = arguments.job;
    const Corner corner{0, item.key_head * job.group.value, static_cast<int>(item.first_row / job.group),
                        item.batch};
    fill(queries, q(), To::kPanels * job.tile_rows * kLineBytes, query_source(job, item, job.q_scales),
         [&](Mbarrier full) { copy_boxes<To::kPanels>(q().address, To::kPanelBytes, arguments.q, corner, full); });
  }

  KC_HD void load_keys(const TmaAttentionArguments& arguments, const AttentionItem& item, int key) {
    using To = typename Buffers::Keys;
    if constexpr (Tile::kIsPaged) {
      return fill_from_pages<To>(keys, arguments, arguments.k, item, key, To::kPanelBytes,
                                 [&](int line) { return k().address + line * kLineBytes; });
    }
    const Corner corner{0, item.key_head, key, item.key_batch};
    fill(keys, k(), To::kBytes, key_source<Tile>(arguments.job, item, arguments.job.k_scales, key),
         [&](Mbarrier full) { copy_boxes<To::kPanels>(k().address, To::kPanelBytes, arguments.k, corner, full); });
  }

  KC_HD void load_values(const TmaAttentionArguments& arguments, const AttentionItem& item, int key) {
    using To = typename Buffers::Values;
    if constexpr (kCopiesLastTile) {
      if (key + Tile::kKeys > item.mask.end_key()) return copy_last_values(arguments.job, item, key);
    }
    if constexpr (Tile::kIsPaged) {
      return fill_from_pages<To>(
          values, arguments, arguments.v, item, key, TmaShape::kBoxBytes,
          [&](uint32_t line) { return v_step(line / 16) + line % TmaShape::kBoxSide * kLineBytes; });
    }
    fill(values, v(), To::kBytes, value_scale_source<Tile>(arguments.job, item, key), [&](Mbarrier full) {
#pragma unroll
      for (int slice = 0; slice < Tile::kKeySlices; slice += kStepSlices) {
        const Corner corner = Tile::k8Bit ? Corner{key, item.key_head, item.first_value, item.key_batch}
                                          : Corner{0, item.key_head, key + 16 * slice, item.key_batch};
        copy_boxes<To::kPanels>(v_step(slice), TmaShape::kBoxBytes, arguments.v, corner, full);
      }
    });
  }
};

}  // namespace kernelc::cuda
