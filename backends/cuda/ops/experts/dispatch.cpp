// route, sort_picks, scatter and combine: their grids depend on the number of tokens alone.
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/ops/experts/expert_ops.hpp"
#include "backends/cuda/host/patching.hpp"
#include "backends/cuda/ops/experts/arguments.hpp"

namespace kernelc::cuda {
namespace {

using backends::strided_of;

std::string traits_of(const std::string& members) { return fmt::format("struct Traits {{\n{}}};\n", members); }

// For an op whose second input is the slots.
TokenRuns runs_of(const kc_launch& launch, const kc_operand& rows) {
  const kc_operand& slots = *launch.inputs[1];
  return {strided_of(slots), slots.shape[0], slots.shape[1], rows.shape[1], rows.shape[0]};
}

int64_t blocks_for(const TokenRuns& runs, int run) {
  return divide_up(runs.tokens * runs.across(run), kBlockWarps);
}

class Route : public OperationOf<backends::RouteOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const auto& [is_sigmoid, has_bias, top_k, groups, top_groups, scale] = op().router;
    return generated_unit(
        "route", "experts/route.cuh", {{"route", "Traits", RouteArguments::kWarps * kWarpThreads}},
        traits_of(fmt::format(
            "  using Logit = {};\n  using Bias = {};\n  static constexpr int kMostExperts = {};\n"
            "  KC_HD static constexpr numerics::Router router() {{ return {{{}, {}, {}, {}, {}, {:a}F}}; }}\n",
            device_type(op().logits), device_type(op().bias), op().most_experts, is_sigmoid, has_bias, top_k,
            groups, top_groups, scale)));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const kc_operand& logits = *launch.inputs[0];
    queue.start(0, divide_up(logits.shape[0], RouteArguments::kWarps),
                RouteArguments{strided_of(logits), strided_of(*launch.inputs[op().router.has_bias ? 1 : 0]),
                               strided_of(*launch.outputs[0]), strided_of(*launch.outputs[1]), logits.shape[0],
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

  size_t scratch_size(const kc_launch& launch) const override { return blocks(launch) * count_bytes(); }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const int64_t each = round_up(divide_up(picks(launch), blocks(launch) * kBlockWarps), kWarpThreads);
    const SortPicksArguments job{strided_of(*launch.inputs[0]),
                                 strided_of(*launch.outputs[0]),
                                 strided_of(*launch.outputs[1]),
                                 static_cast<uint32_t*>(launch.scratch),
                                 counter_of(launch, KC_COUNTER_BAD_INDEX),
                                 static_cast<uint32_t>(picks(launch)),
                                 static_cast<uint32_t>(launch.inputs[0]->shape[1]),
                                 static_cast<uint32_t>(each),
                                 op().skips};
    if (blocks(launch) > 1) queue.start_whole(1, blocks(launch), job);
    queue.start_whole(0, blocks(launch), job);
  }

 private:
  int count_bytes() const { return (op().experts + 1) * int{sizeof(uint32_t)}; }
  static int64_t picks(const kc_launch& launch) { return launch.inputs[0]->shape[0] * launch.inputs[0]->shape[1]; }

  // Every block reads every block's counts, so there are only so many.
  static int64_t blocks(const kc_launch& launch) {
    constexpr int64_t kBlockPicks = 2048;
    constexpr int64_t kMostBlocks = 128;
    return std::clamp<int64_t>(divide_up(picks(launch), kBlockPicks), 1, kMostBlocks);
  }
};

class Scatter : public OperationOf<backends::ScatterOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::string element = op().quantized ? std::string(device_type(op().element))
                                               : fmt::format("Chunk<{}>", backends::bytes_of(op().element));
    return generated_unit(
        "scatter", "experts/dispatch.cuh", {{"scatter", "Traits"}},
        traits_of(fmt::format("  using Element = {};\n  static constexpr int kRun = {};\n  using Blocks = {};\n",
                              element, run(), row_blocks_type(op().quantized))));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const ScatterArguments job{runs_of(launch, *launch.outputs[0]), strided_of(*launch.inputs[0]),
                               strided_of(*launch.outputs[0]), strided_of(*launch.outputs[op().quantized ? 1 : 0])};
    queue.start(0, blocks_for(job.runs, run()), job);
  }

 private:
  // A lane stores 16 bytes at a time.
  int run() const { return op().quantized ? 16 : 16 / backends::bytes_of(op().element); }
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
                                  device_type(op().rows), device_type(op().weights), run())));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const CombineArguments job{runs_of(launch, *launch.inputs[0]), strided_of(*launch.inputs[0]),
                               strided_of(*launch.inputs[2]), counter_of(launch, KC_COUNTER_BAD_INDEX),
                               slots_.bind(launch)};
    queue.start(0, blocks_for(job.runs, run()), job);
  }

 private:
  int run() const { return 16 / backends::bytes_of(op().rows); }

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
