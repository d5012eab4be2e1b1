// The op `sparse.attention`. A run's scores live only on its thread's stack.
#include <cmath>
#include <optional>

#include "backends/common/ops/sparse/attention/attention.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/ops/sparse/walk.hpp"

namespace kernelc::cpu {
namespace {

// A run's entries may lie anywhere in the host's order, so what the fused expression loads is first gathered into
// scratch.
constexpr int64_t kGatheredBytes = sizeof(RunArray<double>);

struct AttentionOp : backends::SparseAttentionOp {
  AttentionOp(const Machine& machine, const plugin::Op& op) : SparseAttentionOp(op) {
    if (scores.instructions.size() == 2 && scores.instructions[0].opcode == backends::Opcode::kIn) return;
    interpreter.emplace(machine, scores, backends::sum_type_of(element));
    for (const backends::ExprSlots::Slot& slot : interpreter->slots().tensors())
      backends::require(slot.opcode == backends::Opcode::kLoad, op.name(), "its formula can't take an index");
  }

  int64_t gathered_bytes() const { return kGatheredBytes * std::ssize(interpreter->slots().tensors()); }
  int64_t scratch_each() const { return interpreter ? gathered_bytes() + interpreter->scratch_bytes() : 0; }

  std::optional<Interpreter> interpreter;  // none if the fused expression yields what it is handed
};

template <class Sum>
class SparseAttention : public SparseJob<Sum, AttentionOp> {
 public:
  SparseAttention(const Machine& machine, const AttentionOp& op, const AttentionOp::Launch& launch)
      : SparseJob<Sum, AttentionOp>(machine, launch, launch.sizes.d + launch.sizes.dv, op.scratch_each()),
        op_(op),
        sums_(launch.out, this->entries, this->allocator),
        spreads_(this->entries, this->heads, this->allocator) {}

  void run() const {
    const Walk<Sum> walk = this->by_rows();
    walk.for_each_run([&](RunWork<Sum>& work, char* scratch) {
      if (!op_.interpreter) return attend(work, [](RunArray<Sum>&, int64_t) {});
      attend_with_expr(work, scratch);
    });
    walk.for_each_hub([&](const Hub& hub, int64_t head) {
      if (op_.softmax) write_lse(hub.row, head, spreads_.merge(hub, head));
      walk.merge(hub, head, sums_, op_.softmax ? &spreads_ : nullptr);
    });
  }

 private:
  // Calls rework(scores, head).
  template <class Rework>
  void attend(RunWork<Sum>& work, const Rework& rework) const {
    const AttentionOp::Launch& launch = this->launch;
    RunArray<Sum> scores;
    RunArray<Sum> weights;
    for (int64_t head = 0; head < this->heads; ++head) {
      work.dots(launch.q, launch.k, head, static_cast<Sum>(op_.scale), scores, &launch.v);
      rework(scores, head);
      if (op_.softmax) keep(work, head, work.normalize(scores, weights));
      work.sum_rows(op_.softmax ? weights : scores, launch.v, head, sums_, op_.softmax ? &scores : nullptr);
    }
  }

  void attend_with_expr(RunWork<Sum>& work, char* scratch) const {
    const auto loads = op_.interpreter->slots().tensors();
    ExprArguments arguments = op_.interpreter->bind(this->launch);
    for (int64_t slot = 0; slot < std::ssize(loads); ++slot) {
      arguments.tensors[slot] = {scratch + slot * kGatheredBytes};
      arguments.tensors[slot].strides[kColumnAxis] = 1;
    }
    Evaluator evaluator(*op_.interpreter, arguments, scratch + op_.gathered_bytes());
    attend(work, [&](RunArray<Sum>& scores, int64_t head) {
      for (size_t slot = 0; slot < loads.size(); ++slot)
        work.gather(*this->launch.inputs[loads[slot].number], head, arguments.tensors[slot].data);
      evaluator.run({}, 1, work.run.entries, {scores.data()}, {scores.data()});
    });
  }

  void keep(const RunWork<Sum>& work, int64_t head, const Spread<Sum>* spreads) const {
    if (work.is_piece()) return spreads_.set(work.run.piece, head, *spreads);
    for (int64_t i = 0; op_.has_lse && i < work.run.rows; ++i) write_lse(work.run.row + i, head, spreads[i]);
  }

  void write_lse(int64_t row, int64_t head, Spread<Sum> spread) const {
    if (op_.has_lse) element_at<Sum>(*this->launch.lse, row, head) = spread.top + std::log(spread.total);
  }

  const AttentionOp& op_;
  RowSums<Sum> sums_;
  HubSpreads<Sum> spreads_;
};

}  // namespace

std::unique_ptr<Operation> make_sparse_attention(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<SparseAttention>(machine, AttentionOp(machine, op));
}

}  // namespace kernelc::cpu
