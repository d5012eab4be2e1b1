// route, sort_picks, scatter and combine: their grids depend on the number of tokens alone.
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/ops/experts/dispatch.hpp"
#include "backends/cuda/host/patching.hpp"
#include "backends/cuda/ops/experts/arguments.hpp"

namespace kernelc::cuda {
namespace {

using backends::strided_of;

std::string traits_of(const std::string& members) { return fmt::format("struct Traits {{\n{}}};\n", members); }

TokenRuns runs_of(const kc_operand& slots, const kc_operand& rows) {
  return {strided_of(slots), slots.shape[0], slots.shape[1], rows.shape[1], rows.shape[0]};
}

int64_t blocks_for(const TokenRuns& runs, int run) {
  return divide_up(runs.tokens * runs.across(run), kBlockWarps);
}

class Route : public OperationOf<backends::RouteOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const auto& [is_sigmoid, has_bias, top_k, groups, top_groups, scale, normalizes, eps] = op().router;
    return generated_unit(
        "route", "experts/route.cuh", {{"route", "Traits", RouteArguments::kWarps * kWarpThreads}},
        traits_of(fmt::format("  using Logit = {};\n  using Bias = {};\n  static constexpr int kMostExperts = {};\n"
                              "  KC_HD static constexpr numerics::Router router() {{\n"
                              "    return {{{}, {}, {}, {}, {}, {:a}F, {}, {:a}F}};\n  }}\n",
                              device_type(op().types.logits.element),
                              device_type(has_bias ? op().types.bias.element : KC_ELEMENT_F32), op().most_experts,
                              is_sigmoid, has_bias, top_k, groups, top_groups, scale, normalizes, eps)));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const kc_operand& logits = launch.logits;
    queue.start(0, divide_up(logits.shape[0], RouteArguments::kWarps),
                RouteArguments{strided_of(logits), strided_of(launch.bias != nullptr ? *launch.bias : logits),
                               strided_of(launch.weights), strided_of(launch.experts), logits.shape[0],
                               static_cast<int32_t>(logits.shape[1])});
  }
};

class SortPicks : public OperationOf<backends::SortPicksOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const int shared_bytes = kBlockWarps * count_bytes();
    std::vector<Kernel> kernels{{"sort_picks", "Traits", kBlockThreads, shared_bytes},
                                {"count_picks", "Traits", kBlockThreads, shared_bytes}};
    kernels.back().is_helper = true;
    return generated_unit("sort_picks", "experts/sort_picks.cuh", std::move(kernels),
                          traits_of(fmt::format("  static constexpr int kExperts = {};\n", op().experts)));
  }

  size_t scratch_size(const Launch& launch) const override { return blocks(launch) * count_bytes(); }

  void launch(const Launch& launch, Queue& queue) const override {
    const int64_t each = round_up(divide_up(picks(launch), blocks(launch) * kBlockWarps), kWarpThreads);
    const SortPicksArguments job{strided_of(launch.experts),
                                 strided_of(launch.offsets),
                                 strided_of(launch.slots),
                                 static_cast<uint32_t*>(launch.scratch),
                                 counter_of(launch, KC_COUNTER_BAD_INDEX),
                                 static_cast<uint32_t>(picks(launch)),
                                 static_cast<uint32_t>(launch.sizes.top_k),
                                 static_cast<uint32_t>(each),
                                 op().skips};
    if (blocks(launch) > 1) queue.start_whole(1, blocks(launch), job);
    queue.start_whole(0, blocks(launch), job);
  }

 private:
  int count_bytes() const { return (op().experts + 1) * int{sizeof(uint32_t)}; }
  static int64_t picks(const Launch& launch) { return launch.sizes.tokens * launch.sizes.top_k; }

  // Every block reads every block's counts, so there are only so many.
  static int64_t blocks(const Launch& launch) {
    constexpr int64_t kBlockPicks = 2048;
    constexpr int64_t kMostBlocks = 128;
    return std::clamp<int64_t>(divide_up(picks(launch), kBlockPicks), 1, kMostBlocks);
  }
};

class Scatter : public OperationOf<backends::ScatterTokensOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::string element = op().scaled_output
                                    ? std::string(device_type(op().types.x.element))
                                    : fmt::format("Chunk<{}>", backends::bytes_of(op().types.x.element));
    return generated_unit(
        "scatter", "experts/dispatch.cuh", {{"scatter", "Traits"}},
        traits_of(fmt::format("  using Element = {};\n  static constexpr int kRun = {};\n  using Blocks = {};\n",
                              element, run(), row_blocks_type(op().scaled_output))));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const kc_operand& rows = op().scaled_output ? *launch.data : *launch.rows;
    const ScatterArguments job{runs_of(launch.slots, rows), strided_of(launch.x), strided_of(rows),
                               strided_of(op().scaled_output ? *launch.scales : rows)};
    queue.start(0, blocks_for(job.runs, run()), job);
  }

 private:
  // A lane stores 16 bytes at a time.
  int run() const { return op().scaled_output ? 16 : 16 / backends::bytes_of(op().types.x.element); }
};

class Combine : public OperationOf<backends::CombineOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit(
        "combine", "experts/dispatch.cuh", {{"combine", "Traits"}},
        expr_source("After", op().epilogue) +
            traits_of(fmt::format("  using Element = {};\n  using Weight = {};\n  using Epilogue = After;\n"
                                  "  static constexpr int kRun = {};\n",
                                  device_type(op().types.rows.element), device_type(op().types.weights.element),
                                  run())));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const CombineArguments job{runs_of(launch.slots, launch.rows), strided_of(launch.rows),
                               strided_of(launch.weights), counter_of(launch, KC_COUNTER_BAD_INDEX),
                               slots_.bind(launch)};
    queue.start(0, blocks_for(job.runs, run()), job);
  }

 private:
  int run() const { return 16 / backends::bytes_of(op().types.rows.element); }

  const backends::ExprSlots slots_{op().epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_route(const Target& target, const plugin::Op& op) {
  return std::make_unique<Route>(target, op);
}

std::unique_ptr<Operation> make_sort_picks(const Target& target, const plugin::Op& op) {
  return std::make_unique<SortPicks>(target, op);
}

std::unique_ptr<Operation> make_scatter(const Target& target, const plugin::Op& op) {
  return std::make_unique<Scatter>(target, op);
}

std::unique_ptr<Operation> make_combine(const Target& target, const plugin::Op& op) {
  return std::make_unique<Combine>(target, op);
}

}  // namespace kernelc::cuda
