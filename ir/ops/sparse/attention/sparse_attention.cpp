#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/sparse/attention/sparse_attention.td.hpp"
#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/launch.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kSparseAttention("sparse.attention", [](const LaunchView& launch) {
  return sweep_over_entries(launch, {{1, 3}, launch.integer("softmax") != 0});
});
// Both sides score each entry again, and find its weight's gradient. They then sum the gradients of q, k and v.
const PlanOp kSparseAttentionGrad("sparse.attention_grad", [](const LaunchView& launch) {
  return sweep_over_entries(launch, {{1, 1, 1, 1, 3, 3, 3}, /*has_softmax=*/true});
});

// Requires the sizes of q, k and v, and of the tensors that the scores read, which have this role.
template <class Op>
SparseSizes sparse_attention_sizes(SizeRules& rules, Op op, const char* role, mlir::ValueRange read) {
  SparseSizes sparse(rules, op.getPattern());
  sparse.q_and_k(op.getQ(), op.getK());
  sparse.one_for_each({"v", op.getV()}, SparseSizes::kColumns);
  sparse.same_heads({"q", op.getQ()}, {"v", op.getV()});
  for (const mlir::Value tensor : read) {
    if (tensor_type(tensor).getRank() > 0) sparse.for_each_head({role, tensor}, SparseSizes::kEntries, op.getQ());
  }
  return sparse;
}

// The call has its inputs, and the outputs that follow `out`.
void launch_sparse_attention(Lowerer& lowerer, SparseLaunch& call, mlir::Value out, double scale,
                             const FusedExpr& scores, bool softmax) {
  const auto fixed_size = [&](unsigned input) {
    const plan::Expression& size = lowerer.builder.shape(call.launch.inputs[input]).back();
    return is_constant(size) ? size.integer : 0;
  };
  call.launch.outputs.insert(call.launch.outputs.begin(), call.features(out));
  call.add(kSparseAttention, {{"scale", scale},
                              {"scores", scores.text()},
                              {"softmax", int64_t{softmax}},
                              {"head_size", fixed_size(1)},
                              {"value_size", fixed_size(3)}});
}

}  // namespace

// ---- kc.sparse_attention ----

mlir::LogicalResult SparseAttentionOp::verify() {
  return SparseChecks(*this)
      .q_and_k()
      .like_q("v", getV())
      .floats("out", getOut())
      .sums("bias", getBias())
      .sums("lse", getLse())
      .passed();
}

void SparseAttentionOp::sizes(SizeRules& rules) {
  SparseSizes sparse = sparse_attention_sizes(rules, *this, "bias", mlir::OperandRange(getBiasMutable()));
  rules.result(getOut(), sparse.with_features(sparse.size(SparseSizes::kRows), getV()));
  if (getLse()) rules.result(getLse(), sparse.with_heads({sparse.size(SparseSizes::kRows)}, getQ()));
}

// Its log-sum-exp has the type of the sums, and is rounded back to the type that the program declares.
void SparseAttentionOp::widen(const Defaults& /*defaults*/) {
  widen_sparse_operands(*this, 1);
  mlir::Value lse = getLse();
  const mlir::Type sums = sum_type_of(getQ());
  if (!lse || tensor_type(lse).getElementType() == sums) return;
  mlir::RankedTensorType declared = tensor_type(lse);
  lse.setType(declared.clone(sums));
  mlir::OpBuilder builder(getContext());
  builder.setInsertionPointAfter(*this);
  auto rounded = mlir::arith::TruncFOp::create(builder, getLoc(), declared, lse);
  lse.replaceAllUsesExcept(rounded, rounded);
}

void SparseAttentionOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, getV());
  call.read_features({getQ(), getK(), getV()});
  const kc_element sums = plan_type_of(sum_type_of(getQ())).value().element;
  FusedExpr scores;
  int score = scores.in(sums);
  if (getBias()) {
    const int bias = scores.load(sums, static_cast<int>(call.launch.inputs.size()));
    // Minus infinity masks the entry even where q·k is NaN or infinite, which a plain sum would pass on.
    const int is_masked = scores.apply("cmpf_oeq", KC_ELEMENT_I1, {bias, scores.real(sums, -INFINITY)});
    score = scores.apply("select", sums, {is_masked, bias, scores.apply("addf", sums, {score, bias})});
    call.launch.inputs.push_back(call.scalars(getBias()));
  }
  scores.yield(score);
  if (getLse()) call.launch.outputs = {call.scalars(getLse())};
  launch_sparse_attention(lowerer, call, getOut(), getScale(), scores, true);
}

