// What an attention kernel knows when it is compiled: its features, and the shape of its tiles.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/ops/attention/arguments.hpp"

namespace kernelc::cuda {

// What would cost the main loop time or registers is compiled in only for an op that has it.
struct PlainAttention {
  using Bias = void;       // its element, which for a boolean mask is uint8_t
  using ScoreExpr = void;  // as in device/epilogue/fused_expr.cuh
  static constexpr bool kPacksQueries = false;
  static constexpr bool kPacksKeys = false;
  static constexpr bool kIsPaged = false;
  // Whether the last tile of keys may reach past a length. Otherwise it ends there, or with the tensor.
  static constexpr bool kPassesLength = false;
};

// kernels.cpp derives it from PlainAttention, in each unit's generated source.
struct AttentionFeatures;

// An AttentionShape, as a type.
template <AttentionInputs Inputs, int Head, int Values, int Rows, bool ByTma, class Features = PlainAttention>
struct AttentionTile : Features {
  KC_HD static constexpr AttentionShape shape() { return {Inputs, Head, Values, Rows, ByTma}; }

  static constexpr AttentionInputs kInputs = Inputs;
  static constexpr Element kElement = shape().element();
  static constexpr int kHead = Head;
  static constexpr int kValues = Values;
  static constexpr int kRows = Rows;
  static constexpr int kKeys = shape().keys();
  static constexpr int kBytes = shape().element_bytes();
  static constexpr bool k8Bit = shape().is_8_bit();
  static constexpr bool kHasBlocks = shape().has_blocks();
  // The fixed scale of weights in E4M3, which saturates at 448.
  static constexpr float kTopExponent = k8Bit ? 8 : 0;
  // How many numbers a weight is split into, for its product with v.
  static constexpr int kWeightPieces = 1;

  static constexpr bool kHasBias = !kSameType<typename Features::Bias, void>;
  static constexpr bool kAddsBias = kHasBias && !kSameType<typename Features::Bias, uint8_t>;
  static constexpr bool kHasExpr = !kSameType<typename Features::ScoreExpr, void>;
  // Whether tiles start at multiples of their size, to follow v's blocks, the survey of the bias, or the pages.
  static constexpr bool kAlignsKeys = k8Bit || kHasBias || Features::kIsPaged;

  // One tensor-core instruction takes a slice of 32 bytes of K.
  static constexpr int kHeadSlices = Head * kBytes / 32;
  static constexpr int kKeySlices = kKeys * kBytes / 32;
  static constexpr int kHeadRuns = shape().runs(Head);
  static constexpr int kKeyRuns = shape().runs(kKeys);
  static constexpr bool kHasSingleRuns = k8Bit && kHeadRuns == 1 && kKeyRuns == 1;
  static_assert(!k8Bit || kHeadSlices % kHeadRuns == 0);

  using Scale = OperandForm<Element::kE4m3, Inputs == AttentionInputs::kMxfp8 ? ScaleType::kE8m0 : ScaleType::kF32>;
  using Half = typename Either<kElement == Element::kF16, F16, BF16>::Type;
  using Scores = SumFragment<float, kKeys / 8>;
  using Sums = SumFragment<float, Values / 8>;
};

}  // namespace kernelc::cuda
