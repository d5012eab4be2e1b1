// Calls through cuBLAS's own header, on the simulator. The cuBLAS behind the stand-in does no work.
#include <cublas_v2.h>
#include <cuda.h>
#include <gmock/gmock.h>

#include <complex>
#include <optional>
#include <random>

#include "tools/ptxsim/ptxsim.h"

extern "C" int idle_cublas_products;

namespace {

using Complex = std::complex<double>;

constexpr int kM = 21;
constexpr int kN = 13;
constexpr int kK = 17;
constexpr int kLeading = 23;
constexpr int64_t kStride = 600;
constexpr int kBatches = 2;

// Small integers, so that every result is exact.
template <class T>
class OnDevice {
 public:
  explicit OnDevice(unsigned seed) : host(kBatches * kStride) {
    std::mt19937 engine(seed);
    std::generate_n(reinterpret_cast<double*>(host.data()), bytes() / sizeof(double),
                    [&] { return static_cast<double>(engine() % 19) - 9; });
    EXPECT_EQ(cuMemAlloc(&memory_, bytes()), CUDA_SUCCESS);
    upload();
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cuMemFree(memory_); }

  void upload() { EXPECT_EQ(cuMemcpyHtoD(memory_, host.data(), bytes()), CUDA_SUCCESS); }
  std::vector<T> download() const {
    std::vector<T> held(host.size());
    EXPECT_EQ(cuMemcpyDtoH(held.data(), memory_, bytes()), CUDA_SUCCESS);
    return held;
  }
  auto* data() const {
    return reinterpret_cast<std::conditional_t<std::is_same_v<T, double>, double, cuDoubleComplex>*>(memory_);
  }
  T at(cublasOperation_t operation, int batch, int64_t row, int64_t column) const {
    if (operation != CUBLAS_OP_N) std::swap(row, column);
    const T entry = host[batch * kStride + column * kLeading + row];
    if constexpr (std::is_same_v<T, Complex>) return operation == CUBLAS_OP_C ? std::conj(entry) : entry;
    return entry;
  }

  std::vector<T> host;

 private:
  size_t bytes() const { return host.size() * sizeof(T); }

  CUdeviceptr memory_ = 0;
};

class Cublas : public ::testing::TestWithParam<cublasPointerMode_t> {
 protected:
  Cublas() {
    CUcontext context = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
    cublasCreate(&handle_);
    cublasSetStream(handle_, stream_);
    cublasSetPointerMode(handle_, GetParam());
    idle_cublas_products = 0;
  }
  ~Cublas() override { cublasDestroy(handle_); }

  // `call` gets alpha, a, b, beta and c.
  template <class T, class Call>
  void expect_product(cublasOperation_t of_a, cublasOperation_t of_b, int batches, T alpha, T beta,
                      const Call& call) {
    const OnDevice<T> a(1);
    const OnDevice<T> b(2);
    OnDevice<T> c(3);
    OnDevice<T> scalars(4);
    scalars.host[0] = alpha;
    scalars.host[1] = beta;
    scalars.upload();
    std::vector<T> expected = c.host;
    for (int batch = 0; batch < batches; ++batch) {
      for (int64_t place = 0; place < int64_t{kM} * kN; ++place) {
        T sum = 0;
        for (int t = 0; t < kK; ++t) sum += a.at(of_a, batch, place % kM, t) * b.at(of_b, batch, t, place / kM);
        const int64_t at = batch * kStride + place / kM * kLeading + place % kM;
        expected[at] = alpha * sum + beta * expected[at];
        if (beta == 0.0) c.host[at] = NAN;
      }
    }
    c.upload();
    auto* given = GetParam() == CUBLAS_POINTER_MODE_DEVICE
                      ? scalars.data()
                      : reinterpret_cast<decltype(c.data())>(scalars.host.data());
    EXPECT_EQ(call(given, a.data(), b.data(), given + 1, c.data()), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(c.download(), expected);
    EXPECT_EQ(idle_cublas_products, 0);
  }

  auto dgemm(int lda = kLeading) const {
    return [this, lda](auto alpha, auto a, auto b, auto beta, auto c) {
      return cublasDgemm(handle_, CUBLAS_OP_N, CUBLAS_OP_T, kM, kN, kK, alpha, a, lda, b, kLeading, beta, c,
                         kLeading);
    };
  }

  CUstream stream_ = nullptr;
  cublasHandle_t handle_ = nullptr;
};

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
