// Rewrites each narrow op that has an `apply_scaling` into one that plugins run, with the quantisers that its
// recipe needs. The pipeline has settled scaling = "auto" by now; where it hasn't, that means "none".
//
//     %y = kc.gemm %x, %w {trans_b = true, scaling = "block"}
//
// becomes
//
//     %xq, %xs = kcl.quantizer %x {scaling = "block", block = [1, 128]}
//     %wq, %ws = kcl.quantizer %w {scaling = "block", block = [128, 128]}
//     %y = kcl.matmul %xq, %wq, %xs, %ws {scaling = "block", a_block = [1, 128], b_block = [128, 128]}
#include "ir/ops/quantize/scaling.hpp"

#include <fmt/format.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/dialect/locations.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/quantize/quantize.hpp"
#include "ir/ops/quantize/quantizer.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

FusedExpr prologue_of(const QuantizeRequest& request) {
  FusedExpr expr;
  int value = expr.load(element_of(request.x), 0);
  if (expr.type(value) == KC_ELEMENT_F64) value = expr.cast(KC_ELEMENT_F32, value);
  if (request.lengths) {
    const int key = expr.add({"index", KC_ELEMENT_I64, {}, std::to_string(request.padded_axis)});
    const int length = expr.cast(KC_ELEMENT_I64, expr.load(KC_ELEMENT_I32, 1));
    const int is_valid = expr.apply("cmpi_slt", KC_ELEMENT_I1, {key, length});
    value = expr.apply("select", expr.type(value), {is_valid, value, expr.real(expr.type(value), 0)});
  }
  expr.yield(value);
  return expr;
}

std::vector<int64_t> count_blocks(mlir::RankedTensorType type, llvm::ArrayRef<int64_t> block) {
  std::vector<int64_t> counts;
  for (const auto [size, length] : llvm::zip(type.getShape(), block))
    counts.push_back(length == 0                         ? 1
                     : mlir::ShapedType::isDynamic(size) ? size
                                                         : llvm::divideCeilSigned(size, length));
  return counts;
}

LogicalResult rewrite_scaled_ops(mlir::ModuleOp module, const PassOptions& options) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (failed(ScalingRewriter(module.getContext(), options.target).rewrite(function.front())))
      return mlir::failure();
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kScalingPass(
    {"kc-scaling", "Rewrite narrow ops into those that plugins run, with the quantisers of their recipes",
     Stage::kTarget, 900, rewrite_scaled_ops});

}  // namespace

std::vector<int64_t> last_two_swapped(int64_t rank) {
  std::vector<int64_t> axes(llvm::seq(rank).begin(), llvm::seq(rank).end());
  std::swap(axes.end()[-2], axes.back());
  return axes;
}

void ScalingRewriter::within(mlir::Block& block, llvm::function_ref<void()> write) {
  const mlir::OpBuilder::InsertionGuard outer_place(builder);
  const llvm::SaveAndRestore outer_transposes(transposes_);
  const llvm::SaveAndRestore outer_quantized(quantized_);
  const llvm::SaveAndRestore outer_ends(ends_);
  builder.setInsertionPointToEnd(&block);
  write();
}

LogicalResult ScalingRewriter::rewrite(mlir::Block& block) {
  bool has_all = false;
  within(block, [&] { has_all = llvm::all_of(block, [&](Operation& op) { return succeeded(rewrite(&op)); }); });
  return mlir::success(has_all);
}

LogicalResult ScalingRewriter::rewrite(Operation* op) {
  if (op->getNumRegions() != 0) {
    return mlir::success(
        llvm::all_of(op->getRegions(), [&](mlir::Region& region) { return succeeded(rewrite(region.front())); }));
  }
  auto scaled = mlir::dyn_cast<ScaledOp>(op);
  if (!scaled || !scaled.is_scaled()) return mlir::success();
  op_ = op;
  number_ = numbers_[written_name(op)].next(op);
  builder.setInsertionPoint(op);
  require_size_rules(op);
  const mlir::Attribute written = op->getAttr("scaling");
  if (written && is_fp4(enum_of<Scaling>(written)) && !mlir::isa<MatrixProductOp, QuantizeOp>(op)) {
    mlir::emitRemark(op->getLoc()) << written_name(op) << ": it stays unscaled, since scaling = " << written
                                   << " is for the weights of a product";
  }
  return scaled.apply_scaling(*this);
}

Scaling ScalingRewriter::recipe() const {
  const mlir::Attribute written = op_->getAttr("scaling");
  return written && is_recipe(enum_of<Scaling>(written)) ? enum_of<Scaling>(written) : Scaling::kNone;
}

