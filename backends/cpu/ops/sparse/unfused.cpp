// The ops `sparse.sddmm`, `sparse.softmax` and `sparse.spmm`.
#include "backends/common/ops/sparse/unfused.hpp"

#include "backends/cpu/ops/sparse/walk.hpp"

namespace kernelc::cpu {
namespace {

using backends::SddmmOp;
using backends::SparseSoftmaxOp;
using backends::SpmmOp;

template <class Sum>
struct Sddmm : SparseJob<Sum, SddmmOp> {
  Sddmm(const Machine& machine, const SddmmOp& op, const SddmmOp::Launch& launch)
      : SparseJob<Sum, SddmmOp>(machine, launch, launch.sizes.d), scale(static_cast<Sum>(op.scale)) {}

  void run() const {
    const SddmmOp::Launch& launch = this->launch;
    this->by_rows().for_each_run([&](RunWork<Sum>& work, char*) {
      RunArray<Sum> scores;
      for (int64_t head = 0; head < this->heads; ++head) {
        work.dots(launch.q, launch.k, head, scale, scores);
        work.write(scores, launch.out, head);
      }
    });
  }

  Sum scale;
};

template <class Sum>
struct Softmax : SparseJob<Sum, SparseSoftmaxOp> {
  Softmax(const Machine& machine, const SparseSoftmaxOp& /*op*/, const SparseSoftmaxOp::Launch& launch)
      : SparseJob<Sum, SparseSoftmaxOp>(machine, launch, 0), spreads(this->entries, this->heads, this->allocator) {}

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
      work.read(this->launch.values, head, scores);
      const Spread<Sum> spread = *work.normalize(scores, weights);
      if (is_merged) {
        for (int64_t entry = 0; entry < work.run.entries; ++entry)
          weights[entry] *= spreads.share(work.run.piece, head);
      } else if (work.is_piece()) {
        spreads.set(work.run.piece, head, spread);
        continue;
      }
      work.write(weights, this->launch.out, head);
    }
  }

  HubSpreads<Sum> spreads;
};

template <class Sum>
struct Spmm : SparseJob<Sum, SpmmOp> {
  Spmm(const Machine& machine, const SpmmOp& /*op*/, const SpmmOp::Launch& launch)
      : SparseJob<Sum, SpmmOp>(machine, launch, launch.sizes.d), sums(launch.out, this->entries, this->allocator) {}

  void run() const {
    const Walk<Sum> walk = this->by_rows();
    walk.for_each_run([&](RunWork<Sum>& work, char*) {
      RunArray<Sum> values;
      for (int64_t head = 0; head < this->heads; ++head) {
        work.read(this->launch.values, head, values);
        work.sum_rows(values, this->launch.x, head, sums);
      }
    });
    walk.for_each_hub([&](const Hub& hub, int64_t head) { walk.merge(hub, head, sums); });
  }

  RowSums<Sum> sums;
};

}  // namespace

std::unique_ptr<Operation> make_sparse_sddmm(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Sddmm>(machine, SddmmOp(op));
}

std::unique_ptr<Operation> make_sparse_softmax(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Softmax>(machine, SparseSoftmaxOp(op));
}

std::unique_ptr<Operation> make_sparse_spmm(const Machine& machine, const plugin::Op& op) {
  return make_sparse_step<Spmm>(machine, SpmmOp(op));
}

}  // namespace kernelc::cpu
