// The op `scan`. A line is the terms that one scan runs over.
#pragma once

#include "backends/common/axes.hpp"
#include "plan/ops/core/scan.gen.hpp"

namespace kernelc::backends {

struct ScanOp : ops::Scan {
  // A launch's tensors, with the scanned axis last, and the others merged where they can be.
  struct Layout {
    // Of the tensors only: `sizes` stays as it is.
    void swap_strides(int a, int b);

    Axes::Sizes sizes;
    int64_t lines;   // 0 if they are empty
    bool is_across;  // whether neighbouring lines lie closer than a line's terms
    ExprArguments prologue;
    ExprArguments epilogue;
  };

  explicit ScanOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  static Shape range(const kc_launch& launch) { return shape_of(*launch.outputs[0]); }
  Layout bind(const kc_launch& launch, const ExprSlots& before, const ExprSlots& after) const;

  kc_element working;
  FusedExpr prologue;
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
