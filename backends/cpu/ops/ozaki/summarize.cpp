// The op `residue.summarize`: a numerics::RowSummary for each row, merged from runs of K that fit in the cache.
#include <algorithm>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "backends/cpu/ops/ozaki/parts.hpp"

namespace kernelc::cpu {
namespace {

using numerics::RowSummary;

constexpr int64_t kStripRows = kMostTileColumns;
// The first run is then the head.
constexpr int64_t kSummaryRunK = numerics::kHeadTerms;

// The least e with x < 2^e.
int top_of(double positive) {
  const numerics::Finite x = numerics::decompose(positive);
  return x.exponent + numerics::bit_length(x.mantissa);
}

// A run's sums are below 2^39 units, so their rounding errors add up to far less than one.
uint64_t bound_above(double sum) { return static_cast<int64_t>(sum) + 2; }

class Summarize : public OperationOf<backends::ResidueSummarizeOp> {
 public:
  using OperationOf::OperationOf;

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return operand.shape[0] * operand.shape[1] * sizeof(RowSummary);
  }

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const Shape shape(launch.x);
    const int64_t strips = divide_up(shape.rows, kStripRows);
    team_for(launch).run(launch, shape.batches * strips, [&](int64_t task, char* scratch) {
      const int64_t batch = task / strips;
      const int64_t row = task % strips * kStripRows;
      const Matrix strip = matrix_of(launch.x, batch).row_block(row, kStripRows);
      RowSummary* summaries = static_cast<RowSummary*>(launch.summary.data) + batch * shape.rows + row;
      std::fill_n(summaries, strip.rows, RowSummary{});
      for (int64_t term = 0; term < strip.columns; term += kSummaryRunK) {
        add_run(strip.column_block(term, kSummaryRunK), term == 0, reinterpret_cast<double*>(scratch), summaries);
      }
    });
  }

 private:
  Team team_for(const Launch& launch) const {
    const Shape shape(launch.x);
    return {machine_, 4.0 * parts_ * static_cast<double>(shape.entries()),
            kStripRows * parts_ * lesser(shape.columns, kSummaryRunK) * int64_t{sizeof(double)}};
  }

  void add_run(const Matrix& run, bool is_head, double* packed, RowSummary* summaries) const {
    const int64_t height = round_up(run.rows, kernels_.lanes);
    const int64_t terms = parts_ * run.columns;
    pack_parts(kernels_, parts_, run, height, run.columns, packed);
    Extremes found;
    digit_kernels_.find_extremes(packed, height, terms, found);

    double first[kStripRows] = {};
    double second[kStripRows] = {};
    for (int64_t i = 0; i < run.rows; ++i) {
      set_power_of_two({first, second}, i, RowSummary::kSumBits - top_of(found.largest[i]));
    }
    double sums[kStripRows];
    double squares[kStripRows];
    digit_kernels_.add_magnitudes(packed, height, terms, {first, second}, sums, squares);

    for (int64_t i = 0; i < run.rows; ++i) {
      RowSummary part;
      part.non_finite = found.non_finite[i] != 0 ? 1 : 0;
      part.nonzeros = found.nonzeros[i];
      if (part.nonzeros > 0) {
        part.sum = bound_above(sums[i]);
        part.head_sum = is_head ? part.sum : 0;
        part.sum_of_squares = bound_above(squares[i] / (1 << RowSummary::kSumBits));
        part.top = top_of(found.largest[i]);
        part.smallest = top_of(found.smallest[i]) - 1;
        part.lowest_bit = top_of(found.lowest_bit[i]) - 1;
      }
      summaries[i].merge(part);
    }
  }

  const DigitKernels& digit_kernels_ = *kernels_.digits;
  int parts_ = numerics::parts_of(op_.scheme);
};

}  // namespace

std::unique_ptr<Operation> make_residue_summarize(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Summarize>(machine, op);
}

}  // namespace kernelc::cpu
