// `matmul` in true f32, on the FMA units. A warp has whole rows of the tile, and a thread a run of each of its
// rows.
//
// Elements are copied one by one, so any strides will do, and they are transposed on the way.
#pragma once

#include "backends/cuda/device/ptx/widen.cuh"
#include "backends/cuda/ops/linear/matmul_epilogue.cuh"
#include "numerics/narrow/fp4.hpp"

namespace kernelc::cuda {

// Where a row is within a term's line. The two halves of a run change places in every other 32 rows, so that 8
// lanes, each reading half of its run, fall on different banks.
KC_HD uint32_t fma_offset(uint32_t row) { return 4 * (row ^ (row >> 3 & 4)); }

// The block covers 32 rows by 8 terms at a time, with a warp along whichever axis is closer in memory. f32 goes by
// cp.async. FP8 and FP4 are fetched a step ahead, and widened and scaled in registers.
template <class Form, int Rows>
class FmaLoader {
 public:
  KC_HD FmaLoader(const GemmOperand& x, const MatmulPass& pass, int64_t first_row, int rows)
      : x_(x), matrix_(pass.tile.matrix) {
    const int row = x.transposed ? threadIdx.x % 32 : threadIdx.x / 8;
    const int term = x.transposed ? threadIdx.x / 32 : threadIdx.x % 8;
    row_ = first_row + row;
    term_ = pass.first_term + term;
    end_ = pass.first_term + pass.size_k;
    rows_left_ = rows - row;
    from_ = x.values.at(matrix_, row_, term_ / kElementTerms);
    line_ = term * FmaShape::pitch(Rows);
    offset_ = fma_offset(row);
    if constexpr (kWidens) fetch();
  }

  KC_HD void load_step(uint32_t stage) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const uint32_t to =
          stage + line_ + i % 2 * 8 * FmaShape::pitch(Rows) + (offset_ ^ (i / 2 % 2 * 16)) + i / 2 * 128;
      if constexpr (Form::kFp4) {
        const uint32_t bits = scales_[i / 2];
        const float scale =
            Form::kScale == ScaleType::kE8m0 ? decode_scale<Form>(bits) : widen(E4M3{static_cast<uint8_t>(bits)});
        store_shared(to, inside(i) ? numerics::fp4_value(bits_[i] >> (term_ & 1) * 4) * scale : 0.0F);
      } else if constexpr (kWidens) {
        const float value = widen(Fp8Of<Form::kType>{static_cast<uint8_t>(bits_[i])});
        store_shared(to, Form::kScaledInLoop && inside(i) ? value * decode_scale<Form>(scales_[i / 2]) : value);
      } else {
        copy_async<4>(to, source(i), inside(i));
      }
    }
    from_ += FmaShape::kStepK / kElementTerms * x_.values.term_bytes;
    term_ += FmaShape::kStepK;
    if constexpr (kWidens) fetch();
  }

 private:
  static constexpr bool kWidens = Form::kBytes == 1;
  static constexpr int kElementTerms = Form::kFp4 ? 2 : 1;
  static constexpr int kCopies = Rows * FmaShape::kStepK / kBlockThreads;

  KC_HD bool inside(int i) const { return i / 2 * 32 < rows_left_ && term_ + i % 2 * 8 < end_; }
  KC_HD const uint8_t* source(int i) const {
    return from_ + int64_t{i} / 2 * 32 * x_.values.row_bytes +
           int64_t{i} % 2 * (8 / kElementTerms) * x_.values.term_bytes;
  }

  KC_HD void fetch() {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      bits_[i] = inside(i) ? load_global(source(i)) : 0;
      if constexpr (Form::kBlockK > 0) {
        if (i % 2 != 0 || !inside(i)) continue;
        scales_[i / 2] = fetch_scale<Form>(x_.scale<Form>(matrix_, row_ + int64_t{i} * 16, term_ / Form::kBlockK));
      }
    }
  }

  const GemmOperand& x_;
  int64_t matrix_;
  int64_t row_;
  const uint8_t* from_;
  int term_;
  int end_;
  int rows_left_;
  uint32_t line_;
  uint32_t offset_;
  uint32_t bits_[kCopies];
  uint32_t scales_[kCopies / 2] = {};
};

template <class Form, int Rows, class LoaderA = FmaLoader<typename Form::A, Rows>>
class FmaLoop {
 public:
  KC_HD FmaLoop(const GemmOperand& a, const GemmOperand& b, const MatmulPass& pass)
      : FmaLoop(LoaderA(a, pass, pass.tile.row, pass.rows), b, pass) {}
  KC_HD FmaLoop(const LoaderA& a, const GemmOperand& b, const MatmulPass& pass)
      : a_(a), b_(b, pass, pass.tile.column, pass.columns) {}

