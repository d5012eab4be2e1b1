// Attention's two products for one warp, from tiles in shared memory: by mma.sync, or for f32 on the FMA units.
//
// A warp has `Strips` strips of 16 rows, from `line` of the tile. `score` overwrites, and `gather` adds.
#pragma once

#include "backends/cuda/device/mainloop/mma_operands.cuh"
#include "backends/cuda/ops/attention/softmax.cuh"

namespace kernelc::cuda {

template <class Tile, int Strips>
class MmaAttentionProducts {
 public:
  using Buffers = AttentionBuffers<Tile>;
  using Scores = typename Tile::Scores;
  using Sums = typename Tile::Sums;
  static_assert(Strips == 1 || !Tile::k8Bit);

  KC_HD static void score(Scores (&scores)[Strips], const Buffers& buffers, int line) {
    if constexpr (Tile::k8Bit) {
      constexpr int kSlices = Tile::kHeadSlices / Tile::kHeadRuns;
      scores[0] = score_in_runs<Tile>(buffers.q(), line, buffers.k(), [&](int run) {
        Scores products{};
#pragma unroll 1
        for (int i = 0; i < kSlices; ++i) score_slice(&products, buffers, line, run * kSlices + i);
        return products;
      });
    } else {
#pragma unroll
      for (Scores& strip : scores) strip = {};
#pragma unroll 2
      for (int slice = 0; slice < Tile::kHeadSlices; ++slice) score_slice(scores, buffers, line, slice);
    }
  }

  KC_HD static void gather(Sums (&sums)[Strips], const Scores (&weights)[Strips], const Buffers& buffers) {
    PackedWeights<Tile> packed[Strips];
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) packed[strip].pack(weights[strip]);
    if constexpr (Tile::k8Bit) {
      gather_in_runs(sums[0], packed[0], buffers.v());
    } else {
#pragma unroll
      for (int slice = 0; slice < Tile::kKeySlices; ++slice) {
        Fragment left[Strips];
#pragma unroll
        for (int strip = 0; strip < Strips; ++strip) left[strip] = fragment_of(packed[strip].slices[slice]);
        multiply(sums, left, [&](int pair) {
          const int lane = lane_index();
          return NarrowOperand::load_transposed(buffers.v().at(lane % 16, pair * 32 + lane / 16 * 16) +
                                                slice * kStripBytes);
        });
      }
    }
  }

 private:
  using Fragment = NarrowOperand::Fragment;
  static constexpr int kStripBytes = 16 * AttentionShape::kPanelBytes;

  KC_HD static Fragment fragment_of(const uint32_t (&words)[4]) { return {words[0], words[1], words[2], words[3]}; }

