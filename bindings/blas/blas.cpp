// The Fortran and C interfaces of BLAS, with 32-bit integers.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <kernelc/kernelc.hpp>

#include "bindings/blas/real_library.hpp"
#include "bindings/blas/router.hpp"

// A program may have handlers of its own.
extern "C" KC_API __attribute__((weak)) void xerbla_(const char* routine, const int* place, size_t routine_length);
extern "C" KC_API __attribute__((weak)) void cblas_xerbla(int place, const char* routine, const char* format, ...);

namespace kernelc::blas {
namespace {

// The reference CBLAS calls the Fortran routines, which are this library's again.
thread_local bool is_in_real_library = false;

struct HostCall {
  Routine routine;
  const char* name;  // as its interface reports errors
  int illegal;       // the place of the first illegal argument, or 0
  Product product;
};

// The letters are N, T and C, in either case.
Operation operation_of(const char* letter) {
  const size_t found = std::string_view("NnTtCc").find(*letter);
  return found == std::string_view::npos ? Operation::kInvalid : static_cast<Operation>(1 + found / 2);
}

Operation operation_of(int cblas_transpose) {
  constexpr int kNoTrans = 111;
  const bool is_known = cblas_transpose >= kNoTrans && cblas_transpose <= kNoTrans + 2;
  return is_known ? static_cast<Operation>(1 + cblas_transpose - kNoTrans) : Operation::kInvalid;
}

// kAll stands for an illegal value.
Part part_of(bool is_upper, bool is_lower) {
  return is_upper ? Part::kUpper : is_lower ? Part::kLower : Part::kAll;
}

constexpr int kCblasRowMajor = 101;
constexpr int kCblasColumnMajor = 102;
constexpr int kCblasUpper = 121;
constexpr int kCblasLower = 122;

Order order_of(int cblas_order) { return cblas_order == kCblasRowMajor ? Order::kRowMajor : Order::kColumnMajor; }

// CBLAS has the order before all other arguments.
HostCall through_cblas(int order, HostCall call) {
  if (call.illegal != 0) ++call.illegal;
  if (order != kCblasRowMajor && order != kCblasColumnMajor) call.illegal = 1;
  return call;
}

HostCall gemm_call(const char* name, const GemmArguments& given) {
  return {given.width == 1 ? Routine::kDgemm : Routine::kZgemm, name, given.first_illegal(), given.product()};
}

HostCall syrk_call(const char* name, Order order, Part part, int n, int k, const double* alpha, MatrixArgument a,
                   const double* beta, MatrixArgument c) {
  const MatrixArgument b{a.data, a.leading,
                         a.operation == Operation::kPlain ? Operation::kTranspose : Operation::kPlain};
  const GemmArguments as_gemm{1, order, n, n, k, alpha, a, b, beta, c};
  // From a place in DGEMM's list to that in DSYRK's.
  constexpr int kPlaces[] = {0, 2, 0, 3, 0, 4, 0, 0, 7, 0, 0, 0, 0, 10};
  HostCall call{Routine::kDsyrk, name, part == Part::kAll ? 1 : kPlaces[as_gemm.first_illegal()],
                as_gemm.product()};
  call.product.part = part;
  return call;
}

void report_illegal(const HostCall& call) {
  const bool is_cblas = std::string_view(call.name).starts_with("cblas_");
  if (is_cblas && cblas_xerbla != nullptr) return cblas_xerbla(call.illegal, call.name, "");
  if (!is_cblas && xerbla_ != nullptr) return xerbla_(call.name, &call.illegal, std::strlen(call.name));
  std::fprintf(stderr, " ** On entry to %s parameter number %2d had an illegal value\n", call.name, call.illegal);
}

// BLAS has no way to report a failure, and a NaN can't be taken for a result.
void spoil(const Product& product) {
  for (int64_t column = 0; column < product.n; ++column) {
    for (int64_t row = 0; row < product.m; ++row) {
      if (product.holds(row, column)) std::fill_n(product.c.at(row, column), product.width, NAN);
    }
  }
}

// Says whether the call is done with. An illegal one is left to the real library, which has its own way to report
// it.
bool settle(HostCall call, bool has_real) {
  if (call.illegal != 0) {
    if (!has_real) report_illegal(call);
    return !has_real;
  }
  Product& product = call.product;
  if (product.m == 0 || product.n == 0) return true;
  if (product.k == 0 || product.equals(product.alpha, 0)) {
    if (product.equals(product.beta, 1)) return true;
    // Neither factor may be read.
    static constexpr double kZero[2] = {};
    product.k = 0;
    product.alpha = kZero;
  }
  const Outcome outcome = offer_on_host(call.routine, product, has_real);
  if (outcome == Outcome::kFailed) spoil(product);
  return outcome != Outcome::kDeclined;
}

template <class Real, class... Arguments>
void serve(const HostCall& call, Real* real, Arguments... arguments) {
  if (is_in_real_library && real != nullptr) return real(arguments...);
  if (settle(call, real != nullptr)) return;
  // An error handler need not return.
  is_in_real_library = call.illegal == 0;
  real(arguments...);
  is_in_real_library = false;
}

// Fortran passes the length of each string after the other arguments. C programs often leave those out.
constexpr size_t kLetter = 1;

using FortranGemm = void(const char*, const char*, const int*, const int*, const int*, const double*, const double*,
                         const int*, const double*, const int*, const double*, double*, const int*, size_t, size_t);
using FortranSyrk = void(const char*, const char*, const int*, const int*, const double*, const double*, const int*,
                         const double*, double*, const int*, size_t, size_t);

}  // namespace

extern "C" {

KC_API void dgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
                   const double* alpha, const double* a, const int* lda, const double* b, const int* ldb,
                   const double* beta, double* c, const int* ldc) {
  static auto* const real = find_real<FortranGemm>(__func__);
  serve(gemm_call("DGEMM ", {1,
                             Order::kColumnMajor,
                             *m,
                             *n,
                             *k,
                             alpha,
                             {a, *lda, operation_of(trans_a)},
                             {b, *ldb, operation_of(trans_b)},
                             beta,
                             {c, *ldc}}),
        real, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, kLetter, kLetter);
}

KC_API void zgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
                   const double* alpha, const double* a, const int* lda, const double* b, const int* ldb,
                   const double* beta, double* c, const int* ldc) {
  static auto* const real = find_real<FortranGemm>(__func__);
  serve(gemm_call("ZGEMM ", {2,
                             Order::kColumnMajor,
                             *m,
                             *n,
                             *k,
                             alpha,
                             {a, *lda, operation_of(trans_a)},
                             {b, *ldb, operation_of(trans_b)},
                             beta,
                             {c, *ldc}}),
        real, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, kLetter, kLetter);
}

