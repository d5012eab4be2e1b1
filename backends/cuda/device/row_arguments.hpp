// The arguments of the kernels for element-wise work and rows.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/arguments.hpp"
#include "backends/cuda/device/divider.hpp"

namespace kernelc::cuda {

// How a range is cut into patches, each of which is one block's work item. The block covers a patch in layers, and
// in a layer each thread has one run along a row.
struct Patching {
  int64_t sizes[backends::kAxes];
  int64_t count;
  int64_t down;  // patches in a plane, each way
  int64_t across;
  Divider by_down;  // the same, for an aligned kernel
  Divider by_across;
  int rows;  // of a patch
  int columns;
  int layer_rows;  // from one layer to the next
  int layer_columns;
  int row_shift;    // 2^this threads share a row
  bool transposes;  // whether tensors that lie across the rows go through shared memory
};

struct ElementwiseArguments {
  backends::ExprArguments expr;
  Patching patching;
};

struct ScaledTensors {
  backends::Strided data;
  backends::Strided scales;
};

struct GatherArguments {
  backends::Gathered tensors;
  Patching patching;
  uint64_t* bad_index;
};

// Of some of a row's values. For a softmax, the highest and the sum of e^(x - highest). For a layer norm, the mean
// and the sum of squared distances from it. For an RMS norm, 0 and the sum of squares.
template <class Real>
struct Moments {
  Real center;
  Real spread;
  Real count;
  Real scale = 1;  // the values were multiplied by this first: see numerics::NormScale
};

struct NormalizeArguments {
  // A row is read only once if each thread's share of it is no more than this.
  static constexpr int kHeldBytes = 128;
  // A row that is cut into parts takes one launch for each pass.
  enum class Passes { kBoth, kFirst, kSecond };

  backends::ExprArguments prologue;
  backends::ExprArguments epilogue;
  ScaledTensors out;
  int64_t sizes[backends::kAxes];
  int64_t rows;
  int64_t items;
  int64_t part_length;
  void* moments;  // [row][part]
  double eps;
  float narrow_eps;  // the same, so that ordinary rows leave the FP64 units alone
  Divider by_rows;   // of a plane, for an aligned kernel
  int parts;
  int row_shift;  // 2^this threads share a row
  Passes passes;
};

}  // namespace kernelc::cuda
