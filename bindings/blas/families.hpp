// The routines' parameters, and what their arguments ask for. A family is one routine, for d and z alike and in
// every interface.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "bindings/blas/call.hpp"

namespace kernelc::blas {

// A vector is a matrix whose leading dimension is its increment.
enum class Parameter {
  kNone,
  kSide,
  kUplo,
  kTransA,
  kTransB,
  kDiag,
  kM,
  kN,
  kK,
  kLength,  // a k that may be negative, which means 0
  kAlpha,
  kRealAlpha,
  kBeta,
  kRealBeta,
  kA,
  kLda,
  kB,
  kLdb,
  kC,
  kLdc,
  kPivots,
  kInfo,
};

enum class Order { kColumnMajor, kRowMajor };
// OpenBLAS has the last one.
enum class Operation { kPlain, kTranspose, kAdjoint, kConjugate };

struct MatrixArgument {
  const void* data = nullptr;
  int64_t leading = 0;
  int64_t batch_stride = 0;  // in entries
};

// An option with no value was illegal.
struct Arguments {
  int width = 1;
  Order order = Order::kColumnMajor;
  std::optional<bool> is_left = true;
  std::optional<bool> is_lower = true;
  std::optional<Operation> trans_a = Operation::kPlain;
  std::optional<Operation> trans_b = Operation::kPlain;
  std::optional<bool> has_unit_diagonal = false;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Scalar alpha;
  Scalar beta;
  MatrixArgument a;
  MatrixArgument b;
  MatrixArgument c;
  Integers pivots;
  Integers info;
};

struct Description {
  Call call;
  int illegal = 0;  // the place of the first illegal argument in the Fortran routine's list, from 1
};

class Reader;

struct Family {
  std::array<Parameter, 13> list;
  Call (*read)(Reader&);
  Symmetry symmetry = Symmetry::kNone;

  // In the Fortran routine's order.
  std::span<const Parameter> parameters() const {
    return {list.begin(), std::ranges::find(list, Parameter::kNone)};
  }
  // It reads no matrix and no scalar, so those may be on a device.
  Description describe(const Arguments& given) const;
};

extern const Family kGemm, kGemmt, kSymm, kHemm, kSyrk, kHerk, kSyr2k, kHer2k, kTrmm, kTrsm;
// A dot's result goes to the argument c, which is not in its list.
extern const Family kGemv, kDotu, kDotc;
extern const Family kGetrf, kGetrs, kGesv, kPotrf, kPotrs, kPosv, kTrtrs;

}  // namespace kernelc::blas
