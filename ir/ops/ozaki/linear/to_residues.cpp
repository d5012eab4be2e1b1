// Ozaki Scheme II: rewrites an f64 product on int8 or FP8 units into residue ops that carry their moduli.
//
//     %y = kc.gemm %a, %b {fp64 = "int8"}
//
// becomes
//
//     %y = kcl.tile_product %a, %b {
//     ^bb0(%rows, %columns):
//       %summary_a = kcl.residue_summarize %rows                           // and likewise for b
//       %choice, %scales_a, %scales_b = kcl.residue_scale %summary_a, %summary_b
//       %residues = kcl.tile_terms %rows, %columns { ... kcl.residue_split ... kcl.residue_product ... }
//       %accepted, %rejected = kcl.residue_reconstruct %residues, %scales_a, %scales_b, %choice
//       %tile = kcl.residue_fallback %accepted, %rows, %columns, %scales_a, %scales_b, %rejected
//       kcl.yield %tile
//     }
#include "ir/ops/ozaki/linear/alternatives.hpp"
#include "ir/ops/ozaki/linear/fallback_cost.hpp"
#include "ir/ops/ozaki/linear/tiles.hpp"
#include "ir/ops/ozaki/residues.td.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

class OzakiRewriter {
 public:
  OzakiRewriter(GemmOp op, const Method& method, const plan::Target& target)
      : op_(op), builder_(op), at_(op.getLoc()), tile_(tile_type(op)) {
    const numerics::Scheme scheme = scheme_of(method, problem_of(op));
    const auto list = [&](const auto& numbers) {
      return builder_.getDenseI64ArrayAttr(std::vector<int64_t>(&numbers[0], &numbers[0] + scheme.count));
    };
    scheme_ = SchemeAttr::get(op.getContext(), method.name, list(scheme.moduli), list(scheme.radices),
                              scheme.digit_limit, op.contract(), op.getBits().value_or(0), scheme.is_complex);
    if (auto alternative = mlir::dyn_cast<AlternativeOp>(op->getParentOp()))
      prepared_ = alternative.getPreparedAttr();
    if (const auto costs = op->hasAttr(kSampledMark) ? residue_costs(method, problem_of(op), target) : std::nullopt)
      costs_ = builder_.getDenseF64ArrayAttr({costs->split, costs->product, costs->rebuild});
  }

  void rewrite() {
    auto tiles = TileProductOp::create(builder_, at_, op_->getResultTypes(), op_.getOperands());
    tiles.setTransAAttr(builder_.getBoolAttr(op_.getTransA()));
    tiles.setTransBAttr(builder_.getBoolAttr(op_.getTransB()));
    tiles.setWholeAttr(prepared_);
    if (op_.getTriangle() != Triangle::kFull) tiles.setTriangleAttr(op_.getTriangleAttr());
    const mlir::ValueRange tile = enter(tiles);
    YieldOp::create(builder_, at_, multiply(tile[0], tile[1], op_.effective_beta() != 0 ? tile[2] : nullptr));
    op_->replaceAllUsesWith(tiles);
    op_.erase();
  }

 private:
  struct GemmOperand {
    mlir::Value entries;
    mlir::Value summary;
    mlir::Value prepared_digits;  // null unless it is the prepared one
  };
  using GemmOperands = std::array<GemmOperand, 2>;

  // Null unless that operand is conjugated.
  mlir::UnitAttr conjugates(int side) {
    return op_.is_complex() && (side == 0 ? op_.getConjA() : op_.getConjB()) ? builder_.getUnitAttr() : nullptr;
  }

  GemmOperand measure(mlir::Value entries, int side) {
    if (!prepared_ || prepared_.getInt() != side) {
      return {entries, ResidueSummarizeOp::create(builder_, at_, type<SummaryType>(), entries, scheme_), nullptr};
    }
    auto prepare = ResiduePrepareOp::create(builder_, at_, type<SummaryType>(), type<DigitsType>(), entries,
                                            builder_.getI64IntegerAttr(side), conjugates(side), scheme_);
    return {entries, prepare.getSummary(), prepare.getDigits()};
  }

