// Lowers kc.gemm, and the tiles and residue ops that the Ozaki pass makes of it, to the ops of
// docs/guide/plugins.md.
#include <fmt/format.h>

#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/ozaki/cost.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using plan::Expression;
using plan::kNoAxis;
using plan::ValueId;

// Plugins lay out residues in blocks of this many rows and columns, and digits in runs of this many terms.
constexpr int64_t kRowGranule = 128;
constexpr int64_t kTermGranule = 256;

// ---- What kc.gemm and kc.tile_product share ----

// The result has no size yet but what its type declares.
std::optional<Expression> size_of(const Lowerer& lowerer, Operation* op, const ir::Matrix& matrix, int axis) {
  const int64_t declared = matrix.declared_size(axis);
  if (!mlir::ShapedType::isDynamic(declared)) return ir::whole(declared);
  if (matrix.value == op->getResult(0)) return std::nullopt;
  return lowerer.shape(matrix.value).at(matrix.axes.at(axis));
}

Shape shape_of_product(Lowerer& lowerer, Operation* op) {
  const ir::Product product(op);
  for (const auto& [left, left_axis, right, right_axis, fault] : product.agreements()) {
    const std::optional<Expression> expected = size_of(lowerer, op, right, right_axis);
    if (!expected) continue;
    plan::Require require{*size_of(lowerer, op, left, left_axis), *expected, fmt::format("kc.gemm: {}", fault)};
    require.shown = {{"a", lowerer.id(product.a.value)}, {"b", lowerer.id(product.b.value)}};
    if (right.value == product.c.value) require.shown.push_back({"c", lowerer.id(right.value)});
    if (right.value == product.result.value) require.message += fmt::format(" (it declares {})", expected->integer);
    lowerer.require(op, std::move(require));
  }
  const auto size = [&](int axis, const ir::Matrix& factor, int operand_axis) {
    return size_of(lowerer, op, product.result, axis).value_or(*size_of(lowerer, op, factor, operand_axis));
  };
  Shape shape{size(0, product.a, 0), size(1, product.a, 1), size(2, product.b, 1)};
  if (product.result.axes[0] == kNoAxis) shape.erase(shape.begin());
  return shape;
}

// Each entry of c is read before that entry of the result is written, and never again.
bool is_neither_a_nor_b(Operation* op, mlir::Value operand) {
  return operand != op->getOperand(0) && operand != op->getOperand(1);
}

// The matrix as plugins take it: with a batch axis, and K last.
ValueId oriented(Lowerer& lowerer, const ir::Matrix& matrix) {
  const ValueId value = lowerer.id(matrix.value);
  if (matrix.axes == std::array{0, 1, 2}) return value;
  return lowerer.builder.view(value, {matrix.axes.begin(), matrix.axes.end()});
}

// ---- kc.gemm ----

void emit_gemm(Lowerer& lowerer, Operation* op) {
  auto gemm = mlir::cast<ir::GemmOp>(op);
  const ir::Product product(op);
  plan::Launch launch{.inputs = {oriented(lowerer, product.a), oriented(lowerer, product.b)},
                      .outputs = {oriented(lowerer, product.result)},
                      .location = short_place_of(op),
                      .fp64 = "native"};
  if (gemm.effective_beta() != 0) launch.inputs.push_back(oriented(lowerer, product.c));
  lowerer.builder.launch(ir::kGemm, {{"alpha", gemm.getAlpha()}, {"beta", gemm.effective_beta()}},
                         std::move(launch));
}

plan::Attributes describe_gemm(Operation* op) {
  auto gemm = mlir::cast<ir::GemmOp>(op);
  return {{"trans_a", int64_t{gemm.getTransA()}},
          {"trans_b", int64_t{gemm.getTransB()}},
          {"alpha", gemm.getAlpha()},
          {"beta", gemm.effective_beta()},
          {"accuracy", gemm.contract().str()},
          {"bits", gemm.getBits().value_or(0)},
          {"fp64", gemm.getFp64().value_or("auto").str()},
          {"scaling", gemm.getScaling().value_or("none").str()}};
}

// ---- Tiles ----

