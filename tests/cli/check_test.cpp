// --check must pass every result that a contract allows, and catch the nearest one that it does not.
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "tests/cli/arrays.hpp"
#include "tools/kernelc/check/exact_sum.hpp"
#include "tools/kernelc/check/findings.hpp"

namespace kernelc::check {
namespace {

using formats::array_of;
using formats::Dense;
using formats::kInfinity;
using formats::values_of;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<double>;

constexpr double kU = 0x1p-53;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kLargest = std::numeric_limits<double>::max();
constexpr std::string_view kExact = R"("accuracy": "exact")";

std::string op(std::string_view attributes, std::string_view inputs) {
  return fmt::format(R"({{"op": "kc.gemm", "location": "m.ir:2:3", "attributes": {{{}}}, "inputs": [{}],
                        "regions": []}})",
                     attributes, inputs);
}

Expected last_of(const std::vector<std::string>& ops, const std::vector<Dense>& arguments) {
  nlohmann::json body;
  size_t values = 0;
  const auto next_value = [&] { return nlohmann::json{{"id", values++}, {"type", "tensor<?x?xf64>"}}; };
  while (values < arguments.size()) body["arguments"].push_back(next_value());
  for (const std::string& text : ops) {
    body["ops"].push_back(nlohmann::json::parse(text));
    body["ops"].back()["results"].push_back(next_value());
  }
  body["yields"].push_back(values - 1);
  std::vector<Input> inputs;
  std::ranges::transform(arguments, std::back_inserter(inputs), [](const Dense& tensor) { return Input{tensor}; });
  Workers workers(3);
  return evaluate(read_source(nlohmann::json{{"f", body}}.dump(), "f", {}), inputs, workers)[0];
}

Dense row(const Values& values) { return array_of({1, std::ssize(values)}, values); }
Dense column(const Values& values) { return array_of({std::ssize(values), 1}, values); }

Expected dot(std::string_view attributes, const Values& a, const Values& b) {
  return last_of({op(attributes, "0, 1")}, {row(a), column(b)});
}

Expected dot_plus(std::string_view attributes, double a, double b, double c) {
  return last_of({op(attributes, "0, 1, 2")}, {row({a}), row({b}), row({c})});
}

bool allows(const Expected& expected, double value) { return judge(expected, row({value})).broken == 0; }

void expect_only(const Expected& expected, double value) {
  EXPECT_TRUE(allows(expected, value)) << value << " for " << values_of(expected.nearest)[0];
  for (const double other :
       {std::nextafter(value, kInfinity), std::nextafter(value, -kInfinity), -value, 1.0, kNan}) {
    const bool same = std::isnan(value) ? std::isnan(other) : other == value && other != 0;
    EXPECT_EQ(allows(expected, other), same) << other << " for " << value;
  }
}

Dense normal(const formats::Shape& shape, uint64_t seed) {
  Dense array = formats::zeros(formats::Dtype::kF64, shape);
  std::mt19937_64 engine(seed);
  for (double& value : array.elements<double>()) value = std::normal_distribution<double>()(engine);
  return array;
}

// Calls `dot` with a row of a and a column of b, for each entry.
template <class Dot>
Dense product(const Dense& a, const Dense& b, const Dot& dot) {
  const int64_t k = a.shape[1];
  const int64_t n = b.shape[1];
  const Dense columns = formats::reverse_axes(b);
  Dense c = formats::zeros(formats::Dtype::kF64, {a.shape[0], n});
  for (size_t at = 0; at < c.count(); ++at) {
    c.elements<double>()[at] =
        dot(a.elements<double>().subspan(at / n * k, k), columns.elements<double>().subspan(at % n * k, k));
  }
  return c;
}

Dense plain_product(const Dense& a, const Dense& b) {
  return product(a, b, [](auto x, auto y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); });
}

