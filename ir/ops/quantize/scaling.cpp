// Rewrites narrow products, attention and kc.quantize into the ops that plugins run, with the quantisers that their
// recipes need. The pipeline has settled scaling = "auto" by now; where it hasn't, that means "none".
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <cmath>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/loop_ops.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/linear/gemm_operands.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/indices.hpp"
#include "ir/transforms/passes.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Value;
using Attributes = llvm::SmallVector<mlir::NamedAttribute>;
using Counts = std::vector<int64_t>;

constexpr llvm::StringLiteral kUnreadable =
    "a block must lie in one matrix, and hold all terms or a multiple of 32";

// An operand as a plugin takes it. A plain one has no scales.
struct Scaled {
  Value data;
  Value scales;
  Counts block;
};

// What to quantise, and how.
struct Request {
  Value x;
  llvm::StringRef recipe;
  Counts block;
  Value lengths;  // if set, what lies past a sequence's length along `padded_axis` counts as 0
  int padded_axis = 0;

  bool operator==(const Request&) const = default;
};

Counts last_two_swapped(int64_t rank) {
  Counts axes(llvm::seq(rank).begin(), llvm::seq(rank).end());
  std::swap(axes.end()[-2], axes.back());
  return axes;
}

// f32 serves unless the result is wider, or an operand is out of its range.
FusedExpr epilogue_of(GemmOp op) {
  const auto is_single = [](double factor) { return factor == 0 || std::isnormal(static_cast<float>(factor)); };
  const kc_element result = element_of(op);
  const bool is_wide = result == KC_ELEMENT_F64 || !is_single(op.getAlpha()) || !is_single(op.effective_beta());
  const kc_element working = is_wide ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  FusedExpr expr;
  const auto times = [&](double factor, int value) {
    value = expr.cast(working, value);
    if (factor == 1) return value;
    return expr.apply("mulf", working, {expr.real(working, is_wide ? factor : static_cast<float>(factor)), value});
  };
  int value = times(op.getAlpha(), expr.in(KC_ELEMENT_F32));
  if (op.effective_beta() != 0)
    value = expr.apply("addf", working, {value, times(op.getBeta(), expr.load(result, 0))});
  expr.store(0, expr.cast(result, value));
  return expr;
}

