// The op `sparse.attention_grad`. One walk by rows gives q's gradient, and one by columns those of k and v. Each
// works the weights out again from the log-sum-exp, so nothing is kept for an entry, and no two threads share a
// sum.
#include <cmath>

#include "backends/common/ops/sparse/attention/attention.hpp"
#include "backends/cpu/ops/sparse/walk.hpp"

namespace kernelc::cpu {
namespace {

using GradientOp = backends::SparseAttentionGradOp;

template <class Sum>
class Gradients : public SparseJob<Sum, GradientOp> {
 public:
  Gradients(const Machine& machine, const GradientOp& op, const GradientOp::Launch& launch)
      : SparseJob<Sum, GradientOp>(machine, launch, 2 * (launch.sizes.d + launch.sizes.dv)),
        scale_(static_cast<Sum>(op.scale)),
        has_bias_(op.has_bias),
        means_(this->allocator.template take<Sum>(launch.sizes.rows * this->heads)),
        of_q_(launch.q_grad, this->entries, this->allocator),
        of_k_(launch.k_grad, this->entries, this->allocator),
        of_v_(launch.v_grad, this->entries, this->allocator) {}

  void run() const {
    const Walk<Sum> rows = this->by_rows();
    rows.for_each_run([&](RunWork<Sum>& work, char*) { find_means(work, rows.side); });
    rows.for_each_run([&](RunWork<Sum>& work, char*) { differentiate(work, false); });
    rows.for_each_hub([&](const Hub& hub, int64_t head) { rows.merge(hub, head, of_q_); });
    const Walk<Sum> columns = this->walk(SparseSide::by_columns(this->launch.format));
    columns.for_each_run([&](RunWork<Sum>& work, char*) { differentiate(work, true); });
    columns.for_each_hub([&](const Hub& hub, int64_t head) {
      columns.merge(hub, head, of_k_);
      columns.merge(hub, head, of_v_);
    });
  }

 private:
  Sum& mean_at(int64_t row, int64_t head) const { return means_[row * this->heads + head]; }

  // The weighted mean of the gradients of a row's weights is the product of out and its gradient.
  void find_means(const RunWork<Sum>& work, const SparseSide& side) const {
    if (work.run.first != side.offsets[work.run.row]) return;
    RunArray<Sum> means;
    for (int64_t head = 0; head < this->heads; ++head) {
      work.row_dots(this->launch.out, this->launch.out_grad, head, means);
      for (int64_t i = 0; i < work.run.rows; ++i) mean_at(work.run.row + i, head) = means[i];
    }
  }

  void differentiate(const RunWork<Sum>& work, bool by_columns) const {
    RunArray<Sum> weights;
    RunArray<Sum> slopes;
    RunArray<Sum> bias;
    const RunArray<Sum>* mask = has_bias_ ? &bias : nullptr;
    const int64_t count = work.run.entries;
    const auto query_of = [&](int64_t entry) { return by_columns ? work.neighbour_of(entry) : work.row_of(entry); };
    const GradientOp::Launch& launch = this->launch;
    const kc_operand& own = by_columns ? launch.k : launch.q;
    const kc_operand& other = by_columns ? launch.q : launch.k;
    const kc_operand& own_values = by_columns ? launch.v : launch.out_grad;
    const kc_operand& other_values = by_columns ? launch.out_grad : launch.v;
    for (int64_t head = 0; head < this->heads; ++head) {
      work.dots(own, other, head, scale_, weights, &other_values);
      if (has_bias_) work.read(*launch.bias, head, bias);
      for (int64_t entry = 0; entry < count; ++entry) {
        const Sum lse = element_at<Sum>(launch.lse, query_of(entry), head);
        weights[entry] = (has_bias_ ? weights[entry] + bias[entry] : weights[entry]) - (lse == -INFINITY ? 0 : lse);
      }
      work.exponentiate(weights);
      work.dots(own_values, other_values, head, 1, slopes);
      for (int64_t entry = 0; entry < count; ++entry) {
        const bool is_masked = has_bias_ && bias[entry] == -INFINITY;
        slopes[entry] = is_masked ? 0 : weights[entry] * (slopes[entry] - mean_at(query_of(entry), head));
      }
      if (has_bias_ && !by_columns) work.write(slopes, *launch.bias_grad, head);
      for (int64_t entry = 0; entry < count; ++entry) slopes[entry] *= scale_;
      if (by_columns) work.sum_rows(weights, launch.out_grad, head, of_v_, mask);
      work.sum_rows(slopes, other, head, by_columns ? of_k_ : of_q_, mask);
    }
  }

  Sum scale_;
  bool has_bias_;
  Sum* means_;  // [row][head]
  RowSums<Sum> of_q_;
  RowSums<Sum> of_k_;
  RowSums<Sum> of_v_;
};

}  // namespace

std::unique_ptr<Operation> make_sparse_attention_grad(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Gradients>(machine, GradientOp(op));
}

}  // namespace kernelc::cpu
