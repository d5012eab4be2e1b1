// cuBLAS's general products.
#include <optional>

#include "tests/blas/cublas_fixture.hpp"
#include "tools/ptxsim/ptxsim.h"

namespace kernelc::testing {
namespace {

TEST_P(Cublas, TakesEachRealForm) {
  expect_product(CUBLAS_OP_N, CUBLAS_OP_T, 1, 1.0, 0.0, dgemm());
  expect_product(CUBLAS_OP_T, CUBLAS_OP_N, 1, 2.0, 0.0, [&](auto alpha, auto a, auto b, auto beta, auto c) {
    return cublasDgemm_64(handle_, CUBLAS_OP_T, CUBLAS_OP_N, kM, kN, kK, alpha, a, kLeading, b, kLeading, beta, c,
                          kLeading);
  });
  expect_product(CUBLAS_OP_N, CUBLAS_OP_N, kBatches, -1.0, 1.0, [&](auto alpha, auto a, auto b, auto beta, auto c) {
    return cublasDgemmStridedBatched(handle_, CUBLAS_OP_N, CUBLAS_OP_N, kM, kN, kK, alpha, a, kLeading, kStride, b,
                                     kLeading, kStride, beta, c, kLeading, kStride, kBatches);
  });
  expect_product(CUBLAS_OP_C, CUBLAS_OP_T, 1, 0.5, -3.0, [&](auto alpha, auto a, auto b, auto beta, auto c) {
    return cublasGemmEx(handle_, CUBLAS_OP_C, CUBLAS_OP_T, kM, kN, kK, alpha, a, CUDA_R_64F, kLeading, b,
                        CUDA_R_64F, kLeading, beta, c, CUDA_R_64F, kLeading, CUBLAS_COMPUTE_64F,
                        CUBLAS_GEMM_DEFAULT);
  });
}

TEST_P(Cublas, TakesEachComplexForm) {
  const Complex factor(2, -1);
  expect_product(CUBLAS_OP_C, CUBLAS_OP_N, 1, factor, Complex(),
                 [&](auto alpha, auto a, auto b, auto beta, auto c) {
                   return cublasZgemm(handle_, CUBLAS_OP_C, CUBLAS_OP_N, kM, kN, kK, alpha, a, kLeading, b,
                                      kLeading, beta, c, kLeading);
                 });
  expect_product(
      CUBLAS_OP_C, CUBLAS_OP_T, kBatches, factor, factor, [&](auto alpha, auto a, auto b, auto beta, auto c) {
        return cublasZgemmStridedBatched(handle_, CUBLAS_OP_C, CUBLAS_OP_T, kM, kN, kK, alpha, a, kLeading, kStride,
                                         b, kLeading, kStride, beta, c, kLeading, kStride, kBatches);
      });
  expect_product(
      CUBLAS_OP_C, CUBLAS_OP_N, kBatches, factor, factor, [&](auto alpha, auto a, auto b, auto beta, auto c) {
        return cublasGemmStridedBatchedEx(handle_, CUBLAS_OP_C, CUBLAS_OP_N, kM, kN, kK, alpha, a, CUDA_C_64F,
                                          kLeading, kStride, b, CUDA_C_64F, kLeading, kStride, beta, c, CUDA_C_64F,
                                          kLeading, kStride, kBatches, CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT);
      });
}

TEST_P(Cublas, TakesBatchesOfPointers) {
  expect_product(CUBLAS_OP_N, CUBLAS_OP_T, kBatches, -1.0, 1.0, [&](auto alpha, auto a, auto b, auto beta, auto c) {
    return cublasDgemmBatched(handle_, CUBLAS_OP_N, CUBLAS_OP_T, kM, kN, kK, alpha, Listed(a).data(), kLeading,
                              Listed(b).data(), kLeading, beta, Listed(c).data(), kLeading, kBatches);
  });
  expect_product(CUBLAS_OP_T, CUBLAS_OP_N, kBatches, 1.0, 0.0, [&](auto alpha, auto a, auto b, auto beta, auto c) {
    return cublasGemmBatchedEx(handle_, CUBLAS_OP_T, CUBLAS_OP_N, kM, kN, kK, alpha, Listed(a).untyped(),
                               CUDA_R_64F, kLeading, Listed(b).untyped(), CUDA_R_64F, kLeading, beta,
                               Listed(c).untyped(), CUDA_R_64F, kLeading, kBatches, CUBLAS_COMPUTE_64F,
                               CUBLAS_GEMM_DEFAULT);
  });
  const Complex factor(2, -1);
  expect_product(CUBLAS_OP_C, CUBLAS_OP_N, kBatches, factor, factor,
                 [&](auto alpha, auto a, auto b, auto beta, auto c) {
                   return cublasZgemmBatched_64(handle_, CUBLAS_OP_C, CUBLAS_OP_N, kM, kN, kK, alpha,
                                                Listed(a).data(), kLeading, Listed(b).data(), kLeading, beta,
                                                Listed(c).data(), kLeading, kBatches);
                 });
}

// Work on the legacy stream, or a wait for the whole device, would spoil the bystander's capture.
TEST_P(Cublas, WorksOnlyOnTheCallersStream) {
  CUstream bystander = nullptr;
  cuStreamCreate(&bystander, CU_STREAM_DEFAULT);
  expect_product(CUBLAS_OP_N, CUBLAS_OP_T, 1, 1.0, 0.0, dgemm());
  expect_product(CUBLAS_OP_N, CUBLAS_OP_T, 1, 1.0, 0.0, [&](auto... arguments) {
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamBeginCapture(bystander, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    const cublasStatus_t status = dgemm()(arguments...);
    EXPECT_EQ(cuStreamEndCapture(bystander, &graph), CUDA_SUCCESS);
    return status;
  });
}

TEST_P(Cublas, LeavesOtherTypesIllegalCallsAndCapturesToCublas) {
  const OnDevice<double> x(1);
  const double* one = GetParam() == CUBLAS_POINTER_MODE_DEVICE ? x.data() : x.host.data();
  cublasGemmEx(handle_, CUBLAS_OP_N, CUBLAS_OP_N, kM, kN, kK, one, x.data(), CUDA_R_32F, kLeading, x.data(),
               CUDA_R_32F, kLeading, one, x.data(), CUDA_R_32F, kLeading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  dgemm(kM - 1)(one, x.data(), x.data(), one, x.data() + kStride);
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  dgemm()(one, x.data(), x.data(), one, x.data() + kStride);
  EXPECT_EQ(cuStreamEndCapture(stream_, &graph), CUDA_SUCCESS);
  EXPECT_EQ(idle_cublas_products, 3);
  EXPECT_EQ(x.download(), x.host);
}

TEST_P(Cublas, NeverAddsAProductTwiceWhenAKernelLacksMemoryToStart) {
  constexpr uint64_t kMoreThanItsKernels = 12;
  OnDevice<double> x(1);
  x.host[0] = 1;
  x.upload();
  const double* one = GetParam() == CUBLAS_POINTER_MODE_DEVICE ? x.data() : x.host.data();
  const auto add_product = [&](uint64_t starved) -> std::optional<std::vector<double>> {
    const OnDevice<double> c(2);
    ptxsim_starve_launch(starved);
    const cublasStatus_t status = dgemm()(one, x.data(), x.data(), one, c.data());
    ptxsim_starve_launch(0);
    return status == CUBLAS_STATUS_SUCCESS ? std::optional(c.download()) : std::nullopt;
  };
  const auto right = add_product(0);
  ASSERT_NE(right, std::nullopt);
  for (uint64_t starved = 1; starved < kMoreThanItsKernels; ++starved)
    EXPECT_THAT(add_product(starved), ::testing::AnyOf(right, std::nullopt)) << "with kernel " << starved;
  EXPECT_EQ(add_product(kMoreThanItsKernels), right);
}

TEST(PedanticCall, IsPassedOnWithAWarningThatTheContractIsLost) {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  idle_cublas_products = 0;
  double x[3] = {1, 1, 1};
  ::testing::internal::CaptureStderr();
  cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, x, x + 1, CUDA_R_64F, 1, x + 1, CUDA_R_64F, 1, x, x + 2,
               CUDA_R_64F, 1, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_GEMM_DEFAULT);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("contract doesn't hold"));
  EXPECT_EQ(idle_cublas_products, 1);
  cublasDestroy(handle);
}

INSTANTIATE_TEST_SUITE_P(PointerModes, Cublas,
                         ::testing::Values(CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE));

}  // namespace
}  // namespace kernelc::testing