  // The whole block must call it, once.
  template <class MakeEpilogue>
  KC_HD void run(const MatmulPass& pass, const MakeEpilogue& make_epilogue) {
    const int warp_row = warp_index() * 2 * kThreadRows;
    const int row = warp_row + ThreadRuns::lane_row();
    const int column = lane_index() % kRowLanes * kRunColumns;
    SumRun sums[kThreadRows] = {};
    const int steps = (pass.size_k + FmaShape::kStepK - 1) / FmaShape::kStepK;
    // The first iterations only load. An iteration loads into the stage that the one before it multiplied.
    uint32_t spent = 0;
#pragma unroll 1
    for (int step = 1 - FmaShape::kStages; step < steps; ++step) {
      await_copies<FmaShape::kStages - 2>();
      __syncthreads();
      if (step + FmaShape::kStages - 1 < steps) {
        a_.load_step(dynamic_shared_address() + spent);
        b_.load_step(dynamic_shared_address() + spent + kBytesOfA);
      }
      commit_copies();
      spent = spent == (FmaShape::kStages - 1) * kStageBytes ? 0 : spent + kStageBytes;
      if (step >= 0 && warp_row < pass.rows) multiply(dynamic_shared_address() + spent, row, column, sums);
    }
    if (warp_row < pass.rows) make_epilogue().take_runs(warp_row, 0, ThreadRuns{sums});
  }

 private:
  static constexpr int kRowLanes = FmaShape::kColumns / kRunColumns;
  static constexpr int kThreadRows = Rows * kRowLanes / kBlockThreads;
  static constexpr uint32_t kBytesOfA = FmaShape::kStepK * FmaShape::pitch(Rows);
  static constexpr uint32_t kStageBytes = FmaShape{Rows}.stage_bytes();

  // The sums are runs already. An iteration is a row of each half of the warp.
  struct ThreadRuns {
    static constexpr int kRows = kThreadRows;
    static constexpr int kColumns = FmaShape::kColumns;
    static constexpr int kRowLanes = FmaLoop::kRowLanes;
    static constexpr int kIterationRows = 1;

    SumRun (&sums)[kThreadRows];

    KC_HD static int lane_row() { return lane_index() / kRowLanes * kThreadRows; }
    KC_HD SumRun take(TileOffset /*iteration*/) const {
      const SumRun first = sums[0];
      shift_down(sums);
      return first;
    }
  };

  template <int Count>
  KC_HD static void read(uint32_t line, int first, float (&values)[Count]) {
    constexpr int kWidth = numerics::lesser(Count, 4);
#pragma unroll
    for (int i = 0; i < Count; i += kWidth) {
      const auto words = load_shared<Packed<32, kWidth>>(line + (fma_offset(first) ^ 4 * i));
#pragma unroll
      for (int j = 0; j < kWidth; ++j) values[i + j] = __uint_as_float(words.words[j]);
    }
  }

  KC_HD static void multiply(uint32_t stage, int row, int column, SumRun (&sums)[kThreadRows]) {
#pragma unroll
    for (int term = 0; term < FmaShape::kStepK; ++term) {
      float a[kThreadRows];
      float b[kRunColumns];
      read(stage + term * FmaShape::pitch(Rows), row, a);
      read(stage + kBytesOfA + term * FmaShape::pitch(FmaShape::kColumns), column, b);
#pragma unroll
      for (int i = 0; i < kThreadRows * kRunColumns; ++i) {
        float& sum = sums[i / kRunColumns].values[i % kRunColumns];
        sum = __fmaf_rn(a[i / kRunColumns], b[i % kRunColumns], sum);
      }
    }
  }

  LoaderA a_;
  FmaLoader<typename Form::B, FmaShape::kColumns> b_;
};

template <class Traits, int Rows>
__global__ void __launch_bounds__(kBlockThreads, Rows < 128 ? 2 : 1)
    matmul_fma(const __grid_constant__ MatmulArguments job) {
  await_prior_grids();
  const MatmulPass pass = MatmulPasses<Rows>(job.work)[blockIdx.x];
  FmaLoop<Traits, Rows>(job.work.operands.a, job.work.operands.b, pass).run(pass, [&] {
    return MatmulEpilogue<Traits>(job, pass, 0);
  });
}

}  // namespace kernelc::cuda