// ---- kc.sparse_attention_grad ----

mlir::LogicalResult SparseAttentionGradOp::verify() {
  return SparseChecks(*this)
      .q_and_k()
      .like_q("v", getV())
      .like_q("out", getOut())
      .sums("lse", getLse())
      .like_q("out's gradient", getOutGrad())
      .sums("bias", getBias())
      .like_q("q's gradient", getQGrad())
      .like_q("k's gradient", getKGrad())
      .like_q("v's gradient", getVGrad())
      .that(!getBias() == !getBiasGrad(),
            "it must give a fourth result, the bias's gradient, if and only if it has a bias")
      .sums("the bias's gradient", getBiasGrad())
      .passed();
}

void SparseAttentionGradOp::sizes(SizeRules& rules) {
  SparseSizes sparse = sparse_attention_sizes(rules, *this, "bias", mlir::OperandRange(getBiasMutable()));
  for (const SparseSizes::Operand& like_out :
       {SparseSizes::Operand{"out", getOut()}, {"out's gradient", getOutGrad()}}) {
    sparse.one_for_each(like_out, SparseSizes::kRows);
    sparse.same_features(like_out, {"v", getV()});
  }
  sparse.for_each_head({"lse", getLse()}, SparseSizes::kRows, getQ());
  rules.result(getQGrad(), rules.of(getQ()));
  rules.result(getKGrad(), rules.of(getK()));
  rules.result(getVGrad(), rules.of(getV()));
  if (getBiasGrad()) rules.result(getBiasGrad(), sparse.with_heads({sparse.size(SparseSizes::kEntries)}, getQ()));
}

void SparseAttentionGradOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, getV());
  call.read_features({getQ(), getK(), getV(), getOut()});
  call.launch.inputs.push_back(call.scalars(getLse()));
  call.read_features(getOutGrad());
  call.launch.outputs = {call.features(getQGrad()), call.features(getKGrad()), call.features(getVGrad())};
  if (getBias()) {
    call.launch.inputs.push_back(call.scalars(getBias()));
    call.launch.outputs.push_back(call.scalars(getBiasGrad()));
  }
  call.add(kSparseAttentionGrad, {{"scale", getScale()}});
}

// ---- kcl.fused_sparse ----

mlir::LogicalResult FusedSparseOp::verify() {
  const std::optional<FusedExpr> scores = FusedExpr::parse(getScores());
  SparseChecks checks(*this);
  checks.q_and_k()
      .ranks("v", getV(), getQ().getType().getRank() == 3 ? 3 : 1, 3, "of rank 1 to 3, and have heads if q has")
      .same_element("v", getV(), "q", getQ())
      .that(scores && scores->yielded && scores->stores.empty() && scores->input_count() == std::ssize(getLoaded()),
            "scores must be a fused expression that loads the operands after v, and yields");
  for (const mlir::Value loaded : getLoaded()) {
    if (tensor_type(loaded).getRank() > 0) checks.for_each_head("an operand of the scores", loaded);
  }
  return checks.passed();
}

void FusedSparseOp::sizes(SizeRules& rules) {
  SparseSizes sparse = sparse_attention_sizes(rules, *this, "an operand of the scores", getLoaded());
  rules.result(getOut(), sparse.with_features(sparse.size(SparseSizes::kRows), getV()));
}

void FusedSparseOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, getV());
  call.read_features({getQ(), getK(), getV()});
  const auto own_inputs = static_cast<int>(call.launch.inputs.size());
  for (const mlir::Value loaded : getLoaded()) call.launch.inputs.push_back(call.scalars(loaded));
  const FusedExpr written = FusedExpr::parse(getScores()).value();
  FusedExpr scores;
  const std::vector<int> numbers = scores.append(written, [&](const FusedExpr::Instruction& given) {
    return given.opcode == "load" ? scores.load(given.type, own_inputs + given.slot()) : scores.add(given);
  });
  scores.yield(numbers[written.yielded.value()]);
  if (element_of(getV()) == KC_ELEMENT_F64) call.launch.fp64 = "native";
  launch_sparse_attention(lowerer, call, getOut(), getScale(), scores, getSoftmax());
}

}  // namespace kernelc::ir
