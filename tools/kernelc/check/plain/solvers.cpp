// Stencils and reductions.
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"
#include "tools/kernelc/check/terms.hpp"

namespace kernelc::check::plain {
namespace {

Values stencil(const Call& call) {
  const Value& u = call.inputs[0];
  const StencilTerms terms(call.op, u.shape());
  const Value result = call.result(u.shape());
  call.workers.for_each(u.count(), [&](int64_t point) {
    Sum sum;
    const bool is_summed = terms.for_each(point, [&](double weight, int64_t at) { sum.add(weight * u[at]); });
    result[point] = is_summed ? call.stray(sum.value, sum.allowance(working_roundoff(u.dtype())), point) : u[point];
  });
  return {result};
}

// A kc.dot is a sum with a second operand.
Values reduce(const Call& call) {
  const Value& x = call.inputs[0];
  const std::string kind = call.op.attribute<std::string>("kind", "sum");
  const ReducedTerms terms(call.op, x.shape());
  const Value result = call.result(terms.result_shape);
  const Real sign = kind == "min" ? -1 : 1;
  const bool is_extreme = kind == "min" || kind == "max";
  const Value* factor = kind == "norm2" || call.inputs.size() == 2 ? &call.inputs.back() : nullptr;
  call.workers.for_each(result.count(), [&](int64_t index) {
    Sum sum;
    Real highest = -INFINITY;
    terms.for_each(index, [&](int64_t at) {
      sum.add(factor != nullptr ? x[at] * (*factor)[at] : x[at]);
      if (std::isnan(x[at]) || sign * x[at] > highest) highest = sign * x[at];
    });
    // Narrow sums are compensated, so their error does not grow with their length.
    if (x.dtype() != Dtype::kF64) sum.terms = 0;
    const Real total = call.stray(sum.value, sum.allowance(working_roundoff(x.dtype())), index);
    result[index] = is_extreme ? sign * highest : kind == "norm2" ? std::sqrt(total) : total;
  });
  return {result};
}

[[maybe_unused]] const bool kHasSolvers =
    register_rules({{"kc.stencil", stencil}, {"kc.reduce", reduce}, {"kc.dot", reduce}});

}  // namespace
}  // namespace kernelc::check::plain
