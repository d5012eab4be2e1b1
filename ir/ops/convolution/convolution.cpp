// What programs may write as a kc.conv or a kc.pool, and the shapes of their results.
#include "ir/ops/convolution/convolution.td.hpp"

#include "ir/dialect/verifiers.hpp"
#include "ir/ops/convolution/window.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;

// A transposed convolution is a launch for each.
constexpr int64_t kMostPhases = 4096;

LogicalResult verify_axes(mlir::Operation* op, mlir::RankedTensorType x) {
  const int64_t spatial = x.getRank() - kFirstSpatialAxis;
  if (spatial < 1 || spatial > 3)
    return error_at(op) << "x must have a batch, channels, and 1, 2 or 3 spatial axes, not " << x;
  for (const char* name : {"window", "strides", "padding", "padding_after", "dilations"}) {
    const mlir::Attribute list = op->getAttr(name);
    if (list && std::ssize(counts_of(list)) != spatial)
      return error_at(op) << name << " must have a number for each spatial axis of " << x << ", not " << list;
  }
  return verify_summed_elements(op, x.getElementType(), "fp64");
}

LogicalResult verify_window(mlir::Operation* op) {
  const Window window(op);
  int64_t taps = 1;
  int64_t phases = 1;
  for (const WindowAxis& axis : window.axes) {
    if (axis.before < 0 || (axis.after < 0 && !window.is_transposed))
      return error_at(op) << "its padding can't be negative; crop x with a slice";
    const bool is_too_wide = axis.taps > INT32_MAX / axis.dilation;
    if (!is_too_wide) taps *= axis.taps;
    if (is_too_wide || taps > INT32_MAX)
      return error_at(op) << "its window may have and span at most " << INT32_MAX << " places";
    if (window.is_transposed) phases *= axis.stride;
    if (phases > kMostPhases)
      return error_at(op) << "since it is transposed, the product of its strides may be at most " << kMostPhases;
  }
  return success();
}

}  // namespace

// ---- kc.conv ----

bool ConvOp::is_pointwise() {
  return getGroups() == 1 && !getTransposed() && llvm::all_of(Window(*this).axes, [](const WindowAxis& axis) {
           return axis.taps == 1 && axis.before == 0 && axis.after == 0;
         });
}

LogicalResult ConvOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  const mlir::RankedTensorType w = getW().getType();
  if (failed(verify_axes(*this, x))) return mlir::failure();
  if (w.getRank() != x.getRank() || w.getElementType() != x.getElementType())
    return error_at(*this) << "x and w must have one rank and one element type, not " << x << " and " << w;
  if (!w.hasStaticShape()) return error_at(*this) << "w's sizes must be static, not " << w;
  if (llvm::is_contained(w.getShape().drop_front(kFirstSpatialAxis), 0))
    return error_at(*this) << "w must have a tap along each spatial axis, not " << w;
  if (std::max(w.getDimSize(0), w.getDimSize(1)) > INT32_MAX)
    return error_at(*this) << "w may have at most " << INT32_MAX << " filters and channels, not " << w;
  if (w.getDimSize(0) % getGroups() != 0)
    return error_at(*this) << "the first size of " << w << " must be a multiple of its " << getGroups()
                           << " groups";
  if (failed(verify_window(*this))) return mlir::failure();
  const Scaling scaling = getScaling().value_or(Scaling::kNone);
  if (scaling != Scaling::kNone && scaling != Scaling::kAuto && (!is_pointwise() || x.getElementType().isF64())) {
    return error_at(*this) << "scaling = " << getScalingAttr()
                           << " needs a matrix product of narrow floats: one tap and group, and no padding";
  }
  return success();
}

void ConvOp::sizes(SizeRules& rules) {
  const mlir::RankedTensorType w = getW().getType();
  const int64_t grouped = w.getDimSize(1) * getGroups();
  rules.equal(rules.of("x", getX(), 1), {whole(getTransposed() ? w.getDimSize(0) : grouped), "w", getW()},
              "x has {left} channels, but w is for {right}");
  const Window window(*this);
  window.require_fit(rules, getX());
  rules.result(getResult(),
               window.result_shape(rules.of(getX()), whole(getTransposed() ? grouped : w.getDimSize(0))));
}

void ConvOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

void FusedConvOp::sizes(SizeRules& rules) {
  rules.range(Window(*this).result_shape(rules.of(getInputs()[0]), rules.of(getInputs()[1])[0]));
}

// ---- kc.pool ----

LogicalResult PoolOp::verify() {
  return success(succeeded(verify_axes(*this, getX().getType())) && succeeded(verify_window(*this)));
}

void PoolOp::sizes(SizeRules& rules) {
  const Window window(*this);
  window.require_fit(rules, getX());
  const Shape x = rules.of(getX());
  rules.result(getResult(), window.result_shape(x, x[1]));
}

void PoolOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

void FusedPoolOp::sizes(SizeRules& rules) {
  const Shape x = rules.of(getInputs()[0]);
  rules.range(Window(*this).result_shape(x, x[1]));
}

}  // namespace kernelc::ir