void emit_tile_product(Lowerer& lowerer, Operation* op) {
  const ir::Product product(op);
  const ValueId result = oriented(lowerer, product.result);
  const Shape shape = lowerer.builder.shape(result);
  const std::optional<uint64_t> whole = mlir::cast<ir::TileProductOp>(op).getWhole();
  plan::Tile tile;
  const auto add_axis = [&](bool is_cut, const plan::Tile::Axis& axis) {
    if (is_cut) tile.axes.push_back(axis);
    return is_cut ? static_cast<int32_t>(tile.axes.size() - 1) : kNoAxis;
  };
  const int32_t batch = add_axis(!whole, {shape[0]});
  const int32_t rows = add_axis(whole != 0U, {shape[1], kRowGranule});
  const int32_t columns = add_axis(whole != 1U, {shape[2], kRowGranule});
  const auto pass = [&](unsigned operand, const ir::Matrix& matrix, std::vector<int32_t> axes) {
    const mlir::Value argument = op->getRegion(0).getArgument(operand);
    if (argument.use_empty()) return;
    lowerer.bind(argument, lowerer.builder.slice(tile, oriented(lowerer, matrix), std::move(axes)));
  };
  pass(0, product.a, {batch, rows, kNoAxis});
  pass(1, product.b, {batch, columns, kNoAxis});
  if (product.c.value) pass(2, product.c, {batch, rows, columns});
  const ValueId result_tile = lowerer.builder.slice(tile, result, {batch, rows, columns});
  tile.steps = lowerer.lower_region(op, result_tile);
  lowerer.builder.add({std::move(tile)});
}

// For an op whose first two operands have the operands' shapes.
Shape shape_of_residues(const Lowerer& lowerer, Operation* op) {
  const Shape& a = lowerer.shape(op->getOperand(0));
  return {a[0], a[1], lowerer.shape(op->getOperand(1))[1]};
}

void emit_tile_k(Lowerer& lowerer, Operation* op) {
  const ValueId residues = lowerer.declare(op->getResult(0), shape_of_residues(lowerer, op));
  plan::Tile tile{.axes = {{lowerer.shape(op->getOperand(0))[2], kTermGranule, /*reduction=*/true}}};
  for (auto [factor, run] : llvm::zip(op->getOperands(), op->getRegion(0).getArguments())) {
    lowerer.bind(run, lowerer.builder.slice(tile, lowerer.id(factor), {kNoAxis, kNoAxis, 0}));
  }
  tile.steps = lowerer.lower_region(op, residues);
  lowerer.builder.add({std::move(tile)});
}

// ---- Residues ----

// Launches it with the op's scheme and place.
void launch_with_scheme(Lowerer& lowerer, Operation* op, const ir::PlanOp& step, plan::Attributes attributes,
                        plan::Launch launch) {
  const auto scheme = op->getAttrOfType<ir::SchemeAttr>("scheme");
  attributes.insert({{"units", scheme.getUnits().str()},
                     {"moduli", scheme.getModuli().asArrayRef().vec()},
                     {"radices", scheme.getRadices().asArrayRef().vec()},
                     {"digit_limit", scheme.getDigitLimit()},
                     {"accuracy", scheme.getAccuracy().str()},
                     {"bits", scheme.getBits()}});
  launch.location = short_place_of(op);
  lowerer.builder.launch(step, std::move(attributes), std::move(launch));
}

// The op's results must have their plan values.
void launch_step(Lowerer& lowerer, Operation* op, const ir::PlanOp& step, mlir::ValueRange inputs,
                 plan::Attributes attributes = {}, plan::Launch launch = {}) {
  launch.inputs = lowerer.ids(inputs);
  launch.outputs = lowerer.ids(op->getResults());
  launch.counters = lowerer.counters();
  launch_with_scheme(lowerer, op, step, std::move(attributes), std::move(launch));
}

void emit_summarize(Lowerer& lowerer, Operation* op) {
  lowerer.declare(op->getResult(0), lowerer.shape(op->getOperand(0)));
  launch_step(lowerer, op, ir::kResidueSummarize, op->getOperands());
}

void emit_scale(Lowerer& lowerer, Operation* op) {
  auto scale = mlir::cast<ir::ScaleOp>(op);
  lowerer.declare(scale.getChoice(), {});
  lowerer.declare(scale.getScalesA(), lowerer.shape(scale.getSummaryA()));
  lowerer.declare(scale.getScalesB(), lowerer.shape(scale.getSummaryB()));
  const std::optional<uint64_t> side = scale.getPrepared();
  launch_step(lowerer, op, ir::kResidueScale, op->getOperands(),
              {{"prepared", !side        ? "neither"
                            : *side == 0 ? "a"
                                         : "b"}});
}