FusedExpr prologue_of(const Request& request) {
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

bool comes_from_dequantize(Value value) {
  Operation* op = value.getDefiningOp();
  while (is_view(op) || mlir::isa_and_present<BroadcastOp, ReshapeOp>(op)) op = op->getOperand(0).getDefiningOp();
  return mlir::isa_and_present<DequantizeOp>(op);
}

LogicalResult verify_kinds(Operation* op, const GemmOperand& a, const GemmOperand& b, llvm::StringRef recipe) {
  if (a.is_quantized() && b.is_quantized()) {
    const auto element = [](const GemmOperand& factor) {
      return factor.scales ? element_of(factor.scales) : KC_ELEMENT_F32;
    };
    if (element(a) == element(b) && a.block.back() == b.block.back()) return mlir::success();
    return error_at(op) << "scale kinds differ: a has " << a.scales_text() << ", and b has " << b.scales_text();
  }
  const GemmOperand& given = a.is_quantized() ? a : b;
  const llvm::StringRef kind = recipe == "delayed" ? "tensor" : recipe;
  if (!given.is_quantized() || recipe == "none" || kind == given.recipe()) return mlir::success();
  return error_at(op) << "scale kinds differ: " << given.role << " comes with " << given.scales_text()
                      << ", which scaling = \"" << recipe << "\" can't give " << (&given == &a ? b : a).role
                      << "; use " << (given.recipe().empty() ? "" : '"' + given.recipe().str() + "\", ")
                      << "\"none\" or \"auto\"";
}

class ScalingRewriter {
 public:
  explicit ScalingRewriter(mlir::MLIRContext* context) : builder_(context) {}

  // What is made in a block serves only that block, and those within it.
  LogicalResult rewrite(mlir::Block& block) {
    const llvm::SaveAndRestore outer_transposes(transposes_);
    const llvm::SaveAndRestore outer_quantized(quantized_);
    const llvm::SaveAndRestore outer_ends(ends_);
    return mlir::success(llvm::all_of(block, [&](Operation& op) { return succeeded(rewrite(&op)); }));
  }

  // Ops that it replaces are left unused.
  LogicalResult rewrite(Operation* op) {
    if (is_control(op)) {
      return mlir::success(
          llvm::all_of(op->getRegions(), [&](mlir::Region& region) { return succeeded(rewrite(region.front())); }));
    }
    auto gemm = mlir::dyn_cast<GemmOp>(op);
    if (gemm ? gemm.is_fp64() : !mlir::isa<GroupedGemmOp, AttentionOp, QuantizeOp, DequantizeOp>(op))
      return mlir::success();
    op_ = op;
    ++counts_[op->getName()];
    builder_.setInsertionPoint(op);
    require_size_rules(op);
    if (mlir::isa<GemmOp, GroupedGemmOp>(op)) return rewrite_product();
    llvm::TypeSwitch<Operation*>(op).Case<AttentionOp, QuantizeOp, DequantizeOp>(
        [&](auto known) { rewrite_op(known); });
    return mlir::success();
  }

 private:
  template <class Op, class... Arguments>
  Op create(Arguments&&... arguments) {
    return Op::create(builder_, op_->getLoc(), std::forward<Arguments>(arguments)...);
  }
  template <class Op>
  Op create_with(mlir::TypeRange types, mlir::ValueRange operands,
                 llvm::ArrayRef<mlir::NamedAttribute> attributes) {
    return create<Op>(types, operands, attributes);
  }
  mlir::Attribute word(llvm::StringRef text) { return builder_.getStringAttr(text); }

  llvm::StringRef recipe() const {
    const auto written = op_->getAttrOfType<mlir::StringAttr>("scaling");
    return !written || written == "auto" ? "none" : written.getValue();
  }

  // ---- Views ----

  // One op serves all who ask, so that they can share a quantiser.
  Value transposed(Value x, const Counts& axes) {
    if (llvm::is_sorted(axes)) return x;
    const mlir::Attribute perm = builder_.getI64ArrayAttr(axes);
    Value& view = transposes_[{x, perm}];
    RankedTensorType type = tensor_type(x);
    if (!view) view = create<TransposeOp>(type.clone(mlir::applyPermutation(type.getShape(), axes)), x, perm);
    return view;
  }

  Value reshaped(Value x, const Counts& shape) { return create<ReshapeOp>(tensor_type(x).clone(shape), x); }

  // ---- Quantisers ----

  // A history is named after the first op that needs it, as in "gemm.0.a".
  QuantizerOp quantizer(const Request& request, mlir::TypeRange types, llvm::StringRef rounding, const char* role) {
    llvm::SmallVector<Value> loaded{request.x};
    if (request.lengths) {
      Counts shape(request.block.size(), 1);
      shape[0] = tensor_type(request.lengths).getDimSize(0);
      const Value lengths = reshaped(request.lengths, shape);
      loaded.push_back(
          create<BroadcastOp>(tensor_type(request.x).clone(builder_.getI32Type()), lengths, request.x));
    }
    Attributes attributes{{"prologue", word(prologue_of(request).text())},
                          {"scaling", word(request.recipe)},
                          {"block", builder_.getI64ArrayAttr(request.block)},
                          {"rounding", word(rounding)}};
    if (request.recipe == "delayed") {
      const mlir::OperationName name = op_->getName();
      attributes.emplace_back("history",
                              word(fmt::format("{}.{}.{}", name.stripDialect().str(), counts_[name] - 1, role)));
    }
    return create_with<QuantizerOp>(types, loaded, attributes);
  }

  // To E4M3, once for all ops that ask for the same.
  Scaled quantized(const Request& request, const char* role) {
    auto& earlier = quantized_[request.x];
    const auto twin = llvm::find_if(earlier, [&](const auto& entry) { return entry.first == request; });
    if (twin != earlier.end()) return twin->second;
    RankedTensorType type = tensor_type(request.x);
    Counts blocks;
    for (const auto [size, block] : llvm::zip(type.getShape(), request.block))
      blocks.push_back(block == 0                          ? 1
                       : mlir::ShapedType::isDynamic(size) ? size
                                                           : llvm::divideCeilSigned(size, block));
    mlir::Type scale = builder_.getF32Type();
    if (request.recipe == "mxfp8") scale = builder_.getType<mlir::Float8E8M0FNUType>();
    const std::array<mlir::Type, 2> types{type.clone(builder_.getType<mlir::Float8E4M3FNType>()),
                                          type.clone(blocks, scale)};
    QuantizerOp made = quantizer(request, types, "up", role);
    return earlier.emplace_back(request, Scaled{made.getResult(0), made.getResult(1), request.block}).second;
  }

  void rewrite_op(QuantizeOp op) {
    const Counts block = op.block_sizes();
    RankedTensorType scales = op.getScales().getType();
    const bool is_number = scales.getRank() == 0;
    const std::array<mlir::Type, 2> types{op.getData().getType(),
                                          is_number ? scales.clone(Counts(block.size(), 1)) : scales};
    QuantizerOp made = quantizer({op.getX(), recipe(), block}, types, op.getRounding().value_or("up"), "x");
    op.getData().replaceAllUsesWith(made.getResult(0));
    op.getScales().replaceAllUsesWith(is_number ? reshaped(made.getResult(1), {}) : made.getResult(1));
  }

  // It stays, for whatever can't read its data as they are.
  void rewrite_op(DequantizeOp op) {
    const Counts block = op.block_sizes();
    op.setBlockAttr(builder_.getI64ArrayAttr(block));
    if (op.getScales().getType().getRank() == 0)
      op.getScalesMutable().assign(reshaped(op.getScales(), Counts(block.size(), 1)));
  }

  // ---- Products ----

  Scaled as_given(const GemmOperand& factor) {
    const Value data = transposed(factor.data, factor.axes);
    if (factor.scales) return {data, transposed(factor.scales, factor.axes), factor.block};
    const auto type = RankedTensorType::get(Counts(factor.axes.size(), 1), builder_.getF32Type());
    return {data, create<arith::ConstantOp>(mlir::DenseElementsAttr::get(type, 1.0F)), factor.block};
  }

  Scaled as_plain(int side) { return {transposed(op_->getOperand(side), operand_axes(op_, side))}; }

  // The last offset, as a vector of one.
  Value end_of_groups(Value offsets) {
    Value& end = ends_[offsets];
    if (end) return end;
    const Value count = create<mlir::tensor::DimOp>(offsets, 0);
    const Value last = create<arith::SubIOp>(count, create<arith::ConstantOp>(builder_.getIndexAttr(1)));
    const mlir::OpFoldResult one = builder_.getIndexAttr(1);
    return end = create<mlir::tensor::ExtractSliceOp>(offsets, llvm::ArrayRef<mlir::OpFoldResult>{last},
                                                      llvm::ArrayRef{one}, llvm::ArrayRef{one});
  }

  Scaled as_quantized(int side, const GemmOperand& factor) {
    if (factor.is_quantized()) return as_given(factor);
    Request request{as_plain(side).data, recipe(), blocks_along_rows(recipe(), std::ssize(factor.axes))};
    if (side == 1 && recipe() == "block") request.block.end()[-2] = numerics::kScaleBlock;
    // Rows in no group may hold anything, and must not reach a scale that others share.
    if (auto grouped = mlir::dyn_cast<GroupedGemmOp>(op_); grouped && side == 0 && request.block[0] == 0)
      request.lengths = end_of_groups(grouped.getOffsets());
    return quantized(request, factor.role);
  }

  // With `swapped`, the operands are b and a, and their product is the result's transpose.
  void multiply(const std::array<Scaled, 2>& factors, llvm::StringRef scaling, bool swapped = false) {
    llvm::SmallVector<Value> operands{factors[0].data, factors[1].data};
    Attributes attributes{{"scaling", word(scaling)}};
    for (const auto [name, factor] : llvm::zip(std::array{"a_block", "b_block"}, factors)) {
      if (!factor.scales) continue;
      operands.push_back(factor.scales);
      attributes.emplace_back(name, builder_.getI64ArrayAttr(llvm::ArrayRef(factor.block).take_back(2)));
    }
    Value result = op_->getResult(0);
    RankedTensorType type = tensor_type(result);
    if (auto grouped = mlir::dyn_cast<GroupedGemmOp>(op_)) {
      llvm::append_range(operands, op_->getOperands().drop_front(2));
      if (grouped.getBias()) attributes.emplace_back("bias", builder_.getUnitAttr());
      attributes.emplace_back("epilogue", word(storing(KC_ELEMENT_F32, element_of(result)).text()));
      return result.replaceAllUsesWith(create_with<GroupedMatmulOp>(type, operands, attributes).getResult(0));
    }
    auto gemm = mlir::cast<GemmOp>(op_);
    const Counts axes = swapped ? last_two_swapped(type.getRank()) : Counts{};
    attributes.emplace_back("epilogue", word(epilogue_of(gemm).text()));
    if (gemm.effective_beta() != 0) operands.push_back(transposed(gemm.getC(), axes));
    if (swapped) type = type.clone(mlir::applyPermutation(type.getShape(), axes));
    result.replaceAllUsesWith(transposed(create_with<MatmulOp>(type, operands, attributes).getResult(0), axes));
  }

  void remark_on_expanding(const GemmOperand& factor, const llvm::Twine& reason) {
    mlir::emitRemark(op_->getLoc()) << op_->getName().getStringRef() << ": " << factor.role
                                    << " is expanded first: " << reason;
  }

  void remark_if_expanded(const GemmOperand& factor, llvm::StringRef reason) {
    if (factor.is_quantized()) remark_on_expanding(factor, "it has " + factor.scales_text() + ", and " + reason);
  }

  LogicalResult rewrite_product() {
    const GemmOperand a(op_, 0);
    const GemmOperand b(op_, 1);
    const bool is_grouped = mlir::isa<GroupedGemmOp>(op_);
    if (failed(verify_kinds(op_, a, b, recipe()))) return mlir::failure();
    for (const GemmOperand* factor : {&a, &b}) {
      if (factor->is_quantized() || !comes_from_dequantize(factor->data)) continue;
      remark_on_expanding(*factor, factor->data.getDefiningOp<DequantizeOp>()
                                       ? "a group may start within its blocks of rows"
                                       : "only transposes may stand between it and its kc.dequantize");
    }
    if (!a.recipe().empty() && a.recipe() == b.recipe()) {
      multiply({as_given(a), as_given(b)}, a.recipe());
    } else if (recipe() != "none" && !(a.is_quantized() && b.is_quantized())) {
      multiply({as_quantized(0, a), as_quantized(1, b)}, recipe());
    } else if (b.suits_weights()) {
      remark_if_expanded(a, "FP8 units don't take them and b's together");
      multiply({as_plain(0), as_given(b)}, "none");
    } else if (a.suits_weights() && !is_grouped) {
      remark_if_expanded(b, kUnreadable);
      multiply({as_plain(1), as_given(a)}, "none", /*swapped=*/true);
    } else {
      remark_if_expanded(a, a.suits_weights() ? "the weights have none that match" : kUnreadable);
      remark_if_expanded(b, kUnreadable);
      multiply({as_plain(0), as_plain(1)}, "none");
    }
    return mlir::success();
  }

  // ---- Attention ----

  Value as_f32(Value sinks) {
    RankedTensorType type = tensor_type(sinks).clone(builder_.getF32Type());
    if (element_of(sinks) == KC_ELEMENT_F64) return create<arith::TruncFOp>(type, sinks);
    return sinks.getType() == type ? sinks : create<arith::ExtFOp>(type, sinks);
  }

  Value lengths_named(std::string_view name) {
    const Value lengths = operand_with(op_, name);
    return lengths ? as_i32(builder_, op_->getLoc(), lengths) : lengths;
  }

  // How many of each sequence's queries are not padding, or null if none is.
  Value real_queries(AttentionOp op, Value lengths, Value query_lengths) {
    if (!op.getCausal() || !lengths) return query_lengths;
    if (!query_lengths) return lengths;
    return create<arith::MinSIOp>(lengths, create<mlir::tensor::CastOp>(lengths.getType(), query_lengths));
  }

  void rewrite_op(AttentionOp op) {
    const Value sinks = operand_with(op, "sinks");
    const Value lengths = lengths_named("lengths");
    const Value query_lengths = lengths_named("query_lengths");
    llvm::SmallVector<Value> operands{op.getQ(), op.getK(), op.getV()};
    if (recipe() != "none") {
      const Counts block = blocks_along_rows(recipe(), 4);
      const Counts swap = last_two_swapped(4);
      Request queries{op.getQ(), recipe(), block};
      // Padding may hold anything, and must not reach a scale that real queries share.
      if (block[2] == 0) queries.lengths = real_queries(op, lengths, query_lengths);
      if (queries.lengths) queries.padded_axis = 2;
      const Scaled q = quantized(queries, "q");
      const Scaled k = quantized({op.getK(), recipe(), block, lengths, 2}, "k");
      const Scaled v = quantized({transposed(op.getV(), swap), recipe(), block, lengths, 3}, "v");
      operands = {q.data, k.data, transposed(v.data, swap), q.scales, k.scales, transposed(v.scales, swap)};
    }
    llvm::SmallVector<llvm::StringRef> names;
    for (const auto [name, extra] :
         llvm::zip(kAttentionExtras, std::array{sinks ? as_f32(sinks) : sinks, lengths, query_lengths})) {
      if (!extra) continue;
      operands.push_back(extra);
      names.emplace_back(name);
    }
    mlir::NamedAttrList attributes(op->getAttrDictionary());
    attributes.set("with", builder_.getStrArrayAttr(names));
    attributes.set("scaling", word(recipe()));
    op.getResult().replaceAllUsesWith(create_with<FusedAttentionOp>(op.getType(), operands, attributes.getAttrs()));
  }

  mlir::OpBuilder builder_;
  Operation* op_ = nullptr;
  llvm::DenseMap<mlir::OperationName, int> counts_;
  llvm::DenseMap<std::pair<Value, mlir::Attribute>, Value> transposes_;
  llvm::DenseMap<Value, Value> ends_;
  llvm::DenseMap<Value, std::vector<std::pair<Request, Scaled>>> quantized_;
};

}  // namespace

LogicalResult apply_scaling(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (failed(ScalingRewriter(module.getContext()).rewrite(function.front()))) return mlir::failure();
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

}  // namespace kernelc::ir
