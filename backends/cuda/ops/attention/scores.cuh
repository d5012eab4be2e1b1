// What is done to the products of q and k before the masks and the softmax: the op's fused expression, and then its
// bias. Both are applied in the registers that hold the scores, from operands in global memory.
//
// A `Layout` says how a thread holds a tile's scores:
//
//   kRows, row(r)               its rows, counted from the warp's first
//   kInRow, first_key()         how many scores it has in each, and the key of the first, counted from the tile's
//   kRun, kPitch                they come in runs of kRun neighbours, which start kPitch keys apart
//   at(scores, r, i)            a reference to one
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/ops/attention/work.cuh"

namespace kernelc::cuda {

inline constexpr float kMinusInfinity = __builtin_bit_cast(float, 0xFF800000U);
inline constexpr float kLog2E = 1.44269504089F;
inline constexpr float kLn2 = 0.69314718056F;

// What turns a product of q and k into a score, given the op's scale.
template <class Tile>
KC_HD float product_scale(const AttentionArguments& job, float scale) {
  if constexpr (Tile::kInputs != AttentionInputs::kTensor) return scale;
  return scale *
         (*reinterpret_cast<const float*>(job.q_scales.data) * *reinterpret_cast<const float*>(job.k_scales.data));
}

// A bias may be the lowest finite number, which hides nothing and so must not overflow on its way to base 2. What
// lies beyond 2^100 is therefore not scaled. Such scores keep their order, and only the greatest has any weight.
template <class Tile>
KC_HD float scaled_score(float score, float scale) {
  if constexpr (!Tile::kAddsBias && !Tile::kHasExpr) return score * scale;
  const float within = fminf(fmaxf(score, -0x1p100F), 0x1p100F);
  return __fmaf_rn(within, scale, score - within);
}

// What an element of the bias adds to its score.
template <class Bias, int N>
KC_HD float bias_term(const Run<Bias, N>& run, int i) {
  if constexpr (kSameType<Bias, uint8_t>) {
    return run[i] != 0 ? 0 : kMinusInfinity;
  } else {
    return run.wide(i);
  }
}

// How far a thread's i-th key of a row lies from its first.
template <int Run, int Pitch>
struct KeyOffsets {
  KC_HD static constexpr int of(int i) { return i / Run * Pitch + i % Run; }
};

// The operands of one row's scores.
template <class Tile>
class ScoreRow {
 public:
  using Bias = typename Tile::Bias;

  ScoreRow() = default;

  // A row past the last is never written, and reads what the last does.
  KC_HD ScoreRow(const AttentionArguments& job, const AttentionItem& item, int row)
      : job_(&job), batch_(item.batch) {
    const uint32_t real = numerics::lesser(row, job.rows() - 1);
    head_ = item.query_head(job, real);
    query_ = real / job.group;
  }

  KC_HD const uint8_t* bias(int key) const {
    return job_->bias.row(batch_, head_, query_) + key * job_->bias.column_stride;
  }

  // What it adds at a key that exists.
  KC_HD float bias_at(int key) const {
    if constexpr (Tile::kHasBias) {
      Run<Bias, 1> run;
      run.load_aligned(reinterpret_cast<const Bias*>(bias(key)));
      return bias_term(run, 0);
    }
    return 0;
  }

  // Replaces each score with what the fused expression yields for it. Their keys follow `key` as `Offsets::of`
  // says, and may lie outside the tensors. BranchlessDivision lets the work on all N overlap.
  template <class Offsets, int N>
  KC_HD void evaluate(int key, float (&scores)[N]) const {
    using Expr = typename Tile::ScoreExpr;
    // The places between the runs are never touched, and so take no registers.
    typename Expr::template Values<N == 1 ? 1 : Offsets::of(N)> values;
    Expr::each_load(values, [&](int slot, auto& run) { load<Offsets, N>(run, job_->scores.tensors[slot], key); });
    float yielded[N];
    const auto compute = [&](const auto& handed) {
#pragma unroll
      for (int i = 0; i < N; ++i)
        yielded[i] = Expr::compute(job_->scores, values, Offsets::of(i), handed(scores[i]));
    };
    float least = 1;
    compute([&](float score) { return BranchlessDivision{{score, 0}, least}; });
    if (!(least >= BranchlessDivision::kLeast)) compute([](float score) { return score; });
#pragma unroll
    for (int i = 0; i < N; ++i) scores[i] = yielded[i];
  }

 private:
  KC_HD Place<4> place(int key) const { return {{batch_, head_, query_, key}}; }

  template <class Offsets, int N>
  KC_HD void load(IndexRun& run, const Strided& index, int key) const {
    run.load_whole(index, place(key));
  }

  // Most operands are of the row, as a head's slope is, or contiguous, as the keys' positions are.
  template <class Offsets, int N, class T, int Span>
  KC_HD void load(Run<T, Span>& run, const Strided& tensor, int key) const {
    const auto* row = place(0).template in<const Chunk<sizeof(T)>>(tensor);
    const int64_t stride = tensor.strides[kColumnAxis];
    const auto fill = [&](const auto& element) {
#pragma unroll
      for (int i = 0; i < N; ++i) run.set(Offsets::of(i), same_bits<T>(element(Offsets::of(i))));
    };
    if (stride == 0) {
      fill([&](int /*offset*/) { return *row; });
    } else if (stride == 1 && key >= 0 && key + Offsets::of(N - 1) < job_->keys()) {
      fill([from = row + key](int offset) { return from[offset]; });
    } else {
      fill([&](int offset) { return row[numerics::lesser<uint32_t>(key + offset, job_->keys() - 1) * stride]; });
    }
  }

