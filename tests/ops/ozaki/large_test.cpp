// Products too large for the simulator. On a real GPU they take the largest tiles, give each block several, and
// show whether its accumulators are as exact as they are taken to be.
#include <cstdlib>

#include "tests/ops/ozaki/gemm_case.hpp"
#include "tests/support/hostile_data.hpp"

namespace kernelc::testing {
namespace {

class Large : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* backend = std::getenv("KERNELC_BACKEND");
    if (backend != nullptr && std::string_view(backend).starts_with("sim:")) GTEST_SKIP() << "too slow to simulate";
  }

  RandomMatrices random_{3};
};

TEST_F(Large, ExactProductsHaveTheCpusBits) {
  for (const char* units : {"int8", "fp8"})
    run_and_check({units, "exact", random_.normal(2100, 300), random_.normal(2210, 300)});
}

TEST_F(Large, NativeProductsMeetTheBound) {
  run_and_check({"native", "standard", random_.normal(2100, 100), random_.normal(2210, 100)});
}

TEST_F(Large, LongSumsOfLargeDigitsStayExact) {
  const Matrix x = nearly_constant_rows(32, 65536 + 200);
  for (const char* units : {"int8", "fp8"}) run_and_check({units, "8", x, x});
}

}  // namespace
}  // namespace kernelc::testing
