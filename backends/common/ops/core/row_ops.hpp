// The ops that copy, map, normalise and scale tensors of any rank. Each reads itself from a plugin::Op.
#pragma once

#include "backends/common/axes.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::backends {

enum class Scaling { kNone, kTensor, kDelayed, kBlock, kMxfp8 };

Scaling read_scaling(const plugin::Op& op, std::string_view attribute);

// How an op fills its first two outputs, the data and the scales. With Scaling::kNone it has no such outputs.
struct Quantized {
  Quantized() = default;
  // `blocks` is empty for blocks along the last axis alone.
  Quantized(const plugin::Op& op, Scaling recipe, OperandReader& outputs, Shape blocks = {});
  // Of an op that may end by quantising.
  static Quantized tail_of(const plugin::Op& op, OperandReader& outputs);

  explicit operator bool() const { return scaling != Scaling::kNone; }
  bool is_square() const { return block.size() > 1 && block[block.size() - 2] > 1; }
  // How many of the last axes are cut into blocks.
  int blocked_axes() const { return block.back() == 0 ? 0 : is_square() ? 2 : 1; }
  bool fits(const kc_launch& launch, Shape shape) const;

  Scaling scaling = Scaling::kNone;
  kc_element element = KC_ELEMENT_NONE;
  numerics::MxRounding rounding = numerics::MxRounding::kUp;
  std::vector<int64_t> block;
};

struct CopyOp {
  explicit CopyOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);

  int element_bytes = 0;
};

struct ElementwiseOp {
  explicit ElementwiseOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  FusedExpr expr;
};

struct NormalizeOp {
  enum class Kind { kSoftmax, kLayer, kRms };

  explicit NormalizeOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;
  static Shape range(const kc_launch& launch) { return shape_of(*launch.outputs[0]); }

  Kind kind;
  double eps;
  kc_element working = KC_ELEMENT_F32;  // or f64
  Quantized quantized;
  FusedExpr prologue;
  FusedExpr epilogue;
};

struct QuantizeOp {
  static constexpr int kHistoryOutput = 2;

  explicit QuantizeOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  Quantized quantized;
  FusedExpr prologue;
};

struct DequantizeOp {
  explicit DequantizeOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  kc_element data;
  kc_element scales;
  kc_element out;
  std::vector<int64_t> block;
};

struct GatherOp {
  explicit GatherOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);
  static Axes bind(const kc_launch& launch, Gathered& tensors);

  int element_bytes;
  kc_element indices;
};

}  // namespace kernelc::backends
