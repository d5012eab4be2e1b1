#include "tests/ops/ozaki/gemm_case.hpp"

#include <fmt/format.h>

#include <bit>
#include <kernelc/compiler.hpp>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/support/reference.hpp"

namespace kernelc::testing {
namespace {

using Shape = std::array<int64_t, 3>;

// A NaN, so that reading the padding spoils a result too.
constexpr uint64_t kPadding = 0x7FF8'DEAD'BEEF'0000;

class DeviceTensor {
 public:
  DeviceTensor(const Device& device, Shape shape, const Layout& layout) : device_(device), shape_(shape) {
    int64_t stride = layout.step;
    first_ = layout.padding;
    for (int place = 2; place >= 0; --place) {
      const int axis = layout.order[place];
      strides_[axis] = layout.reversed[axis] ? -stride : stride;
      if (layout.reversed[axis] && shape[axis] > 0) first_ += stride * (shape[axis] - 1);
      stride = stride * shape[axis] + layout.padding;
    }
    image_.assign(stride + layout.padding + 1, kPadding);
    memory_ = device.allocate(bytes());
  }

  // With `transposed`, the matrices' rows run along the last axis.
  void upload(const Matrix& stacked, bool transposed = false) {
    if (!stacked.values.empty()) {
      for_each([&](uint64_t& element, int64_t batch, int64_t i, int64_t j) {
        element = std::bit_cast<uint64_t>(transposed ? stacked(batch * shape_[2] + j, i)
                                                     : stacked(batch * shape_[1] + i, j));
      });
    }
    device_.upload(memory_.get(), image_.data(), bytes());
  }

  Matrix download() {
    device_.download(image_.data(), memory_.get(), bytes());
    Matrix stacked(shape_[0] * shape_[1], shape_[2]);
    for_each([&](uint64_t& element, int64_t batch, int64_t i, int64_t j) {
      stacked(batch * shape_[1] + i, j) = std::bit_cast<double>(std::exchange(element, kPadding));
    });
    EXPECT_EQ(std::ranges::count(image_, kPadding), std::ssize(image_)) << "memory around the result was written";
    return stacked;
  }

  kc_value value() {
    return tensor_value({memory_.get(),
                         device_.location(),
                         3,
                         {kDLFloat, 64, 1},
                         shape_.data(),
                         strides_.data(),
                         static_cast<uint64_t>(first_) * sizeof(double)});
  }

 private:
  size_t bytes() const { return image_.size() * sizeof(double); }

  template <class Visit>
  void for_each(const Visit& visit) {
    for (int64_t batch = 0; batch < shape_[0]; ++batch) {
      for (int64_t i = 0; i < shape_[1]; ++i) {
        for (int64_t j = 0; j < shape_[2]; ++j) {
          visit(image_[first_ + batch * strides_[0] + i * strides_[1] + j * strides_[2]], batch, i, j);
        }
      }
    }
  }

