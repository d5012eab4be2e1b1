// The argument of the kernels that redo the entries that the guard rejected.
#pragma once

#include "backends/cuda/ops/linear/gemm_arguments.hpp"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "numerics/exact/conjugation.hpp"

namespace kernelc::cuda {

static_assert(SmallF64Tile::kRows == RejectedTile::kSide && SmallF64Tile::kColumns == RejectedTile::kSide);

struct FallbackArguments {
  GemmArguments gemm;
  const RejectedTile* rejected;
  const numerics::RowScale* scales_a;  // null unless the contract rounds the operands
  const numerics::RowScale* scales_b;
  int32_t parts;             // the blocks that share a tile's rows
  uint32_t most_one_by_one;  // with more rejected entries, a tile is multiplied whole
  uint64_t* entries_redone;  // may be null
  numerics::Conjugation conjugation;
  const numerics::Choice* choice;  // null unless fallback_whole follows, for residues that were skipped
};

}  // namespace kernelc::cuda
