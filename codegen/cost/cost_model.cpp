#include "codegen/cost/cost_model.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace kernelc::codegen {
namespace {

using plan::constant;
using plan::Expression;
using plan::spec;

constexpr double kF64Bytes = 8;

bool is_constant(const Expression& amount) { return amount.kind == Expression::Kind::kConstant; }

// Constants are folded, since these formulas are read in the IR.
Expression times(Expression left, Expression right) {
  if (is_constant(left) && is_constant(right)) return constant(left.constant * right.constant);
  if (left == constant(1) || right == constant(0)) return right;
  if (right == constant(1) || left == constant(0)) return left;
  return std::move(left) * std::move(right);
}

Expression times(double factor, Expression amount) { return times(constant(factor), std::move(amount)); }

Expression sum(Expression left, Expression right) {
  if (is_constant(left) && is_constant(right)) return constant(left.constant + right.constant);
  if (left == constant(0)) return right;
  return right == constant(0) ? std::move(left) : std::move(left) + std::move(right);
}

Expression over(Expression amount, Expression rate) {
  return amount == constant(0) ? std::move(amount) : std::move(amount) / std::move(rate);
}

// The counts of instructions below are of the CUDA kernels' PTX. Each kernel's total is fitted to the simulator's
// counters, and tests/ops/models/test_explain.py holds it to them. How a fused kernel's total divides is an
// estimate.

// ---- Products by residues ----

constexpr double kSummarizePerEntry = 58;
constexpr double kSplitPerEntry = 145;
constexpr double kSplitPerInt8Digit = 7.5;
constexpr double kSplitPerFp8Digit = 11;
// The product's main loop issues its other instructions while the tensor cores work, so they are left out.
constexpr double kReducePerProduct = 4;
constexpr double kRebuildPerEntry = 210;
constexpr double kRebuildPerModulus = 19;

// Amounts of work, in the sizes of one product.
class Work {
 public:
  explicit Work(const ir::GemmSizes& sizes) : sizes_(sizes) {}

  Expression products(double count) const { return times(per_result(2 * count), sizes_.k); }
  Expression per_a(double amount) const { return per(amount, sizes_.m, sizes_.k); }
  Expression per_b(double amount) const { return per(amount, sizes_.n, sizes_.k); }
  Expression per_operand(double amount) const { return per(amount, sum(sizes_.m, sizes_.n), sizes_.k); }
  Expression per_result(double amount) const { return per(amount, sizes_.m, sizes_.n); }
  double result_bytes() const { return kF64Bytes * (sizes_.reads_c ? 2 : 1); }

 private:
  Expression per(double amount, const Expression& rows, const Expression& columns) const {
    return times(times(times(amount, sizes_.batch), rows), columns);
  }

