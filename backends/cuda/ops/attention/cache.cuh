// Attention of a few rows on an FP8 cache, for every architecture and every layout. The cache goes to shared memory
// as it is, and is widened in registers for mma.sync, which is exact. The scales of k multiply the scores, and
// those of v the weights.
//
// An item has one to four strips of 16 rows. Where warps outnumber the strips, they share out each tile's keys, so
// that all of them widen, and merge their sums at the end.
#pragma once

#include "backends/cuda/device/mainloop/mma_operands.cuh"
#include "backends/cuda/device/ptx/widen.cuh"
#include "backends/cuda/ops/attention/cache_shape.hpp"
#include "backends/cuda/ops/attention/finish.cuh"

namespace kernelc::cuda {

// `Inputs` is the type of q.
template <AttentionInputs Inputs, Element Format, int Head, int Values, class Features>
struct CacheTile : AttentionTile<Inputs, Head, Values, CacheShape::kRows, false, Features> {
  static constexpr Element kFormat = Format;
  // A weight times a scale needs the range of bf16. Beside f16, a second bf16 holds what the first leaves out.
  static constexpr int kWeightPieces = Inputs == AttentionInputs::kF16 ? 2 : 1;
  static constexpr int kKeys = CacheShape{Head, Values}.keys();
  static constexpr int kStageBytes = CacheShape{Head, Values}.stage_bytes();
  static constexpr bool kStoresQ = CacheShape{Head, Values}.q_bytes() > 0;
  static constexpr int kSumBytes = CacheShape{Head, Values}.sum_bytes();
  static_assert(CacheShape{Head, Values}.shared_bytes() <= 99 * 1024, "the most that sm_86, sm_89 and sm_120 give");
};

// The keys of a tile that a warp takes at a time.
template <class Tile>
struct CacheQuarter : Tile {
  static constexpr int kKeys = Tile::kKeys / CacheShape::kWarps;
  using Scores = SumFragment<float, kKeys / 8>;
};

template <AttentionInputs Inputs, Element Format, int Head, int Values, class Features>
class AttentionRow<CacheTile<Inputs, Format, Head, Values, Features>> {
 public:
  KC_HD AttentionRow(const AttentionArguments& job, const AttentionItem& item, uint32_t row)
      : job_(job), item_(item), row_(row) {}

  KC_HD float product(int key) const {
    using Half = typename Either<Inputs == AttentionInputs::kF16, F16, BF16>::Type;
    const uint8_t* q = item_.row_of(job_, job_.q, row_);
    float sum = 0;
#pragma unroll 1
    for (int term = 0; term < job_.d; ++term, q += job_.q.column_stride)
      sum = __fmaf_rn(widen(*reinterpret_cast<const Half*>(q)), at<Fp8Of<Format>>(job_.k, key, term), sum);
    return sum * at<float>(job_.k_scales, key, 0);
  }

  KC_HD float value(int key, int column) const {
    return at<Fp8Of<Format>>(job_.v, key, column) * at<float>(job_.v_scales, key, 0);
  }

 private:
  template <class T>
  KC_HD float at(const HeadTensor& x, int key, int column) const {
    return widen(*reinterpret_cast<const T*>(item_.key_row_of<Features>(job_, x, key) + column * x.column_stride));
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  uint32_t row_;
};

template <class Tile>
class CacheStage {
  using Bytes = AttentionTile<AttentionInputs::kTensor, Tile::kHead, Tile::kValues, Tile::kRows, false>;
  using Keys = SharedTile<Bytes, Tile::kKeys, Tile::kHead>;
  using Values = SharedTile<Bytes, Tile::kKeys, Tile::kValues>;

 public:
  KC_HD explicit CacheStage(int step)
      : address_(dynamic_shared_address() + step % CacheShape::kStages * Tile::kStageBytes) {}

  KC_HD Keys k() const { return {address_}; }
  KC_HD Values v() const { return {address_ + Keys::kBytes}; }
  KC_HD uint32_t k_scale(int key) const { return v().address + Values::kBytes + key * sizeof(float); }
  KC_HD uint32_t v_scale(int key) const { return k_scale(Tile::kKeys + key); }

