// kc.gemm.
#include "tools/kernelc/check/ops/linear/gemm_shapes.hpp"
#include "tools/kernelc/check/ops/quantize/recipes.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

Real roundoff_of(const Value& left, const Value& right) {
  return left.dequantized && right.dequantized ? kFp8SumRoundoff : working_roundoff(left.dtype());
}

// What the contract `bits = N` does to each row.
Value rounded_rows(const Value& operand, int bits) {
  const Value result = operand.copy();
  const int64_t length = operand.shape().back();
  for (int64_t first = 0; first < operand.count(); first += length) {
    const std::span row(&result[first], length);
    Real largest = 0;
    for (const Real entry : row) largest = std::isfinite(entry) ? std::max(largest, std::abs(entry)) : largest;
    const Real step = largest == 0 ? 1 : std::ldexp(1.0L, std::ilogb(largest) + 1 - bits);
    for (Real& entry : row) entry = std::nearbyint(entry / step) * step;
  }
  return result;
}

// The FP64 contracts hold for f64 operands, and for those that an f64 result widens as they are.
bool has_contract(const Call& call) {
  const bool is_scaled = call.recipe() != "none" || call.inputs[0].dequantized || call.inputs[1].dequantized;
  return call.inputs[0].dtype() == Dtype::kF64 ||
         (call.op.results[0].find("f64") != std::string::npos && !is_scaled);
}

// Each row's 2-norm under the normwise contract, and else 0.
std::vector<Real> contract_norms(const Call& call, const Value& operand, int64_t rows) {
  std::vector<Real> norms(rows);
  if (!has_contract(call) || call.op.accuracy() != "normwise") return norms;
  const Rows all(operand);
  for (int64_t row = 0; row < rows; ++row) norms[row] = std::sqrt(all.dot(row, all, row).value);
  return norms;
}

Value operand_of(const Call& call, size_t side, bool is_k_last) {
  const Value operand = is_k_last ? call.inputs[side] : last_axes_swapped(call.inputs[side]);
  const int bits = has_contract(call) ? call.op.bits() : 0;
  if (bits != 0 && !call.is_reference()) return rounded_rows(operand, bits);
  return side == 0 ? as_quantized(operand, call.recipe(), Dtype::kE4M3)
                   : as_quantized_weights(operand, call.recipe());
}

Values gemm(const Call& call) {
  const GemmShapes shapes(call.op, call.inputs[0].shape(), call.inputs[1].shape());
  const Value a = operand_of(call, 0, shapes.a.terms_last);
  const Value b = operand_of(call, 1, shapes.b.terms_last);
  const Real alpha = call.op.attribute("alpha", 1.0);
  const Real beta = call.inputs.size() > 2 ? call.op.attribute("beta", 1.0) : 0;
  const int64_t m = shapes.a.rows;
  const int64_t n = shapes.b.rows;
  const Value result = call.result(shapes.result());
  const Rows a_rows(a);
  const Rows b_rows(b);
  const Real roundoff = roundoff_of(a, b);
  const std::vector<Real> a_norms = contract_norms(call, a, shapes.a.count() * m);
  const std::vector<Real> b_norms = contract_norms(call, b, shapes.b.count() * n);
  call.workers.for_each(n == 0 ? 0 : result.count() / n, [&](int64_t row) {
    const int64_t a_row = shapes.source_of(shapes.a, row / m) * m + row % m;
    const int64_t first_b_row = shapes.source_of(shapes.b, row / m) * n;
    for (int64_t column = 0, at = row * n; column < n; ++column, ++at) {
      if (!shapes.computes(row % m, column)) {
        result[at] = call.inputs.size() > 2 ? call.inputs[2][at] : 0;
        continue;
      }
      Sum sum = a_rows.dot(a_row, b_rows, first_b_row + column);
      sum.magnitude = std::max(sum.magnitude, a_norms[a_row] * b_norms[first_b_row + column]);
      const Real added = beta == 0 ? 0 : beta * call.inputs[2][at];
      const Real allowance =
          std::abs(alpha) * sum.allowance(roundoff) + working_roundoff(a.dtype()) * std::abs(added);
      result[at] = call.stray(alpha * sum.value + added, allowance, at);
    }
  });
  return {result};
}

[[maybe_unused]] const bool kHasGemm = register_rules({{"kc.gemm", gemm}});

}  // namespace
}  // namespace kernelc::check::plain
