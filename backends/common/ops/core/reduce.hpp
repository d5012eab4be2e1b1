// The op `reduce`.
#pragma once

#include "backends/common/axes.hpp"
#include "plan/ops/core/reduce.gen.hpp"

namespace kernelc::backends {

struct ReduceOp : ops::Reduce {
  using Kind = ops::ReduceKind;

  // A launch's tensors, with the axes that are kept merged where they can be, and likewise the others. Each of the
  // two sets lies in the last axes of its own sizes, the fastest last.
  struct Layout {
    // The prologue and the companion over one list of axes. Each entry is a kept axis, counted from the last as 0,
    // or the complement (~) of a reduced one.
    void arrange(std::span<const int> axes, ExprArguments& arguments, Strided& companion) const;

    Axes::Sizes kept;
    Axes::Sizes reduced;
    int64_t results;
    int64_t terms;   // of each
    bool is_across;  // whether neighbouring results' terms lie closer than one result's
    ExprArguments epilogue;
    std::array<ExprArguments, 2> prologues;  // over the kept axes, and over the others
    // The factor of an exact sum. For argmax and argmin, a tensor with no data whose offsets are the terms'
    // positions.
    std::array<Strided, 2> companions;
  };

  explicit ReduceOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  Shape range(const Launch& launch) const { return {launch.parameters, static_cast<size_t>(prologue.rank)}; }
  // Of the results, and of each one's terms.
  std::pair<int64_t, int64_t> counts(const Launch& launch) const;
  Layout bind(const Launch& launch, const ExprSlots& before, const ExprSlots& after) const;

  bool is_exact = accuracy == ops::Accuracy::kExact;
  bool finds_position = kind == Kind::kArgmax || kind == Kind::kArgmin;
  uint32_t reduced_axes = 0;  // a bit for each
  kc_element working;
  FusedExpr prologue;
  FusedExpr epilogue;

 private:
  Strided companion(const Launch& launch) const;
  bool reduces(int axis) const { return (reduced_axes >> axis & 1) != 0; }
};

}  // namespace kernelc::backends
