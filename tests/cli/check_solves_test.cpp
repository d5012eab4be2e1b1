// --check must refuse wrong factors and solutions. tests/ops has it accept right ones.
#include "tests/cli/arrays.hpp"
#include "tools/kernelc/check/findings.hpp"

namespace kernelc::check {
namespace {

using formats::Dense;
using formats::Dtype;

Dense matrix(const std::vector<double>& entries) { return formats::array_of({2, 2}, entries); }
Dense pivots(double first) { return convert(formats::array_of({2}, std::vector{first, 1.0}), Dtype::kI32); }
Dense status(double pivot) { return convert(formats::array_of({}, std::vector{pivot}), Dtype::kI32); }

// What it finds of a function that is just this op, or "" if all its results hold.
std::string fault_of(SourceOp op, const std::vector<Dense>& arguments, const std::vector<Dense>& results) {
  SourceFunction function;
  std::vector<Input> inputs;
  for (const Dense& argument : arguments) {
    op.inputs.push_back(inputs.size());
    inputs.push_back({argument});
  }
  for (const Dense& result : results) {
    function.returns.push_back(inputs.size() + op.results.size());
    op.results.push_back("tensor<" + formats::type_text(result.dtype, result.shape) + ">");
  }
  function.ops.push_back(std::move(op));
  Workers workers(1);
  const std::vector<Finding> findings = examine(function, inputs, results, workers);
  const auto broken = std::ranges::find(findings, false, &Finding::holds);
  return broken == findings.end() ? "" : broken->text;
}

void expect_fault(const std::string& found, const char* words) { EXPECT_THAT(found, testing::HasSubstr(words)); }

TEST(CheckSolves, HoldsCholeskyToItsBoundAndItsStatus) {
  const auto fault = [](const Dense& a, const Dense& factor, int32_t pivot) {
    return fault_of({"kc.cholesky"}, {a}, {factor, status(pivot)});
  };
  const Dense a = matrix({4, 9, 2, 10});
  EXPECT_EQ(fault(a, matrix({2, 0, 1, 3 + 0x1p-51}), 0), "");
  expect_fault(fault(a, matrix({2, 0, 1, 3 + 0x1p-47}), 0), "is BROKEN: the backward error");
  expect_fault(fault(a, matrix({2, 9, 1, 3}), 0), "the other triangle is wrong");
  expect_fault(fault(a, matrix({2, 0, 1, 3}), 2), "the status names another pivot");
  expect_fault(fault(a, matrix({2, 0, 1, -1}), 2), "the pivot that is said to fail is positive");
  EXPECT_EQ(fault(matrix({4, 9, 2, 0}), matrix({2, 0, 1, -1}), 2), "");
}

TEST(CheckSolves, HoldsLuToPartialPivoting) {
  const auto fault = [](const Dense& factors, int32_t first_pivot) {
    return fault_of({"kc.lu"}, {matrix({1, 3, 2, 4})}, {factors, pivots(first_pivot), status(0)});
  };
  EXPECT_EQ(fault(matrix({2, 4, 0.5, 1}), 1), "");
  expect_fault(fault(matrix({2, 4, 0.5, 1}), 0), "is BROKEN: the backward error");
  expect_fault(fault(matrix({1, 3, 2, -2}), 0), "a pivot is not the largest");
  expect_fault(fault(matrix({2, 4, 0.5, NAN}), 1), "BEYOND");
}

TEST(CheckSolves, GivesEachContractItsOwnBound) {
  const auto fault = [](std::map<std::string, SourceOp::Attribute> contract, double error) {
    return fault_of({"kc.triangular_solve", "", std::move(contract)}, {matrix({1, 0, 0, 1}), matrix({1, 0, 0, 1})},
                    {matrix({1, error, 0, 1})});
  };
  expect_fault(fault({}, 1e-17), "the standard contract is BROKEN");
  EXPECT_EQ(fault({{"accuracy", "normwise"}}, 1e-17), "");
  expect_fault(fault({{"accuracy", "normwise"}}, 1e-12), "the normwise contract is BROKEN");
  EXPECT_EQ(fault({{"bits", 30.0L}}, 1e-12), "");
  expect_fault(fault({{"bits", 30.0L}}, 1e-7), "the contract bits = 30 is BROKEN");
}

}  // namespace
}  // namespace kernelc::check
