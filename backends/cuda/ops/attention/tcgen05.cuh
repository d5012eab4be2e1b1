// Attention on sm_100. An item has up to two tiles of rows, which share each tile of k and v. One thread starts the
// products, whose scores, weights and sums are in tensor memory. Each tile of rows has a warpgroup that turns
// scores into weights, with a thread for each row.
//
// The tiles take turns on the tensor cores: scores 0, values 0, scores 1, values 1, with the scores a tile of keys
// ahead. Scores leave tensor memory as soon as they are complete, while values are multiplied, so one buffer serves
// both tiles, and a warpgroup has the time of all four products for its softmax.
//
// The tensor cores apply E8M0 scales themselves. With f32 scales the warpgroups do: every product then passes
// through the buffer of scores, and they add those of the values to the sums.
#pragma once

#include "backends/cuda/ops/attention/mma.cuh"
#include "backends/cuda/ops/attention/pipeline.cuh"
#include "backends/cuda/ops/attention/row_softmax.cuh"

namespace kernelc::cuda {

// What the multiplying thread and the warpgroups agree on: the columns of tensor memory, and the barriers.
template <class Tile>
class Tcgen05AttentionRole {
 public:
  static constexpr bool kScaled = Tile::kInputs == AttentionInputs::kMxfp8;
  static constexpr bool kPromotes = Tile::kInputs == AttentionInputs::kBlock;
  static constexpr int kRowTiles = Tile::shape().most_row_tiles();
  static constexpr int kTileWarps = kWarpgroupThreads / kWarpThreads;
  using Pipeline = AttentionPipeline<Tile, kScaled, kRowTiles>;

  // The word of shared memory that gets the address of the tensor memory.
  KC_HD uint32_t allocation() const { return pipeline_.spare() + kRings * Ring<1>::kBytes; }

  // For one thread, as Ring::init.
  KC_HD void init(const TmaAttentionArguments& arguments) const {
    pipeline_.init(arguments, kPromotes ? 1 + kRowTiles * kTileWarps : 1);
#pragma unroll
    for (int row_tile = 0; row_tile < kRowTiles; ++row_tile) {
      products_of(row_tile).init(1, kTileWarps);
      weights_of(row_tile).init(kTileWarps, 1);
    }
  }

 protected:
  static constexpr int kRings = 2 * kRowTiles;
  static_assert(kRings * Ring<1>::kBytes + int{sizeof(uint32_t)} <= Pipeline::kSpareBytes);

  // The buffer of products comes first, and then each tile's sums and each tile's weights. After them are the
  // scales: ones for the weights, two atoms for q, two for k, and one of v for each tile.
  static constexpr int kWeightColumns = Tile::kKeySlices * tcgen05::kSliceColumns;
  static constexpr int kFirstSums = Tile::kKeys;
  static constexpr int kFirstWeights = kFirstSums + kRowTiles * Tile::kValues;
  static constexpr int kUnitScales = kFirstWeights + kRowTiles * kWeightColumns;
  static constexpr int kFirstAtom = kUnitScales + tcgen05::LaneWords::kColumns;
  static_assert((kScaled ? kFirstAtom + (4 + kRowTiles) * tcgen05::kAtomColumns : kUnitScales) <=
                tcgen05::kMemoryColumns);
  static_assert(!kPromotes || Tile::kValues <= Tile::kKeys);

  KC_HD static int sums_column(int row_tile) { return kFirstSums + row_tile * Tile::kValues; }
  KC_HD static int weights_column(int row_tile) { return kFirstWeights + row_tile * kWeightColumns; }

  // Each tile of rows has its own barriers for the one buffer of products, which is free when all say so.
  KC_HD Ring<1> products_of(int row_tile) const { return ring(2 * row_tile); }
  KC_HD Ring<1> weights_of(int row_tile) const { return ring(2 * row_tile + 1); }

  template <class AnyRing>
  KC_HD static void await_full(const AnyRing& ring) {
    ring.await_full();
    tcgen05::fence_after_sync();
  }

  template <class AnyRing>
  KC_HD static void await_empty(const AnyRing& ring) {
    ring.await_empty();
    tcgen05::fence_after_sync();
  }

  Pipeline pipeline_;

