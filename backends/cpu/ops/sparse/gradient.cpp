// The op `sparse.attention_grad`. One walk by rows gives q's gradient, and one by columns those of k and v. Each
// works the weights out again from the log-sum-exp, so nothing is kept for an entry, and no two threads share a
// sum.
#include <cmath>

#include "backends/cpu/ops/sparse/walk.hpp"

namespace kernelc::cpu {
namespace {

enum Input { kQ = 1, kK, kV, kOut, kLse, kOutGradient, kBias };

template <class Sum>
class Gradients : public SparseJob<Sum> {
 public:
  Gradients(const Machine& machine, const backends::SparseAttentionGradOp& op, const kc_launch& launch)
      : SparseJob<Sum>(machine, launch, 2 * (launch.inputs[kQ]->shape[2] + launch.inputs[kV]->shape[2])),
        scale_(static_cast<Sum>(op.scale)),
        has_bias_(op.has_bias),
        means_(this->allocator.template take<Sum>(input(kQ).shape[0] * this->heads)),
        of_q_(*launch.outputs[0], this->entries, this->allocator),
        of_k_(*launch.outputs[1], this->entries, this->allocator),
        of_v_(*launch.outputs[2], this->entries, this->allocator) {}

  void run() const {
    const Walk<Sum> rows = this->by_rows();
    rows.for_each_run([&](RunWork<Sum>& work, char*) { find_means(work, rows.side); });
    rows.for_each_run([&](RunWork<Sum>& work, char*) { differentiate(work, false); });
    rows.for_each_hub([&](const Hub& hub, int64_t head) { rows.merge(hub, head, of_q_); });
    const Walk<Sum> columns = this->walk(SparseSide::by_columns(*this->launch.inputs[0]));
    columns.for_each_run([&](RunWork<Sum>& work, char*) { differentiate(work, true); });
    columns.for_each_hub([&](const Hub& hub, int64_t head) {
      columns.merge(hub, head, of_k_);
      columns.merge(hub, head, of_v_);
    });
  }

 private:
  const kc_operand& input(Input which) const { return *this->launch.inputs[which]; }
  Sum& mean_at(int64_t row, int64_t head) const { return means_[row * this->heads + head]; }

  // The weighted mean of the gradients of a row's weights is the product of out and its gradient.
  void find_means(const RunWork<Sum>& work, const SparseSide& side) const {
    if (work.run.first != side.offsets[work.run.row]) return;
    RunArray<Sum> means;
    for (int64_t head = 0; head < this->heads; ++head) {
      work.row_dots(input(kOut), input(kOutGradient), head, means);
      for (int64_t i = 0; i < work.run.rows; ++i) mean_at(work.run.row + i, head) = means[i];
    }
  }

  void differentiate(const RunWork<Sum>& work, bool by_columns) const {
    RunArray<Sum> weights;
    RunArray<Sum> slopes;
    const int64_t count = work.run.entries;
    const auto query_of = [&](int64_t entry) { return by_columns ? work.neighbour_of(entry) : work.row_of(entry); };
    const auto [own, other] = by_columns ? std::pair(kK, kQ) : std::pair(kQ, kK);
    const auto [own_values, other_values] = by_columns ? std::pair(kV, kOutGradient) : std::pair(kOutGradient, kV);
    for (int64_t head = 0; head < this->heads; ++head) {
      work.dots(input(own), input(other), head, scale_, weights, &input(other_values));
      if (has_bias_) work.read(input(kBias), head, slopes);
      for (int64_t entry = 0; entry < count; ++entry) {
        const Sum lse = element_at<Sum>(input(kLse), query_of(entry), head);
        weights[entry] =
            (has_bias_ ? weights[entry] + slopes[entry] : weights[entry]) - (lse == -INFINITY ? 0 : lse);
      }
      work.exponentiate(weights);
      work.dots(input(own_values), input(other_values), head, 1, slopes);
      for (int64_t entry = 0; entry < count; ++entry)
        slopes[entry] = weights[entry] * (slopes[entry] - mean_at(query_of(entry), head));
      if (has_bias_ && !by_columns) work.write(slopes, *this->launch.outputs[3], head);
      for (int64_t entry = 0; entry < count; ++entry) slopes[entry] *= scale_;
      if (by_columns) work.sum_rows(weights, input(kOutGradient), head, of_v_);
      work.sum_rows(slopes, input(other), head, by_columns ? of_k_ : of_q_);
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
  return make_sparse_step<Gradients>(machine, backends::SparseAttentionGradOp(op));
}

}  // namespace kernelc::cpu
