// The IR that runs a call.
#pragma once

#include <compare>
#include <string>

#include "bindings/blas/call.hpp"

namespace kernelc::blas {

// kc.gemm takes alpha and beta as constants. Only the commonest get a program each, which writes c directly. The
// others are arguments, a double for each part.
enum class Multiplier { kZero, kOne, kMinusOne, kReal, kComplex };

inline int parts_of(Multiplier multiplier) {
  return multiplier == Multiplier::kComplex ? 2 : multiplier == Multiplier::kReal ? 1 : 0;
}

// All that a call's program depends on. Sizes and strides are not among that.
//
// Its arguments are those that it has of a, b, c, the pivots if they are read, and the parts of alpha and beta. Its
// results are a, the pivots and the status if it factors, and then c.
struct Form {
  Kind kind;
  int width;
  Structure a;
  Structure b;
  Structure c;
  Multiplier alpha = Multiplier::kOne;
  Multiplier beta = Multiplier::kZero;
  bool has_scalars_on_device;
  bool has_b;
  bool has_c;
  bool factors;
  bool solves_transposed;

  explicit Form(const Call& call);
  std::string source() const;
  auto operator<=>(const Form&) const = default;
};

}  // namespace kernelc::blas
