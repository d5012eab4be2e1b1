// What host and kernels must agree on for `gemm`.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

struct LargeF64Tile : TileShape<128, 128, 64, 32, 4> {};
struct SmallF64Tile : TileShape<64, 64, 32, 32, 4> {};

struct GemmArguments {
  Matrices a;
  Matrices b;
  int64_t size_k;
  Results results;
};

}  // namespace kernelc::cuda
