// Calls through cuBLAS's own headers, on the simulator. The cuBLAS behind the stand-in does no work.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>
#include <gmock/gmock.h>

#include <array>
#include <complex>
#include <random>

extern "C" int idle_cublas_products;

namespace kernelc::testing {

using Complex = std::complex<double>;

inline constexpr int kM = 21;
inline constexpr int kN = 13;
inline constexpr int kK = 17;
inline constexpr int kLeading = 23;
inline constexpr int64_t kStride = 600;
inline constexpr int kBatches = 2;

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

// The addresses of a batch's matrices, on the device, with the last matrix first.
template <class T>
class Listed {
 public:
  explicit Listed(T* first) {
    std::array<T*, kBatches> addresses{};
    for (int batch = 0; batch < kBatches; ++batch) addresses.at(batch) = first + (kBatches - 1 - batch) * kStride;
    EXPECT_EQ(cuMemAlloc(&memory_, sizeof addresses), CUDA_SUCCESS);
    EXPECT_EQ(cuMemcpyHtoD(memory_, static_cast<void*>(addresses.data()), sizeof addresses), CUDA_SUCCESS);
  }
  Listed(const Listed&) = delete;
  ~Listed() { cuMemFree(memory_); }

  T** data() const { return reinterpret_cast<T**>(memory_); }
  void** untyped() const { return reinterpret_cast<void**>(memory_); }

 private:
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

  // `call` gets alpha and beta, where the pointer mode has them, and must be taken.
  template <class T, class Call>
  void expect_taken(T alpha, T beta, const Call& call) {
    OnDevice<T> scalars(4);
    scalars.host[0] = alpha;
    scalars.host[1] = beta;
    scalars.upload();
    auto* given = GetParam() == CUBLAS_POINTER_MODE_DEVICE
                      ? scalars.data()
                      : reinterpret_cast<decltype(scalars.data())>(scalars.host.data());
    EXPECT_EQ(call(given, given + 1), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(cuStreamSynchronize(stream_), CUDA_SUCCESS);
    EXPECT_EQ(idle_cublas_products, 0);
  }

  // `call` gets alpha, a, b, beta and c.
  template <class T, class Call>
  void expect_product(cublasOperation_t of_a, cublasOperation_t of_b, int batches, T alpha, T beta,
                      const Call& call) {
    const OnDevice<T> a(1);
    const OnDevice<T> b(2);
    OnDevice<T> c(3);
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
    expect_taken(alpha, beta,
                 [&](auto first, auto second) { return call(first, a.data(), b.data(), second, c.data()); });
    EXPECT_EQ(c.download(), expected);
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

}  // namespace kernelc::testing
