// The work of a kernel outside the matrix units, in instructions of one thread. The counts are those of the CUDA
// kernels' executed SASS, and tests/ops/models/test_prices.py holds them to that.
#pragma once

#include "plan/expression.hpp"

namespace kernelc::ir {

class FusedExpr;

// For one value.
struct Instructions {
  double all = 0;
  double fp64 = 0;  // those among them that the FP64 units run

  Instructions operator+(const Instructions& more) const { return {all + more.all, fp64 + more.fp64}; }
};

// For work that is done in f64 or in f32, which also serves the narrower types.
struct InstructionsByWidth {
  double f32;
  Instructions f64;

  Instructions in(bool is_f64) const { return is_f64 ? f64 : Instructions{f32}; }
};

// For one place of its range. Its plain loads and stores count with the kernel that holds it.
Instructions instructions_of(const FusedExpr& expr);

// For a whole launch.
struct Arithmetic {
  void add(const Instructions& each, const plan::Expression& count);

  plan::Expression issue_seconds() const;
  plan::Expression fp64_seconds() const;
  // The FP64 units work while other instructions issue, so it is the longer of the two.
  plan::Expression seconds() const;

  plan::Expression instructions;
  plan::Expression fp64;
};

}  // namespace kernelc::ir
