// The native FP64 product, and the steps of one by residues.
#pragma once

#include "backends/common/checks.hpp"
#include "numerics/exact/binary64.hpp"
#include "numerics/ozaki/scheme.hpp"

namespace kernelc::backends {

enum class Fp64Kind { kGemm, kSummarize, kScale, kSplit, kProduct, kReconstruct, kFallback };

struct Fp64Op {
  // Refuses operands whose shapes don't fit each other, or that are too long for residues.
  void check_shapes(const kc_launch& launch) const;

  Fp64Kind kind = Fp64Kind::kGemm;
  numerics::Scheme scheme{};      // of a residue op
  numerics::Epilogue epilogue{};  // of gemm, reconstruct and fallback
  int side = 0;                   // of split
};

// Refuses an op of any other name.
Fp64Op read_fp64_op(const plugin::Op& op);

}  // namespace kernelc::backends
