// The ops that move tokens to their experts' rows and back: `sort_picks`, `scatter` and `combine`.
#include <numeric>

#include "backends/common/ops/experts/dispatch.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/mainloop/gemm_operand.hpp"
#include "backends/cpu/ops/core/row_kernels.hpp"

namespace kernelc::cpu {
namespace {

// The columns of a token that one task takes.
constexpr int64_t kRun = 1024;

int32_t& index_at(const kc_operand& indices, int64_t token, int64_t pick) {
  return static_cast<int32_t*>(indices.data)[token * indices.strides[0] + pick * indices.strides[1]];
}

char* address_in(const kc_operand& matrix, int64_t row, int64_t column) {
  return static_cast<char*>(matrix.data) +
         (row * matrix.strides[0] + column * matrix.strides[1]) * backends::bytes_of(matrix.element);
}

// Calls work(token, first column, columns, scratch).
template <class Work>
void for_each_run(const Team& team, const kc_launch& launch, int64_t tokens, int64_t columns, const Work& work) {
  const int64_t runs = divide_up(columns, kRun);
  team.run(launch, tokens * runs, [&](int64_t task, char* scratch) {
    const int64_t first = task % runs * kRun;
    work(task / runs, first, lesser(kRun, columns - first), scratch);
  });
}

template <class Sizes>
double cycles_to_move(const Sizes& sizes) {
  return 0.5 * static_cast<double>(sizes.tokens * sizes.top_k) * static_cast<double>(sizes.features);
}

// A counting sort, on one thread: it touches a few bytes for each row that is then moved.
class SortPicks : public OperationOf<backends::SortPicksOp> {
 public:
  using OperationOf::OperationOf;

  void run(const Launch& launch) const override {
    const kc_operand& picks = launch.experts;
    const kc_operand& offsets = launch.offsets;
    const auto for_each_pick = [&](const auto& visit) {
      for (int64_t token = 0; token < picks.shape[0]; ++token) {
        for (int64_t j = 0; j < picks.shape[1]; ++j)
          visit(token, j, lesser<uint32_t>(index_at(picks, token, j), op_.experts));
      }
    };
    int32_t next[numerics::kMostExperts + 1] = {};
    for_each_pick([&](int64_t token, int64_t j, int bin) {
      ++next[bin];
      if (bin == op_.experts && (!op_.skips || index_at(picks, token, j) != numerics::kSkippedPick))
        note_fault(launch, KC_COUNTER_BAD_INDEX, token * picks.shape[1] + j);
    });
    std::exclusive_scan(next, next + op_.experts + 1, next, 0);
    for (int bin = 0; bin <= op_.experts; ++bin)
      static_cast<int32_t*>(offsets.data)[bin * offsets.strides[0]] = next[bin];
    for_each_pick([&](int64_t token, int64_t j, int bin) { index_at(launch.slots, token, j) = next[bin]++; });
  }
};

class Scatter : public OperationOf<backends::ScatterTokensOp> {
 public:
  using OperationOf::OperationOf;

  void run(const Launch& launch) const override {
    const kc_operand& x = launch.x;
    const Team team(machine_, cycles_to_move(launch.sizes));
    for_each_run(team, launch, x.shape[0], x.shape[1], [&](int64_t token, int64_t first, int64_t count, char*) {
      if (!op_.scaled_output)
        return spread(launch.slots, *launch.rows, token, first, count, address_in(x, token, first), x.strides[1]);
      float values[kRun];
      uint8_t data[kRun];
      float scales[kRun / numerics::kMxBlock];
      const int64_t block = op_.scaled_output.block.back();
      widen_row(product_kernels(machine_), x, token, first, count, values);
      row_kernels(machine_).to_scaled_blocks(op_.scaled_output, values, count, data, scales, 1);
      spread(launch.slots, *launch.data, token, first, count, data, 1);
      spread(launch.slots, *launch.scales, token, first / block, divide_up(count, block), scales, 1);
    });
  }

 private:
  static void spread(const kc_operand& slots, const kc_operand& to, int64_t token, int64_t first, int64_t count,
                     const void* from, int64_t stride) {
    for (int64_t j = 0; j < slots.shape[1]; ++j) {
      const int64_t slot = index_at(slots, token, j);
      if (slot < 0 || slot >= to.shape[0]) continue;
      copy_strided(address_in(to, slot, first), {0, to.strides[1]}, from, {0, stride}, 1, count,
                   backends::bytes_of(to.element));
    }
  }
};

class Combine : public OperationOf<backends::CombineOp> {
 public:
  Combine(const Machine& machine, const plugin::Op& op)
      : OperationOf(machine, op), epilogue_(machine, op_.epilogue) {}

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const ExprArguments arguments = epilogue_.bind(launch);
    for_each_run(team_for(launch), launch, launch.sizes.tokens, launch.sizes.features,
                 [&](int64_t token, int64_t first, int64_t count, char* scratch) {
                   float sums[kRun] = {};
                   for (int64_t j = 0; j < launch.sizes.top_k; ++j) add(launch, token, j, first, count, sums);
                   Evaluator(epilogue_, arguments, scratch).run(place_of({token, first}), 1, count, {sums, kRun});
                 });
  }

 private:
  Team team_for(const Launch& launch) const {
    return {machine_, cycles_to_move(launch.sizes), epilogue_.scratch_bytes()};
  }

  void add(const Launch& launch, int64_t token, int64_t pick, int64_t first, int64_t count, float* sums) const {
    const kc_operand& rows = launch.rows;
    const kc_operand& slots = launch.slots;
    const int64_t slot = index_at(slots, token, pick);
    if (slot == numerics::kSkippedPick) return;
    if (slot < 0 || slot >= rows.shape[0])
      return note_fault(launch, KC_COUNTER_BAD_INDEX, token * slots.shape[1] + pick);
    float row[kRun];
    widen_row(product_kernels(machine_), launch.weights, token, pick, 1, row);
    const float weight = row[0];
    widen_row(product_kernels(machine_), rows, slot, first, count, row);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sums[i] += weight * row[i];
  }

  const Interpreter epilogue_;
};

}  // namespace

std::unique_ptr<Operation> make_sort_picks(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<SortPicks>(machine, op);
}

std::unique_ptr<Operation> make_scatter(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Scatter>(machine, op);
}

std::unique_ptr<Operation> make_combine(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Combine>(machine, op);
}

}  // namespace kernelc::cpu