  // For the whole block. Keys outside the sequence are zeros, and so are their scales.
  KC_HD void load(const AttentionArguments& job, const AttentionItem& item, int first_key) const {
    load_tile(k(), key_source<Tile>(job, item, job.k, first_key));
    load_tile(v(), value_source<Tile>(job, item, job.v, first_key));
    const int key = first_key + threadIdx.x;
    if (threadIdx.x < Tile::kKeys) {
      const bool inside = key >= item.mask.first_key && key < item.mask.end_key();
      copy_async<4>(k_scale(threadIdx.x), item.key_row_of<Tile>(job, job.k_scales, key), inside);
      copy_async<4>(v_scale(threadIdx.x), item.key_row_of<Tile>(job, job.v_scales, key), inside);
    }
    commit_copies();
  }

 private:
  template <class To, class Source>
  KC_HD static void load_tile(const To& to, const Source& source) {
    constexpr int kThreads = AttentionShape::kMmaThreads;
    // Read afresh, or the addresses of every loader would be kept in registers throughout.
    uint32_t thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    __builtin_assume(thread < kThreads);
    if (!to.template load_if_whole<kThreads>(thread, source)) to.template load<kThreads>(thread, source);
  }

  uint32_t address_;
};

// What a warp has made of its keys for 16 rows. ldmatrix moves pairs of bytes, which reorders both products. Of
// each 16 terms of d, thread t of a quad has 4 t to 4 t + 3, in q and k alike. Of each 16 columns of v, the even
// ones are one block of the sums and the odd ones the next.
template <class Tile>
class CacheStrip {
 public:
  using Sums = typename Tile::Sums;

  KC_HD CacheStrip(const AttentionArguments& job, const AttentionItem& item, int row) : softmax_(job, item, row) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own = row + Sums::row(half);
      const int first = lane_index() % 4 * 4;
      const int terms = own < item.end_row ? job.d - first : 0;
      const uint8_t* from = item.row_of(job, job.q, own) + first * job.q.column_stride;
      const auto at = [&](int term) -> uint32_t {
        return term < terms ? load_global(reinterpret_cast<const uint16_t*>(from + term * job.q.column_stride)) : 0;
      };
#pragma unroll
      for (int i = 0; i < Tile::kHead / 8; ++i) {
        const int term = i / 2 * 16 + i % 2 * 2;
        q_[i / 2].words[i % 2 * 2 + half] = __byte_perm(at(term), at(term + 1), 0x5410);
      }
    }
#pragma unroll
    for (int slice = 0; Tile::kStoresQ && slice < Tile::kHead / 16; ++slice) {
      const uint32_t (&words)[4] = q_[slice].words;
      store_shared(stored_q(slice), uint4{words[0], words[1], words[2], words[3]});
    }
  }

  // The keys from `line` of a stage whose tile starts at `first_key`.
  KC_HD void attend(const CacheStage<Tile>& stage, int first_key, int line, bool is_biased) {
    Scores scores = score(stage, line);
    scale_columns(scores, stage.k_scale(line));
    const RowPair factors = softmax_.weigh(scores, first_key + line, is_biased);
    if (changes_some_row(factors)) scale_rows_by(sums_, factors);
    scale_columns(scores, stage.v_scale(line));
#pragma unroll
    for (int slice = 0; slice < Scores::kColumns / 16; ++slice) gather(scores, slice, stage, line + 16 * slice);
  }

  KC_HD const SoftmaxState& state() const { return softmax_.state(); }

  // Columns 4 t to 4 t + 3 of that group of 16.
  KC_HD float4 four_sums(int half, int group) const {
    return {sums_.at(half, 4 * group), sums_.at(half, 4 * group + 2), sums_.at(half, 4 * group + 1),
            sums_.at(half, 4 * group + 3)};
  }

 private:
  using Fragment = NarrowOperand::Fragment;
  using Scores = typename CacheQuarter<Tile>::Scores;
  static constexpr int kWeightPieces = Tile::kWeightPieces;

  // Each thread has its own.
  KC_HD static uint32_t stored_q(int slice) {
    return dynamic_shared_address() + CacheShape::kStages * Tile::kStageBytes +
           (slice * AttentionShape::kMmaThreads + threadIdx.x) * sizeof(uint4);
  }

  KC_HD Fragment q(int slice) const {
    if constexpr (!Tile::kStoresQ) return q_[slice];
    const auto words = load_shared<uint4>(stored_q(slice));
    return {words.x, words.y, words.z, words.w};
  }