 private:
  KC_HD Ring<1> ring(int index) const { return Ring<1>(pipeline_.spare() + index * Ring<1>::kBytes); }
};

// The thread that starts the products.
template <class Tile>
class Tcgen05AttentionMultiplier : Tcgen05AttentionRole<Tile> {
  using Role = Tcgen05AttentionRole<Tile>;
  using Role::await_empty, Role::await_full, Role::kPromotes, Role::kRowTiles, Role::kScaled, Role::pipeline_;

 public:
  KC_HD void run(const AttentionArguments& job) {
    for_each_attention_item<Tile>(job, [&](const AttentionItem& item) { multiply(job, item); });
    // The block must outlive the arrivals that nobody else waits for.
    await_free_buffer();
    tcgen05::arrive_when_done(row_tiles_[0].products.full());
    row_tiles_[0].products.await_full();
  }

 private:
  struct RowTile {
    Ring<1> products;
    Ring<1> weights;
    typename Role::Pipeline::QueryRing queries;  // at the tile's buffer
    IndexRange key_tiles;                        // of the item's
  };

  KC_HD RowTile row_tile(int index) const {
    return {Role::products_of(index), Role::weights_of(index), pipeline_.queries, {}};
  }

  KC_HD uint32_t atom(int index) const { return memory_ + Role::kFirstAtom + index * tcgen05::kAtomColumns; }

  template <class AnyRing>
  KC_HD static void release_when_done(AnyRing& ring) {
    tcgen05::arrive_when_done(ring.empty());
    ring.advance();
  }

  KC_HD void await_free_buffer() const {
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i) await_empty(row_tiles_[i].products);
  }

  KC_HD static void hand_over_when_done(RowTile& rows) {
    tcgen05::arrive_when_done(rows.products.full());
    rows.products.advance();
  }

  KC_HD void multiply(const AttentionArguments& job, const AttentionItem& item) {
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i) {
      RowTile& rows = row_tiles_[i];
      rows.key_tiles = item.key_tiles_of<Tile>(item.row_tile<Tile, kRowTiles>(job, i));
      rows.queries = pipeline_.queries;
      if (rows.key_tiles.first < rows.key_tiles.end) pipeline_.queries.advance();
    }
#pragma unroll 1
    for (int last = -1, tile = 0, next; tile <= item.tiles; last = tile, tile = next) {
      next = item.seen_from<Tile>(tile + 1).index;
      const bool has_keys = tile < item.tiles;
      if (has_keys) await_full(pipeline_.keys);
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) {
        RowTile& rows = row_tiles_[i];
        if (rows.key_tiles.holds(tile)) {
          if (tile == rows.key_tiles.first) await_full(rows.queries);
          multiply_scores(rows);
          if (next >= rows.key_tiles.end) tcgen05::arrive_when_done(rows.queries.empty());
        }
        if (i == kRowTiles - 1 && has_keys) release_when_done(pipeline_.keys);
        if (i == 0 && tile > 0) await_full(pipeline_.values);
        if (rows.key_tiles.holds(last)) multiply_values(i, last > rows.key_tiles.first);
      }
      if (tile > 0) release_when_done(pipeline_.values);
    }
  }

  // With f32 scales, each panel is handed over by itself. A free buffer also means that no product reads the atoms.
  KC_HD void multiply_scores(RowTile& rows) {
    constexpr int kPanels = Tile::shape().panels(Tile::kHead);
    // Unrolled, the descriptors of a larger head would not fit this thread's registers.
    constexpr int kAtOnce = Tile::kHead <= 128 ? kPanels : 1;
    const auto q = pipeline_.q(rows.queries);
#pragma unroll kAtOnce
    for (int panel = 0; panel < kPanels; ++panel) {
      const int first = panel * kStepSlices;
      const bool is_fresh = kPromotes || panel == 0;
      if (is_fresh) await_free_buffer();
      if constexpr (kScaled) {
        tcgen05::copy_scales(atom(panel), q.scales() + panel * TmaShape::kAtomBytes);
        tcgen05::copy_scales(atom(2 + panel), pipeline_.k().scales() + panel * TmaShape::kAtomBytes);
      }
#pragma unroll
      for (int slice = 0; slice < kStepSlices; ++slice) {
        if (Tile::kHeadSlices % kStepSlices != 0 && first + slice >= Tile::kHeadSlices) break;
        tcgen05::multiply<Tile::kElement, Tile::kKeys, Tile::kElement, kScaled>(
            memory_, q.slice(first), pipeline_.k().slice(first), slice, !is_fresh || slice > 0, atom(panel),
            atom(2 + panel));
      }
      if (kPromotes || panel == kPanels - 1) hand_over_when_done(rows);
    }
  }

  // New weights likewise mean that the tile's last product of values is finished.
  KC_HD void multiply_values(int index, bool has_sums) {
    RowTile& rows = row_tiles_[index];
    await_full(rows.weights);
    if constexpr (kPromotes) await_free_buffer();
    if constexpr (kScaled) tcgen05::copy_scales(atom(4 + index), pipeline_.v().scales());
#pragma unroll
    for (int slice = 0; slice < Tile::kKeySlices; ++slice) {
      tcgen05::multiply_stored<Tile::kElement, Tile::kValues, kScaled>(
          memory_ + (kPromotes ? 0 : Role::sums_column(index)),
          memory_ + Role::weights_column(index) + slice * tcgen05::kSliceColumns, pipeline_.v_step(slice),
          slice % kStepSlices, (has_sums && !kPromotes) || slice > 0, memory_ + Role::kUnitScales, atom(4 + index));
    }
    if constexpr (kPromotes) hand_over_when_done(rows);
    release_when_done(rows.weights);
  }

  uint32_t memory_ = load_shared<uint32_t>(Role::allocation());
  RowTile row_tiles_[2] = {row_tile(0), row_tile(kRowTiles - 1)};
};