TEST(Standard, TheBoundIsDecidedToTheLastPlace) {
  // Six terms that add up to 1 may be off by 8u.
  const Expected expected = dot("", {0.25, 0.25, 0.125, 0.125, 0.125, 0.125}, Values(6, 1));
  EXPECT_TRUE(allows(expected, 1 - 8 * kU));
  EXPECT_FALSE(allows(expected, 1 - 9 * kU));
  EXPECT_FALSE(allows(expected, kNan));
  EXPECT_NEAR(judge(expected, row({1 + 2 * kU})).largest_share, 0.25, 1e-3);
}

TEST(Standard, AZeroMayBeOffByUnderflowAlone) {
  const Expected expected = dot("", {0, 1}, {1, 0});
  EXPECT_TRUE(allows(expected, 2 * 5e-324));
  EXPECT_FALSE(allows(expected, 3 * 5e-324));
}

TEST(Standard, APlainLoopPassesAndOneWrongEntryIsNamed) {
  const Dense a = normal({70, 50}, 1);
  const Dense b = normal({50, 37}, 2);
  const Expected expected = last_of({op("", "0, 1")}, {a, b});
  const Dense c = plain_product(a, b);
  EXPECT_EQ(judge(expected, c).broken, 0);
  c.elements<double>()[69 * 37 + 36] += 1e-12;
  EXPECT_THAT(verdict_text(expected, c, judge(expected, c)),
              testing::AllOf(HasSubstr("BROKEN"), HasSubstr("1 of 2590"), HasSubstr("[69, 36]")));
}

TEST(Standard, NothingIsPromisedWhereMagnitudesOverflow) {
  EXPECT_EQ(judge(dot("", {1e300, 1e300}, {1e10, -1e10}), row({kNan})).unpromised, 1);
}

TEST(Standard, AlphaAndBeta) {
  const Expected expected = dot_plus(R"("alpha": -2.0, "beta": 0.5)", 3, 5, 8);
  EXPECT_TRUE(allows(expected, -26 + 32 * kU));
  EXPECT_FALSE(allows(expected, -26 + 256 * kU));
  EXPECT_TRUE(allows(dot_plus(R"("beta": 0.0)", 3, 5, kNan), 15));
  expect_only(dot_plus("", 3, 5, kNan), kNan);
  expect_only(dot_plus(R"("alpha": {"real": "-inf"})", 3, 5, 1), -kInfinity);
}

TEST(EveryContract, InfinitiesAndNanFollowIeee) {
  for (const std::string_view contract : {std::string_view(), kExact, std::string_view(R"("bits": 8)")}) {
    expect_only(dot(contract, {kInfinity, 1}, {-1e-30, 1}), -kInfinity);
    expect_only(dot(contract, {0, 1}, {kInfinity, 1}), kNan);
    expect_only(dot(contract, {kInfinity, kInfinity}, {1, -1}), kNan);
  }
}

TEST(Exact, TiesCancellationAndTheEndsOfTheRange) {
  expect_only(dot(kExact, {1, kU}, {1, 1}), 1);
  expect_only(dot(kExact, {1, kU, 0x1p-300}, {1, 1, 1}), 1 + 2 * kU);
  expect_only(dot(kExact, {-1, -kU, -5e-324}, {1, 1, 5e-324}), -1 - 2 * kU);
  expect_only(dot(kExact, {1 + 2 * kU, kU}, {1, 1}), 1 + 4 * kU);
  expect_only(dot(kExact, {kLargest, 3, -kLargest}, {kLargest, 1, kLargest}), 3);
  expect_only(dot(kExact, {kLargest, 0x1p970}, {1, 1}), kInfinity);
  expect_only(dot(kExact, {5e-324, 5e-324}, {0.5, 0x1p-70}), 5e-324);
  expect_only(dot(kExact, {-1, 1}, {1, 1}), 0.0);
  expect_only(dot(kExact, {-1e-200}, {1e-200}), -0.0);
  expect_only(dot(kExact, {}, {}), 0.0);
}

