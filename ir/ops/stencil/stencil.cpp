#include <bit>
#include <cmath>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/stencil/cost.hpp"
#include "ir/ops/stencil/stencil.td.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;

constexpr size_t kMostPoints = 1024;

LogicalResult verify_points(StencilOp op) {
  const auto offsets = mlir::dyn_cast_if_present<mlir::ArrayAttr>(op.getOffsetsAttr());
  const auto weights = mlir::dyn_cast_if_present<mlir::ArrayAttr>(op.getWeightsAttr());
  if (!offsets || !weights)
    return error_at(op)
           << "it needs lists of offsets and weights, as in offsets = [[0], [1]], weights = [-1.0, 1.0]";
  if (offsets.size() != weights.size())
    return error_at(op) << "it has " << offsets.size() << " offsets, but " << weights.size() << " weights";
  if (offsets.empty() || offsets.size() > kMostPoints)
    return error_at(op) << "it must have from 1 to " << kMostPoints << " offsets, not " << offsets.size();
  const mlir::RankedTensorType u = op.getU().getType();
  for (const auto [index, offset, weight] : llvm::enumerate(offsets, weights)) {
    if (!is_counts(offset, -INT32_MAX, INT32_MAX) || std::ssize(counts_of(offset)) != u.getRank()) {
      return error_at(op) << "offset " << index << " is " << offset << ", but must be a list of " << u.getRank()
                          << " whole numbers, one for each axis of " << u;
    }
    if (!is_real(weight) ||
        (part_type(u.getElementType()).isF32() && std::isinf(static_cast<float>(real_of(weight)))))
      return error_at(op) << "weight " << index << " must be a finite " << u.getElementType() << ", not " << weight;
  }
  return success();
}

// The offsets of one point follow those of the last. A weight is given by its bits.
template <class Stencil>
plan::Attributes stencil_attributes(Stencil op) {
  std::vector<int64_t> offsets;
  for (const mlir::Attribute offset : mlir::cast<mlir::ArrayAttr>(op.getOffsets()))
    llvm::append_range(offsets, counts_of(offset));
  std::vector<int64_t> weights;
  for (const mlir::Attribute weight : mlir::cast<mlir::ArrayAttr>(op.getWeights()))
    weights.push_back(std::bit_cast<int64_t>(real_of(weight)));
  plan::Attributes attributes = declared_attributes(op);
  attributes.insert({{"offsets", offsets}, {"weights", weights}});
  return attributes;
}

}  // namespace

// ---- kc.stencil ----

LogicalResult StencilOp::verify() {
  const mlir::RankedTensorType u = getU().getType();
  if (u.getRank() < 1 || u.getRank() > 3) return error_at(*this) << "u must have 1, 2 or 3 axes, not " << u;
  const mlir::Type element = u.getElementType();
  if (!part_type(element).isF64() && !part_type(element).isF32())
    return error_at(*this) << "u must hold f64 or f32, not " << element;
  return success(succeeded(verify_summed_elements(*this, element, "fp64")) && succeeded(verify_points(*this)));
}

void StencilOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getU())); }

plan::Attributes StencilOp::describe() { return stencil_attributes(*this); }

void StencilOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

LogicalResult StencilOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getU(), defaults);
}

// ---- kcl.fused_stencil ----

void FusedStencilOp::sizes(SizeRules& rules) { rules.range(rules.of(getInputs().front())); }

void FusedStencilOp::lower(Lowerer& lowerer) {
  launch_by_method(lowerer, *this, kStencil, stencil_attributes(*this),
                   {.inputs = {lowerer.id(getInputs().front())}});
}

}  // namespace kernelc::ir