Value ScalingRewriter::transposed(Value x, const std::vector<int64_t>& axes) {
  if (llvm::is_sorted(axes)) return x;
  const mlir::Attribute perm = builder.getI64ArrayAttr(axes);
  Value& view = transposes_[{x, perm}];
  mlir::RankedTensorType type = tensor_type(x);
  if (!view) view = create<TransposeOp>(type.clone(mlir::applyPermutation(type.getShape(), axes)), x, perm);
  return view;
}

Value ScalingRewriter::last_of(Value vector) {
  Value& end = ends_[vector];
  if (end) return end;
  const Value count = create<mlir::tensor::DimOp>(vector, 0);
  const Value last = create<mlir::arith::SubIOp>(count, create<mlir::arith::ConstantOp>(builder.getIndexAttr(1)));
  const mlir::OpFoldResult one = builder.getIndexAttr(1);
  return end = create<mlir::tensor::ExtractSliceOp>(vector, llvm::ArrayRef<mlir::OpFoldResult>{last},
                                                    llvm::ArrayRef{one}, llvm::ArrayRef{one});
}

Value ScalingRewriter::reshaped(Value x, const std::vector<int64_t>& shape) {
  return create<ReshapeOp>(tensor_type(x).clone(shape), x, mlir::ValueRange());
}

// A history is named after the first op that needs it, as in "gemm.0.a".
Scaled ScalingRewriter::quantize_as(const QuantizeRequest& request, mlir::TypeRange types, Rounding rounding,
                                    const char* role) {
  llvm::SmallVector<Value> loaded{request.x};
  if (request.lengths) {
    std::vector<int64_t> shape(request.block.size(), 1);
    shape[0] = tensor_type(request.lengths).getDimSize(0);
    const Value lengths = reshaped(request.lengths, shape);
    loaded.push_back(create<BroadcastOp>(tensor_type(request.x).clone(builder.getI32Type()), lengths, request.x));
  }
  mlir::StringAttr history;
  if (request.recipe == Scaling::kDelayed) {
    const llvm::StringRef name = written_name(op_).split('.').second;
    history = builder.getStringAttr(fmt::format("{}.{}.{}", name.str(), number_, role));
  }
  auto made = create<QuantizerOp>(types, loaded, prologue_of(request).text(), request.recipe, request.block,
                                  rounding, history);
  return {made.getResult(0), made.getResult(1), request.block};
}

Scaled ScalingRewriter::as_fp4(Value x, Scaling format, llvm::SmallVector<mlir::Type> types, Rounding rounding) {
  mlir::RankedTensorType type = tensor_type(x);
  if (type.getElementType().isF64()) x = create<mlir::arith::TruncFOp>(type.clone(builder.getF32Type()), x);
  const bool is_nvfp4 = format == Scaling::kNvfp4;
  if (is_nvfp4) types.push_back(type.clone(std::vector<int64_t>(type.getRank(), 1), builder.getF32Type()));
  auto made = create<Fp4QuantizerOp>(types, x, format, rounding);
  return {made.getResult(0), made.getResult(1), blocks_along_rows(format, type.getRank()),
          is_nvfp4 ? Value(made.getResult(2)) : Value()};
}

Scaled ScalingRewriter::quantized(const QuantizeRequest& request, const char* role) {
  auto& earlier = quantized_[request.x];
  const auto twin = llvm::find_if(earlier, [&](const auto& entry) { return entry.first == request; });
  if (twin != earlier.end()) return twin->second;
  mlir::RankedTensorType type = tensor_type(request.x);
  const std::vector<int64_t> blocks = count_blocks(type, request.block);
  if (is_fp4(request.recipe)) {
    const mlir::Type byte = builder.getIntegerType(8, /*isSigned=*/false);
    const mlir::Type data = type.clone(count_blocks(type, bytes_along_rows(type.getRank())), byte);
    const Scaled made = as_fp4(request.x, request.recipe, {data, type.clone(blocks, byte)}, Rounding::kUp);
    return earlier.emplace_back(request, made).second;
  }
  mlir::Type scale = builder.getF32Type();
  if (request.recipe == Scaling::kMxfp8) scale = builder.getType<mlir::Float8E8M0FNUType>();
  const std::array<mlir::Type, 2> types{type.clone(builder.getType<mlir::Float8E4M3FNType>()),
                                        type.clone(blocks, scale)};
  return earlier.emplace_back(request, quantize_as(request, types, Rounding::kUp, role)).second;
}

}  // namespace kernelc::ir
