// The sliding window of a convolution or a pooling, with the defaults of its attributes filled in.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// The batch and the channels come before the spatial axes.
inline constexpr int64_t kFirstSpatialAxis = 2;

struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding
  int64_t after = 0;

  // From the first tap to the last.
  int64_t extent() const { return (taps - 1) * dilation + 1; }
};

// Of a kc.conv or a kc.pool whose ranks have been verified, or of their fused forms.
struct Window {
  explicit Window(mlir::Operation* op);

  // The result's shape, for one with so many channels.
  Shape result_shape(const Shape& x, plan::Expression channels) const;
  // Requires that the result has a position along each spatial axis.
  void require_fit(SizeRules& rules, mlir::Value x) const;

  std::vector<WindowAxis> axes;
  bool is_transposed = false;
  bool rounds_up = false;

 private:
  // Unless it is transposed, the result's size is (x's size + this) / stride, rounded down.
  int64_t added_to_size(const WindowAxis& axis) const;
};

// The axes of [batch, channels, spatial axes...] with the channels last, and the permutation that undoes that.
std::vector<int64_t> channels_last(int64_t rank);
std::vector<int64_t> channels_first(int64_t rank);

// A kc.transpose.
mlir::Value permuted(mlir::OpBuilder& builder, mlir::Location place, mlir::Value x, llvm::ArrayRef<int64_t> axes);

// The w of a transposed kc.conv as [filters, channels / groups, taps...], with the taps in reverse order.
mlir::Value reversed_filters(mlir::OpBuilder& builder, mlir::Location place, mlir::Value w, int64_t groups);

}  // namespace kernelc::ir