  KC_HD static void scale_columns(Scores& scores, uint32_t scales) {
#pragma unroll
    for (int block = 0; block < Scores::kColumns / 8; ++block) {
      const auto pair = load_shared<float2>(scales + Scores::column(2 * block) * sizeof(float));
#pragma unroll
      for (int i = 0; i < 4; ++i) scores.blocks[block][i] *= i % 2 == 0 ? pair.x : pair.y;
    }
  }

  KC_HD Scores score(const CacheStage<Tile>& stage, int line) const {
    const int lane = lane_index();
    Scores scores{};
#pragma unroll(Tile::kStoresQ ? 2 : Tile::kHead)
    for (int term = 0; term < Tile::kHead; term += 32) {
      const uint32_t first = stage.k().at(lane % 8 + lane / 16 * 8, term + lane / 8 % 2 * 16);
#pragma unroll
      for (int key = 0; key < Scores::kColumns; key += 16) {
        const Fragment bytes = NarrowOperand::load(first + (line + key) * AttentionShape::kPanelBytes);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Fragment wide{{widen_half<Tile::kFormat, Tile::kElement>(bytes.words[i], 0),
                               widen_half<Tile::kFormat, Tile::kElement>(bytes.words[i], 1)}};
          FloatOperand<Tile::kElement>::multiply(scores.blocks[key / 8 + i / 2], q(term / 16 + i % 2), wide, 0);
        }
      }
    }
    return scores;
  }

  KC_HD void gather(const Scores& weights, int slice, const CacheStage<Tile>& stage, int line) {
    Fragment left[kWeightPieces];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float2 rest{weights.at(i % 2, 4 * slice + i / 2 * 2), weights.at(i % 2, 4 * slice + i / 2 * 2 + 1)};
#pragma unroll
      for (Fragment& piece : left) {
        piece.words[i] = narrow_pair<BF16>(rest.x, rest.y);
        const float2 taken = widen_pair<BF16>(piece.words[i]);
        rest = {rest.x - taken.x, rest.y - taken.y};
      }
    }
    const int lane = lane_index();
#pragma unroll
    for (int column = 0; column < Tile::kValues; column += 32) {
      // Otherwise ptxas loads and widens so far ahead that it spills.
      if (Tile::kStoresQ && kWeightPieces == 2 && column == Tile::kValues / 2) __syncwarp();
      const Fragment bytes = NarrowOperand::load_transposed(stage.v().at(lane % 16, column + lane / 16 * 16) +
                                                            line * AttentionShape::kPanelBytes);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        const Fragment right = even_and_odd_columns(bytes.words[2L * group], bytes.words[2L * group + 1]);
#pragma unroll
        for (int i = 0; i < 2 * kWeightPieces; ++i) {
          FloatOperand<Element::kBf16>::multiply(sums_.blocks[column / 8 + 2 * group + i % 2], left[i / 2], right,
                                                 i % 2);
        }
      }
    }
  }

  // Each word has two columns of one key, and then of the next.
  KC_HD static Fragment even_and_odd_columns(uint32_t early_keys, uint32_t late_keys) {
    Fragment wide;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t word = i == 0 ? early_keys : late_keys;
      const float2 first = widen_pair<Fp8Of<Tile::kFormat>>(half_of_word(word, 0));
      const float2 second = widen_pair<Fp8Of<Tile::kFormat>>(half_of_word(word, 1));
      wide.words[i] = __byte_perm(__float_as_uint(first.x), __float_as_uint(second.x), 0x7632);
      wide.words[2 + i] = __byte_perm(__float_as_uint(first.y), __float_as_uint(second.y), 0x7632);
    }
    return wide;
  }

  OnlineSoftmax<CacheQuarter<Tile>> softmax_;
  Fragment q_[Tile::kHead / 16];
  Sums sums_{};
};

template <class Tile>
class CacheAttention {
 public:
  KC_HD CacheAttention(const AttentionArguments& job, const AttentionItem& item) : job_(job), item_(item) {}