void emit_split(Lowerer& lowerer, Operation* op) {
  auto split = mlir::cast<ir::SplitOp>(op);
  lowerer.declare(split.getDigits(), lowerer.shape(split.getTerms()));
  launch_step(lowerer, op, ir::kResidueSplit, op->getOperands(), {{"side", split.getSideAttr().getInt()}},
              {.parameters = {plan::origin(lowerer.id(split.getTerms()), 2)}});
}

// The operand stands in for both sides of residue.scale, since the other is not known yet.
void emit_prepare(Lowerer& lowerer, Operation* op) {
  auto prepare = mlir::cast<ir::PrepareOp>(op);
  const ValueId factor = lowerer.id(prepare.getFactor());
  const Shape shape = lowerer.builder.shape(factor);
  const auto opaque = [&](const Shape& described) {
    return lowerer.builder.declare({KC_OPERAND_OPAQUE}, described);
  };
  lowerer.builder.once(factor, [&] {
    const ValueId summary = lowerer.declare(prepare.getSummary(), shape);
    const ValueId digits = lowerer.declare(prepare.getDigits(), shape);
    const std::vector scaled{opaque({}), opaque(shape), opaque(shape)};
    launch_with_scheme(lowerer, op, ir::kResidueSummarize, {}, {.inputs = {factor}, .outputs = {summary}});
    launch_with_scheme(lowerer, op, ir::kResidueScale, {{"prepared", "alone"}},
                       {.inputs = {summary, summary}, .outputs = scaled});
    launch_with_scheme(
        lowerer, op, ir::kResidueSplit, {{"side", prepare.getSideAttr().getInt()}},
        {.inputs = {factor, scaled[1], scaled[0]}, .outputs = {digits}, .parameters = {ir::whole(0)}});
  });
}

void emit_product(Lowerer& lowerer, Operation* op) {
  auto product = mlir::cast<ir::ProductOp>(op);
  // Within a kc.tile_terms, the residues have their memory already.
  lowerer.declare(product, shape_of_residues(lowerer, op));
  auto runs = mlir::dyn_cast<ir::TileKOp>(op->getParentOp());
  const Expression first_term = runs ? plan::origin(lowerer.id(runs.getBody()->getArgument(0)), 2) : ir::whole(0);
  launch_step(lowerer, op, ir::kResidueProduct, op->getOperands(), {},
              {.parameters = {first_term}, .fp64 = product.getScheme().getUnits().str()});
}

// The accepted entries go straight to where the fallback's result is wanted.
void emit_reconstruct(Lowerer& lowerer, Operation* op) {
  auto reconstruct = mlir::cast<ir::ReconstructOp>(op);
  Operation* fallback = *reconstruct.getAccepted().user_begin();
  lowerer.bind(reconstruct.getAccepted(), lowerer.id(fallback->getResult(0)));
  lowerer.declare(reconstruct.getRejected(), lowerer.shape(reconstruct.getResidues()));
  launch_step(lowerer, op, ir::kResidueReconstruct, op->getOperands(),
              {{"alpha", reconstruct.getAlpha()}, {"beta", reconstruct.getBeta()}});
}

void emit_fallback(Lowerer& lowerer, Operation* op) {
  auto fallback = mlir::cast<ir::FallbackOp>(op);
  launch_step(lowerer, op, ir::kResidueFallback, op->getOperands().drop_front(),
              {{"alpha", fallback.getAlpha()}, {"beta", fallback.getBeta()}});
}

constexpr std::array<Lowering, 10> kGemmLowerings{{
    {"kc.gemm", emit_gemm, shape_of_product, is_neither_a_nor_b, describe_gemm},
    {"kc.tile_product", emit_tile_product, shape_of_product, is_neither_a_nor_b},
    {"kc.tile_terms", emit_tile_k},
    {"kc.residue_summarize", emit_summarize},
    {"kc.residue_scale", emit_scale},
    {"kc.residue_split", emit_split},
    {"kc.residue_prepare", emit_prepare},
    {"kc.residue_product", emit_product},
    {"kc.residue_reconstruct", emit_reconstruct},
    {"kc.residue_fallback", emit_fallback},
}};

}  // namespace

std::span<const Lowering> gemm_lowerings() { return kGemmLowerings; }

}  // namespace kernelc::codegen