  const AttentionArguments* job_;
  int batch_;
  int head_;
  int query_;
};

// A thread's share of the scores of one tile. Each function returns the factor that then turns them into base 2.
template <class Tile, class Layout>
class ScoreTile {
 public:
  using Scores = typename Layout::Scores;

  // `row` is the warp's first, and `key` the tile's.
  KC_HD ScoreTile(const AttentionArguments& job, const AttentionItem& item, int row, int key, Scores& scores)
      : job_(job), scores_(scores), key_(key) {
#pragma unroll
    for (int r = 0; r < Layout::kRows; ++r) rows_[r] = {job, item, row + Layout::row(r)};
  }

  KC_HD float evaluate() const {
    const float scale = product_scale<Tile>(job_, job_.natural_scale);
    change_in_pieces([&](const ScoreRow<Tile>& row, int key, float (&scores)[kAtOnce]) {
#pragma unroll
      for (float& score : scores) score *= scale;
      row.template evaluate<Offsets>(key, scores);
    });
    return kLog2E;
  }

  // `scale` is that factor beforehand, and positive.
  KC_HD float add_bias(float scale) const {
    using Bias = typename Tile::Bias;
    constexpr int kRun = Layout::kRun;
    const float natural = Tile::kHasExpr ? 1 : scale * kLn2;
    const int needed = kRun * sizeof(Bias) <= 4 ? 4 : 16;
    if (job_.bias.alignment >= needed && key_ + offset(Layout::kInRow) <= job_.keys()) {
#pragma unroll
      for (int r = 0; r < Layout::kRows; ++r) {
        const auto* from = reinterpret_cast<const Bias*>(rows_[r].bias(0)) + (key_ + Layout::first_key());
#pragma unroll
        for (int i = 0; i < Layout::kInRow; i += kRun) {
          Run<Bias, kRun> run;
          run.load_aligned(from + offset(i));
#pragma unroll
          for (int j = 0; j < kRun; ++j) add(at(r, i + j), natural, bias_term(run, j));
        }
      }
    } else {
      change_in_pieces([&](const ScoreRow<Tile>& row, int key, float (&scores)[kAtOnce]) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
          add(scores[i], natural, row.bias_at(numerics::lesser(key + offset(i), job_.keys() - 1)));
      });
    }
    return Tile::kAddsBias ? kLog2E : scale;
  }

 private:
  // The kernels in 8 bits have fewer registers to spare.
  static constexpr int kPieces = numerics::lesser(Tile::k8Bit ? 8 : 4, Layout::kInRow / Layout::kRun);
  static constexpr int kInPiece = Layout::kInRow / kPieces;
  using Offsets = KeyOffsets<Layout::kRun, Layout::kPitch>;

  // As many scores as leave registers for the operands of each.
  KC_HD static constexpr int most_at_once() {
    if constexpr (Tile::kHasExpr) {
      constexpr int kOperandBytes = sizeof(typename Tile::ScoreExpr::template Values<8>) / 8;
      return kOperandBytes <= 12 ? 8 : kOperandBytes <= 24 ? 4 : 2;
    }
    return 8;
  }
  static constexpr int kAtOnce = numerics::lesser(kInPiece, most_at_once());

  KC_HD static constexpr int offset(int i) { return Offsets::of(i); }
  KC_HD float& at(int r, int i) const { return Layout::at(scores_, r, i); }

  // Calls change(row, the first one's key, scores) for a few scores at a time. It is rolled, to keep the code small
  // and the addresses few: each piece of the rows in turn goes from the front to the back.
  template <class Change>
  KC_HD void change_in_pieces(const Change& change) const {
    int key = key_ + Layout::first_key();
#pragma unroll 1
    for (int piece = 0; piece < kPieces; ++piece, key += offset(kInPiece)) {
#pragma unroll
      for (int r = 0; r < Layout::kRows; ++r) {
        float changed[kInPiece / kAtOnce][kAtOnce];
#pragma unroll
        for (int i = 0; i < kInPiece; ++i) changed[i / kAtOnce][i % kAtOnce] = at(r, i);
#pragma unroll
        for (int i = 0; i < kInPiece; i += kAtOnce) change(rows_[r], key + offset(i), changed[i / kAtOnce]);
#pragma unroll
        for (int i = 0; i < Layout::kInRow - kInPiece; ++i) at(r, i) = at(r, i + kInPiece);
#pragma unroll
        for (int i = 0; i < kInPiece; ++i) at(r, Layout::kInRow - kInPiece + i) = changed[i / kAtOnce][i % kAtOnce];
      }
    }
  }

  // By selection, since a hidden score may be NaN.
  KC_HD static void add(float& score, float scale, float term) {
    score = term == kMinusInfinity ? term : Tile::kAddsBias ? __fmaf_rn(score, scale, term) : score;
  }

  const AttentionArguments& job_;
  Scores& scores_;
  int key_;
  ScoreRow<Tile> rows_[Layout::kRows];
};

}  // namespace kernelc::cuda
