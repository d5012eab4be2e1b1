// How the operands of a product are stored and scaled: their forms, which a kernel is compiled for, and their
// places.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

enum class Element { kInt8, kE4m3, kE5m2, kF16, kBf16, kF32, kE2m1 };
enum class ScaleType { kNone, kF32, kE8m0, kE4m3 };

// A block's size is 0 for a whole axis.
template <Element Type, ScaleType Scale = ScaleType::kNone, int BlockRows = 0, int BlockK = 0,
          bool TensorScaled = false>
struct OperandForm {
  static constexpr Element kType = Type;
  static constexpr ScaleType kScale = Scale;
  static constexpr int kBlockRows = BlockRows;
  static constexpr int kBlockK = BlockK;

  static constexpr int kBytes = Type == Element::kF32 ? 4 : Type == Element::kF16 || Type == Element::kBf16 ? 2 : 1;
  // A byte then holds two terms. Their blocks' scales are applied as they are widened, and reach no sum.
  static constexpr bool kFp4 = Type == Element::kE2m1;
  // Whether the main loop must apply the scales to its sums.
  static constexpr bool kScaledInLoop = BlockK > 0 && !kFp4;
  // Whether a scale waits for the epilogue: one for all of k, or FP4's for a whole matrix.
  static constexpr bool kScaledLast = TensorScaled || (Scale != ScaleType::kNone && BlockK == 0);
};

template <bool First, class A, class B>
struct Either {
  using Type = A;
};
template <class A, class B>
struct Either<false, A, B> {
  using Type = B;
};

template <class FormA, class FormB, bool Digits = false>
struct ProductForm {
  using A = FormA;
  using B = FormB;
  template <bool IsA>
  using Side = typename Either<IsA, A, B>::Type;
  // The operands are digits of integers, whose sums must be exact.
  static constexpr bool kDigits = Digits;
  // The tensor cores read either axis of 16-bit operands.
  static constexpr bool kTransposes = A::kBytes == 2 && B::kBytes == 2;
  // Whether the second half of a tile's columns are the first half's again, of a second b.
  static constexpr bool kGateInTile = false;
  // Each pass of a loop that TMA feeds names its own operands.
  static constexpr bool kOperandsByPass = false;
  // The rows of a are windows of images, which each pass of a loop that TMA feeds loads for itself.
  static constexpr bool kIm2col = false;
};

// A batch of matrices. The strides are in bytes.
struct ByteMatrices {
  const uint8_t* data;
  int64_t matrix_bytes;
  int64_t row_bytes;
  int64_t term_bytes;

  KC_HD const uint8_t* at(int64_t matrix, int64_t row, int64_t term) const {
    return data + matrix * matrix_bytes + row * row_bytes + term * term_bytes;
  }
};

// Some rows of an operand.
struct GemmOperand {
  ByteMatrices values;
  ByteMatrices scales;         // of all the operand's rows
  int64_t first_row;           // among those
  bool transposed;             // neighbouring rows are closer in memory than neighbouring terms
  const float* tensor_scales;  // of NVFP4, one for each matrix
  int64_t tensor_scale_stride;

  // `block` counts along K.
  template <class Form>
  KC_HD const uint8_t* scale(int64_t matrix, int64_t row, int block) const {
    const auto place = static_cast<uint64_t>(first_row + row);
    if constexpr (Form::kBlockRows == 0) {
      return scales.at(matrix, 0, block);
    } else {
      return scales.at(matrix, static_cast<int64_t>(place / Form::kBlockRows), block);
    }
  }
};

struct GemmOperands {
  GemmOperand a;
  GemmOperand b;
  int32_t size_k;
  int32_t tile_columns;  // of the result; some kernels take tiles narrower than they were compiled for
};

}  // namespace kernelc::cuda
