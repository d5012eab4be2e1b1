// The ops `sparse.sddmm`, `sparse.softmax` and `sparse.spmm`.
#include "backends/cpu/ops/sparse/walk.hpp"

namespace kernelc::cpu {
namespace {

template <class Sum>
struct Sddmm : SparseJob<Sum> {
  Sddmm(const Machine& machine, const backends::SddmmOp& op, const kc_launch& launch)
      : SparseJob<Sum>(machine, launch, launch.inputs[1]->shape[2]), scale(static_cast<Sum>(op.scale)) {}

  void run() const {
    const kc_launch& launch = this->launch;
    this->by_rows().for_each_run([&](RunWork<Sum>& work, char*) {
      RunArray<Sum> scores;
      for (int64_t head = 0; head < this->heads; ++head) {
        work.dots(*launch.inputs[1], *launch.inputs[2], head, scale, scores);
        work.write(scores, *launch.outputs[0], head);
      }
    });
  }

  Sum scale;
};

template <class Sum>
struct Softmax : SparseJob<Sum> {
  Softmax(const Machine& machine, const backends::SparseSoftmaxOp& /*op*/, const kc_launch& launch)
      : SparseJob<Sum>(machine, launch, 0), spreads(this->entries, this->heads, this->allocator) {}

  void run() const {
    const Walk<Sum> walk = this->by_rows();
    walk.for_each_run([&](RunWork<Sum>& work, char*) { weigh(work, false); });
    if (walk.side.header->hubs == 0) return;
    walk.for_each_hub([&](const Hub& hub, int64_t head) { spreads.merge(hub, head); });
    walk.for_each_piece([&](RunWork<Sum>& work) { weigh(work, true); });
  }

  // The weights of a piece are written only once its share is known.
  void weigh(RunWork<Sum>& work, bool is_merged) const {
    RunArray<Sum> scores;
    RunArray<Sum> weights;
    for (int64_t head = 0; head < this->heads; ++head) {
      work.read(*this->launch.inputs[1], head, scores);
      const Spread<Sum> spread = *work.normalize(scores, weights);
      if (is_merged) {
        for (int64_t entry = 0; entry < work.run.entries; ++entry)
          weights[entry] *= spreads.share(work.run.piece, head);
      } else if (work.is_piece()) {
        spreads.set(work.run.piece, head, spread);
        continue;
      }
      work.write(weights, *this->launch.outputs[0], head);
    }
  }

  HubSpreads<Sum> spreads;
};

template <class Sum>
struct Spmm : SparseJob<Sum> {
  Spmm(const Machine& machine, const backends::SpmmOp& /*op*/, const kc_launch& launch)
      : SparseJob<Sum>(machine, launch, launch.inputs[2]->shape[2]),
        sums(*launch.outputs[0], this->entries, this->allocator) {}

  void run() const {
    const Walk<Sum> walk = this->by_rows();
    walk.for_each_run([&](RunWork<Sum>& work, char*) {
      RunArray<Sum> values;
      for (int64_t head = 0; head < this->heads; ++head) {
        work.read(*this->launch.inputs[1], head, values);
        work.sum_rows(values, *this->launch.inputs[2], head, sums);
      }
    });
    walk.for_each_hub([&](const Hub& hub, int64_t head) { walk.merge(hub, head, sums); });
  }

  RowSums<Sum> sums;
};

}  // namespace

std::unique_ptr<Operation> make_sddmm(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Sddmm>(machine, backends::SddmmOp(op));
}

std::unique_ptr<Operation> make_sparse_softmax(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Softmax>(machine, backends::SparseSoftmaxOp(op));
}

std::unique_ptr<Operation> make_spmm(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Spmm>(machine, backends::SpmmOp(op));
}

}  // namespace kernelc::cpu
