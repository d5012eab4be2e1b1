// kc.stencil for a plugin that has kc.pad and element-wise ops: a weighted sum of shifted grids, which fuses into
// few kernels.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "ir/ops/core/indexing/pad.td.hpp"
#include "ir/ops/stencil/stencil.td.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {

llvm::SmallVector<mlir::Value> StencilOp::decompose(mlir::OpBuilder& builder) {
  namespace arith = mlir::arith;
  using mlir::Value;
  // No element-wise op runs on the units that it has asked for.
  if (const Fp64 units = getFp64().value_or(Fp64::kAuto); units != Fp64::kAuto && units != Fp64::kNative) return {};
  Pieces pieces(builder, *this);
  const PadMode mode = getBoundary() == Boundary::kPeriodic ? PadMode::kWrap : PadMode::kConstant;
  const auto shifted = [&](Value grid, llvm::ArrayRef<int64_t> offset) {
    const auto before = llvm::map_to_vector(offset, std::negate<>());
    return pieces.write<PadOp>(grid.getType(), grid,
                               {{"low", builder.getI64ArrayAttr(before)},
                                {"high", builder.getI64ArrayAttr(offset)},
                                {"mode", enum_attribute(getContext(), mode)}});
  };

  const Value u = getU();
  std::vector<int64_t> least(tensor_type(u).getRank());
  std::vector<int64_t> most = least;
  Value total = pieces.filled(0, u);
  for (const auto [point, weight] :
       llvm::zip(mlir::cast<mlir::ArrayAttr>(getOffsets()), mlir::cast<mlir::ArrayAttr>(getWeights()))) {
    const std::vector<int64_t> offset = counts_of(point);
    total = pieces.make<mlir::math::FmaOp>(pieces.filled(real_of(weight), u), shifted(u, offset), total);
    std::ranges::transform(least, offset, least.begin(), std::ranges::min);
    std::ranges::transform(most, offset, most.begin(), std::ranges::max);
  }
  if (getBoundary() != Boundary::kKeep) return {total};

  // The stencil stays within the grid wherever two opposite corners of the box around it do.
  const Value ones = pieces.filled(1, u);
  const Value corners = pieces.make<arith::MulFOp>(shifted(ones, least), shifted(ones, most));
  const Value is_within = pieces.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, corners, ones);
  return {pieces.make<arith::SelectOp>(is_within, total, u)};
}

}  // namespace kernelc::ir