// A warp that takes 32 rows of one tile.
template <class Tile>
class Tcgen05AttentionWarp : Tcgen05AttentionRole<Tile> {
  using Role = Tcgen05AttentionRole<Tile>;
  using Role::await_empty, Role::await_full, Role::kPromotes, Role::kRowTiles, Role::pipeline_;

 public:
  KC_HD explicit Tcgen05AttentionWarp(int warp)
      : row_tile_(warp / Role::kTileWarps), line_(warp % Role::kTileWarps * kWarpThreads) {}

  // For both warpgroups, though the second has nothing else to do if a block holds only one tile of rows.
  KC_HD void run(const AttentionArguments& job) {
    if constexpr (Role::kScaled) {
      if (row_tile_ == 0) fill(Role::kUnitScales, Piece::kPiece, __uint_as_float(kOnes));
      synchronize_warpgroups();
    }
    if (row_tile_ < kRowTiles)
      for_each_attention_item<Tile>(job, [&](const AttentionItem& item) { take(job, item); });
    synchronize_warpgroups();
    if (row_tile_ == 0 && line_ == 0) tcgen05::deallocate<tcgen05::kMemoryColumns>(memory_);
  }

 private:
  using Softmax = RowSoftmax<Tile>;
  using Scores = typename Softmax::Scores;
  using Piece = LaneRow<tcgen05::LaneWords::kColumns>;
  static constexpr uint32_t kOnes = 0x7F7F7F7F;  // in E8M0
  // Before the exponentials, since the other tile of rows is waiting for the buffer. That would spill on sm_110.
  static constexpr bool kPromotesEarly = __CUDA_ARCH__ != 1100;

  KC_HD uint32_t own(int column) const { return memory_ + (line_ << 16) + column; }
  KC_HD uint32_t sums(int column) const { return own(Role::sums_column(row_tile_) + column); }

  KC_HD static void synchronize_warpgroups() {
    tcgen05::await_stores();
    tcgen05::fence_before_sync();
    sync_two_warpgroups(1);
    tcgen05::fence_after_sync();
  }

  // Between accesses in different shapes, which give a word to different threads.
  KC_HD static void synchronize_lanes() {
    tcgen05::await_stores();
    tcgen05::fence_before_sync();
    __syncwarp();
    tcgen05::fence_after_sync();
  }

  KC_HD void fill(int first, int columns, float value) const {
    Piece piece;
    piece.fill(value);
    synchronize_lanes();
#pragma unroll 1
    for (int column = first; column < first + columns; column += Piece::kPiece) piece.store(own(column));
  }

  template <class AnyRing>
  KC_HD static void release(AnyRing& ring) {
    tcgen05::fence_before_sync();
    arrive_as_warp(ring.empty());
    ring.advance();
  }

  template <class AnyRing>
  KC_HD static void skip(AnyRing& ring) {
    ring.await_full();
    release(ring);
  }

  KC_HD void give_weights() {
    tcgen05::fence_before_sync();
    arrive_as_warp(weights_.full());
    weights_.advance();
  }