  // The whole block must call it.
  KC_HD void run() const {
    if (item_.tiles > 0) CacheStage<Tile>(0).load(job_, item_, item_.first_key);
    CacheStrip<Tile> strip(job_, item_, row_);
    const auto key = [&](KeyTile tile) { return item_.first_key + tile.index * Tile::kKeys; };
    KeyTile tile = item_.seen_from<Tile>(0);
#pragma unroll 1
    for (int step = 0; tile.index < item_.tiles; ++step) {
      const KeyTile next = item_.seen_from<Tile>(tile.index + 1);
      // The barrier says both that this stage is full and that every warp is done with the other.
      await_copies<0>();
      __syncthreads();
      if (next.index < item_.tiles) CacheStage<Tile>(step + 1).load(job_, item_, key(next));
#pragma unroll 1
      for (int quarter = warp_ % sharers_; quarter < CacheShape::kWarps && has_rows(); quarter += sharers_)
        strip.attend(CacheStage<Tile>(step), key(tile), quarter * CacheQuarter<Tile>::kKeys, tile.is_biased);
      tile = next;
    }
    __syncthreads();
    publish(strip);
    __syncthreads();
    if (warp_ % sharers_ == 0 && has_rows()) merge_and_finish();
  }

 private:
  using Sums = typename Tile::Sums;

  KC_HD bool has_rows() const { return row_ < item_.end_row; }

  // The swizzle keeps both the stores of two rows and the loads of four apart.
  KC_HD static uint32_t sum_at(int warp, int half, uint32_t column) {
    const uint32_t row = Sums::row(half);
    return dynamic_shared_address() +
           ((16 * warp + row) * Tile::kValues + (column ^ (row % 2 * 16 + row / 2 % 2 * 8))) * sizeof(float);
  }
  KC_HD static uint32_t state_at(int warp) {
    return dynamic_shared_address() + Tile::kSumBytes +
           (warp * kWarpThreads + lane_index()) * CacheShape::kStateBytes;
  }

  KC_HD void publish(const CacheStrip<Tile>& strip) const {
    const SoftmaxState& state = strip.state();
    store_shared(state_at(warp_), float4{state.base.of[0], state.base.of[1], state.total.of[0], state.total.of[1]});
#pragma unroll
    for (int i = 0; i < Tile::kValues / 8; ++i)
      store_shared(sum_at(warp_, i % 2, i / 2 * 16 + lane_index() % 4 * 4), strip.four_sums(i % 2, i / 2));
  }

  KC_HD void merge_and_finish() const {
    SoftmaxState state;
    Sums sums{};
#pragma unroll 1
    for (int warp = warp_; warp < warp_ + sharers_; ++warp) {
      const auto theirs = load_shared<float4>(state_at(warp));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float base = half == 0 ? theirs.x : theirs.y;
        const float shrink = state.raise(half, base);
        const float weight = power_of_two(base - state.finite_base(half));
        state.total.of[half] = __fmaf_rn(half == 0 ? theirs.z : theirs.w, weight, state.total.of[half]);
#pragma unroll
        for (int block = 0; block < Tile::kValues / 8; ++block) {
          const auto pair = load_shared<float2>(sum_at(warp, half, Sums::column(2 * block)));
          float* own = &sums.blocks[block][2L * half];
          own[0] = __fmaf_rn(pair.x, weight, own[0] * shrink);
          own[1] = __fmaf_rn(pair.y, weight, own[1] * shrink);
        }
      }
    }
    finish_attention<Tile>(job_, item_, row_, state, sums);
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  int warp_ = warp_index();
  // The warps of one strip.
  int sharers_ = item_.end_row - item_.first_row <= 16 ? 4 : item_.end_row - item_.first_row <= 32 ? 2 : 1;
  int row_ = item_.first_row + warp_ / sharers_ * 16;
};

// The cache is E4M3 or E5M2, by its `ExponentBits`. There is a block for each item.
template <AttentionInputs Inputs, int ExponentBits, int Head, int Values, class Features = AttentionFeatures>
__global__ void __launch_bounds__(AttentionShape::kMmaThreads, 2)
    attention_cache(const __grid_constant__ AttentionArguments job) {
  using Tile = CacheTile<Inputs, ExponentBits == 4 ? Element::kE4m3 : Element::kE5m2, Head, Values, Features>;
  await_prior_grids();
  report_bad_sequences<Features>(job);
  const AttentionItem item = AttentionItem::at<Tile>(job, blockIdx.x);
  CacheAttention<Tile>(job, item).run();
}

}  // namespace kernelc::cuda