TEST(Exact, AlphaIsFusedAndBetaIsNot) {
  expect_only(dot_plus(R"("accuracy": "exact", "alpha": 0.1)", 10, 1, -1), std::fma(0.1, 10, -1));
  expect_only(dot_plus(R"("accuracy": "exact", "beta": 0.1)", -1, 1, 10), 0.0);
  expect_only(dot(R"("accuracy": "exact", "alpha": -1.0)", {0}, {1}), 0.0);
}

TEST(Exact, TheFastSumAgreesWithTheLongOne) {
  const Dense a = normal({41, 300}, 3);
  const Dense b = normal({300, 53}, 4);
  const Dense c = product(a, b, [](auto x, auto y) {
    ExactSum sum;
    for (size_t term = 0; term < x.size(); ++term) sum.add_product(x[term], y[term]);
    return static_cast<double>(sum.value());
  });
  const Expected expected = last_of({op(kExact, "0, 1")}, {a, b});
  EXPECT_EQ(judge(expected, c).broken, 0);
  EXPECT_GT(judge(expected, plain_product(a, b)).broken, 1000);
}

TEST(Exact, BatchesAndTransposes) {
  const Dense a = array_of({2, 2, 1}, {1, 2, 3, 4});
  const Dense b = array_of({2, 3, 2}, {1, 0, 0, 1, 1, 1, 2, 0, 0, 2, 2, 2});
  const Expected expected = last_of({op(R"("accuracy": "exact", "trans_a": 1, "trans_b": true)", "0, 1")}, {a, b});
  EXPECT_THAT(expected.nearest.shape, ElementsAre(2, 1, 3));
  EXPECT_THAT(values_of(expected.nearest), ElementsAre(1, 2, 3, 6, 8, 14));
}

TEST(Bits, EntriesAreRoundedToTheirRowsGrid) {
  // The largest is 128, so the step is 256 / 2^8.
  expect_only(dot(R"("bits": 8)", {128, 2.5, 3.5, 0.4}, {1, 1, 1, 1}), 134);
  expect_only(dot(R"("bits": 8)", {kLargest}, {0.25}), 0x1p1022);
}

TEST(Chains, BoundsPassFromOpToOp) {
  const Dense a = normal({20, 20}, 5);
  const Dense square = plain_product(a, a);
  for (const std::string_view second : {std::string_view(), kExact, std::string_view(R"("bits": 60)")}) {
    const Expected expected = last_of({op("", "0, 0"), op(second, "1, 1")}, {a});
    const Dense fourth = plain_product(square, square);
    EXPECT_EQ(judge(expected, fourth).broken, 0);
    fourth.elements<double>()[7] += 1e-9;
    EXPECT_EQ(judge(expected, fourth).broken, 1);
  }
  EXPECT_TRUE(last_of({op(kExact, "0, 0"), op(kExact, "1, 1")}, {a}).is_exact());
}

TEST(Chains, CancellationInTheFirstOpWidensTheSecond) {
  const auto scaled = [](double factor) {
    return last_of({op("", "0, 1"), op(kExact, "3, 2")}, {row({1e16, 1, -1e16}), column({1, 1, 1}), row({factor})});
  };
  EXPECT_TRUE(allows(scaled(100), 0));
  EXPECT_FALSE(allows(scaled(100), 2000));
  EXPECT_EQ(judge(scaled(kInfinity), row({kNan})).unpromised, 1);
}

TEST(Source, AnOpWithNoReferenceIsRefused) {
  const SourceFunction function{{{.name = "kc.new", .location = "m.ir:1:1"}}};
  EXPECT_THAT(formats::fault_of([&] { require_references(function); }),
              HasSubstr("m.ir:1:1: --check has no reference for kc.new"));
}

}  // namespace
}  // namespace kernelc::check
