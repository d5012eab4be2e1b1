// The ops that memory limits: stencils, and sparse and thin products. Each reads itself from a plugin::Op.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "numerics/exact/binary64.hpp"

namespace kernelc::backends {

// How f64 products are summed. Narrower types are always native.
enum class Method { kNative, kInt8, kFp8, kInt64 };

struct StencilOp {
  enum class Boundary { kZero, kPeriodic, kKeep };
  // Every grid has three axes. One of rank 2 is [rows, 1, columns], so that its rows are marched through.
  using Offset = std::array<int64_t, 3>;

  struct Tap {
    Offset offset;
    double weight;
  };

  // A launch's tensors, over the three axes.
  struct Grid {
    Offset sizes;
    Strided u;
    ExprArguments epilogue;
  };

  explicit StencilOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;
  Grid bind(const kc_launch& launch, const ExprSlots& slots) const;

  kc_element element;
  Method method;
  Boundary boundary;
  std::vector<Tap> taps;
  Offset before{};  // how far the taps reach each way
  Offset after{};
  FusedExpr epilogue;
};

struct SpmvOp {
  // A launch's tensors. Each head and feature of x is one vector.
  struct Vectors {
    int64_t heads;
    int64_t features;
    Strided values;          // [entries, heads]
    Strided x;               // [heads, features, columns]
    ExprArguments epilogue;  // [heads, features, rows]
  };

  explicit SpmvOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;
  static Vectors bind(const kc_launch& launch, const ExprSlots& slots);

  kc_element values;  // f64 if x is, and only then
  kc_element element;
  Method method;
  bool is_exact;
  FusedExpr epilogue;
};

struct ThinProductOp {
  static constexpr int kMostVectors = 8;

  // A launch's tensors, with whichever operand has fewer rows as the vectors.
  struct GemmOperands {
    int64_t batch;
    int64_t rows;
    int64_t vectors;
    int64_t terms;
    Strided a;               // [batch, rows, terms]
    Strided b;               // [batch, vectors, terms]
    Strided c;               // [batch, rows, vectors]
    ExprArguments epilogue;  // like c
  };

  explicit ThinProductOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;
  GemmOperands bind(const kc_launch& launch, const ExprSlots& slots) const;

  Method method;
  numerics::Epilogue update;  // comes before the fused expression
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