  // Where the warps read scales from the stages, they must pass through all of them.
  KC_HD void skip_stages(const AttentionItem& whole, IndexRange tiles) {
#pragma unroll 1
    for (int left = kPromotes ? whole.count_seen<Tile>(tiles) : 0; left > 0; --left) {
      skip(pipeline_.keys);
      skip(pipeline_.values);
    }
  }

  KC_HD void take(const AttentionArguments& job, const AttentionItem& whole) {
    const AttentionItem item = whole.row_tile<Tile, kRowTiles>(job, row_tile_);
    const IndexRange key_tiles = whole.key_tiles_of<Tile>(item);
    const int row = item.first_row + line_;
    if constexpr (kPromotes) take_query_scales(job, whole);
    skip_stages(whole, {0, key_tiles.first});
    if (row >= item.end_row) {
      keep_pace(item.count_seen<Tile>({0, item.tiles}));
      return skip_stages(whole, {key_tiles.end, whole.tiles});
    }
    Softmax softmax(job, item, row);
    if (kPromotes || item.tiles == 0) fill(Role::sums_column(row_tile_), Tile::kValues, 0);
    if (item.tiles > 0) attend(item, softmax);
    skip_stages(whole, {key_tiles.end, whole.tiles});
    synchronize_lanes();
#pragma unroll 1
    for (int first = 0; first < kWarpThreads && row + first < item.end_row; first += Tile::Sums::kRows) {
      SumFragment<float, 8> fragments[Tile::kValues / 64];
#pragma unroll
      for (int i = 0; i < Tile::kValues / 64; ++i) tcgen05::load(sums(64 * i) + (first << 16), fragments[i]);
      typename Tile::Sums all = joined(fragments);
      finish_attention<Tile>(job, item, row + first, softmax.state_of_rows(first), all);
    }
  }

  // For a warp without rows, as in decoding. What its weights hold reaches no result.
  KC_HD void keep_pace(int tiles) {
#pragma unroll 1
    for (int tile = 0; tile <= tiles; ++tile) {
      if (tile < tiles) {
#pragma unroll 1
        for (int run = 0; run < (kPromotes ? Tile::kHeadRuns : 1); ++run) skip(products_);
        if constexpr (kPromotes) skip(pipeline_.keys);
      }
      if (kPromotes && tile > 0) {
        skip(products_);
        skip(pipeline_.values);
      }
      weights_.await_empty();
      if (tile < tiles) give_weights();
    }
  }

  KC_HD void attend(const AttentionItem& item, Softmax& softmax) {
#pragma unroll 1
    for (KeyTile tile = item.first_tile<Tile>(); tile.index < item.tiles;
         tile = item.seen_from<Tile>(tile.index + 1)) {
      Scores scores = kPromotes ? take_scaled_scores() : take_products();
      const float factor = softmax.raise(scores, item.first_key + tile.index * Tile::kKeys, tile.is_biased);
      const bool promotes = kPromotes && tile.index > 0;
      if (promotes && kPromotesEarly) promote(factor);
      const typename Softmax::Weights weights = softmax.weigh(scores);
      if (promotes && !kPromotesEarly) promote(factor);
      // Once the weights' buffer is empty, no product is adding to the sums either.
      await_empty(weights_);
      __syncwarp();
      weights.store(own(Role::weights_column(row_tile_)));
      if (!kPromotes && __any_sync(kWholeWarp, factor != 1 && tile.index > 0)) rescale(factor);
      tcgen05::await_stores();
      give_weights();
    }
    if constexpr (kPromotes) promote(1);
    await_empty(weights_);
    __syncwarp();
  }

  KC_HD void rescale(float factor) const {
#pragma unroll 1
    for (int column = 0; column < Tile::kValues; column += Piece::kPiece) {
      Piece part = Piece::load(sums(column));
      part.scale_by(factor);
      part.store(sums(column));
    }
  }

  KC_HD Scores take_products() {
    await_full(products_);
    __syncwarp();
    const Scores products = Scores::load(own(0));
    release(products_);
    return products;
  }

  // The rest is for f32 scales.
  KC_HD void take_query_scales(const AttentionArguments& job, const AttentionItem& whole) {
#pragma unroll 1
    for (int i = 0; i < kRowTiles; ++i) {
      if (whole.row_tile<Tile, kRowTiles>(job, i).tiles == 0) continue;
      pipeline_.queries.await_full();
#pragma unroll
      for (int run = 0; run < Tile::kHeadRuns; ++run) {
        if (i == row_tile_) query_scales_[run] = load_shared<float>(pipeline_.q().scale(run, line_ + lane_index()));
      }
      release(pipeline_.queries);
    }
  }

