// What the contracts promise about stencils, sums, dots and sparse products, where their operands are known
// exactly.
#include "tools/kernelc/check/exact_sum.hpp"
#include "tools/kernelc/check/terms.hpp"
#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::check {
namespace {

using formats::Dtype;

class Entry {
 public:
  void add(double a, double b) {
    ++terms_;
    const long double product = static_cast<long double>(a) * b;
    if (!std::isfinite(product)) {
      non_finite_ += product;
      return;
    }
    sum_.add_product(a, b);
    magnitude_ += std::abs(product);
  }

  long double value() const { return non_finite_ != 0 ? non_finite_ : sum_.value(); }

  Enclosure standard() const {
    if (magnitude_ >= kOverflow && !std::isnan(non_finite_)) return kNoPromise;
    return {value(), non_finite_ != 0 ? 0 : (terms_ + 2) * kRoundoff * magnitude_ + terms_ * kTiniest};
  }

 private:
  ExactSum sum_;
  long double magnitude_ = 0;
  long double non_finite_ = 0;
  int64_t terms_ = 0;
};

// fill(at, entry) adds the terms of one entry.
template <class Fill>
Expected promised(const SourceOp& op, const std::vector<Expected>& inputs, const formats::Shape& shape,
                  Workers& workers, const Fill& fill) {
  if (!std::ranges::all_of(inputs, &Expected::is_exact) || !op.results.at(0).ends_with("f64>")) return {};
  const bool is_exact = op.attribute<std::string>("accuracy", "standard") == "exact";
  Expected expected{is_exact ? "the exact contract" : "the standard contract", formats::zeros(Dtype::kF64, shape)};
  const auto nearest = expected.nearest.elements<double>();
  if (!is_exact)
    expected.enclosed = formats::allocate(nearest.size() * sizeof(Enclosure), "the bound of each entry");
  workers.for_each(std::ssize(nearest), [&](int64_t at) {
    Entry entry;
    fill(at, entry);
    nearest[at] = static_cast<double>(entry.value());
    if (!is_exact) expected.enclosures()[at] = entry.standard();
  });
  return expected;
}

Expected stencil(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  const auto u = inputs[0].nearest.elements<double>();
  const StencilTerms terms(op, inputs[0].nearest.shape);
  return promised(op, inputs, inputs[0].nearest.shape, workers, [&](int64_t point, Entry& entry) {
    if (!terms.for_each(point, [&](double weight, int64_t at) { entry.add(weight, u[at]); }))
      entry.add(1, u[point]);
  });
}

Expected sum(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  if (op.attribute<std::string>("kind", "sum") != "sum") return {};
  const auto x = inputs[0].nearest.elements<double>();
  const auto y = inputs.back().nearest.elements<double>();
  const ReducedTerms terms(op, inputs[0].nearest.shape);
  return promised(op, inputs, terms.result_shape, workers, [&](int64_t result, Entry& entry) {
    terms.for_each(result, [&](int64_t at) { entry.add(x[at], inputs.size() == 2 ? y[at] : 1); });
  });
}

Expected spmm(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  const std::optional<formats::Pattern>& pattern = inputs[0].pattern;
  const formats::Dense& values = inputs[0].nearest;
  if (!pattern || values.shape.empty()) return {};
  const formats::Dense offsets = convert(pattern->offsets, Dtype::kI64);
  const formats::Dense columns = convert(pattern->indices, Dtype::kI64);
  formats::Shape shape = inputs[1].nearest.shape;
  shape[0] = pattern->rows;
  const int64_t width = std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies());
  const int64_t heads = values.shape.size() == 2 ? values.shape[1] : 1;
  return promised(op, inputs, shape, workers, [&](int64_t at, Entry& entry) {
    const auto bounds = offsets.elements<int64_t>().subspan(at / width);
    for (int64_t i = bounds[0]; i < bounds[1]; ++i) {
      entry.add(values.elements<double>()[i * heads + at % width / (width / heads)],
                inputs[1].nearest.elements<double>()[columns.elements<int64_t>()[i] * width + at % width]);
    }
  });
}

[[maybe_unused]] const bool kHasSums = register_reference("kc.stencil", stencil) &&
                                       register_reference("kc.reduce", sum) && register_reference("kc.dot", sum) &&
                                       register_reference("kc.spmm", spmm);

}  // namespace
}  // namespace kernelc::check
