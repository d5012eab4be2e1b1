#include "ir/ops/ozaki/linear/cost.hpp"

#include <algorithm>
#include <kernelc/elements.hpp>
#include "ir/cost/amounts.hpp"
#include "ir/ops/ozaki/linear/fallback_cost.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

// Instructions, over all lanes.
constexpr double kSummarizePerEntry = 50;
constexpr double kSplitPerEntry = 40;
constexpr double kSplitPerDigit = 7.5;
// The product's main loop issues its other instructions while the tensor cores work, so they are left out.
constexpr double kReducePerProduct = 4;
constexpr double kRebuildPerEntry = 40;
// Each byte of an entry's residues meets each part of its integer, which grows with the moduli.
constexpr double kRebuildPerByteAndModulus = 0.8;
// Adding or subtracting a complex entry's two images.
constexpr double kCombinePerByte = 1.5;

// Amounts of work, in the sizes of one product. Each is for a real number, of which a complex entry has two.
class Work {
 public:
  explicit Work(const GemmProblem& sizes) : sizes_(sizes) {}

  double parts() const { return sizes_.is_complex ? 2 : 1; }
  Expression products(double count) const { return times(per_result(2 * count), sizes_.k); }
  Expression per_a(double amount) const { return per(amount, sizes_.m, sizes_.k); }
  Expression per_b(double amount) const { return per(amount, sizes_.n, sizes_.k); }
  Expression per_operand(double amount) const { return per(amount, plus(sizes_.m, sizes_.n), sizes_.k); }
  Expression per_result(double amount) const {
    if (sizes_.triangle == "full") return per(amount, sizes_.m, sizes_.n);
    return times(times(amount * parts(), sizes_.batch), computed_entries(sizes_));
  }
  double result_bytes() const { return kF64Bytes * (sizes_.reads_c ? 2 : 1); }

 private:
  Expression per(double amount, const Expression& rows, const Expression& columns) const {
    return times(times(times(amount * parts(), sizes_.batch), rows), columns);
  }

  const GemmProblem& sizes_;
};

KernelCosts residue_kernels(const numerics::Scheme& scheme, const GemmProblem& sizes) {
  const Work work(sizes);
  const int64_t terms = is_known(sizes.k) ? static_cast<int64_t>(std::min(sizes.k.constant, 1e18)) : -1;
  const numerics::Choice choice = sizes.choice.value_or(numerics::Choice{numerics::expected_moduli(scheme, terms)});
  const double moduli = choice.count;
  const double guard_products = work.parts() * (1.0 * choice.magnitude_terms + choice.pattern_terms) /
                                std::max(static_cast<double>(terms), 1.0);
  const double of_moduli = numerics::products_before(scheme, choice.count) / work.parts();
  // Each product reads one byte of digits for each entry of an operand.
  const double products = of_moduli + guard_products;
  // A modulus of one product has residues of one byte, and one of three products has residues of two.
  const double residue_bytes = moduli + (of_moduli - moduli) / 2;
  const double split = kSplitPerEntry + kSplitPerDigit * products;
  const double rebuild_per_byte = kRebuildPerByteAndModulus * moduli + (sizes.is_complex ? kCombinePerByte : 0);
  KernelCosts kernels{
      {.name = "summarize a", .splitting = work.per_a(kSummarizePerEntry), .bytes = work.per_a(kF64Bytes)},
      {.name = "summarize b", .splitting = work.per_b(kSummarizePerEntry), .bytes = work.per_b(kF64Bytes)},
      {.name = "scale"},
      {.name = "split a", .splitting = work.per_a(split), .bytes = work.per_a(kF64Bytes + products)},
      {.name = "split b", .splitting = work.per_b(split), .bytes = work.per_b(kF64Bytes + products)},
      {.name = "product",
       .operations = work.products(products),
       .rebuilding = work.per_result(kReducePerProduct * products),
       .bytes = plus(work.per_operand(products), work.per_result(residue_bytes))},
      {.name = "reconstruct",
       .rebuilding = work.per_result(kRebuildPerEntry + rebuild_per_byte * residue_bytes),
       .bytes = work.per_result(residue_bytes + work.result_bytes())},
      {.name = "fallback"},
  };
  // All but the first two are then only launched.
  for (size_t i = 2; choice.skips() && i < kernels.size(); ++i) kernels[i] = {.name = kernels[i].name};
  if (sizes.prepared) {
    const std::string_view suffix = *sizes.prepared == 0 ? " a" : " b";
    std::erase_if(kernels, [&](const KernelCost& kernel) { return kernel.name.ends_with(suffix); });
  }
  return kernels;
}

