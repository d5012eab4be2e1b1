#include "ir/ops/ozaki/linear/fallback_cost.hpp"

#include <algorithm>
#include <cmath>

#include "ir/cost/amounts.hpp"
#include "numerics/ozaki/host_sample.hpp"

namespace kernelc::ir {
namespace {

using numerics::RowSummary;
using numerics::SampleCosts;
using numerics::SampledProduct;
using plan::constant;

// Issue slots for each real multiply-add, over all lanes.
constexpr double kIntegerTile = 18;
constexpr double kLongAccumulator = 134;

// Seconds are for each real multiply-add.
struct FallbackRates {
  double in_tile;
  double alone;
  int32_t crowded;  // a tile with more rejected entries is multiplied whole
};

// The plugin lists the units that rejected entries go to. Its efficiency is a lone entry's speed over a tile's.
FallbackRates fallback_rates(const Fp64Contract& contract, const plan::Target& target) {
  const double slot = seconds_on(target, over(constant(1), plan::spec("scalar")));
  const plan::Target::Unit* integer = unit_named(target, "fallback.int64");
  const plan::Target::Unit* fp64 = unit_named(target, "fp64");
  if (contract.rounds_once() || (integer == nullptr && fp64 == nullptr))
    return {kLongAccumulator * slot, kLongAccumulator * slot, SampleCosts::kWholeTile};
  const plan::Target::Unit* listed = integer != nullptr ? integer : unit_named(target, "fallback.fp64");
  const double efficiency = listed != nullptr ? listed->efficiency : 1;
  const double in_tile =
      integer != nullptr
          ? kIntegerTile * slot
          : seconds_on(target, KernelCost{.operations = constant(2)}.unit_seconds({"native", *fp64}));
  return {in_tile, in_tile / efficiency, std::max(static_cast<int32_t>(efficiency * SampleCosts::kWholeTile), 1)};
}

// An operand's rows, through the whole batch.
struct SummarizedSide {
  std::vector<RowSummary> rows;
  numerics::Demand demand;
};

SummarizedSide summarize(const numerics::Scheme& scheme, const SampledProduct& product,
                         const SampledProduct::Side& side) {
  // A block's rows are read together, so that a transposed operand stays in the cache too.
  constexpr int64_t kBlockRows = 16;
  const int64_t parts = numerics::parts_of(scheme);
  SummarizedSide summarized{std::vector<RowSummary>(product.batch * side.rows), {}};
  for (int64_t matrix = 0; matrix < product.batch; ++matrix) {
    for (int64_t top = 0; top < side.rows; top += kBlockRows) {
      for (int64_t term = 0; term < product.terms; ++term) {
        const double* column =
            side.data + matrix * side.batch_stride + term / parts * side.term_stride + term % parts;
        for (int64_t row = top; row < std::min(top + kBlockRows, side.rows); ++row)
          summarized.rows[matrix * side.rows + row].add(column[row * side.row_stride],
                                                        term < parts * numerics::kHeadTerms);
      }
    }
  }
  for (const RowSummary& row : summarized.rows) summarized.demand.add(scheme, row, product.terms);
  return summarized;
}

SampledProduct product_of(const numerics::Scheme& scheme, const GemmProblem& problem, const KnownOperand& a,
                          const KnownOperand& b) {
  const auto size = [](const plan::Expression& known) { return static_cast<int64_t>(known.constant); };
  const int64_t parts = numerics::parts_of(scheme);
  const auto side = [&](const KnownOperand& x, const plan::Expression& rows) {
    return SampledProduct::Side{static_cast<const double*>(x.data), parts * x.strides.at(0),
                                parts * x.strides.at(1), parts * x.strides.at(2), size(rows)};
  };
  return {side(a, problem.m), side(b, problem.n), size(problem.batch), parts * size(problem.k), scheme.is_complex};
}

}  // namespace

std::optional<ResidueCosts> residue_costs(const Method& method, GemmProblem problem, const plan::Target& target) {
  problem.batch = problem.m = problem.n = problem.k = constant(1);
  problem.prepared = std::nullopt;
  problem.choice = std::nullopt;
  const numerics::Scheme scheme = scheme_of(method, problem);
  const KernelCosts kernels = gemm_kernels(method, problem);
  const auto kernel = [&](std::string_view name) { return *std::ranges::find(kernels, name, &KernelCost::name); };
  const double parts = numerics::parts_of(scheme);
  const double unit =
      numerics::expected_products(scheme, 1) * parts * parts * fallback_rates(problem.contract, target).in_tile;
  const auto bounded = [&](const KernelCost& each) {
    return seconds_on(target, max(each.compute_seconds(method), each.memory_seconds())) / unit;
  };
  const KernelCost product = kernel("product");
  const ResidueCosts costs{bounded(kernel("split a")), seconds_on(target, product.unit_seconds(method)) / unit,
                           bounded(kernel("reconstruct")) +
                               seconds_on(target, over(product.instructions(), plan::spec("scalar"))) / unit};
  return std::isfinite(costs.split + costs.product + costs.rebuild) ? std::optional(costs) : std::nullopt;
}

FallbackForecast forecast_fallback(const Method& method, GemmProblem problem, const plan::Target& target,
                                   const KnownOperand& a, const KnownOperand& b, bool is_sampled) {
  numerics::Scheme scheme = scheme_of(method, problem);
  if (problem.prepared) scheme.prepared = *problem.prepared == 0 ? numerics::Prepared::kA : numerics::Prepared::kB;
  const SampledProduct product = product_of(scheme, problem, a, b);
  if (product.patches() == 0) return {.kernels = gemm_kernels(method, problem)};
  const std::array sides{summarize(scheme, product, product.a), summarize(scheme, product, product.b)};
  const numerics::Choice choice = numerics::choose(scheme, sides[0].demand, sides[1].demand, product.terms);
  const auto rejected_in = [&](int patch, int patches) {
    return numerics::rejected_in_patch(scheme, choice, product, patch, patches, [&](int side, int64_t row) {
      return numerics::scale_row(scheme, sides.at(side).rows[row], choice.budget[side], product.terms);
    });
  };

  const FallbackRates rates = fallback_rates(problem.contract, target);
  const double parts = numerics::parts_of(scheme);
  const double entries = problem.batch.constant * computed_entries(problem).constant;
  const double multiply_adds = entries * parts * static_cast<double>(product.terms);
  const std::optional<ResidueCosts> costs = residue_costs(method, problem, target);
  if (is_sampled && costs && numerics::is_worth_sampling(choice, sides[0].demand, sides[1].demand)) {
    // The very patches that the device takes.
    const SampleCosts weights =
        SampleCosts::of(scheme, product, costs->split, costs->product, costs->rebuild, rates.crowded);
    int tile_times = 0;
    for (int patch = 0; patch < product.patches(); ++patch)
      tile_times += weights.tile_time(static_cast<int>(rejected_in(patch, product.patches())));
    if (weights.is_wasted(numerics::products_taken(scheme, choice), tile_times, product.patches())) {
      problem.choice = numerics::Choice{};
      return {1, 1, true, multiply_adds * rates.in_tile, gemm_kernels(method, problem)};
    }
  }

  // Enough for a share to be right within about 0.02, and fewer where the rows are very long or very few.
  constexpr int64_t kMostTerms = int64_t{1} << 22;
  const auto patches = static_cast<int>(
      std::clamp<int64_t>(std::min(kMostTerms / product.terms, static_cast<int64_t>(entries) / 128), 16, 512));
  problem.choice = choice;
  FallbackForecast forecast{.kernels = gemm_kernels(method, problem)};
  for (int patch = 0; patch < patches; ++patch) {
    const double share = static_cast<double>(rejected_in(patch, patches)) / numerics::kPatchEntries;
    const bool is_whole = share * SampleCosts::kWholeTile > rates.crowded;
    forecast.rejected += share;
    forecast.redone += is_whole ? 1 : share;
    forecast.seconds += multiply_adds * (is_whole ? rates.in_tile : share * rates.alone) / patches;
  }
  // Dividing last keeps a share of 1 exact.
  forecast.rejected /= patches;
  forecast.redone /= patches;
  return forecast;
}

}  // namespace kernelc::ir