  // Without an FP8 instruction, both operands are widened to f16. That reorders their terms alike.
  KC_HD static void multiply_block(float (&sums)[4], const Fragment& a, const Fragment& b, int half) {
    if constexpr (Tile::k8Bit && !kCastsFp8) {
      const auto low = [](uint32_t word) { return fp8_pair_to_f16<E4M3>(word); };
      const auto high = [](uint32_t word) { return fp8_pair_to_f16<E4M3>(word >> 16); };
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        const uint32_t upper = a.words[2L * part];
        const uint32_t lower = a.words[2L * part + 1];
        const uint32_t column = b.words[2L * half + part];
        F16Operand::multiply(sums, {low(upper), low(lower), high(upper), high(lower)}, {low(column), high(column)},
                             0);
      }
    } else {
      FloatOperand<Tile::kElement>::multiply(sums, a, b, half);
    }
  }

  // right(pair) gives the right operand for two blocks of columns.
  template <int Blocks, class Right>
  KC_HD static void multiply(SumFragment<float, Blocks>* sums, const Fragment (&left)[Strips], const Right& right) {
#pragma unroll
    for (int pair = 0; pair < Blocks / 2; ++pair) {
      const Fragment columns = right(pair);
#pragma unroll
      for (int i = 0; i < 2 * Strips; ++i) {
        multiply_block(sums[i / 2].blocks[2 * pair + i % 2], left[i / 2], columns, i % 2);
      }
    }
  }

  // By a slice of a tile whose lines are the product's columns.
  template <int Blocks, class Right>
  KC_HD static void multiply_lines(SumFragment<float, Blocks>* sums, const Fragment (&left)[Strips],
                                   const Right& right, int slice) {
    const int lane = lane_index();
    const uint32_t first = right.at(lane % 8 + lane / 16 * 8, slice * 32 + lane / 8 % 2 * 16);
    multiply(sums, left, [&](int pair) { return NarrowOperand::load(first + pair * kStripBytes); });
  }

  KC_HD static void score_slice(Scores* scores, const Buffers& buffers, int line, int slice) {
    const uint32_t first = buffers.q().at(line + lane_index() % 16, slice * 32 + lane_index() / 16 * 16);
    Fragment left[Strips];
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) left[strip] = NarrowOperand::load(first + strip * kStripBytes);
    multiply_lines(scores, left, buffers.k(), slice);
  }

  // It spoils the weights.
  KC_HD static void gather_in_runs(Sums& sums, PackedWeights<Tile>& weights, const typename Buffers::Values& v) {
    constexpr int kSlices = Tile::kKeySlices / Tile::kKeyRuns;
#pragma unroll 1
    for (int run = 0; run < Tile::kKeyRuns; ++run) {
      Sums products{};
#pragma unroll 1
      for (int i = 0; i < kSlices; ++i) {
        multiply_lines(&products, {fragment_of(weights.slices[0])}, v, run * kSlices + i);
        weights.drop_first_slice();
      }
      add_run<Tile>(sums, products, v, run);
    }
  }
};

// A thread sums the same places as under mma.sync.
template <class Tile>
struct FmaAttentionProducts {
  using Buffers = AttentionBuffers<Tile>;
  using Scores = typename Tile::Scores;
  using Sums = typename Tile::Sums;
  static constexpr int kBlockBytes = 8 * AttentionShape::kPanelBytes;

  KC_HD static void score(Scores (&scores)[1], const Buffers& buffers, int line) {
    scores[0] = {};
#pragma unroll 2
    for (int byte = 0; byte < Tile::kHead * Tile::kBytes; byte += sizeof(float4)) {
      const float4 rows[] = {load_shared<float4>(buffers.q().at(line + Scores::row(0), byte)),
                             load_shared<float4>(buffers.q().at(line + Scores::row(1), byte))};
      for_each_sum(scores[0], [&](float& sum, int half, int i) {
        const float4 q = rows[half];
        const auto k = load_shared<float4>(buffers.k().at(Scores::column(i % 2), byte) + i / 2 * kBlockBytes);
        sum = __fmaf_rn(q.w, k.w, __fmaf_rn(q.z, k.z, __fmaf_rn(q.y, k.y, __fmaf_rn(q.x, k.x, sum))));
      });
    }
  }

  // Each lane of a quad in turn hands its weights to the other three. A tile is summed from zero, so that the
  // rounding error grows with the number of tiles and not of keys.
  KC_HD static void gather(Sums (&sums)[1], const Scores (&weights)[1], const Buffers& buffers) {
    Sums products{};
#pragma unroll 1
    for (int owner = 0; owner < 4; ++owner) {
#pragma unroll
      for (int i = 0; i < Scores::kInRow; ++i) {
        const RowPair weight{__shfl_sync(kWholeWarp, weights[0].at(0, i), owner, 4),
                             __shfl_sync(kWholeWarp, weights[0].at(1, i), owner, 4)};
#pragma unroll
        for (int block = 0; block < Tile::kValues / 8; ++block) {
          const uint32_t place = buffers.v().at(2 * owner + i % 2, Sums::column(2 * block) * Tile::kBytes);
          const auto v = load_shared<float2>(place + i / 2 * kBlockBytes);
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            float& sum = products.blocks[block][j];
            sum = __fmaf_rn(weight.of[j / 2], j % 2 == 0 ? v.x : v.y, sum);
          }
        }
      }
    }
    sums[0].add(products);
  }
};

}  // namespace kernelc::cuda