KC_API void dsyrk_(const char* uplo, const char* trans, const int* n, const int* k, const double* alpha,
                   const double* a, const int* lda, const double* beta, double* c, const int* ldc) {
  static auto* const real = find_real<FortranSyrk>(__func__);
  const Part part = part_of(*uplo == 'U' || *uplo == 'u', *uplo == 'L' || *uplo == 'l');
  serve(syrk_call("DSYRK ", Order::kColumnMajor, part, *n, *k, alpha, {a, *lda, operation_of(trans)}, beta,
                  {c, *ldc}),
        real, uplo, trans, n, k, alpha, a, lda, beta, c, ldc, kLetter, kLetter);
}

KC_API void cblas_dgemm(int order, int trans_a, int trans_b, int m, int n, int k, double alpha, const double* a,
                        int lda, const double* b, int ldb, double beta, double* c, int ldc) {
  static auto* const real = find_real<decltype(cblas_dgemm)>(__func__);
  const GemmArguments given{
      1,     order_of(order), m, n, k, &alpha, {a, lda, operation_of(trans_a)}, {b, ldb, operation_of(trans_b)},
      &beta, {c, ldc}};
  serve(through_cblas(order, gemm_call(__func__, given)), real, order, trans_a, trans_b, m, n, k, alpha, a, lda, b,
        ldb, beta, c, ldc);
}

KC_API void cblas_zgemm(int order, int trans_a, int trans_b, int m, int n, int k, const void* alpha, const void* a,
                        int lda, const void* b, int ldb, const void* beta, void* c, int ldc) {
  static auto* const real = find_real<decltype(cblas_zgemm)>(__func__);
  const GemmArguments given{
      2,    order_of(order), m, n, k, alpha, {a, lda, operation_of(trans_a)}, {b, ldb, operation_of(trans_b)},
      beta, {c, ldc}};
  serve(through_cblas(order, gemm_call(__func__, given)), real, order, trans_a, trans_b, m, n, k, alpha, a, lda, b,
        ldb, beta, c, ldc);
}

KC_API void cblas_dsyrk(int order, int uplo, int trans, int n, int k, double alpha, const double* a, int lda,
                        double beta, double* c, int ldc) {
  static auto* const real = find_real<decltype(cblas_dsyrk)>(__func__);
  const HostCall call = syrk_call(__func__, order_of(order), part_of(uplo == kCblasUpper, uplo == kCblasLower), n,
                                  k, &alpha, {a, lda, operation_of(trans)}, &beta, {c, ldc});
  serve(through_cblas(order, call), real, order, uplo, trans, n, k, alpha, a, lda, beta, c, ldc);
}

}  // extern "C"

}  // namespace kernelc::blas