  mlir::Value multiply(mlir::Value a, mlir::Value b, mlir::Value c) {
    const std::array operands{measure(a, 0), measure(b, 1)};
    llvm::SmallVector<mlir::Value> sampled;
    if (costs_) sampled = {a, b};
    auto scale =
        ResidueScaleOp::create(builder_, at_, type<ChoiceType>(), type<ScalesType>(), type<ScalesType>(),
                               operands[0].summary, operands[1].summary, sampled, prepared_, costs_, scheme_);
    // Prepared digits can't be cut into runs of K.
    const mlir::Value residues = prepared_ ? multiply_digits(operands, scale) : sum_over_runs(operands, scale);
    const mlir::Attribute alpha = builder_.getF64FloatAttr(op_.getAlpha());
    const mlir::Attribute beta = builder_.getF64FloatAttr(op_.effective_beta());
    auto rebuilt =
        ResidueReconstructOp::create(builder_, at_, tile_, type<RejectedType>(), residues, scale.getScalesA(),
                                     scale.getScalesB(), scale.getChoice(), c, alpha, beta, scheme_);
    return ResidueFallbackOp::create(builder_, at_, tile_, rebuilt.getAccepted(), a, b, scale.getScalesA(),
                                     scale.getScalesB(), rebuilt.getRejected(), c, alpha, beta, conjugates(0),
                                     conjugates(1), scheme_);
  }

  mlir::Value sum_over_runs(GemmOperands operands, ResidueScaleOp scale) {
    auto runs = TileKOp::create(builder_, at_, type<ResiduesType>(), operands[0].entries, operands[1].entries);
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    for (auto [operand, run] : llvm::zip(operands, enter(runs))) operand.entries = run;
    YieldOp::create(builder_, at_, multiply_digits(operands, scale));
    return runs;
  }

  mlir::Value multiply_digits(const GemmOperands& operands, ResidueScaleOp scale) {
    const auto digits = [&](int side, mlir::Value scales) -> mlir::Value {
      const GemmOperand& operand = operands.at(side);
      if (operand.prepared_digits) return operand.prepared_digits;
      return ResidueSplitOp::create(builder_, at_, type<DigitsType>(), operand.entries, scales, scale.getChoice(),
                                    builder_.getI64IntegerAttr(side), conjugates(side), scheme_);
    };
    const mlir::Value digits_a = digits(0, scale.getScalesA());
    const mlir::Value digits_b = digits(1, scale.getScalesB());
    return ResidueProductOp::create(builder_, at_, type<ResiduesType>(), digits_a, digits_b, scale.getChoice(),
                                    scheme_);
  }

  // Starts an op's region, and gives the tile of each of its operands.
  mlir::ValueRange enter(mlir::Operation* op) {
    mlir::Block* block = builder_.createBlock(&op->getRegion(0));
    for (unsigned i = 0; i < op->getNumOperands(); ++i) block->addArgument(tile_, at_);
    return block->getArguments();
  }

  template <class Type>
  mlir::Type type() {
    return builder_.getType<Type>();
  }

  GemmOp op_;
  mlir::OpBuilder builder_;
  mlir::Location at_;
  mlir::Type tile_;
  SchemeAttr scheme_;
  mlir::IntegerAttr prepared_;     // null unless an operand is
  mlir::DenseF64ArrayAttr costs_;  // null unless a sample may skip the residues
};

mlir::LogicalResult rewrite_to_residues(mlir::ModuleOp module, const PassOptions& options) {
  return for_each_gemm(module, [&](GemmOp op) {
    if (!is_on_residues(op)) return mlir::success();
    const std::vector<Method> methods = methods_for(op, options.target);
    if (!methods.empty()) OzakiRewriter(op, methods.front(), target_of(op, options.target)).rewrite();
    return mlir::success(!methods.empty());
  });
}

const Registration<PassInfo> kOzakiPass({"kc-ozaki", "Rewrite f64 products on int8 or FP8 units into residue ops",
                                         Stage::kTarget, 400, rewrite_to_residues});

}  // namespace
}  // namespace kernelc::ir