  KC_HD static float2 scale_pair(uint32_t scales, int pair) {
    const auto four = load_shared<float4>(scales + pair / 2 * sizeof(float4));
    return pair % 2 == 0 ? float2{four.x, four.y} : float2{four.z, four.w};
  }

  // Those from that column of the buffer, times scales(pair). The scores leave registers for only a few at a time.
  template <class Row, class Scales>
  KC_HD void add_products(Row& row, int column, const Scales& scales) const {
    float products[4][4];
    row.change_pairs([&](float2 sum, int i) {
      if (i % 8 == 0) tcgen05::load_lanes(own(column + 2 * i), products);
      const float (&four)[4] = products[i % 8 / 2];
      return fma_pairs(i % 2 == 0 ? float2{four[0], four[1]} : float2{four[2], four[3]}, scales(i), sum);
    });
  }

  KC_HD Scores take_scaled_scores() {
    const auto scales = [&](int run, int pair) {
      const float own_scale = run == 0 ? query_scales_[0] : query_scales_[Tile::kHeadRuns - 1];
      return multiply_pairs(scale_pair(pipeline_.k().scale(run, 0), pair), both(own_scale));
    };
    pipeline_.keys.await_full();
    Scores scores;
    if constexpr (Tile::kHeadRuns == 1) {
      scores = take_products();
      scores.change_pairs([&](float2 product, int i) { return multiply_pairs(product, scales(0, i)); });
    } else {
      scores.fill(0);
#pragma unroll 1
      for (int run = 0; run < Tile::kHeadRuns; ++run) {
        await_full(products_);
        __syncwarp();
        add_products(scores, 0, [&](int pair) { return scales(run, pair); });
        release(products_);
      }
    }
    release(pipeline_.keys);
    return scores;
  }

  // Adds the last tile's products of values to the sums, and then multiplies those by the factor.
  KC_HD void promote(float factor) {
    pipeline_.values.await_full();
    await_full(products_);
    __syncwarp();
    tcgen05::await_stores();
#pragma unroll 1
    for (int column = 0; column < Tile::kValues; column += Piece::kPiece) {
      Piece part = Piece::load(sums(column));
      add_products(part, column, [&](int pair) { return scale_pair(pipeline_.v().scale(0, column), pair); });
      part.scale_by(factor);
      part.store(sums(column));
    }
    release(products_);
    release(pipeline_.values);
  }

  int row_tile_;
  int line_;
  uint32_t memory_ = load_shared<uint32_t>(Role::allocation());
  Ring<1> products_ = Role::products_of(row_tile_);
  Ring<1> weights_ = Role::weights_of(row_tile_);
  float query_scales_[Tile::kHeadRuns] = {};
};

template <AttentionInputs Inputs, int Head, int Values, int Rows, class Features = AttentionFeatures>
__global__ void __launch_bounds__(AttentionShape::kTmaThreads, 1)
    attention_tcgen05(const __grid_constant__ TmaAttentionArguments arguments) {
  using Tile = AttentionTile<Inputs, Head, Values, Rows, true, Features>;
  using Role = Tcgen05AttentionRole<Tile>;
  using Pipeline = typename Role::Pipeline;
  const AttentionArguments& job = arguments.job;
  const int warp = warp_index();
  if (warp == Pipeline::kRowWarps && elect_one()) Role().init(arguments);
  if (warp == 0) tcgen05::allocate<tcgen05::kMemoryColumns>(Role().allocation());
  __syncwarp();
  tcgen05::fence_before_sync();
  __syncthreads();
  tcgen05::fence_after_sync();
  await_prior_grids();
  report_bad_sequences<Features>(job);
  __syncwarp();
  if (warp >= Pipeline::kRowWarps) {
    Pipeline::give_up_registers();
    if (warp < Pipeline::kRowWarps + Pipeline::kLoaders) {
      Pipeline().produce(warp - Pipeline::kRowWarps, arguments);
    } else if (elect_one()) {
      Tcgen05AttentionMultiplier<Tile>().run(job);
    }
    return;
  }
  Pipeline::take_registers();
  Tcgen05AttentionWarp<Tile>(warp).run(job);
}

}  // namespace kernelc::cuda