std::optional<int> prepared_side(std::span<const plan::Op* const> helpers) {
  std::string side = "neither";
  for (const plan::Op* helper : helpers) {
    if (helper->name == kResidueScale.name()) side = std::get<std::string>(helper->attributes.at("prepared"));
  }
  if (side == "neither") return std::nullopt;
  return side == "a" ? 0 : 1;
}

}  // namespace

// A triangle is what is left of the matrix's square part and of the side that it opens toward.
Expression computed_entries(const GemmProblem& problem) {
  if (problem.triangle == "full") return times(problem.m, problem.n);
  const Expression side = min(problem.m, problem.n);
  return times(side,
               plus(problem.triangle == "lower" ? problem.m : problem.n, plus(times(-0.5, side), constant(0.5))));
}

std::vector<Method> gemm_methods(const plan::Target& target, const Fp64Contract& contract) {
  std::vector<Method> methods;
  for (const plan::Target::Unit& unit : target.units) {
    if (unit.name == "fp64" && !contract.rounds_once()) methods.push_back({"native", unit});
    if (unit.name == "int8" || unit.name == "fp8") methods.push_back({unit.name, unit});
  }
  return methods;
}

numerics::Scheme scheme_of(const Method& method, const GemmProblem& problem) {
  const Fp64Contract& contract = problem.contract;
  using enum numerics::Contract;
  const auto promise = contract.name == "exact"      ? kExact
                       : contract.name == "bits"     ? kBits
                       : contract.name == "normwise" ? kNormwise
                                                     : kStandard;
  const auto units = method.name == "int8" ? numerics::Units::kInt8 : numerics::Units::kFp8;
  return numerics::make_scheme(units, method.unit.exact_bits, promise, contract.bits, problem.is_complex);
}

KernelCosts gemm_kernels(const Method& method, const GemmProblem& problem) {
  if (method.name != "native") return residue_kernels(scheme_of(method, problem), problem);
  const Work work(problem);
  return {{.name = "gemm",
           .operations = work.products(work.parts()),
           .bytes = plus(work.per_operand(kF64Bytes), work.per_result(work.result_bytes()))}};
}

Expression gemm_seconds(const Method& method, const GemmProblem& problem) {
  return seconds_of(gemm_kernels(method, problem), method);
}

Fp64Work gemm_work(const LaunchView& launch, std::span<const plan::Op* const> helpers) {
  const bool is_native = launch.step.fp64 == "native";
  const Fp64Contract contract =
      is_native ? Fp64Contract{} : Fp64Contract{launch.text("accuracy"), static_cast<int>(launch.integer("bits"))};
  const double columns = launch.size(1, 1);
  const GemmProblem problem{constant(launch.size(0, 0)),
                            constant(launch.size(0, 1)),
                            constant(columns),
                            constant(launch.size(0, 2)),
                            std::get<double>(launch.op.attributes.at("beta")) != 0,
                            contract,
                            prepared_side(helpers),
                            launch.text("triangle").empty() ? "full" : launch.text("triangle"),
                            is_complex_element(launch.op.inputs.at(0).element)};
  std::vector<Method> methods = gemm_methods(launch.target, contract);
  // Native FP64 can't meet a stricter contract, but speedups are measured against it.
  if (contract.rounds_once()) methods.insert(methods.begin(), gemm_methods(launch.target, {}).at(0));
  Fp64Work work{(problem.is_complex ? 8 : 2) * problem.batch.constant * problem.k.constant *
                    computed_entries(problem).constant,
                methods, is_native ? "native" : launch.text("units"),
                [problem](const Method& method) { return gemm_kernels(method, problem); }};
  if (is_native) return work;
  work.forecast = [problem, target = launch.target, is_sampled = launch.integer("sampled") != 0](
                      const Method& method, const KnownOperand& a, const KnownOperand& b) {
    return forecast_fallback(method, problem, target, a, b, is_sampled);
  };
  return work;
}

const PlanOp kResidueSummarize("residue.summarize", memory_bound, {.is_helper = true});
const PlanOp kResidueScale("residue.scale", memory_bound, {.is_helper = true});
const PlanOp kResidueSplit("residue.split", memory_bound, {.is_helper = true});
const PlanOp kResidueProduct("residue.product", memory_bound, {.is_helper = true});
const PlanOp kResidueReconstruct("residue.reconstruct", memory_bound, {.is_helper = true});
const PlanOp kResidueFallback("residue.fallback", memory_bound, {.fp64_work = gemm_work, .reported_as = "gemm"});

}  // namespace kernelc::ir
