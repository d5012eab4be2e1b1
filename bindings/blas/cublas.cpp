// cuBLAS's FP64 products. Its enumerations are ints, and its handle is a pointer, so none of its headers is needed.
#include <kernelc/kernelc.hpp>

#include "bindings/blas/families.hpp"
#include "bindings/blas/real_library.hpp"
#include "bindings/blas/router.hpp"

namespace kernelc::blas {
namespace {

constexpr int kSuccess = 0;
constexpr int kNotInitialized = 1;
constexpr int kExecutionFailed = 13;
constexpr int kScalarsOnDevice = 1;
// Not its pedantic form, which asks for cuBLAS's own arithmetic.
constexpr int kComputeF64 = 70;

// A width of 0 marks a call that is not on FP64.
int width_of(int a_type, int b_type, int c_type) {
  constexpr int kRealF64 = 1;
  constexpr int kComplexF64 = 5;
  if (a_type != c_type || b_type != c_type) return 0;
  return c_type == kRealF64 ? 1 : c_type == kComplexF64 ? 2 : 0;
}

std::optional<Operation> cublas_operation(int operation) {
  return operation >= 0 && operation <= 2 ? std::optional(static_cast<Operation>(operation)) : std::nullopt;
}

Arguments gemm_arguments(int width, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, const void* alpha,
                         MatrixArgument a, MatrixArgument b, const void* beta, MatrixArgument c) {
  return {.width = width,
          .trans_a = cublas_operation(trans_a),
          .trans_b = cublas_operation(trans_b),
          .m = m,
          .n = n,
          .k = k,
          .alpha = {static_cast<const double*>(alpha), width},
          .beta = {static_cast<const double*>(beta), width},
          .a = a,
          .b = b,
          .c = c};
}

struct CublasCall {
  const void* caller;
  int64_t batches = 1;
  int compute_type = kComputeF64;
};

// What is illegal, or has nothing to multiply, is left to cuBLAS.
Outcome offer(void* handle, const Arguments& given, const CublasCall& call) {
  static constinit RealSymbol stream_getter("cublasGetStream_v2");
  static constinit RealSymbol mode_getter("cublasGetPointerMode_v2");
  const auto all_set = [](const auto... pointers) { return (... && (pointers != nullptr)); };
  auto [product, illegal] = kGemm.describe(given);
  if (given.width == 0 || illegal != 0 || given.m == 0 || given.n == 0 || given.k == 0 || call.batches <= 0 ||
      !all_set(handle, given.alpha.data, given.beta.data, given.a.data, given.b.data, given.c.data)) {
    return Outcome::kDeclined;
  }
  const char* routine = given.width == 1 ? "cublasDgemm" : "cublasZgemm";
  product.batches = call.batches;
  if (call.compute_type != kComputeF64)
    return pass_on(routine, product, "its compute type is not CUBLAS_COMPUTE_64F");
  auto* const get_stream = stream_getter.for_caller(call.caller).as<int(void*, void**)>();
  auto* const get_pointer_mode = mode_getter.for_caller(call.caller).as<int(void*, int*)>();
  void* stream = nullptr;
  int pointer_mode = 0;
  if (!all_set(get_stream, get_pointer_mode) || get_stream(handle, &stream) != kSuccess ||
      get_pointer_mode(handle, &pointer_mode) != kSuccess)
    return pass_on(routine, product, "its handle's stream and pointer mode can't be read");
  product.has_scalars_on_device = pointer_mode == kScalarsOnDevice;
  if (!product.has_scalars_on_device && product.alpha.equals(0)) return Outcome::kDeclined;
  return offer_on_stream(routine, product, stream);
}

template <class Real, class... Rest>
int serve_cublas(const Arguments& given, const CublasCall& call, RealSymbol& symbol, void* handle,
                 Rest... arguments) {
  auto* const real = symbol.for_caller(call.caller).as<Real>();
  if (real == nullptr) return kNotInitialized;
  const Outcome outcome = offer(handle, given, call);
  if (outcome == Outcome::kDeclined) return real(handle, arguments...);
  return outcome == Outcome::kDone ? kSuccess : kExecutionFailed;
}

}  // namespace

// Each function has one form with int for its sizes, and one with int64_t.
// NOLINTBEGIN(bugprone-macro-parentheses): Size is a type.
#define KC_CUBLAS_GEMM(name, Size, width)                                                                         \
  extern "C" KC_API int name(void* handle, int trans_a, int trans_b, Size m, Size n, Size k, const void* alpha,   \
                             const void* a, Size lda, const void* b, Size ldb, const void* beta, void* c,         \
                             Size ldc) {                                                                          \
    static constinit RealSymbol symbol(#name);                                                                    \
    return serve_cublas<decltype(name)>(                                                                          \
        gemm_arguments(width, trans_a, trans_b, m, n, k, alpha, {a, lda}, {b, ldb}, beta, {c, ldc}),              \
        {__builtin_return_address(0)}, symbol, handle, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, \
        ldc);                                                                                                     \
  }

#define KC_CUBLAS_BATCHED(name, Size, width)                                                                       \
  extern "C" KC_API int name(void* handle, int trans_a, int trans_b, Size m, Size n, Size k, const void* alpha,    \
                             const void* a, Size lda, int64_t a_stride, const void* b, Size ldb, int64_t b_stride, \
                             const void* beta, void* c, Size ldc, int64_t c_stride, Size batches) {                \
    static constinit RealSymbol symbol(#name);                                                                     \
    return serve_cublas<decltype(name)>(                                                                           \
        gemm_arguments(width, trans_a, trans_b, m, n, k, alpha, {a, lda, a_stride}, {b, ldb, b_stride}, beta,      \
                       {c, ldc, c_stride}),                                                                        \
        {__builtin_return_address(0), batches}, symbol, handle, trans_a, trans_b, m, n, k, alpha, a, lda,          \
        a_stride, b, ldb, b_stride, beta, c, ldc, c_stride, batches);                                              \
  }

#define KC_CUBLAS_EX(name, Size)                                                                                  \
  extern "C" KC_API int name(void* handle, int trans_a, int trans_b, Size m, Size n, Size k, const void* alpha,   \
                             const void* a, int a_type, Size lda, const void* b, int b_type, Size ldb,            \
                             const void* beta, void* c, int c_type, Size ldc, int compute_type, int algorithm) {  \
    static constinit RealSymbol symbol(#name);                                                                    \
    return serve_cublas<decltype(name)>(gemm_arguments(width_of(a_type, b_type, c_type), trans_a, trans_b, m, n,  \
                                                       k, alpha, {a, lda}, {b, ldb}, beta, {c, ldc}),             \
                                        {__builtin_return_address(0), 1, compute_type}, symbol, handle, trans_a,  \
                                        trans_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, \
                                        ldc, compute_type, algorithm);                                            \
  }

#define KC_CUBLAS_BATCHED_EX(name, Size)                                                                           \
  extern "C" KC_API int name(void* handle, int trans_a, int trans_b, Size m, Size n, Size k, const void* alpha,    \
                             const void* a, int a_type, Size lda, int64_t a_stride, const void* b, int b_type,     \
                             Size ldb, int64_t b_stride, const void* beta, void* c, int c_type, Size ldc,          \
                             int64_t c_stride, Size batches, int compute_type, int algorithm) {                    \
    static constinit RealSymbol symbol(#name);                                                                     \
    return serve_cublas<decltype(name)>(                                                                           \
        gemm_arguments(width_of(a_type, b_type, c_type), trans_a, trans_b, m, n, k, alpha, {a, lda, a_stride},     \
                       {b, ldb, b_stride}, beta, {c, ldc, c_stride}),                                              \
        {__builtin_return_address(0), batches, compute_type}, symbol, handle, trans_a, trans_b, m, n, k, alpha, a, \
        a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride, batches, compute_type,    \
        algorithm);                                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

KC_CUBLAS_GEMM(cublasDgemm_v2, int, 1)
KC_CUBLAS_GEMM(cublasDgemm_v2_64, int64_t, 1)
KC_CUBLAS_GEMM(cublasZgemm_v2, int, 2)
KC_CUBLAS_GEMM(cublasZgemm_v2_64, int64_t, 2)
KC_CUBLAS_BATCHED(cublasDgemmStridedBatched, int, 1)
KC_CUBLAS_BATCHED(cublasDgemmStridedBatched_64, int64_t, 1)
KC_CUBLAS_BATCHED(cublasZgemmStridedBatched, int, 2)
KC_CUBLAS_BATCHED(cublasZgemmStridedBatched_64, int64_t, 2)
KC_CUBLAS_EX(cublasGemmEx, int)
KC_CUBLAS_EX(cublasGemmEx_64, int64_t)
KC_CUBLAS_BATCHED_EX(cublasGemmStridedBatchedEx, int)
KC_CUBLAS_BATCHED_EX(cublasGemmStridedBatchedEx_64, int64_t)

}  // namespace kernelc::blas
