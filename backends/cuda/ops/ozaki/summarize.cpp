// residue.summarize: where the rows alone are too few to fill a device, each is cut into parts that are then
// merged.
#include <algorithm>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/ozaki/arguments.hpp"

namespace kernelc::cuda {
namespace {

using numerics::kHeadTerms;
using numerics::RowSummary;

// A constant, so that every device splits a sum into the same parts, and so rounds it alike.
constexpr int64_t kWantedBlocks = 1024;
constexpr int kThreadsAcross = kBlockThreads / kWarpThreads;

class Summarize : public OperationOf<backends::ResidueSummarizeOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return {"summarize", "ozaki/summarize.cuh", {{"summarize_rows"}, {"merge_summaries"}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({all_rows(operand), sizeof(RowSummary)});
  }

  size_t scratch_size(const Launch& launch) const override {
    const kc_operand& x = launch.x;
    const size_t most_parts = size_product({all_rows(x), divide_up(terms_of(launch), kHeadTerms)});
    return std::min<size_t>(most_parts, kWantedBlocks * kWarpThreads) * sizeof(RowSummary);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const kc_operand& x = launch.x;
    const int64_t rows = all_rows(x);
    if (rows == 0) return;
    SummarizeArguments job{matrices_of(x), x.shape[0], x.shape[1], terms_of(launch)};
    job.is_complex = op().scheme.is_complex ? 1 : 0;
    job.row_threads = job.x.rows_are_closer() || job.size_k <= kThreadsAcross ? kThreadsAcross : kWarpThreads;
    job.thread_stride = (job.row_threads >> job.is_complex) * job.x.column_stride;
    const int64_t groups = divide_up(rows, kBlockThreads / job.row_threads);
    // A thread should have enough terms to pay for merging its summary with the others.
    const int64_t least_part = int64_t{kHeadTerms} * job.row_threads / kThreadsAcross;
    const int64_t wanted_parts = std::max<int64_t>(kWantedBlocks / groups, 1);
    job.part_terms = std::max(round_up(divide_up(job.size_k, wanted_parts), kHeadTerms), least_part);
    job.parts = std::max<int64_t>(divide_up(job.size_k, job.part_terms), 1);

    auto* summaries = data_of<RowSummary>(launch.summary);
    job.summaries = job.parts == 1 ? summaries : static_cast<RowSummary*>(launch.scratch);
    queue.start(0, groups * job.parts, job);
    if (job.parts > 1) {
      queue.start(1, divide_up(rows, kBlockThreads / kWarpThreads),
                  MergeArguments{job.summaries, rows, job.parts, summaries});
    }
  }

 private:
  int64_t terms_of(const Launch& launch) const { return numerics::real_terms(op().scheme, launch.sizes.k); }
};

}  // namespace

std::unique_ptr<Operation> make_residue_summarize(const Target& target, const plugin::Op& op) {
  return std::make_unique<Summarize>(target, op);
}

}  // namespace kernelc::cuda
