#include "ir/ops/ozaki/linear/tiles.hpp"

#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/linear/triangle.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;
using plan::kNoAxis;
using plan::ValueId;

// Plugins lay out residues in blocks of this many rows and columns, and digits in runs of this many terms.
constexpr int64_t kRowGranule = 128;
constexpr int64_t kTermGranule = 256;

LogicalResult verify_tile_arguments(mlir::Operation* op) {
  const auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != op->getNumOperands() || llvm::count(types, tile_type(op)) != op->getNumOperands()) {
    return error_at(op) << "its region must take one " << tile_type(op) << " for each operand";
  }
  return success();
}

}  // namespace

mlir::Type tile_type(mlir::Operation* op) {
  constexpr int64_t kAny = mlir::ShapedType::kDynamic;
  const mlir::Type real = mlir::RankedTensorType::get({kAny, kAny, kAny}, mlir::Float64Type::get(op->getContext()));
  return is_complex(op->getOperand(0)) ? complex_type(real) : real;
}

Shape shape_of_residues(const Lowerer& lowerer, mlir::Operation* op) {
  const Shape& a = lowerer.shape(op->getOperand(0));
  return {a[0], a[1], lowerer.shape(op->getOperand(1))[1]};
}

// ---- kcl.tile_product ----

LogicalResult TileProductOp::verify() { return verify_product_ranks(*this); }

LogicalResult TileProductOp::verifyRegions() {
  return success(succeeded(verify_tile_arguments(*this)) && succeeded(verify_yield(*this, tile_type(*this))));
}

void TileProductOp::sizes(SizeRules& rules) { product_sizes(rules, *this); }

bool TileProductOp::may_overwrite(mlir::Value operand) { return is_neither_a_nor_b(*this, operand); }

void TileProductOp::lower(Lowerer& lowerer) {
  lowerer.apply_sizes(*this);
  start_outside_triangle(lowerer, *this, getTriangle());
  const Product product(*this);
  const ValueId result = oriented(lowerer, product.result);
  const Shape shape = lowerer.builder.shape(result);
  const std::optional<uint64_t> uncut = getWhole();
  plan::Tile tile;
  const auto add_axis = [&](bool is_cut, const plan::Tile::Axis& axis) {
    if (is_cut) tile.axes.push_back(axis);
    return is_cut ? static_cast<int32_t>(tile.axes.size() - 1) : kNoAxis;
  };
  const int32_t batch = add_axis(!uncut, {shape[0]});
  const int32_t rows = add_axis(uncut != 0U, {shape[1], kRowGranule});
  const int32_t columns = add_axis(uncut != 1U, {shape[2], kRowGranule});
  const auto pass = [&](unsigned operand, const Matrix& matrix, std::vector<int32_t> axes) {
    const mlir::Value argument = getRegion().getArgument(operand);
    if (argument.use_empty()) return;
    lowerer.bind(argument, lowerer.builder.slice(tile, oriented(lowerer, matrix), std::move(axes)));
  };
  pass(0, product.a, {batch, rows, kNoAxis});
  pass(1, product.b, {batch, columns, kNoAxis});
  if (product.c.value) pass(2, product.c, {batch, rows, columns});
  const ValueId result_tile = lowerer.builder.slice(tile, result, {batch, rows, columns});
  tile.steps = lowerer.lower_region(*this, result_tile);
  lowerer.builder.add({std::move(tile)});
}

// ---- kcl.tile_terms ----

LogicalResult TileKOp::verifyRegions() {
  return success(succeeded(verify_tile_arguments(*this)) && succeeded(verify_yield(*this, getType())));
}

void TileKOp::lower(Lowerer& lowerer) {
  const ValueId residues = lowerer.declare(getResidues(), shape_of_residues(lowerer, *this));
  plan::Tile tile{.axes = {{lowerer.shape(getA())[2], kTermGranule, /*reduction=*/true}}};
  for (auto [operand, run] : llvm::zip(getOperands(), getRegion().getArguments()))
    lowerer.bind(run, lowerer.builder.slice(tile, lowerer.id(operand), {kNoAxis, kNoAxis, 0}));
  tile.steps = lowerer.lower_region(*this, residues);
  lowerer.builder.add({std::move(tile)});
}

}  // namespace kernelc::ir
