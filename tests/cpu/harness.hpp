// Runs the CPU plugin's ops as the runtime would, on any path, with guard bytes around everything that they write.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/core/module.hpp"
#include "numerics/ozaki/choice.hpp"
#include "plan/plan.hpp"
#include "tests/support/matrix.hpp"

namespace kernelc::cpu {
inline void PrintTo(const Path& path, std::ostream* out) { *out << path.name; }
}  // namespace kernelc::cpu

namespace kernelc::cpu::test {

using Dense = kernelc::testing::Matrix;
using kernelc::testing::RandomMatrices;

// A test that runs on each path of the build, and on the emulated AVX-512 one.
class OnEachPath : public ::testing::TestWithParam<Path> {
 protected:
  void SetUp() override;
  // The cache is small, so that small matrices are cut into several blocks.
  static Machine machine(int threads = 3) { return {GetParam(), threads, int64_t{128} << 10}; }
  static const DigitKernels& kernels() { return *GetParam().kernels->digits; }
};

std::vector<Path> paths_to_test();

#define KC_TEST_ON_EACH_PATH(Suite)                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(paths_to_test()), \
                           [](const auto& test) { return std::string(test.param.name); })

enum class Order { kRows, kColumns, kScattered };
inline constexpr std::array kOrders{Order::kRows, Order::kColumns, Order::kScattered};

// A batch of matrices, with gaps between their rows or columns. A scattered one has no unit stride, and runs
// backwards.
class Tensor {
 public:
  Tensor(const std::vector<Dense>& batch, Order order);
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;

  const kc_operand& operand() const { return operand_; }
  // Fails the test if a gap has been written.
  std::vector<Dense> read() const;

 private:
  std::vector<double> memory_;
  kc_operand operand_{};
};

// alpha · a · bᵀ + beta · c, for a batch.
struct Problem {
  std::vector<Dense> a;
  std::vector<Dense> b;
  std::vector<Dense> c;  // empty if there is none
  double alpha = 1;
  double beta = 1;
  bool in_place = false;
  std::array<Order, 3> orders{Order::kRows, Order::kColumns, Order::kRows};  // of a, b, and c with the result
  int64_t run_k = int64_t{1} << 30;

  numerics::Epilogue epilogue() const { return {alpha, beta, !c.empty()}; }
  double finish(double product, size_t batch, int64_t i, int64_t j) const {
    return epilogue().apply(product, c.empty() ? 0 : c[batch](i, j));
  }
};

struct Outcome {
  std::vector<Dense> out;
  std::vector<Dense> before_fallback;
  std::vector<numerics::RowSummary> summaries;  // of a
  numerics::Choice choice{};
  std::array<uint64_t, KC_COUNTER_COUNT> counters{};
};

// What a result holds until it is written, unless it is c.
inline constexpr double kUnwritten = -0x1.234p567;

// `gemm` or a residue op, with the operands and the attributes that its declaration lists.
plan::Op fp64_op(const std::string& name, const numerics::Scheme& scheme = {},
                 const numerics::Epilogue& epilogue = {1, 0, false}, int side = 0);
Module module_of(const Machine& machine, const plan::Op& op);

// Returns the kernel's name.
std::string launch(const Machine& machine, const plan::Op& op, const std::vector<kc_operand>& inputs,
                   const std::vector<kc_operand>& outputs);
std::vector<Dense> run_native(const Machine& machine, const Problem& problem);
Outcome run_residues(const Machine& machine, const numerics::Scheme& scheme, const Problem& problem);

// Of row i of a and row j of b, with each rounded to multiples of 2^step first.
double exact_dot(const Dense& a, int64_t i, const Dense& b, int64_t j, int step_a = numerics::kLeastExponent,
                 int step_b = numerics::kLeastExponent);
// Whether `product` meets the standard contract.
bool is_close(double product, const Dense& a, int64_t i, const Dense& b, int64_t j);
::testing::AssertionResult same_bits(const std::vector<Dense>& x, const std::vector<Dense>& y);

}  // namespace kernelc::cpu::test
