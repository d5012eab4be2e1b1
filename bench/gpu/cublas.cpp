#include "bench/gpu/cublas.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace kernelc::bench {
namespace {

constexpr size_t kWorkspaceBytes = size_t{64} << 20;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS: ") + cublasGetStatusString(status));
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T, class Create, class... Arguments>
std::shared_ptr<T> create(cublasStatus_t (*destroy)(T*), Create make, Arguments... arguments) {
  T* made = nullptr;
  check(make(&made, arguments...));
  return {made, destroy};
}

}  // namespace

Cublas::Cublas(const Device& device) : workspace_(device.allocate(kWorkspaceBytes)) {
  const int ordinal = device.location().device_id;
  check(cudaSetDevice(ordinal));
  // Emulation takes its workspace from this pool, which would otherwise give it back at every wait.
  cudaMemPool_t pool = nullptr;
  uint64_t keep_all = UINT64_MAX;
  check(cudaDeviceGetDefaultMemPool(&pool, ordinal));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  handle_ = create(cublasDestroy, cublasCreate);
  light_handle_ = create(cublasLtDestroy, cublasLtCreate);
  int version = 0;
  check(cublasGetVersion(handle_.get(), &version));
  can_emulate_ = std::min(version, CUBLAS_VERSION) >= 130100;
}

void Cublas::multiply(int n, int parts, const void* a, const void* b, void* c,
                      [[maybe_unused]] bool emulated) const {
#if CUBLAS_VERSION >= 130100
  if (can_emulate_) {
    check(cublasSetMathMode(handle_.get(), emulated ? CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH : CUBLAS_DEFAULT_MATH));
    // Otherwise it emulates only where it expects to gain.
    check(cublasSetEmulationStrategy(
        handle_.get(), emulated ? CUBLAS_EMULATION_STRATEGY_EAGER : CUBLAS_EMULATION_STRATEGY_DEFAULT));
  }
#endif
  const cuDoubleComplex one{1, 0};
  const cuDoubleComplex zero{0, 0};
  // cuBLAS is column-major, and the transpose of a · b is the product of the transposes in the other order.
  if (parts == 2) {
    return check(cublasZgemm(handle_.get(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one,
                             static_cast<const cuDoubleComplex*>(b), n, static_cast<const cuDoubleComplex*>(a), n,
                             &zero, static_cast<cuDoubleComplex*>(c), n));
  }
  check(cublasDgemm(handle_.get(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one.x, static_cast<const double*>(b), n,
                    static_cast<const double*>(a), n, &zero.x, static_cast<double*>(c), n));
}

std::vector<std::function<void()>> Cublas::int8_products(int n, const void* a, const void* b, void* c) const {
  const auto product = create(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate, CUBLAS_COMPUTE_32I, CUDA_R_32I);
  const cublasOperation_t transposed = CUBLAS_OP_T;
  check(cublasLtMatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed));
  const auto factor = create(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, CUDA_R_8I, n, n, n);
  const auto sums = create(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, CUDA_R_32I, n, n, n);
  const auto preference = create(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
  check(cublasLtMatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &kWorkspaceBytes, sizeof kWorkspaceBytes));

  std::array<cublasLtMatmulHeuristicResult_t, 4> best{};
  int count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(light_handle_.get(), product.get(), factor.get(), factor.get(), sums.get(),
                                       sums.get(), preference.get(), best.size(), best.data(), &count));
  if (count == 0) throw std::runtime_error("cuBLASLt has no int8 product for this device");
  std::vector<std::function<void()>> ways;
  ways.reserve(count);
  for (int i = 0; i < count; ++i) {
    ways.emplace_back([this, product, factor, sums, a, b, c, algorithm = best.at(i).algo] {
      const int32_t one = 1;
      const int32_t zero = 0;
      check(cublasLtMatmul(light_handle_.get(), product.get(), &one, a, factor.get(), b, factor.get(), &zero, c,
                           sums.get(), c, sums.get(), &algorithm, workspace_.get(), kWorkspaceBytes, nullptr));
    });
  }
  return ways;
}

}  // namespace kernelc::bench
