// What each operation of an expression gives.
#pragma once

#include "plan/expression.hpp"

namespace kernelc::plan {

inline bool works_on_reals(Expression::Kind kind) {
  return kind >= Expression::Kind::kAdd && kind <= Expression::Kind::kMin;
}

double apply_to_reals(Expression::Kind kind, double left, double right);

// In 64 bits that wrap around, as arith's ops and the kernels' fused expressions do. Every operand has a result: a
// division by 0 gives 0, its remainder is the dividend, and a shift by 64 or more shifts every bit out. A plan has
// a Require wherever one of those is an error.
int64_t apply_to_integers(Expression::Kind kind, int64_t left, int64_t right);

// It saturates, and NaN gives 0.
int64_t truncated(double real);

}  // namespace kernelc::plan