  const ir::GemmSizes& sizes_;
};

KernelCosts residue_kernels(const numerics::Scheme& scheme, const ir::GemmSizes& sizes) {
  const Work work(sizes);
  const int64_t terms = is_constant(sizes.k) ? static_cast<int64_t>(std::min(sizes.k.constant, 1e18)) : -1;
  // Each product reads one byte of digits for each entry of a factor.
  const double products = numerics::expected_products(scheme, terms);
  const double moduli = numerics::expected_moduli(scheme, terms);
  // A modulus of one product has residues of one byte, and one of three products has residues of two.
  const double residue_bytes = moduli + (products - moduli) / 2;
  const double split = kSplitPerEntry + (products > moduli ? kSplitPerFp8Digit : kSplitPerInt8Digit) * products;
  KernelCosts kernels{
      {.name = "summarize a", .splitting = work.per_a(kSummarizePerEntry), .bytes = work.per_a(kF64Bytes)},
      {.name = "summarize b", .splitting = work.per_b(kSummarizePerEntry), .bytes = work.per_b(kF64Bytes)},
      {.name = "scale"},
      {.name = "split a", .splitting = work.per_a(split), .bytes = work.per_a(kF64Bytes + products)},
      {.name = "split b", .splitting = work.per_b(split), .bytes = work.per_b(kF64Bytes + products)},
      {.name = "product",
       .operations = work.products(products),
       .rebuilding = work.per_result(kReducePerProduct * products),
       .bytes = sum(work.per_operand(products), work.per_result(residue_bytes))},
      {.name = "reconstruct",
       .rebuilding = work.per_result(kRebuildPerEntry + kRebuildPerModulus * moduli),
       .bytes = work.per_result(residue_bytes + work.result_bytes())},
      {.name = "fallback"},
  };
  if (sizes.prepared) {
    const std::string_view suffix = *sizes.prepared == 0 ? " a" : " b";
    std::erase_if(kernels, [&](const KernelCost& kernel) { return kernel.name.ends_with(suffix); });
  }
  return kernels;
}

// ---- BandwidthBoundOps ----

// What multiplies. Slices on "fp8" are nibbles on FP8 units, and whole bytes on f16 units.
enum Multiplier { kFp64, kInt64, kInt8Slices, kF16Slices, kFp8Slices, kMultipliers };

Multiplier multiplier_of(const ir::Method& method) {
  if (method.name == "native") return kFp64;
  if (method.unit.rate.empty()) return kInt64;
  return method.unit.rate == "f16" ? kF16Slices : method.unit.rate == "fp8" ? kFp8Slices : kInt8Slices;
}

struct Counts {
  double multiply_adds;  // on the unit, for each term and vector
  double splitting;      // for each term, and for SpMV each vector too
  double multiplying;    // for each term and vector
  double rebuilding;     // for each result
  double storing;        // for each result
};
using CountTable = std::array<Counts, kMultipliers>;

constexpr CountTable kStencilCounts{{
    {1, 0, 1.7, 0, 36},
    {0, 18, 13.6, 21, 36},
    {256, 32, 11, 25, 36},
    {256, 32, 12, 25, 36},
    {1024, 32, 76, 45, 36},
}};
// Here a term is a lane's place for one, whether or not the row fills it.
constexpr CountTable kSpmvCounts{{
    {1, 0, 54, 0, 70},
    {0, 44, 76, 20, 50},
    {512, 64, 98, 20, 50},
    {512, 64, 106, 20, 50},
    {2048, 64, 255, 20, 50},
}};
constexpr Counts kExactSpmvCounts{0, 60, 130, 250, 70};
// Rebuilding is for each segment of a row. Thin products have no kernel on wide integers.
constexpr double kSegmentK = 256;
constexpr CountTable kOneVectorCounts{{
    {1, 0, 8.3, 0, 30},
    {},
    {72, 32, 13, 1000, 30},
    {72, 32, 16, 1000, 30},
    {288, 32, 45, 1000, 30},
}};
constexpr CountTable kEightVectorCounts{{
    {1, 0, 1.4, 0, 30},
    {},
    {65, 32, 6.5, 500, 30},
    {65, 32, 11, 500, 30},
    {260, 32, 29, 500, 30},
}};

// Each row gets a power of two of places, enough for the mean row. Rows that are longer than the most places fill
// them many times over.
Expression spmv_places(Multiplier multiplier, const Expression& rows, const Expression& entries) {
  constexpr int kMostPlaces = 64;
  const int least = multiplier == kFp64 || multiplier == kInt64 ? 8 : 16;
  Expression places = constant(least);
  for (int more = least; more < kMostPlaces; more *= 2) {
    const Expression is_longer = min(floor_divide(entries, sum(times(more, rows), constant(1))), constant(1));
    places = sum(std::move(places), times(more, is_longer));
  }
  return max(times(rows, std::move(places)), entries);
}

// `results` counts the sums that are rebuilt.
KernelCost counted(std::string name, const Counts& counts, const Expression& split, const Expression& products,
                   const Expression& rebuilt, const Expression& results, Expression bytes) {
  return {std::move(name),
          times(2 * counts.multiply_adds, products),
          times(counts.splitting, split),
          times(counts.rebuilding, rebuilt),
          sum(times(counts.multiplying, products), times(counts.storing, results)),
          std::move(bytes)};
}

// There is a kernel for one vector, and one for up to eight. Natively, that takes as long for two as for eight.
KernelCost thin_kernel(Multiplier multiplier, const ir::BandwidthBoundOp& bandwidth_bound) {
  const auto& [kind, rows, terms, vectors] = bandwidth_bound;
  const Counts& one = kOneVectorCounts.at(multiplier);
  const Counts& eight = kEightVectorCounts.at(multiplier);
  const Expression more = is_constant(vectors) ? constant(vectors.constant - 1) : vectors - constant(1);
  const Expression paid = multiplier == kFp64 ? min(more, constant(1)) : more / constant(ir::kMostThinVectors - 1);
  const auto between = [&](double Counts::* count, double each) {
    const double most = eight.*count * ir::kMostThinVectors;
    return sum(constant(each * one.*count), times(each * (most - one.*count), paid));
  };
  const Expression results = times(rows, vectors);
  return {"thin_product",
          times(between(&Counts::multiply_adds, 2), terms),
          times(one.splitting, terms),
          times(between(&Counts::rebuilding, 1 / kSegmentK), terms),
          sum(times(between(&Counts::multiplying, 1), terms), times(eight.storing, results)),
          times(kF64Bytes, sum(terms, results))};
}

}  // namespace

