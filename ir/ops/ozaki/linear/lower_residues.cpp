// Lowers the ops of residues.td, each to the launch of its name.
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/triangle.hpp"
#include "ir/ops/ozaki/linear/cost.hpp"
#include "ir/ops/ozaki/linear/tiles.hpp"
#include "ir/ops/ozaki/residues.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using plan::ValueId;

// Launches it with the op's scheme and place.
void launch_with_scheme(Lowerer& lowerer, Operation* op, const PlanOp& launched, plan::Attributes attributes,
                        plan::Launch launch) {
  const auto scheme = op->getAttrOfType<SchemeAttr>("scheme");
  attributes.insert({{"units", scheme.getUnits().str()},
                     {"moduli", scheme.getModuli().asArrayRef().vec()},
                     {"radices", scheme.getRadices().asArrayRef().vec()},
                     {"digit_limit", scheme.getDigitLimit()},
                     {"accuracy", scheme.getAccuracy().str()},
                     {"bits", scheme.getBits()}});
  if (scheme.getComplex()) attributes["complex"] = int64_t{1};
  launch.location = short_place_of(op);
  lowerer.builder.launch(launched, std::move(attributes), std::move(launch));
}

// The op's results must have their plan values.
void launch_residue_op(Lowerer& lowerer, Operation* op, const PlanOp& launched, mlir::ValueRange inputs,
                       plan::Attributes attributes = {}, plan::Launch launch = {}) {
  launch.inputs = lowerer.ids(inputs);
  launch.outputs = lowerer.ids(op->getResults());
  launch.counters = lowerer.counters();
  launch_with_scheme(lowerer, op, launched, std::move(attributes), std::move(launch));
}

// The same for an op that works on entries of the result. The diagonal shifts with the tile's place.
void launch_on_triangle(Lowerer& lowerer, Operation* op, const PlanOp& launched, mlir::ValueRange inputs,
                        plan::Attributes attributes, plan::Launch launch = {}) {
  if (auto tiles = op->getParentOfType<TileProductOp>()) {
    const auto first = [&](int side) { return plan::origin(lowerer.id(tiles.getBody()->getArgument(side)), 1); };
    add_triangle(tiles.getTriangle(), first(0) - first(1), attributes, launch);
  }
  launch_residue_op(lowerer, op, launched, inputs, std::move(attributes), std::move(launch));
}

template <class Op>
plan::Attributes split_attributes(Op op) {
  plan::Attributes attributes{{"side", op.getSideAttr().getInt()}};
  if (op.getConj()) attributes["conj"] = int64_t{1};
  return attributes;
}

}  // namespace

void ResidueSummarizeOp::lower(Lowerer& lowerer) {
  lowerer.declare(getSummary(), lowerer.shape(getOperandTile()));
  launch_residue_op(lowerer, *this, kResidueSummarize, getOperandTile());
}

void ResidueScaleOp::lower(Lowerer& lowerer) {
  lowerer.declare(getChoice(), {});
  lowerer.declare(getScalesA(), lowerer.shape(getSummaryA()));
  lowerer.declare(getScalesB(), lowerer.shape(getSummaryB()));
  const char* side = getPrepared() == 0U ? "a" : "b";
  plan::Attributes attributes{{"prepared", getPrepared() ? side : "neither"}};
  if (const auto costs = getCosts()) {
    attributes.insert({{"sampled", int64_t{1}},
                       {"split_cost", (*costs)[0]},
                       {"product_cost", (*costs)[1]},
                       {"rebuild_cost", (*costs)[2]}});
  }
  launch_residue_op(lowerer, *this, kResidueScale, getOperands(), std::move(attributes));
}

void ResidueSplitOp::lower(Lowerer& lowerer) {
  lowerer.declare(getDigits(), lowerer.shape(getTerms()));
  launch_residue_op(lowerer, *this, kResidueSplit, getOperands(), split_attributes(*this),
                    {.parameters = {plan::origin(lowerer.id(getTerms()), 2)}});
}

// The operand stands in for both sides of residue.scale, since the other is not known yet.
void ResiduePrepareOp::lower(Lowerer& lowerer) {
  const ValueId operand = lowerer.id(getOperandTile());
  const Shape shape = lowerer.builder.shape(operand);
  const auto opaque = [&](const Shape& described) {
    return lowerer.builder.declare({KC_OPERAND_OPAQUE}, described);
  };
  lowerer.builder.once(operand, [&] {
    const ValueId summary = lowerer.declare(getSummary(), shape);
    const ValueId digits = lowerer.declare(getDigits(), shape);
    const std::vector scaled{opaque({}), opaque(shape), opaque(shape)};
    launch_with_scheme(lowerer, *this, kResidueSummarize, {}, {.inputs = {operand}, .outputs = {summary}});
    launch_with_scheme(lowerer, *this, kResidueScale, {{"prepared", "alone"}},
                       {.inputs = {summary, summary}, .outputs = scaled});
    launch_with_scheme(lowerer, *this, kResidueSplit, split_attributes(*this),
                       {.inputs = {operand, scaled[1], scaled[0]}, .outputs = {digits}, .parameters = {whole(0)}});
  });
}

void ResidueProductOp::lower(Lowerer& lowerer) {
  // Within a kcl.tile_terms, the residues have their memory already.
  lowerer.declare(getResidues(), shape_of_residues(lowerer, *this));
  auto runs = mlir::dyn_cast<TileKOp>((*this)->getParentOp());
  const plan::Expression first_term = runs ? plan::origin(lowerer.id(runs.getBody()->getArgument(0)), 2) : whole(0);
  launch_on_triangle(lowerer, *this, kResidueProduct, getOperands(), {},
                     {.parameters = {first_term}, .fp64 = getScheme().getUnits().str()});
}

// The accepted entries go straight to where the fallback's result is wanted.
void ResidueReconstructOp::lower(Lowerer& lowerer) {
  Operation* fallback = *getAccepted().user_begin();
  lowerer.bind(getAccepted(), lowerer.id(fallback->getResult(0)));
  lowerer.declare(getRejected(), lowerer.shape(getResidues()));
  launch_on_triangle(lowerer, *this, kResidueReconstruct, getOperands(), declared_attributes(*this));
}

void ResidueFallbackOp::lower(Lowerer& lowerer) {
  plan::Attributes attributes = declared_attributes(*this);
  if (getConjA()) attributes["conj_a"] = int64_t{1};
  if (getConjB()) attributes["conj_b"] = int64_t{1};
  llvm::SmallVector<mlir::Value> inputs(getOperands().drop_front());
  if (auto scale = getScalesA().getDefiningOp<ResidueScaleOp>(); scale && scale.getCosts()) {
    attributes["sampled"] = int64_t{1};
    inputs.insert(inputs.end() - (getC() ? 1 : 0), scale.getChoice());
  }
  launch_on_triangle(lowerer, *this, kResidueFallback, inputs, std::move(attributes));
}

}  // namespace kernelc::ir