  Device device_;
  Shape shape_;
  Shape strides_{};
  int64_t first_ = 0;
  std::vector<uint64_t> image_;
  std::shared_ptr<void> memory_;
};

bool has_bits(const GemmCase& gemm) { return gemm.contract != "standard" && gemm.contract != "exact"; }

std::string source_of(const GemmCase& gemm) {
  const bool in_place = gemm.beta != 0;
  return fmt::format(
      "!t = tensor<?x?x?xf64>\n"
      "func.func @main(%a: !t, %b: !t, %c: !t) -> (!t {}) {{\n"
      "  %r = kc.gemm %a, %b, %c {{fp64 = \"{}\", {}, alpha = {:.17e}, beta = {:.17e}}} : (!t, !t, !t) -> !t\n"
      "  return %r : !t\n}}\n",
      in_place ? "{kc.alias = 2}" : "", gemm.fp64,
      has_bits(gemm) ? "bits = " + gemm.contract : "accuracy = \"" + gemm.contract + "\"", gemm.alpha, gemm.beta);
}

void read_report(const std::string& text, GemmOutcome& outcome) {
  const auto report = nlohmann::json::parse(text);
  outcome.launches = report["launches"];
  outcome.workspace_bytes = report["workspace_bytes"];
  for (const auto& step : report["steps"]) {
    outcome.kernels += step.value("kernel", "") + '\n';
    outcome.moduli = step.value("moduli", outcome.moduli);
    outcome.fallback_fraction = step.value("fallback_fraction", outcome.fallback_fraction);
  }
}

// An entry of the result: its place, and the rows of the factors that meet in it.
struct Entry {
  int64_t index;
  int64_t row_of_a;
  int64_t row_of_b;
};

Entry entry_at(const GemmCase& gemm, int64_t index) {
  const int64_t n = gemm.b.rows / gemm.batch;
  return {index, index / n, index / n / (gemm.a.rows / gemm.batch) * n + index % n};
}

double c_at(const GemmCase& gemm, int64_t index) { return gemm.beta != 0 ? gemm.beta * gemm.c.values[index] : 0.0; }

void expect_rounded_once(const GemmCase& gemm, const Matrix& a, const Matrix& b, const Entry& at, double got) {
  double product = exact_dot(a, at.row_of_a, b, at.row_of_b);
  // An infinity meets the other factor as it was given, even where that is rounded to 0.
  if (std::isnan(product)) product = exact_dot(gemm.a, at.row_of_a, gemm.b, at.row_of_b);
  const bool plain = gemm.alpha == 1 && gemm.beta == 0;
  ASSERT_PRED2(same_double, got, plain ? product : std::fma(gemm.alpha, product, c_at(gemm, at.index)))
      << "entry " << at.index;
}

// long double's own error is some 2000 times smaller than the bound, where it has 64 bits or more.
void expect_within_bound(const GemmCase& gemm, const Entry& at, double got) {
  long double sum = 0;
  long double size = 0;
  for (int64_t t = 0; t < gemm.a.columns; ++t) {
    const long double term = static_cast<long double>(gemm.a(at.row_of_a, t)) * gemm.b(at.row_of_b, t);
    sum += term;
    size += std::abs(term);
  }
  const long double wanted = gemm.alpha * sum + c_at(gemm, at.index);
  if (!std::isfinite(wanted)) {
    ASSERT_PRED2(same_double, got, static_cast<double>(wanted)) << "entry " << at.index;
    return;
  }
  const auto terms = static_cast<long double>(gemm.a.columns);
  const long double epilogue = gemm.alpha == 1 && gemm.beta == 0 ? 0 : 0x1p-53L * std::abs(got);
  ASSERT_LE(std::abs(got - wanted),
            std::abs(gemm.alpha) * ((terms + 2) * 0x1p-53L * size + terms * 0x1p-1074L) + epilogue)
      << "entry " << at.index;
}

void check_standard(const GemmCase& gemm, const Matrix& result) {
  for (int64_t index = 0; index < std::ssize(result.values) && !::testing::Test::HasFatalFailure(); ++index) {
    expect_within_bound(gemm, entry_at(gemm, index), result.values[index]);
  }
}

void check_rounded_once(const GemmCase& gemm, const Matrix& result) {
  constexpr int64_t kAffordableTerms = 2'000'000;
  const Matrix a = has_bits(gemm) ? rounded_to_bits(gemm.a, std::stoi(gemm.contract)) : gemm.a;
  const Matrix b = has_bits(gemm) ? rounded_to_bits(gemm.b, std::stoi(gemm.contract)) : gemm.b;
  const int64_t count = std::ssize(result.values);
  int64_t step = count * a.columns / kAffordableTerms + 1;
  while (count > 0 && std::gcd(step, result.columns) != 1) ++step;
  for (int64_t index = 0; index < count && !::testing::Test::HasFatalFailure(); index += step) {
    expect_rounded_once(gemm, a, b, entry_at(gemm, index), result.values[index]);
  }
  if (step == 1) return;
  // Other digits, another layout and no tiles, so that a shared mistake is unlikely.
  GemmCase other = gemm;
  other.fp64 = gemm.fp64 == "int8" ? "fp8" : "int8";
  other.layouts = {};
  other.workspace_limit = 0;
  other.bound.reset();
  EXPECT_TRUE(std::ranges::equal(result.values, run(other, "cpu").result.values, same_double));
}

}  // namespace

GemmOutcome run(const GemmCase& gemm, const std::string& backend) {
  static const Context context;
  const Device device(context, backend);
  const Program program = compile(context, {source_of(gemm), "gemm.ir", {device.architecture()}});
  Instance instance(Function(program, device), gemm.workspace_limit);

  const int64_t m = gemm.a.rows / gemm.batch;
  const int64_t n = gemm.b.rows / gemm.batch;
  DeviceTensor a(device, {gemm.batch, m, gemm.a.columns}, gemm.layouts[0]);
  DeviceTensor b(device, {gemm.batch, gemm.a.columns, n}, gemm.layouts[1]);
  DeviceTensor out(device, {gemm.batch, m, n}, gemm.layouts[2]);
  DeviceTensor unread(device, {gemm.batch, m, n}, {});
  a.upload(gemm.a);
  b.upload(gemm.b, true);
  out.upload(gemm.c);
  std::vector arguments{a.value(), b.value(), (gemm.beta != 0 ? out : unread).value()};
  if (gemm.bound) {
    arguments[*gemm.bound].name = *gemm.bound == 0 ? "a" : "b";
    instance.bind(arguments[*gemm.bound]);
    arguments.erase(arguments.begin() + *gemm.bound);
    instance.prepare(arguments);
  }
  instance.launch(arguments, std::array{out.value()});

  GemmOutcome outcome{out.download()};
  read_report(instance.report(), outcome);
  return outcome;
}

GemmOutcome run_and_check(const GemmCase& gemm) {
  SCOPED_TRACE(fmt::format("{} {}: batch {}, m {}, n {}, k {}", gemm.fp64, gemm.contract, gemm.batch,
                           gemm.a.rows / gemm.batch, gemm.b.rows / gemm.batch, gemm.a.columns));
  GemmOutcome outcome = run(gemm);
  (gemm.contract == "standard" ? check_standard : check_rounded_once)(gemm, outcome.result);
  return outcome;
}

}  // namespace kernelc::testing