Expression KernelCost::unit_seconds(const ir::Method& method) const {
  return over(operations, times(method.unit.efficiency, spec(method.unit.rate)));
}

Expression KernelCost::instructions() const { return sum(sum(splitting, rebuilding), others); }

Expression KernelCost::compute_seconds(const ir::Method& method) const {
  return sum(unit_seconds(method), over(instructions(), spec("scalar")));
}

Expression KernelCost::memory_seconds() const { return over(bytes, spec("bandwidth")); }

KernelCosts gemm_kernels(const ir::Method& method, const ir::GemmSizes& sizes) {
  if (method.scheme) return residue_kernels(*method.scheme, sizes);
  const Work work(sizes);
  return {{.name = "gemm",
           .operations = work.products(1),
           .bytes = sum(work.per_operand(kF64Bytes), work.per_result(work.result_bytes()))}};
}

KernelCost bandwidth_bound_kernel(const ir::Method& method, const ir::BandwidthBoundOp& bandwidth_bound) {
  const Multiplier multiplier = multiplier_of(method);
  const auto& [kind, rows, terms, vectors] = bandwidth_bound;
  if (kind == ir::BandwidthBoundOp::Kind::kThinProduct) return thin_kernel(multiplier, bandwidth_bound);
  if (kind == ir::BandwidthBoundOp::Kind::kStencil)
    return counted("stencil", kStencilCounts.at(multiplier), terms, terms, rows, rows, times(2 * kF64Bytes, rows));
  // An entry has a value and a column. A row has a piece, a result, and its share of x if that is read once.
  constexpr double kEntryBytes = kF64Bytes + 4;
  constexpr double kRowBytes = 16 + 2 * kF64Bytes;
  const bool is_exact = method.name == kExactMethod;
  const Expression places = times(is_exact ? terms : spmv_places(multiplier, rows, terms), vectors);
  const Expression results = times(rows, vectors);
  KernelCost cost =
      counted("spmv", is_exact ? kExactSpmvCounts : kSpmvCounts.at(multiplier), places, places, results, results,
              sum(times(kEntryBytes, times(terms, vectors)), times(kRowBytes, results)));
  if (multiplier == kFp64) cost.operations = times(2, times(terms, vectors));
  return cost;
}

Expression seconds_of(const KernelCosts& kernels, const ir::Method& method) {
  Expression total = times(static_cast<double>(kernels.size()), spec("launch"));
  for (const KernelCost& kernel : kernels) {
    if (kernel.bytes != constant(0))
      total = sum(std::move(total), max(kernel.compute_seconds(method), kernel.memory_seconds()));
  }
  return total;
}

}  // namespace kernelc::codegen
